//! The running controller, and the making and dropping of its models.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use coven_model::{
    Model, ModelUuid, Refusal, RequestId, Timestamp, UserName,
    access::CloudAccess,
    commands::{AddMachines, Command, Context, SshKey},
    log::Line,
    preflight::probe::Probe,
    records::Stored,
    registry::{NewModel, Registry, Relay},
};
use coven_store::{Blobs, Owner as Key, Store};
use parking_lot::RwLock;

use crate::{
    Builtins,
    audit::AuditLog,
    charms::Downloads,
    cloud_work,
    clouds::Connections,
    data_dir::DataDir,
    elections,
    live_model::LiveModel,
    model_log::ModelLog,
    owner::{self, Owner},
    passwords::Passwords,
    plugins::Plugins,
    programs::Programs,
    relays::Relays,
    uploads::Uploads,
};

/// What a model of one machine is for, when coven makes one itself.
pub enum Purpose {
    Probe(Probe),
    /// With the key that its installer logs in with.
    Relay(Box<Relay>, SshKey),
}

pub struct Controller {
    pub registry: Owner<Registry>,
    pub audit: AuditLog,
    pub passwords: Passwords,
    pub blobs: Blobs,
    pub uploads: Uploads,
    pub plugins: Plugins,
    pub programs: Programs,
    pub connections: Connections,
    pub downloads: Downloads,
    pub relays: Relays,
    pub listen: SocketAddr,
    dir: DataDir,
    store: Store,
    models: RwLock<BTreeMap<ModelUuid, Arc<LiveModel>>>,
    /// Held while a model is added or moved, so that a retry waits for the request that it repeats.
    pub adding: tokio::sync::Mutex<()>,
}

impl Controller {
    /// Loads every model, and then starts their reconcilers.
    pub async fn open(
        dir: DataDir,
        store: Store,
        listen: SocketAddr,
        builtins: Builtins,
    ) -> Result<Arc<Self>, Refusal> {
        let registry: Registry = owner::load(&store, Key::Registry).await?;
        let mut models = Vec::new();
        for (uuid, claim) in
            registry.models.iter().filter(|(it, _)| registry.held_inactive(**it).is_none())
        {
            let model = owner::load(&store, Key::Model(*uuid)).await;
            models.push(model.map_err(|error| error.at(format!("model \"{}\"", claim.name)))?);
        }
        let advertised =
            registry.info.addresses.iter().chain(registry.advertised.values().flatten());
        let advertised = advertised.filter_map(|address| address.parse().ok());
        let own_api: Vec<_> = advertised.chain([listen]).collect();
        let downloads = Downloads::new(own_api.clone());
        let registry = Owner::spawn(store.clone(), Key::Registry, registry, Box::new(|_, _| {}));
        let (blobs, cache) = (dir.open_blobs()?, dir.compile_cache());
        let plugins = Plugins::new(cache, own_api, builtins, blobs.clone(), registry.watch())?;
        let controller = Arc::new(Self {
            registry,
            audit: AuditLog::new(dir.audit_log()),
            passwords: Passwords::default(),
            blobs,
            uploads: Uploads::default(),
            plugins,
            programs: dir.programs(),
            connections: Connections::default(),
            downloads,
            relays: Relays::default(),
            listen,
            dir,
            store,
            models: RwLock::default(),
            adding: tokio::sync::Mutex::default(),
        });
        for model in models {
            controller.run_model(model);
        }
        Ok(controller)
    }

    fn run_model(self: &Arc<Self>, model: Model) -> Arc<LiveModel> {
        let logs = self.dir.logs(model.info.uuid);
        let live = Arc::new(LiveModel::new(self.store.clone(), model, logs));
        self.models.write().insert(live.uuid, live.clone());
        if let Some(why) = self.registry.read().freeze_on(live.uuid) {
            live.state.close(why);
            return live;
        }
        live.spawn(elections::run(live.clone()));
        live.spawn(crate::links::follow_addresses(self.clone(), live.clone()));
        live.spawn(crate::offers::run(self.clone(), live.clone()));
        if self.registry.read().probes.contains(&live.uuid) {
            live.spawn(crate::probe::run(self.clone(), live.clone()));
        }
        live.spawn(cloud_work::run(self.clone(), live.clone()));
        live
    }

    /// Waits for as long as the controller is held after a restore.
    pub async fn active(&self) {
        let _ = self.registry.watch().wait_for(|registry| !registry.is_held()).await;
    }

    pub fn model(&self, uuid: ModelUuid) -> Result<Arc<LiveModel>, Refusal> {
        let live = self.models.read().get(&uuid).cloned();
        live.ok_or_else(|| self.registry.read().absence_of(uuid))
    }

    /// Runs a model from its stored records, in place of any that is frozen.
    pub async fn load_model(self: &Arc<Self>, uuid: ModelUuid) -> Result<(), Refusal> {
        self.run_model(owner::load(&self.store, Key::Model(uuid)).await?);
        Ok(())
    }

    pub async fn records(&self, uuid: ModelUuid) -> Result<Stored, Refusal> {
        Ok(self.store.load(Key::Model(uuid)).await?)
    }

    /// Stores a model that has no claim, over whatever an earlier stay or try has left.
    pub async fn store_arrival(&self, model: Model, log: Vec<Line>) -> Result<(), Refusal> {
        let key = Key::Model(model.info.uuid);
        // After a commit that failed, the store takes no other until it has been read.
        self.store.load(key).await?;
        self.store.erase(key).await?;
        let model = owner::create(&self.store, key, model).await?;
        let logs = self.dir.logs(model.info.uuid);
        let _ = std::fs::remove_dir_all(&logs);
        ModelLog::open(logs, tokio::sync::watch::channel(Arc::new(model)).1).add(log);
        Ok(())
    }

    /// The file of a blob that a request names. It stays for long enough to be named by a record.
    pub fn blob(&self, digest: coven_model::Digest) -> Result<std::path::PathBuf, Refusal> {
        match self.blobs.renew(digest) {
            true => Ok(self.blobs.path(digest)),
            false => Err(Refusal::not_found(format!("blob {digest}")).hint("upload it first")),
        }
    }

    /// For just before a record names blobs that took so long to gather that some may have gone.
    pub fn require_blobs(
        &self,
        mut blobs: impl Iterator<Item = coven_model::Digest>,
    ) -> Result<(), Refusal> {
        blobs.try_for_each(|blob| self.blob(blob).map(drop))
    }

    pub fn models(&self) -> Vec<Arc<LiveModel>> {
        self.models.read().values().cloned().collect()
    }

    /// The model takes its request's id, so a retry finds it. Its records are stored before its
    /// claim: records without a claim are never read, whereas the reverse would be damage.
    pub async fn add_model(
        self: &Arc<Self>,
        id: RequestId,
        user: &UserName,
        new: NewModel,
        purpose: Option<Purpose>,
    ) -> Result<Arc<LiveModel>, Refusal> {
        let uuid = ModelUuid(id.0);
        let _adding = self.adding.lock().await;
        if let Ok(live) = self.model(uuid) {
            return Ok(live);
        }
        let named = new.cloud.clone();
        let cloud = named.unwrap_or_else(|| self.registry.read().info.default_cloud.clone());
        let mut registry = self.registry_with(&cloud);
        if let Some(Purpose::Relay(..)) = &purpose {
            registry.require_no_relay(&cloud)?;
        }
        let claim = registry.claim_for(user, &new)?;
        registry.add_claim(uuid, claim.clone())?;
        let plugin = self.plugins.get(&registry.cloud(&claim.cloud)?.kind)?;
        plugin.manifest().check_constraints(&new.constraints)?;
        let options = &plugin.manifest().config;
        let now = Timestamp::now();
        let mut model = registry.draft_model(uuid, &claim, new, options, now)?;
        if let Some(Purpose::Relay(relay, key)) = &purpose {
            model.info.ssh_keys.push(key.to_string());
            model.own_ports.insert(relay.port, ());
        }
        if purpose.is_some() {
            let one = AddMachines {
                count: 1,
                base: None,
                constraints: Default::default(),
                placement: None,
            };
            one.apply(&mut model, Context { now, manifest: plugin.manifest() })?;
        }
        let model = owner::create(&self.store, Key::Model(uuid), model).await?;
        let (known, user) = (self.known_clouds().remove(&cloud), user.clone());
        let claimed = self.registry.change(move |registry| {
            // Either user may have lost their standing meanwhile.
            registry.require_cloud_access(&user, &claim.cloud, CloudAccess::AddModel)?;
            registry.require_user(&claim.owner)?;
            registry.adopt_cloud(&cloud, known);
            match purpose {
                Some(Purpose::Probe(probe)) => registry.add_probe(uuid, probe, now),
                Some(Purpose::Relay(relay, _)) => registry.add_relay(cloud, *relay)?,
                None => {}
            }
            registry.add_claim(uuid, claim)
        });
        claimed.await?;
        Ok(self.run_model(model))
    }

    /// Forgets a model that has left nothing on its cloud.
    pub async fn drop_model(&self, live: &LiveModel) -> Result<(), Refusal> {
        let uuid = live.uuid;
        self.registry.record(move |registry| registry.drop_claim(uuid)).await?;
        self.erase_model(uuid, Some(live)).await;
        Ok(())
    }

    /// For a model that has no claim, so a failure leaves only what is never read again.
    pub async fn erase_model(&self, uuid: ModelUuid, live: Option<&LiveModel>) {
        if let Err(error) = self.store.erase(Key::Model(uuid)).await {
            tracing::warn!("cannot erase the records of model {uuid}: {error}");
        }
        match live {
            Some(live) => live.log.erase(),
            None => drop(std::fs::remove_dir_all(self.dir.logs(uuid))),
        }
        self.models.write().remove(&uuid);
        live.into_iter().for_each(LiveModel::end);
    }
}
