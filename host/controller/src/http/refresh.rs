//! Calls about an application's charm and resources.

use coven_api::calls::{
    AttachResources, Attached, ListResources, Refresh, Refreshed, ResourceList,
};
use coven_model::{
    Refusal,
    charmhub::{CharmSource, Resolved},
    resource::{Resources, Wanted},
};

use super::routes::{ModelCaller, Need, Routes};
use crate::charms;

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Read)
        .model_call(list)
        .need(Need::Write)
        .model_call(refresh)
        .model_call(attach)
}

async fn refresh(request: ModelCaller, call: Refresh) -> Result<Refreshed, Refusal> {
    let model = request.live.state.read();
    let (mut source, mut wanted) = (call.source(&model)?, call.resources.clone());
    let has_resources = !model.application(&call.application)?.resources.is_empty();
    if has_resources
        && matches!(source, CharmSource::Store(_))
        && let Resolved::Charm(found) = charms::look_up(&request, &source).await?
    {
        let kept = call.kept_uploads(&model, &found.charm)?;
        wanted.extend(kept.into_iter().map(|(name, kept)| (name, Wanted::Upload(kept.blob))));
        source = found.pinned();
    }
    let resolved = charms::resolve(&request, &source, &wanted).await?;
    request.change(|model, context| call.apply(resolved, model, context)).await
}

async fn attach(request: ModelCaller, call: AttachResources) -> Result<Attached, Refusal> {
    let AttachResources { application, resources: wanted } = call;
    let model = request.live.state.read();
    let (url, charm) = (&model.application(&application)?.charm, model.charm_of(&application)?);
    let mut resources = Resources::new();
    for (name, wanted) in wanted {
        charm.file_resource(&name)?;
        let resource = match wanted {
            Wanted::Upload(blob) => request.caller.uploaded(blob)?,
            Wanted::Revision(revision) if url.in_store => {
                charms::resource(&request, &url.name, &name, revision).await?
            }
            Wanted::Revision(revision) => {
                return Err(Refusal::invalid(format!(
                    "resource \"{name}\" has no revisions, since {url} is a local charm"
                ))
                .hint(format!("give the path of a file, such as ./{revision}")));
            }
        };
        resources.insert(name, resource);
    }
    request.caller.controller.require_blobs(resources.values().map(|it| it.blob))?;
    let attached = request.change(move |model, _| model.attach_resources(&application, resources));
    Ok(Attached { upgrades: attached.await? })
}

async fn list(request: ModelCaller, call: ListResources) -> Result<ResourceList, Refusal> {
    let (model, app) = (request.live.state.read(), &call.application);
    let units = model.units_of(app).map(|(name, unit)| (name.clone(), unit.resources.clone()));
    Ok(ResourceList {
        declared: model.charm_of(app)?.resources.clone(),
        supplied: model.application(app)?.resources.clone(),
        units: units.collect(),
    })
}
