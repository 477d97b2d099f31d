//! What stands between a change of plugins and its commit: signatures, consent, compiling, and
//! the clouds.

use std::sync::Arc;

use coven_api::calls::{PluginChange, PluginOutcome, SignedPlugin, Terms, Warnings};
use coven_model::{
    CloudName, ModelUuid, Refusal,
    cloud::Credential,
    manifest::Permissions,
    registry::{Registry, Release},
};
use coven_sandbox::{
    Plugin,
    trust::{self, PLUGIN_NAMESPACE},
};

use crate::{blocking, controller::Controller, trial::Trial};

/// One way in which a cloud is used.
struct Usage {
    cloud: CloudName,
    credential: Credential,
    model: Option<ModelUuid>,
    /// As errors name it.
    place: String,
}

/// Reads an uploaded plugin and verifies its signatures. It compiles nothing.
pub fn examine(
    controller: &Controller,
    plugin: &SignedPlugin,
    allow_unsigned: bool,
) -> Result<Release, Refusal> {
    controller.blob(plugin.blob)?;
    let bytes = controller.plugins.read(plugin.blob)?;
    let signers = trust::signers(PLUGIN_NAMESPACE, &bytes, &plugin.signatures)?;
    let manifest = coven_sandbox::inspect(&bytes)?.manifest;
    Ok(Release::offered(&manifest, plugin.blob, signers, &plugin.signatures, allow_unsigned))
}

/// Says whether the registry may go from how it is to `draft`.
pub async fn vet(
    controller: &Arc<Controller>,
    draft: &Registry,
    terms: &Terms,
) -> Result<PluginOutcome, Refusal> {
    let (now, built_in) = (controller.registry.read(), &controller.plugins.built_in);
    let before = now.releases(built_in);
    let mut changes = Vec::new();
    for (kind, new) in draft.releases(built_in) {
        let old = before.get(kind).copied();
        if old != Some(new) {
            let (controller, old, new) = (controller.clone(), old.cloned(), new.clone());
            changes.push(blocking(move || compare(&controller, old, new)).await?);
        }
    }
    let is_agreed = |change: &PluginChange| {
        let given = terms.consent.get(&change.new.digest);
        change.asks().all(|wanted| given.is_some_and(|given| given.contains(wanted)))
    };
    if !changes.iter().all(is_agreed) {
        return Ok(PluginOutcome::NeedsConsent(changes));
    }
    let mut warnings = Warnings::new();
    for PluginChange { old, new, .. } in &changes {
        if old.as_ref().is_none_or(|old| old.digest != new.digest) {
            warnings.extend(prove(controller, draft, new, terms.force).await?);
        }
    }
    Ok(PluginOutcome::Done { changes, warnings })
}

fn compare(
    controller: &Controller,
    old: Option<Release>,
    new: Release,
) -> Result<PluginChange, Refusal> {
    let of = |release: &Release| {
        controller.plugins.load(release).map(|plugin| Permissions::of(plugin.manifest()))
    };
    // If the old file is damaged, all that the new one asks for counts as new.
    let held = old.as_ref().and_then(|old| of(old).ok()).unwrap_or_default();
    let permissions = held.change_to(&of(&new)?);
    Ok(PluginChange { old, new, permissions })
}

/// Has a release compile, and then check each cloud that it will serve.
async fn prove(
    controller: &Controller,
    draft: &Registry,
    release: &Release,
    force: bool,
) -> Result<Warnings, Refusal> {
    let new = controller.plugins.load(release)?;
    new.compile().await?;
    let mut warnings = Warnings::new();
    for name in draft.clouds_of_type(&release.cloud_type) {
        let fits = new.manifest().check_cloud(draft.cloud(&name)?);
        fits.map_err(|why| why.at(format_args!("{release} does not fit cloud \"{name}\"")))?;
        for usage in usages(draft, &name)? {
            if let Some(loss) = usage.lost_options(controller, release, &new).await? {
                let hint = "reset them first, or give --force and then set the new ones";
                match force {
                    true => warnings.push(loss),
                    false => return Err(Refusal::conflict(loss).hint(hint)),
                }
            }
            let Err(why) = usage.check(controller, draft, &new).await else { continue };
            let why = why.at(format_args!("{release} fails its check on {}", usage.place));
            if let Ok(old) = controller.plugins.get(&release.cloud_type)
                && usage.check(controller, draft, &old).await.is_ok()
            {
                return Err(why.hint("the version in use passes, and stays"));
            }
            if !force {
                return Err(why.hint(
                    "the version in use does not pass either: mend the cloud, or give --force",
                ));
            }
            warnings.push(why.message);
        }
    }
    Ok(warnings)
}

/// Each model, and each credential that no model uses.
fn usages(registry: &Registry, cloud: &CloudName) -> Result<Vec<Usage>, Refusal> {
    let usage = |credential, model, place| Usage { cloud: cloud.clone(), credential, model, place };
    let mut all = Vec::new();
    for (uuid, claim) in registry.models.iter().filter(|(_, claim)| claim.cloud == *cloud) {
        let place = format!("cloud \"{cloud}\", for model \"{}\"", claim.name);
        all.push(usage(registry.credential_of(claim)?, Some(*uuid), place));
    }
    for (id, credential) in registry.credentials.iter().filter(|(id, _)| id.cloud == *cloud) {
        if !registry.models.values().any(|claim| claim.credential.as_ref() == Some(id)) {
            let place = format!("cloud \"{cloud}\", with credential \"{}\"", id.name);
            all.push(usage(credential.clone(), None, place));
        }
    }
    let empty = Credential::empty();
    if all.is_empty() && registry.cloud(cloud)?.auth_types.contains(&empty.auth_type) {
        all.push(usage(empty, None, format!("cloud \"{cloud}\"")));
    }
    Ok(all)
}

impl Usage {
    async fn lost_options(
        &self,
        controller: &Controller,
        release: &Release,
        new: &Plugin,
    ) -> Result<Option<String>, Refusal> {
        let (Ok(old), Some(uuid)) = (controller.plugins.get(&release.cloud_type), self.model)
        else {
            return Ok(None);
        };
        let Some(model) = controller.state_of(uuid).await? else { return Ok(None) };
        let lost = model.info.config.lost_between(&old.manifest().config, &new.manifest().config);
        let (lost, name) = (coven_model::text::list(lost), &model.info.name);
        Ok((!lost.is_empty())
            .then(|| format!("{release} ignores what model \"{name}\" has set: {lost}")))
    }

    async fn check(
        &self,
        controller: &Controller,
        registry: &Registry,
        plugin: &Plugin,
    ) -> Result<(), Refusal> {
        let trial = Trial { registry, plugin, name: &self.cloud, credential: &self.credential };
        let objection = match controller.glimpses_of(self.model).await?.first() {
            Some(glimpse) => trial.for_model(glimpse).await?,
            None => trial.alone(None).await?,
        };
        objection.map_or(Ok(()), |objection| Err(objection.into_refusal()))
    }
}
