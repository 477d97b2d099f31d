//! Calls about plugins, the trust that they need, and what is carried over an air gap.

use coven_api::calls::*;
use coven_model::{
    Refusal,
    charmhub::Kind,
    manifest::Permissions,
    registry::{Imported, Registry, Release, Trust},
};
use coven_sandbox::trust::{self, PublicKey};

use super::routes::{Caller, Need, Routes};
use crate::{
    blocking,
    controller::Controller,
    upgrade::{self, examine},
};

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Login)
        .call(list)
        .call(show_trust)
        .need(Need::Superuser)
        .call(add)
        .call(roll_back)
        .call(remove)
        .call(change_trust)
        .call(import)
        .call(list_imports)
        .call(remove_import)
}

async fn list(caller: Caller, _: ListPlugins) -> Result<Vec<PluginSummary>, Refusal> {
    blocking(move || {
        let (registry, plugins) = (caller.controller.registry.read(), &caller.controller.plugins);
        let summary = |release: &Release| {
            let loaded = plugins.load(release);
            let manifest = loaded.as_ref().ok().map(|plugin| plugin.manifest());
            let refusal = registry.trust.permit(release).err().or(loaded.as_ref().err().cloned());
            let permissions = manifest.map(Permissions::of).unwrap_or_default();
            PluginSummary {
                release: release.clone(),
                description: manifest.map(|it| it.description.clone()).unwrap_or_default(),
                stopped: refusal.map(|why| why.message),
                clouds: registry.clouds_of_type(&release.cloud_type),
                permissions: permissions.iter().cloned().collect(),
                earlier: registry.earlier_releases(&release.cloud_type, &plugins.built_in),
            }
        };
        let all = registry.releases(&plugins.built_in).into_values().map(summary).collect();
        Ok(all)
    })
    .await
}

/// Makes an edit on a draft, vets the plugins that it changes, and then makes it for good.
async fn change_plugins(
    caller: &Caller,
    terms: &Terms,
    edit: impl Fn(&mut Registry, &[Release]) -> Result<(), Refusal> + Send + 'static,
) -> Result<PluginOutcome, Refusal> {
    let (controller, plugins) = (&caller.controller, &caller.controller.plugins);
    controller.require_primary()?;
    let _changing = plugins.changing.lock().await;
    let mut draft = Registry::clone(&controller.registry.read());
    if draft.receipts.contains(&caller.id) {
        return caller.change(|_| Err(Refusal::conflict("the request was made before"))).await;
    }
    let built_in = plugins.built_in.clone();
    edit(&mut draft, &built_in)?;
    let outcome = match upgrade::vet(controller, &draft, terms).await {
        Ok(done @ PluginOutcome::Done { .. }) => {
            caller.change(move |registry| edit(registry, &built_in).map(|()| done)).await
        }
        other => other,
    };
    plugins.unload_unused();
    outcome
}

async fn add(caller: Caller, call: AddPlugin) -> Result<PluginOutcome, Refusal> {
    let AddPlugin { plugin, allow_unsigned, terms } = call;
    let controller = caller.controller.clone();
    let release = blocking(move || examine(&controller, &plugin, allow_unsigned)).await?;
    change_plugins(&caller, &terms, move |r, built_in| r.add_plugin(release.clone(), built_in))
        .await
}

async fn roll_back(caller: Caller, call: RollBackPlugin) -> Result<PluginOutcome, Refusal> {
    let RollBackPlugin { name, terms } = call;
    change_plugins(&caller, &terms, move |r, built_in| r.roll_back_plugin(&name, built_in)).await
}

async fn remove(caller: Caller, call: RemovePlugin) -> Result<(), Refusal> {
    let plugins = &caller.controller.plugins;
    caller.controller.require_primary()?;
    let _changing = plugins.changing.lock().await;
    let built_in = plugins.built_in.clone();
    caller.change(move |registry| registry.remove_plugin(&call.name, &built_in)).await?;
    plugins.unload_unused();
    Ok(())
}

async fn show_trust(caller: Caller, _: ShowTrust) -> Result<Trust, Refusal> {
    Ok(Trust::clone(&caller.controller.registry.read().trust))
}

/// It does not wait for an upgrade, whose commit consults the policy again.
async fn change_trust(caller: Caller, call: ChangeTrust) -> Result<Warnings, Refusal> {
    let keys = call.trust.iter().map(|line| line.parse());
    let keys = keys.collect::<Result<Vec<PublicKey>, Refusal>>()?;
    let built_in = caller.controller.plugins.built_in.clone();
    let change = move |registry: &mut Registry| -> Result<Warnings, Refusal> {
        let before = Trust::clone(&registry.trust);
        let trust: &mut Trust = &mut registry.trust;
        trust.keys.extend(keys.iter().map(|key| (key.fingerprint(), key.comment())));
        call.distrust.iter().try_for_each(|key| trust.distrust(key))?;
        trust.policy.change(&call.set, &call.reset)?;
        Ok(registry.effects_of_trust(&before, &built_in))
    };
    caller.change(change).await
}

async fn import(caller: Caller, call: ImportAirgap) -> Result<PluginOutcome, Refusal> {
    let signers = trust::signers(AirgapIndex::NAMESPACE, call.index.as_bytes(), &call.signatures)?;
    caller.controller.registry.read().require_vouched_index(&signers)?;
    let (index, controller) = (AirgapIndex::parse(&call.index)?, caller.controller.clone());
    let (releases, index) =
        blocking(move || examine_all(&controller, &index).map(|all| (all, index))).await?;
    let runs_as_root = !index.agents.is_empty() || !index.charms.is_empty();
    let caution = caller.controller.registry.read().trust.airgap_caution().filter(|_| runs_as_root);
    let mut outcome = change_plugins(&caller, &call.terms, move |registry, built_in| {
        registry.require_vouched_index(&signers)?;
        releases.iter().try_for_each(|release| registry.add_plugin(release.clone(), built_in))?;
        index.agents.iter().for_each(|(arch, blob)| registry.agents.insert(*arch, *blob));
        index
            .charms
            .iter()
            .for_each(|(name, new)| registry.import_charm(name.clone(), new.clone()));
        Ok(())
    })
    .await?;
    if let PluginOutcome::Done { warnings, .. } = &mut outcome {
        warnings.extend(caution);
    }
    Ok(outcome)
}

async fn list_imports(caller: Caller, _: ListImports) -> Result<Imports, Refusal> {
    let registry = caller.controller.registry.read();
    let agents = registry.agents.iter().map(|(arch, blob)| (*arch, *blob)).collect();
    Ok(Imports::new(agents, registry.charms.iter()))
}

async fn remove_import(caller: Caller, RemoveImport { name }: RemoveImport) -> Result<(), Refusal> {
    caller.change(move |registry| registry.remove_imported_charm(&name)).await
}

/// Checks that each thing in an index is what the index says, and gives its plugins.
fn examine_all(controller: &Controller, index: &AirgapIndex) -> Result<Vec<Release>, Refusal> {
    let named = |listed: &str, found: &str| match listed == found {
        true => Ok(()),
        false => Err(Refusal::invalid(format!("the index calls {found:?} {listed:?}"))),
    };
    index.blobs().try_for_each(|blob| controller.blob(blob).map(drop))?;
    for (name, imported) in &index.charms {
        let place = |why: Refusal| why.at(format_args!("charm \"{name}\""));
        let read = |blob| coven_formats::charm::read(&controller.blob(blob)?).map_err(place);
        match imported {
            Imported::Local(blob) => named(name.as_str(), read(*blob)?.name.as_str())?,
            Imported::Store(carried) => {
                for package in carried.iter().map(|carried| &carried.package) {
                    named(name.as_str(), package.release.name.as_str())?;
                    if package.kind == Kind::Charm {
                        read(package.archive)?;
                    }
                }
            }
        }
    }
    let mut releases = Vec::new();
    for (name, plugin) in &index.plugins {
        let release = examine(controller, plugin, false);
        let release = release.map_err(|why| why.at(format_args!("plugin {name:?}")))?;
        named(name, &release.name)?;
        releases.push(release);
    }
    Ok(releases)
}
