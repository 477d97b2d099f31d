//! Calls about bundles.

use std::{collections::BTreeMap, sync::Arc};

use coven_api::calls::{DeployBundle, DiffBundle, ExportBundle, PlanBundle};
use coven_model::{
    AppName, Model, Refusal, RefusalKind, Timestamp,
    bundle::{Fetched, Outcome, Placed},
    charmhub::{CharmSource, Resolved, ResolvedCharm},
    commands::Context,
    resource::Wanted,
};
use futures_util::{StreamExt, stream};

use super::routes::{ModelCaller, Need, Routes};
use crate::{blocking, charms};

/// How many charms to fetch at once.
const FETCHES: usize = 4;

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Write)
        .model_call(deploy)
        .model_call(|request, PlanBundle(call): PlanBundle| async move {
            Ok(plan(&request, Arc::new(call)).await?.1)
        })
        .need(Need::Read)
        .model_call(|request, call: ExportBundle| {
            blocking(move || call.answer(&request.live.state.read()))
        })
        .model_call(|request, call: DiffBundle| {
            blocking(move || call.answer(&request.live.state.read()))
        })
}

/// Resources may be large, so they are fetched only for a bundle that has passed its checks.
async fn deploy(request: ModelCaller, call: DeployBundle) -> Result<Outcome, Refusal> {
    let call = Arc::new(call);
    let (mut fetched, planned) = plan(&request, call.clone()).await?;
    if matches!(planned, Outcome::Changes(_)) {
        super::offers::reach_bundle(&request, &call, &mut fetched.faults).await;
        let model = request.live.state.read();
        for name in call.bundle.applications.keys() {
            fetch_resources(&request, &call, name, &model, &mut fetched).await;
        }
    }
    // Even after faults: a request that is sent again gets the reply that it got before.
    request
        .change(move |model, context| match planned {
            Outcome::Changes(_) => call.apply(&fetched, model, context),
            faults => Ok(faults),
        })
        .await
}

async fn plan(
    request: &ModelCaller,
    call: Arc<DeployBundle>,
) -> Result<(Fetched, Outcome), Refusal> {
    call.bundle.check_size()?;
    let (model, mut fetched) = (request.live.state.read(), Fetched::default());
    let (registry, user) = (request.caller.controller.registry.read(), &request.caller.user);
    call.bundle.check_rights(&registry, user, request.live.uuid, &mut fetched.faults);
    let sources = call.charm_sources(&model, &mut fetched.faults);
    let finding = sources.into_iter().map(|(name, Placed { value, place })| async move {
        (name, place, find_charm(request, &value).await)
    });
    let finding: Vec<_> = finding.collect();
    for (name, place, found) in stream::iter(finding).buffered(FETCHES).collect::<Vec<_>>().await {
        fetched.charms.extend(fetched.faults.check(&place, found).map(|charm| (name, charm)));
    }
    let manifest = request.caller.controller.manifest_for(&model.info.cloud)?;
    blocking(move || {
        let context = Context { now: Timestamp::now(), manifest: &manifest };
        let outcome = call.apply(&fetched, &mut Model::clone(&model), context)?;
        Ok((fetched, outcome))
    })
    .await
}

async fn find_charm(request: &ModelCaller, source: &CharmSource) -> Result<ResolvedCharm, Refusal> {
    match charms::look_up(request, source).await {
        Ok(Resolved::Charm(charm)) => Ok(*charm),
        Ok(Resolved::Bundle(bundle)) => {
            Err(Refusal::invalid(format!("\"{}\" is a bundle, and not a charm", bundle.name)))
        }
        Err(refusal) => Err(match source {
            CharmSource::Archive(_) if refusal.kind == RefusalKind::NotFound => Refusal::not_found(
                "this charm's archive",
            )
            .hint("it was uploaded to another controller, or is gone: give the charm's path"),
            _ => with_keys_for_flags(refusal),
        }),
    }
}

/// The store's hints speak of the flags of `deploy`, which a bundle has as keys.
fn with_keys_for_flags(mut refusal: Refusal) -> Refusal {
    for key in ["base", "channel", "revision"] {
        refusal.hint =
            refusal.hint.map(|hint| hint.replace(&format!("--{key}"), &format!("{key:?}")));
    }
    refusal
}

/// Those that the bundle names and then, beside a new charm, the store's for the rest.
async fn fetch_resources(
    request: &ModelCaller,
    call: &DeployBundle,
    name: &AppName,
    model: &Model,
    Fetched { charms, resources, faults }: &mut Fetched,
) {
    let (new, present) = (charms.get_mut(name), model.applications.get(name));
    let Some(charm) = new.as_ref().map(|new| new.name()).or(present.map(|app| &app.charm.name))
    else {
        return;
    };
    let mut all = BTreeMap::new();
    for (resource, wanted) in call.wanted_resources(name, new.is_some(), model) {
        let found = match wanted.value {
            Wanted::Upload(blob) => request.caller.uploaded(blob),
            Wanted::Revision(revision) => {
                charms::resource(request, charm, &resource, revision).await
            }
        };
        let Some(found) = faults.check(&wanted.place, found) else { continue };
        resources.entry(name.clone()).or_default().insert(resource.clone(), found);
        all.insert(resource, wanted.value);
    }
    let needs_store =
        |new: &&mut ResolvedCharm| new.release.is_some() && !new.charm.resources.is_empty();
    let (Some(new), Some(app)) = (new.filter(needs_store), call.bundle.applications.get(name))
    else {
        return;
    };
    for (resource, held) in present.iter().flat_map(|app| &app.resources) {
        if held.revision.is_none() && new.charm.file_resource(resource).is_ok() {
            all.entry(resource.clone()).or_insert(Wanted::Upload(held.blob));
        }
    }
    if faults.is_empty() {
        let resolved = charms::resolve(request, &new.pinned(), &all).await;
        new.resources =
            faults.check(&app.place, resolved).map(|it| it.resources).unwrap_or_default();
    }
}
