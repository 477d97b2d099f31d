//! Calls about clouds, and the defaults of their models.

use std::collections::BTreeMap;

use coven_api::calls::*;
use coven_model::{
    CloudName, Refusal,
    access::CloudAccess,
    cloud::Cloud,
    manifest::Manifest,
    objection::Objection,
    registry::{Layers, Registry},
};

use super::routes::{Caller, Need, Routes};
use crate::trial::Trial;

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Login)
        .call(list_types)
        .call(list)
        .call(show_defaults)
        .call(set_defaults)
        .need(Need::Superuser)
        .call(add)
        .call(update)
        .call(remove)
        .call(advertise)
}

async fn list_types(caller: Caller, _: ListCloudTypes) -> Result<Vec<Manifest>, Refusal> {
    Ok(caller.controller.plugins.all().iter().map(|plugin| plugin.manifest().clone()).collect())
}

async fn list(caller: Caller, _: ListClouds) -> Result<Vec<CloudSummary>, Refusal> {
    let added = caller.controller.registry.read();
    let mut all = Registry::clone(&added);
    for (name, cloud) in caller.controller.known_clouds() {
        all.adopt_cloud(&name, Some(cloud));
    }
    let summary = |(name, cloud): (&CloudName, &Cloud)| {
        let claims = all.models.iter().filter(|(uuid, claim)| {
            claim.cloud == *name && all.model_access(&caller.user, **uuid).is_some()
        });
        let mut models: Vec<_> = claims.map(|(_, claim)| claim.name.clone()).collect();
        models.sort();
        CloudSummary {
            name: name.clone(),
            cloud: cloud.clone(),
            built_in: !added.clouds.contains(name),
            default_region: all.default_region(name, &caller.user),
            advertised: all.advertised.get(name).cloned().unwrap_or_default(),
            models,
        }
    };
    let granted =
        all.clouds.iter().filter(|(name, _)| all.cloud_access(&caller.user, name).is_some());
    Ok(granted.map(summary).collect())
}

fn admit(caller: &Caller, name: &CloudName, cloud: Cloud) -> Result<(Cloud, Warnings), Refusal> {
    let plugin = caller.controller.plugins.get(&cloud.kind);
    let admitted = plugin.and_then(|plugin| plugin.manifest().admit_cloud(cloud));
    admitted.map_err(|why| why.at(format_args!("cloud \"{name}\"")))
}

async fn add(caller: Caller, call: AddCloud) -> Result<Warnings, Refusal> {
    let (cloud, warnings) = admit(&caller, &call.name, call.cloud)?;
    caller.change(|registry| registry.add_cloud(call.name, cloud).map(|()| warnings)).await
}

async fn update(caller: Caller, call: UpdateCloud) -> Result<Warnings, Refusal> {
    let UpdateCloud { name, cloud, force } = call;
    let (cloud, mut warnings) = admit(&caller, &name, cloud)?;
    let (controller, plugin) = (&caller.controller, caller.controller.plugins.get(&cloud.kind)?);
    let mut draft = controller.registry_with(&name);
    draft.update_cloud(&name, cloud.clone())?;
    for (uuid, claim) in draft.models.iter().filter(|(_, claim)| claim.cloud == name) {
        let Some(glimpse) = controller.glimpse(*uuid).await? else { continue };
        let credential = &draft.credential_of(claim)?;
        let trial = Trial { registry: &draft, plugin: &plugin, name: &name, credential };
        let Some(objection) = trial.for_model(&glimpse).await? else { continue };
        let only_failed = matches!(objection, Objection::Failed(_));
        warnings.push(objection.judge_definition(&claim.name, force)?);
        if only_failed {
            break;
        }
    }
    caller
        .change_cloud(name.clone(), move |r| r.update_cloud(&name, cloud).map(|()| warnings))
        .await
}

async fn remove(
    caller: Caller,
    RemoveCloud { name }: RemoveCloud,
) -> Result<RemovedCloud, Refusal> {
    let is_known = caller.controller.known_clouds().contains_key(&name);
    let remove = move |registry: &mut Registry| {
        if is_known && !registry.clouds.contains(&name) {
            let message = format!("cloud \"{name}\" is part of its plugin, and holds nothing");
            return Err(Refusal::conflict(message));
        }
        registry.remove_cloud(&name).map(|credentials| RemovedCloud { credentials })
    };
    caller.change(remove).await
}

async fn advertise(caller: Caller, call: Advertise) -> Result<Vec<String>, Refusal> {
    let (port, cloud) = (caller.controller.listen.port(), call.cloud.clone());
    let change = move |registry: &mut Registry| {
        registry.advertise(call.cloud.as_ref(), &call.addresses, port)?;
        Ok(match &call.cloud {
            Some(cloud) => registry.advertised_to(cloud).to_vec(),
            None => registry.info.addresses.clone(),
        })
    };
    match cloud {
        Some(cloud) => caller.change_cloud(cloud, change).await,
        None => caller.change(change).await,
    }
}

async fn show_defaults(
    caller: Caller,
    call: ShowModelDefaults,
) -> Result<BTreeMap<String, Layers>, Refusal> {
    let controller = &caller.controller;
    let name = call.cloud.clone();
    let name = name.unwrap_or_else(|| controller.registry.read().info.default_cloud.clone());
    let registry = controller.registry_with(&name);
    registry.require_cloud_access(&caller.user, &name, CloudAccess::AddModel)?;
    let mut options =
        controller.plugins.get(&registry.cloud(&name)?.kind)?.manifest().config.clone();
    if call.cloud.is_none() {
        // The controller's own defaults show even if they are for another type of cloud.
        let others = controller.all_options().into_iter();
        options.extend(others.filter(|(key, _)| registry.info.model_defaults.contains_key(key)));
    }
    registry.describe_defaults(&name, call.region.as_deref(), &options)
}

async fn set_defaults(caller: Caller, call: SetModelDefaults) -> Result<(), Refusal> {
    let controller = &caller.controller;
    let Some(name) = call.cloud.clone() else {
        controller.registry.read().require_superuser(&caller.user)?;
        let options = controller.all_options();
        return caller.change(move |registry| registry.set_defaults(call, &options)).await;
    };
    controller.registry.read().require_cloud_access(&caller.user, &name, CloudAccess::Admin)?;
    let plugin = controller.plugins.get(&controller.registry_with(&name).cloud(&name)?.kind)?;
    caller.change_cloud(name, move |r| r.set_defaults(call, &plugin.manifest().config)).await
}
