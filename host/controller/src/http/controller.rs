//! Calls about the controller and its list of models.

use coven_api::calls::{
    ControllerDetails, ListModels, ModelSummary, ModelUser, NewModel, ShowController,
};
use coven_model::{
    Model, Refusal, UserName,
    access::ModelAccess,
    registry::{Registry, User},
    state::Machine,
};

use super::routes::{Caller, Need, Routes};
use crate::controller::Controller;

pub fn routes(routes: Routes) -> Routes {
    routes.need(Need::Login).call(show).call(list_models).call(add_model)
}

async fn show(caller: Caller, _: ShowController) -> Result<ControllerDetails, Refusal> {
    Ok(details(&caller.controller, caller.user))
}

pub fn details(controller: &Controller, user: UserName) -> ControllerDetails {
    let info = &controller.registry.read().info;
    ControllerDetails {
        uuid: info.uuid,
        name: info.name.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        addresses: info.addresses.clone(),
        default_cloud: info.default_cloud.clone(),
        default_region: info.default_region.clone(),
        user,
    }
}

async fn list_models(caller: Caller, _: ListModels) -> Result<Vec<ModelSummary>, Refusal> {
    let (live, registry) = (caller.controller.models(), caller.controller.registry.read());
    // A model that has just given up its claim is gone.
    let mut models: Vec<_> = live
        .iter()
        .filter_map(|live| summary(&registry, &caller.user, &live.state.read()).ok())
        .collect();
    models.sort_by(|a, b| (&a.owner, &a.name).cmp(&(&b.owner, &b.name)));
    Ok(models)
}

async fn add_model(caller: Caller, new: NewModel) -> Result<ModelSummary, Refusal> {
    let live = caller.controller.add_model(caller.id, &caller.user, new, None).await?;
    summary(&caller.controller.registry.read(), &caller.user, &live.state.read())
}

fn summary(registry: &Registry, user: &UserName, model: &Model) -> Result<ModelSummary, Refusal> {
    let claim = registry.claim(model.info.uuid)?;
    registry.require_model_access(user, model.info.uuid, ModelAccess::Read)?;
    let sees_all = registry.model_access(user, model.info.uuid) == Some(ModelAccess::Admin);
    let holders = claim.grants.iter().chain([(&claim.owner, &ModelAccess::Admin)]);
    let users =
        holders.filter(|(name, _)| sees_all || *name == user).filter_map(|(name, access)| {
            let User { display_name, last_login, .. } = registry.users.get(name)?.clone();
            Some((name.clone(), ModelUser { access: *access, display_name, last_login }))
        });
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
        credential_owner: claim.credential.as_ref().map(|id| id.owner.clone()),
        users: users.collect(),
        machines: model.machines.iter().map(|(id, machine)| (*id, cores(machine))).collect(),
        applications: model.applications.len(),
        units: model.units.len(),
        saas: model.saas().filter(|(_, _, consumed)| !consumed.gone).count(),
    })
}
