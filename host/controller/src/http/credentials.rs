//! Calls about credentials. Their replies are kept as receipts, so only a listing holds a secret.

use coven_api::calls::*;
use coven_model::{
    Refusal,
    access::CloudAccess,
    cloud::Credential,
    objection::CredentialRules,
    registry::{CredentialId, Registry},
};
use futures_util::future::try_join_all;

use super::routes::{Caller, ModelCaller, Need, Routes};
use crate::{controller::Controller, trial::Trial};

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Login)
        .call(list)
        .call(save)
        .call(remove)
        .call(reset_preference)
        .need(Need::Admin)
        .model_call(set)
}

async fn list(caller: Caller, call: ListCredentials) -> Result<Vec<CredentialSummary>, Refusal> {
    let (controller, registry) = (&caller.controller, caller.controller.registry.read());
    let mut rejections = std::collections::BTreeMap::new();
    for uuid in registry.models.keys() {
        if registry.credential_owner(*uuid) == Some(&caller.user) {
            rejections.extend(controller.presence(*uuid).await.rejection.map(|why| (*uuid, why)));
        }
    }
    let summary = |(id, credential): (&CredentialId, &Credential)| {
        let users = || registry.models.iter().filter(|(_, it)| it.credential.as_ref() == Some(id));
        let rejection = users().find_map(|(uuid, _)| rejections.get(uuid).cloned());
        let mut models: Vec<_> = users().map(|(_, claim)| claim.name.clone()).collect();
        models.sort();
        let preferred = registry.preference(&id.cloud, &id.owner).credential;
        CredentialSummary {
            cloud: id.cloud.clone(),
            name: id.name.clone(),
            auth_type: credential.auth_type.clone(),
            attributes: call.shown(credential, controller.manifest_for(&id.cloud).ok().as_deref()),
            is_default: preferred.as_ref() == Some(&id.name),
            models,
            rejection,
        }
    };
    let own = registry.credentials.iter().filter(|(id, _)| id.owner == caller.user);
    Ok(own.filter(|(id, _)| call.wants(&id.cloud, &id.name)).map(summary).collect())
}

async fn save(caller: Caller, call: SaveCredentials) -> Result<Warnings, Refusal> {
    let SaveCredentials { mut set, region, force } = call;
    let (controller, user) = (&caller.controller, caller.user.clone());
    let mut draft = controller.registry_with(&set.cloud);
    draft.require_cloud_access(&user, &set.cloud, CloudAccess::AddModel)?;
    let mut warnings = Warnings::new();
    if !draft.receipts.contains(&caller.id) {
        let cloud = draft.cloud(&set.cloud)?.clone();
        let plugin = controller.plugins.get(&cloud.kind)?;
        for (name, credential) in &mut set.credentials {
            let admitted = plugin.manifest().admit_credential(&cloud, credential.clone());
            *credential = admitted.map_err(|why| why.at(format_args!("credential \"{name}\"")))?;
        }
        draft.save_credentials(&user, set.clone())?;
        let region = region.or_else(|| draft.default_region(&set.cloud, &user));
        let region = cloud.region(region.as_deref())?.map(|region| region.name.as_str());
        let rules = CredentialRules { must_work: set.replace, force };
        let tried = set.credentials.iter().map(|(name, credential)| {
            let trial = Trial { registry: &draft, plugin: &plugin, name: &set.cloud, credential };
            let id = set.id(&user, name);
            async move {
                let tried = try_out(controller, trial, &id, region, rules).await;
                tried.map_err(|why| why.at(format_args!("credential \"{}\"", id.name)))
            }
        });
        let tried = try_join_all(tried).await?;
        for ((name, slot), (credential, doubt)) in set.credentials.iter_mut().zip(tried) {
            *slot = credential;
            warnings.extend(doubt.map(|doubt| format!("credential \"{name}\": {doubt}")));
        }
    }
    let cloud = set.cloud.clone();
    caller.change_cloud(cloud, move |r| r.save_credentials(&user, set).map(|()| warnings)).await
}

/// The credential to keep, and any doubt about it.
async fn try_out(
    controller: &Controller,
    trial: Trial<'_>,
    id: &CredentialId,
    region: Option<&str>,
    rules: CredentialRules,
) -> Result<(Credential, Option<String>), Refusal> {
    let auth = trial.plugin.manifest().auth_type(&trial.credential.auth_type)?;
    let credential = match auth.needs_enrolment() {
        true => trial.enrol(controller, id.clone(), region).await?,
        false => trial.credential.clone(),
    };
    let trial = Trial { credential: &credential, ..trial };
    let users = trial.registry.models.iter().filter(|(_, it)| it.credential.as_ref() == Some(id));
    let users = controller.glimpses_of(Vec::from_iter(users.map(|(uuid, _)| *uuid))).await?;
    let mut doubt = None;
    if users.is_empty() {
        doubt = rules.judge(trial.alone(region).await?)?;
    }
    for user in users {
        let judged = rules.judge(trial.for_model(&user).await?);
        doubt = judged.map_err(|why| why.at(format!("model \"{}\"", user.model.info.name)))?;
        if doubt.is_some() {
            break;
        }
    }
    Ok((credential, doubt))
}

async fn remove(caller: Caller, call: RemoveCredential) -> Result<(), Refusal> {
    let id = CredentialId { cloud: call.cloud, owner: caller.user.clone(), name: call.name };
    caller.change(move |registry| registry.remove_credential(&id)).await
}

async fn reset_preference(caller: Caller, call: ResetPreference) -> Result<(), Refusal> {
    let user = caller.user.clone();
    let reset = move |registry: &mut Registry| {
        registry.reset_preference(call.cloud, user, call.what);
        Ok(())
    };
    caller.change(reset).await
}

async fn set(request: ModelCaller, call: SetCredential) -> Result<Warnings, Refusal> {
    let ModelCaller { caller, live } = request;
    let id = CredentialId { cloud: call.cloud, owner: caller.user.clone(), name: call.name };
    let mut draft = Registry::clone(&caller.controller.registry.read());
    draft.lend_credential(&live.state.read(), id.clone())?;
    let (plugin, credential) = (&caller.controller.plugin_for(&id.cloud)?, draft.credential(&id)?);
    let trial = Trial { registry: &draft, plugin, name: &id.cloud, credential };
    let rules = CredentialRules { must_work: true, force: call.force };
    let doubt = rules.judge(trial.for_model(&live.glimpse()).await?);
    let doubt = doubt.map_err(|why| why.at(format_args!("credential \"{}\"", id.name)))?;
    // An application may have been trusted while the cloud was being asked.
    let lend = move |registry: &mut Registry| {
        registry.lend_credential(&live.state.read(), id).map(|()| Vec::from_iter(doubt))
    };
    caller.change(lend).await
}
