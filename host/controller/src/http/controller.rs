//! Calls about the controller and its list of models.

use coven_api::calls::{
    ControllerDetails, ListModels, ModelSummary, ModelUser, NewModel, ShowController,
};
use coven_model::{
    ModelUuid, Refusal, UserName,
    access::ModelAccess,
    cluster::Outline,
    registry::{Registry, User},
};

use super::routes::{Caller, Need, Routes};
use crate::controller::Controller;

pub fn routes(routes: Routes) -> Routes {
    routes.need(Need::Login).call(show).call(list_models).call(add_model)
}

async fn show(caller: Caller, _: ShowController) -> Result<ControllerDetails, Refusal> {
    let nodes = super::cluster::nodes(&caller).await?;
    Ok(ControllerDetails { nodes, ..details(&caller.controller, caller.user) })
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
        nodes: Vec::new(),
    }
}

async fn list_models(caller: Caller, _: ListModels) -> Result<Vec<ModelSummary>, Refusal> {
    let (outlines, registry) =
        (caller.controller.outlines().await?, caller.controller.registry.read());
    // A model that has just given up its claim is gone.
    let mut models: Vec<_> = outlines
        .into_iter()
        .filter_map(|(uuid, outline)| summary(&registry, &caller.user, uuid, outline).ok())
        .collect();
    models.sort_by(|a, b| (&a.owner, &a.name).cmp(&(&b.owner, &b.name)));
    Ok(models)
}

async fn add_model(caller: Caller, new: NewModel) -> Result<ModelSummary, Refusal> {
    let model = caller.controller.add_model(caller.id, &caller.user, new, None).await?;
    summary(&caller.controller.registry.read(), &caller.user, model.info.uuid, Outline::of(&model))
}

fn summary(
    registry: &Registry,
    user: &UserName,
    uuid: ModelUuid,
    outline: Outline,
) -> Result<ModelSummary, Refusal> {
    let claim = registry.claim(uuid)?;
    registry.require_model_access(user, uuid, ModelAccess::Read)?;
    let sees_all = registry.model_access(user, uuid) == Some(ModelAccess::Admin);
    let holders = claim.grants.iter().chain([(&claim.owner, &ModelAccess::Admin)]);
    let users =
        holders.filter(|(name, _)| sees_all || *name == user).filter_map(|(name, access)| {
            let User { display_name, last_login, .. } = registry.users.get(name)?.clone();
            Some((name.clone(), ModelUser { access: *access, display_name, last_login }))
        });
    let Outline { life, created, machines, applications, units, saas } = outline;
    Ok(ModelSummary {
        uuid,
        name: claim.name.clone(),
        owner: claim.owner.clone(),
        life,
        created,
        cloud: claim.cloud.clone(),
        cloud_type: registry.cloud(&claim.cloud)?.kind.clone(),
        region: claim.region.clone(),
        credential: claim.credential.as_ref().map(|id| id.name.clone()),
        credential_owner: claim.credential.as_ref().map(|id| id.owner.clone()),
        users: users.collect(),
        machines,
        applications,
        units,
        saas,
    })
}
