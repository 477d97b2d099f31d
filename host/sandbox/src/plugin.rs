//! Loads plugins, and compiles each when it is first needed.

use std::{
    collections::BTreeSet,
    fmt,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use coven_model::{
    Digest, Refusal,
    cloud::{Cloud, Credential},
    manifest::Manifest,
    text,
};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::{
    Connection, Inspection,
    egress::AddressGuard,
    inspect,
    runtime::{self, Cache, Runtime},
    v0_1::Linked,
};

/// What the operator has allowed a plugin, of all that its manifest asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    /// The secret attributes that it may read.
    pub reveal: BTreeSet<String>,
}

impl Grants {
    pub fn all(manifest: &Manifest) -> Self {
        Self { reveal: manifest.reveal.iter().cloned().collect() }
    }
}

/// What all plugins share. It costs nothing until one of them runs.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    cache: Cache,
    guard: AddressGuard,
    runtime: OnceLock<Result<Arc<Runtime>, String>>,
}

impl Sandbox {
    /// No plugin can reach the addresses in `own_api`.
    pub fn new(cache_dir: impl Into<PathBuf>, own_api: Vec<SocketAddr>) -> Result<Self, Refusal> {
        let dir = cache_dir.into();
        let cache = Cache::open(&dir).map_err(|error| {
            Refusal::unavailable(format!("cannot keep compiled plugins in {dir:?}: {error}"))
        })?;
        let guard = AddressGuard::new(own_api);
        Ok(Self(Arc::new(Shared { cache, guard, runtime: OnceLock::new() })))
    }

    /// Checks the file's outline and manifest, and compiles nothing.
    pub fn load(&self, bytes: impl Into<Bytes>, mut grants: Grants) -> Result<Plugin, Refusal> {
        let bytes = bytes.into();
        let inspection = inspect::outline(&bytes)?;
        grants.reveal.retain(|name| inspection.manifest.reveal.contains(name));
        Ok(Plugin(Arc::new(Loaded {
            sandbox: self.clone(),
            inspection,
            grants,
            source: bytes.into(),
            compiled: OnceLock::new(),
        })))
    }
}

#[derive(Clone)]
pub struct Plugin(Arc<Loaded>);

struct Loaded {
    sandbox: Sandbox,
    inspection: Inspection,
    grants: Grants,
    /// Emptied once it is compiled.
    source: parking_lot::Mutex<Bytes>,
    compiled: OnceLock<Result<Compiled, String>>,
}

pub(crate) struct Compiled {
    pub runtime: Arc<Runtime>,
    pub linked: Linked,
    /// This plugin's share of the runtime's slots, so that it cannot starve the others.
    pub share: Semaphore,
}

impl Plugin {
    pub fn inspection(&self) -> &Inspection {
        &self.0.inspection
    }

    pub fn manifest(&self) -> &Manifest {
        &self.0.inspection.manifest
    }

    pub fn digest(&self) -> Digest {
        self.0.inspection.digest
    }

    pub fn has_firewall(&self) -> bool {
        self.0.inspection.has("firewall")
    }

    pub fn has_enrolment(&self) -> bool {
        self.0.inspection.has("enrolment")
    }

    /// Proves that the code is valid and fits the contract. The first call does so anyway.
    pub async fn compile(&self) -> Result<(), Refusal> {
        self.compiled().await.map(drop)
    }

    /// Checks the cloud and the credential against the manifest, and sends nothing.
    pub fn connect(
        &self,
        cloud: &Cloud,
        region: Option<&str>,
        credential: &Credential,
    ) -> Result<Connection, Refusal> {
        Connection::new(self, cloud, region, credential)
    }

    pub(crate) fn guard(&self) -> &AddressGuard {
        &self.0.sandbox.0.guard
    }

    pub(crate) fn grants(&self) -> &Grants {
        &self.0.grants
    }

    pub(crate) async fn compiled(&self) -> Result<&Compiled, Refusal> {
        if self.0.compiled.get().is_none() {
            let loaded = self.0.clone();
            let work = move || _ = loaded.compiled.get_or_init(|| loaded.compile());
            // A compiler that panics leaves the cell empty, which is reported below.
            _ = tokio::task::spawn_blocking(work).await;
        }
        let reason = match self.0.compiled.get() {
            Some(Ok(compiled)) => return Ok(compiled),
            Some(Err(reason)) => text::shorten(reason, 1000),
            None => "the compiler stopped".into(),
        };
        Err(Refusal::invalid(format!("{self} does not load: {}", text::printable(&reason))))
    }
}

impl Loaded {
    fn compile(&self) -> Result<Compiled, String> {
        let explain = |error: wasmtime::Error| format!("{error:#}");
        let shared = &self.sandbox.0;
        let start = || Runtime::start().map(Arc::new).map_err(explain);
        let runtime = shared.runtime.get_or_init(start).clone()?;
        let source = self.source.lock().clone();
        let component = shared.cache.component(&runtime.engine, self.inspection.digest, &source);
        let linked = Linked::new(&runtime.linker, &component.map_err(explain)?).map_err(explain)?;
        *self.source.lock() = Bytes::new();
        Ok(Compiled { runtime, linked, share: Semaphore::new(runtime::SLOTS as usize / 2) })
    }
}

/// As in `plugin "acme"`.
impl fmt::Display for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "plugin {:?}", self.manifest().name)
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} {}", self.digest())
    }
}
