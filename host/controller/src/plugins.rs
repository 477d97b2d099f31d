//! The plugin for each type of cloud. The registry says which that is, and whether it may run.

use std::{collections::BTreeMap, fs::File, io::Read, net::SocketAddr, path::PathBuf, sync::Arc};

use coven_model::{
    CloudType, Digest, Refusal,
    registry::{Registry, Release, Standing},
    text,
};
use coven_sandbox::{Grants, Plugin, Sandbox};
use coven_store::Blobs;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::data_dir::io_refusal;

/// The plugins that ship inside the binary: each a name and a component.
pub type Builtins = &'static [(&'static str, &'static [u8])];

pub struct Plugins {
    pub built_in: Arc<[Release]>,
    /// Held while plugins are changed, so that what was tried on the clouds is what is committed.
    pub changing: tokio::sync::Mutex<()>,
    sandbox: Sandbox,
    blobs: Blobs,
    registry: watch::Receiver<Arc<Registry>>,
    loaded: Mutex<BTreeMap<Digest, Plugin>>,
}

impl Plugins {
    /// `own_api` is where this controller listens, which no plugin may call.
    pub fn new(
        cache: PathBuf,
        own_api: Vec<SocketAddr>,
        builtins: Builtins,
        blobs: Blobs,
        registry: watch::Receiver<Arc<Registry>>,
    ) -> Result<Self, Refusal> {
        let sandbox = Sandbox::new(cache, own_api)?;
        let (mut built_in, mut loaded) = (Vec::new(), BTreeMap::new());
        for &(name, bytes) in builtins {
            let manifest = coven_sandbox::inspect(bytes).map_err(|e| e.at(name))?.manifest;
            let plugin = sandbox.load(bytes, Grants::all(&manifest))?;
            built_in.push(Release::new(&manifest, plugin.digest(), Standing::BuiltIn));
            loaded.insert(plugin.digest(), plugin);
        }
        let (built_in, changing) = (built_in.into(), tokio::sync::Mutex::default());
        Ok(Self { built_in, changing, sandbox, blobs, registry, loaded: Mutex::new(loaded) })
    }

    fn registry(&self) -> Arc<Registry> {
        self.registry.borrow().clone()
    }

    /// Those that may run.
    pub fn all(&self) -> Vec<Plugin> {
        let registry = self.registry();
        let releases = registry.releases(&self.built_in);
        releases.into_keys().filter_map(|kind| self.get(kind).ok()).collect()
    }

    /// The plugin to run for a type of cloud.
    pub fn get(&self, kind: &CloudType) -> Result<Plugin, Refusal> {
        let release = self.release(kind)?;
        self.registry().trust.permit(&release)?;
        self.load(&release)
    }

    /// Like [`Self::get`], even if the plugin is stopped. Only its manifest may be used.
    pub fn installed(&self, kind: &CloudType) -> Result<Plugin, Refusal> {
        self.load(&self.release(kind)?)
    }

    fn release(&self, kind: &CloudType) -> Result<Release, Refusal> {
        let registry = self.registry();
        let all = registry.releases(&self.built_in);
        all.get(kind).copied().cloned().ok_or_else(|| {
            Refusal::not_found(format!("a plugin for clouds of type \"{kind}\""))
                .hint(format!("the controller has plugins for {}", text::list(all.keys())))
                .suggest(kind.as_str(), all.keys())
        })
    }

    /// Reads a release on first use, so a damaged file stops that plugin and nothing else.
    /// It gets all that its manifest asks for, since it was not added without consent to that.
    pub fn load(&self, release: &Release) -> Result<Plugin, Refusal> {
        if let Some(plugin) = self.loaded.lock().get(&release.digest) {
            return Ok(plugin.clone());
        }
        let read = || {
            let bytes = self.read(release.digest)?;
            let grants = Grants::all(&coven_sandbox::inspect(&bytes)?.manifest);
            self.sandbox.load(bytes, grants)
        };
        let plugin = read().map_err(|why| why.at(release).hint("add its file again"))?;
        Ok(self.loaded.lock().entry(release.digest).or_insert(plugin).clone())
    }

    pub fn read(&self, blob: Digest) -> Result<Vec<u8>, Refusal> {
        crate::wait_for_bucket(&self.blobs, self.blobs.fetch(blob))?;
        let (path, mut bytes) = (self.blobs.path(blob), Vec::new());
        let limit = coven_sandbox::MAX_SIZE;
        let read =
            File::open(&path).and_then(|it| it.take(limit as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| io_refusal("read", &path, &error))? > limit {
            return Err(Refusal::invalid(format!("the plugin is over {} MiB", limit >> 20)));
        }
        if Digest::of(&bytes) != blob {
            return Err(Refusal::unavailable(format!("{} is damaged", path.display())));
        }
        Ok(bytes)
    }

    /// Frees the releases that are not in use, once their calls have finished.
    pub fn unload_unused(&self) {
        let registry = self.registry();
        let in_use = registry.releases(&self.built_in);
        let kept: Vec<Digest> =
            in_use.into_values().chain(self.built_in.iter()).map(|it| it.digest).collect();
        self.loaded.lock().retain(|digest, _| kept.contains(digest));
    }
}
