//! Reaching a model's cloud, through its plugin and with its credential.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use coven_model::{
    CloudName, Digest, Refusal,
    cloud::{Cloud, Credential},
    config::Settings,
    log,
    manifest::Manifest,
    model_config::PluginOptions,
    registry::{Claim, CredentialId, Registry},
};
use coven_sandbox::{Connection, Level, Plugin, Provider, Scope};
use parking_lot::Mutex;

use crate::{controller::Controller, live_model::LiveModel};

/// What a connection was made from. When any of it changes, a new one is made.
#[derive(PartialEq)]
pub struct Basis {
    pub plugin: Digest,
    pub cloud: Cloud,
    pub credential: Credential,
}

type Account = (CloudName, Option<String>, Option<CredentialId>);

/// Models on one account share a connection: its login, and its limit on parallel calls.
#[derive(Default)]
pub struct Connections(Mutex<BTreeMap<Account, (Arc<Basis>, Connection)>>);

fn account(claim: &Claim) -> Account {
    (claim.cloud.clone(), claim.region.clone(), claim.credential.clone())
}

/// One model's way to its cloud.
#[derive(Clone)]
pub struct Access {
    pub provider: Provider,
    pub plugin: Plugin,
    pub basis: Arc<Basis>,
    pub connection: Connection,
}

/// The manifest of a plugin that may not be fit to run.
pub struct ManifestOf(Plugin);

impl Deref for ManifestOf {
    type Target = Manifest;

    fn deref(&self) -> &Manifest {
        self.0.manifest()
    }
}

impl Controller {
    /// The clouds that the plugins define in full, and so need no adding.
    pub fn known_clouds(&self) -> BTreeMap<CloudName, Cloud> {
        let whole = |plugin: Plugin| {
            let mut clouds = plugin.manifest().clouds();
            clouds.retain(|_, cloud| plugin.manifest().check_cloud(cloud).is_ok());
            clouds
        };
        self.plugins.all().into_iter().flat_map(whole).collect()
    }

    /// A copy of the registry that has this cloud, if it was added or a plugin knows it.
    pub fn registry_with(&self, cloud: &CloudName) -> Registry {
        let mut registry = Registry::clone(&self.registry.read());
        registry.adopt_cloud(cloud, self.known_clouds().remove(cloud));
        registry
    }

    /// The model options of every plugin.
    pub fn all_options(&self) -> PluginOptions {
        self.plugins.all().iter().flat_map(|plugin| plugin.manifest().config.clone()).collect()
    }

    pub fn plugin_for(&self, cloud: &CloudName) -> Result<Plugin, Refusal> {
        self.plugins.get(&self.registry.read().cloud(cloud)?.kind)
    }

    /// A model can be changed even while its plugin is stopped.
    pub fn manifest_for(&self, cloud: &CloudName) -> Result<ManifestOf, Refusal> {
        self.plugins.installed(&self.registry.read().cloud(cloud)?.kind).map(ManifestOf)
    }

    pub fn access(&self, live: &LiveModel) -> Result<Access, Refusal> {
        let registry = self.registry.read();
        registry.require_unheld()?;
        let claim = registry.claim(live.uuid)?;
        let plugin = self.plugin_for(&claim.cloud)?;
        let basis = Basis {
            plugin: plugin.digest(),
            cloud: registry.cloud(&claim.cloud)?.clone(),
            credential: registry.credential_of(claim)?,
        };
        let (basis, connection) = {
            let mut connections = self.connections.0.lock();
            match connections.get(&account(claim)).filter(|(known, _)| **known == basis) {
                Some(known) => known.clone(),
                None => {
                    let made =
                        plugin.connect(&basis.cloud, claim.region.as_deref(), &basis.credential)?;
                    let entry = (Arc::new(basis), made);
                    connections
                        .retain(|old, _| registry.models.values().any(|c| account(c) == *old));
                    connections.insert(account(claim), entry.clone());
                    entry
                }
            }
        };
        let config = live.state.read().info.config.for_plugin(&plugin.manifest().config);
        let provider = self.provider(&connection, live, config);
        Ok(Access { provider, plugin, basis, connection })
    }

    /// Acts for a model, and writes to its log.
    pub fn provider(
        &self,
        connection: &Connection,
        live: &LiveModel,
        config: Settings,
    ) -> Provider {
        let module = format!("plugin.{}", connection.plugin().manifest().name);
        let log = live.log.clone();
        let cloud = live.state.read().info.cloud.clone();
        crate::metrics::metered(connection, cloud).provider(Scope {
            controller: self.registry.read().info.uuid,
            model: live.uuid,
            config,
            log: Arc::new(move |level, message| {
                let level = match level {
                    Level::Debug => log::Level::Debug,
                    Level::Info => log::Level::Info,
                    Level::Warn => log::Level::Warning,
                };
                log.note(level, &module, message);
            }),
        })
    }
}
