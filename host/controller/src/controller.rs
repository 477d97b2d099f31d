//! The running controller, and the making and dropping of its models.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use coven_model::{
    Model, ModelUuid, Refusal, RequestId, Timestamp, UserName,
    access::CloudAccess,
    cluster::Seat,
    commands::{AddMachines, Command, Context, SshKey},
    log::Line,
    preflight::probe::Probe,
    records::Stored,
    registry::{NewModel, Registry, Relay},
};
use coven_store::{Blobs, Shelf};
use parking_lot::RwLock;
use tokio::sync::watch;

use crate::{
    Builtins,
    audit::AuditLog,
    charms::Downloads,
    cloud_work,
    clouds::Connections,
    data_dir::DataDir,
    elections,
    home::Home,
    live_model::LiveModel,
    model_log::ModelLog,
    owner::{self, Owner, Source},
    passwords::Passwords,
    plugins::Plugins,
    programs::Programs,
    relays::Relays,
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
    pub plugins: Plugins,
    pub programs: Programs,
    pub connections: Connections,
    pub downloads: Downloads,
    pub relays: Relays,
    pub listen: SocketAddr,
    pub dir: DataDir,
    pub home: Home,
    /// Whether this node does what only one may. A controller that is alone always does.
    pub primary: watch::Sender<bool>,
    models: RwLock<BTreeMap<ModelUuid, Arc<LiveModel>>>,
    /// Held while a model is added or moved, so that a retry waits for the request that it repeats.
    pub adding: tokio::sync::Mutex<()>,
}

pub fn between_nodes(model: ModelUuid) -> Refusal {
    let refusal = Refusal::unavailable("no node of the controller has taken up the model yet");
    refusal.hint("try again; `coven show-controller` shows the nodes").elsewhere(Seat::Model(model))
}

impl Controller {
    /// Loads every model, and then starts their reconcilers. A node of a cluster starts with none.
    pub async fn open(
        dir: DataDir,
        home: Home,
        (source, registry): (Source, Registry),
        listen: SocketAddr,
        builtins: Builtins,
    ) -> Result<Arc<Self>, Refusal> {
        let mut models = Vec::new();
        for uuid in registry.models_to_run().filter(|_| home.cluster().is_none()) {
            let name = &registry.claim(uuid)?.name;
            let loaded = home.load_model(uuid).await;
            models.push(loaded.map_err(|error| error.at(format!("model \"{name}\"")))?);
        }
        let advertised =
            registry.info.addresses.iter().chain(registry.advertised.values().flatten());
        let advertised = advertised.filter_map(|address| address.parse().ok());
        let own_api: Vec<_> = advertised.chain([listen]).collect();
        let downloads = Downloads::new(own_api.clone());
        let registry = Owner::spawn(source, registry, Box::new(|_, _| {}));
        let (blobs, cache) = (dir.open_blobs()?, dir.compile_cache());
        blobs.share(home.cluster().map(|cluster| cluster.bucket.clone()));
        let plugins = Plugins::new(cache, own_api, builtins, blobs.clone(), registry.watch())?;
        let controller = Arc::new(Self {
            registry,
            audit: AuditLog::new(dir.audit_log()),
            passwords: Passwords::default(),
            blobs,
            plugins,
            programs: dir.programs(),
            connections: Connections::default(),
            downloads,
            relays: Relays::default(),
            listen,
            dir,
            primary: watch::Sender::new(home.cluster().is_none()),
            home,
            models: RwLock::default(),
            adding: tokio::sync::Mutex::default(),
        });
        for (shelf, model) in models {
            controller.run_model(shelf, model);
        }
        Ok(controller)
    }

    fn run_model(self: &Arc<Self>, shelf: Shelf, model: Model) -> Arc<LiveModel> {
        let logs = self.dir.logs(model.info.uuid);
        let live = Arc::new(LiveModel::new(shelf, model, logs));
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

    /// For a model that another node runs, the refusal has the request passed on.
    pub fn model(&self, uuid: ModelUuid) -> Result<Arc<LiveModel>, Refusal> {
        let live = self.models.read().get(&uuid).cloned();
        live.ok_or_else(|| {
            let registry = self.registry.read();
            let is_run = registry.models.contains(&uuid) && registry.held_inactive(uuid).is_none();
            match self.home.cluster() {
                Some(_) if is_run => between_nodes(uuid),
                _ => registry.absence_of(uuid),
            }
        })
    }

    pub fn require_primary(&self) -> Result<(), Refusal> {
        let refusal = || Refusal::unavailable("no node has become the primary yet");
        self.primary.borrow().then_some(()).ok_or_else(|| refusal().elsewhere(Seat::Primary))
    }

    /// Stops running a model that another node is to have. On return its records are final here.
    pub async fn let_go_of(&self, uuid: ModelUuid) {
        let live = self.models.write().remove(&uuid);
        if let Some(live) = live {
            live.freeze(between_nodes(uuid)).await;
        }
    }

    /// Runs a model from its stored records, in place of any that is frozen.
    pub async fn load_model(self: &Arc<Self>, uuid: ModelUuid) -> Result<(), Refusal> {
        let (shelf, model) = self.home.load_model(uuid).await?;
        self.run_model(shelf, model);
        Ok(())
    }

    pub async fn records(&self, uuid: ModelUuid) -> Result<Stored, Refusal> {
        self.home.shelf(uuid).await?.load().await.map_err(Refusal::from)
    }

    /// Stores a model that has no claim, over whatever an earlier stay or try has left.
    pub async fn store_arrival(
        &self,
        ticket: coven_model::Digest,
        model: Model,
        log: Vec<Line>,
    ) -> Result<(), Refusal> {
        let shelf = self.home.shelf(model.info.uuid).await?;
        // Another node may have taken in a repeat of this request, but none can from now on.
        if let Some(cluster) = self.home.cluster() {
            cluster.confirm(self).await?;
        }
        self.registry.read().expected(ticket)?;
        let model = owner::replace(&shelf, model).await?;
        let logs = self.dir.logs(model.info.uuid);
        let _ = std::fs::remove_dir_all(&logs);
        ModelLog::open(logs, tokio::sync::watch::channel(Arc::new(model)).1).add(log);
        Ok(())
    }

    /// The file of a blob that a request names. It stays for long enough to be named by a record.
    pub fn blob(&self, digest: coven_model::Digest) -> Result<std::path::PathBuf, Refusal> {
        match crate::wait_for_bucket(&self.blobs, self.blobs.keep(digest))? {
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

    /// Those that this node runs.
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
    ) -> Result<Arc<Model>, Refusal> {
        let uuid = ModelUuid(id.0);
        let _adding = self.adding.lock().await;
        if let Some(model) = self.state_of(uuid).await? {
            return Ok(model);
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
        let shelf = self.home.shelf(uuid).await?;
        let model = owner::create(&shelf, model).await?;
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
        Ok(self.run_model(shelf, model).state.read())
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
        if let Err(error) = self.home.erase(uuid).await {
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
