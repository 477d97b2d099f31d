//! Calls about the controller and its list of models.

use coven_api::calls::{ControllerDetails, ListModels, ModelSummary, NewModel, ShowController};
use coven_model::{Model, Refusal, registry::Registry, state::Machine};

use super::routes::{Caller, Need, Routes};

pub fn routes(routes: Routes) -> Routes {
    routes.need(Need::Login).call(show).call(list_models).call(add_model)
}

async fn show(caller: Caller, _: ShowController) -> Result<ControllerDetails, Refusal> {
    let info = &caller.controller.registry.read().info;
    Ok(ControllerDetails {
        uuid: info.uuid,
        name: info.name.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        addresses: info.addresses.clone(),
        default_cloud: info.default_cloud.clone(),
        default_region: info.default_region.clone(),
        user: caller.user,
    })
}

async fn list_models(caller: Caller, _: ListModels) -> Result<Vec<ModelSummary>, Refusal> {
    let (live, registry) = (caller.controller.models(), caller.controller.registry.read());
    // A model that has just given up its claim is gone.
    let mut models: Vec<_> =
        live.iter().filter_map(|live| summary(&registry, &live.state.read()).ok()).collect();
    models.sort_by(|a, b| (&a.owner, &a.name).cmp(&(&b.owner, &b.name)));
    Ok(models)
}

async fn add_model(caller: Caller, new: NewModel) -> Result<ModelSummary, Refusal> {
    let live = caller.controller.add_model(caller.id, &caller.user, new, None).await?;
    summary(&caller.controller.registry.read(), &live.state.read())
}

fn summary(registry: &Registry, model: &Model) -> Result<ModelSummary, Refusal> {
    let claim = registry.claim(model.info.uuid)?;
    let cores = |machine: &Machine| {
        let listed = machine.instance.as_ref().and_then(|instance| instance.hardware.cores);
        listed.or_else(|| machine.facts()?.hardware.cores).unwrap_or(0)
    };
    Ok(ModelSummary {
        uuid: model.info.uuid,
        name: claim.name.clone(),
        owner: claim.owner.clone(),
        life: model.info.life,
        created: model.info.created,
        cloud: claim.cloud.clone(),
        cloud_type: registry.cloud(&claim.cloud)?.kind.clone(),
        region: claim.region.clone(),
        credential: claim.credential.as_ref().map(|id| id.name.clone()),
        machines: model.machines.iter().map(|(id, machine)| (*id, cores(machine))).collect(),
        applications: model.applications.len(),
        units: model.units.len(),
    })
}
