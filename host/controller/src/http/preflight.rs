//! Gathers the evidence on a cloud, which `coven_model::preflight` judges.

use std::time::Duration;

use coven_api::calls::*;
use coven_model::{
    Refusal, Timestamp,
    access::{CloudAccess, ModelAccess},
    cloud::Credential,
    manifest::Endpoint,
    model_config,
    preflight::{self, Evidence, Resolved, probe},
    provider::{CloudError, ErrorKind},
};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::routes::{Caller, Need, Routes};
use crate::{controller::Purpose, trial::Trial};

const QUICK: Duration = Duration::from_secs(2);
const THOROUGH: Duration = Duration::from_secs(30);

/// How often a slow endpoint is timed, in case the delay was a passing one.
const PINGS: usize = 5;

pub fn routes(routes: Routes) -> Routes {
    routes.need(Need::Login).call(check).call(start_probe).call(show_probe)
}

async fn check(caller: Caller, call: ShowPreflight) -> Result<Preflight, Refusal> {
    let Prospect { cloud: name, region, credential: wanted, config } = call.of;
    let registry = caller.controller.registry_with(&name);
    registry.require_cloud_access(&caller.user, &name, CloudAccess::AddModel)?;
    let cloud = registry.cloud(&name)?;
    let plugin = caller.controller.plugins.get(&cloud.kind)?;
    for (key, text) in &config {
        model_config::parse(key, text, &plugin.manifest().config)?;
    }
    let region = region.or_else(|| registry.default_region(&name, &caller.user));
    let api = cloud.endpoints_in(cloud.region(region.as_deref())?).api;
    let url = api.as_deref().and_then(|api| match api.parse() {
        Ok(Endpoint::Http(url)) => Some((api, url)),
        _ => None,
    });
    let chosen = match registry.choose_credential(&name, &caller.user, wanted.as_ref()) {
        Err(missing) if wanted.is_some() => return Err(missing),
        chosen => chosen,
    };
    let provider = chosen.as_ref().ok().map(|id| {
        let empty = Credential::empty();
        let credential = id.as_ref().map_or(Ok(&empty), |id| registry.credential(id))?;
        let trial = Trial { registry: &registry, plugin: &plugin, name: &name, credential };
        trial.provider(region.as_deref(), config)
    });
    if !call.quick {
        plugin.compile().await?;
    }
    let pinger = plugin.pinger(cloud, region.as_deref())?;
    let unresolved = |text: &str| Resolved { text: text.into(), ips: Vec::new() };
    let mut found = Evidence {
        cloud: name.clone(),
        patience: if call.quick { QUICK } else { THOROUGH },
        endpoint: url.as_ref().map(|(api, _)| unresolved(api)),
        round_trips: Vec::new(),
        unreachable: None,
        credential: chosen.map(|id| id.map(|id| id.name)),
        answer: None,
        networks: Vec::new(),
        addresses: registry.addresses_for(&name).iter().map(|it| unresolved(it)).collect(),
    };

    let pings = async {
        for _ in 0..PINGS {
            match pinger.ping().await {
                Ok(took) => found.round_trips.push(took),
                Err(error) => return found.unreachable = Some(error),
            }
            // The first includes connecting.
            if found.round_trips[1..].iter().any(|took| *took < preflight::SLOW) {
                return;
            }
        }
    };
    let credential = async {
        let provider = match provider {
            Some(Ok(provider)) => provider,
            Some(Err(refusal)) => {
                let error = CloudError::new(ErrorKind::Invalid, refusal.message);
                return found.answer = Some(Err(CloudError { hint: refusal.hint, ..error }));
            }
            None => return,
        };
        if found.answer.insert(provider.check().await).is_ok() {
            let zones = provider.zones().await.unwrap_or_default();
            found.networks.extend(zones.iter().flat_map(|zone| &zone.subnets).map(|it| it.cidr));
        }
    };
    let host = url.and_then(|(_, url)| Some(format!("{}:1", url.host_str()?)));
    let ours = found.addresses.iter_mut().map(|address| (address.text.clone(), address));
    let names = join_all(ours.chain(host.zip(found.endpoint.as_mut())).map(resolve));
    // Whatever is still missing at the deadline is judged to be unknown.
    let _ = timeout(found.patience, async { tokio::join!(pings, credential, names) }).await;
    Ok(Preflight { checks: found.checks(), cloud: name, region })
}

async fn resolve((host_and_port, into): (String, &mut Resolved)) {
    let found = tokio::net::lookup_host(host_and_port).await;
    into.ips.extend(found.into_iter().flatten().map(|address| address.ip()));
}

async fn start_probe(caller: Caller, call: StartProbe) -> Result<ProbeModel, Refusal> {
    let StartProbe { of: Prospect { cloud, region, credential, config: given }, .. } = call;
    let probe = probe::Probe::new(call.timeout, Timestamp::now())?;
    let registry = caller.controller.registry_with(&cloud);
    registry.require_cloud_access(&caller.user, &cloud, CloudAccess::AddModel)?;
    let region = region.or_else(|| registry.default_region(&cloud, &caller.user));
    let mut config = probe::config(&registry.inherited(&cloud, region.as_deref())?, call.timeout);
    config.extend(given);
    let name = format!("probe-{:08x}", caller.id.0.as_fields().0).parse()?;
    let constraints = call.constraints;
    let new =
        NewModel { name, owner: None, cloud: Some(cloud), region, credential, config, constraints };
    let purpose = Some(Purpose::Probe(probe));
    let model = caller.controller.add_model(caller.id, &caller.user, new, purpose).await?;
    Ok(ProbeModel { uuid: model.info.uuid, name: model.info.name.clone() })
}

async fn show_probe(caller: Caller, call: ShowProbe) -> Result<ProbeProgress, Refusal> {
    let registry = caller.controller.registry.read();
    if registry.models.contains(&call.model) {
        registry.require_model_access(&caller.user, call.model, ModelAccess::Read)?;
    }
    let found = registry.probes.get(&call.model);
    let found = found.ok_or_else(|| Refusal::not_found(format!("probe {}", call.model)))?;
    let model = caller.controller.state_of(call.model).await?;
    let machine = model.as_ref().and_then(|model| model.machines.get(&probe::MACHINE));
    Ok(ProbeProgress {
        running: machine.is_some_and(|machine| machine.running_since.is_some()),
        outcome: found.outcome.clone(),
        removed: !registry.models.contains(&call.model),
    })
}
