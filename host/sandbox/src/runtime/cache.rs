//! Compiled plugins on disk.
//!
//! Compiled code is not sandboxed from whoever wrote it. So the directory is private, and each file
//! has a tag, made with a key of this host's, that binds it to one plugin and one engine.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use coven_model::Digest;
use ring::{hmac, rand::SystemRandom};
use tempfile::NamedTempFile;
use wasmtime::{Engine, InstanceAllocationStrategy, component::Component};

const KEY_FILE: &str = "key";

/// Older files are removed, and compiled again if they are still wanted.
const KEPT_FOR: Duration = Duration::from_hours(90 * 24);

pub struct Cache {
    dir: PathBuf,
}

impl Cache {
    pub fn open(dir: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let found = fs::metadata(dir)?;
        if found.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        if found.mode() & 0o077 != 0 {
            // Others may have read or replaced the key.
            fs::set_permissions(dir, Permissions::from_mode(0o700))?;
            match fs::remove_file(dir.join(KEY_FILE)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(Self { dir: dir.into() })
    }

    /// Blocks while it compiles. A cache that cannot be read or written only costs time.
    pub fn component(
        &self,
        engine: &Engine,
        digest: Digest,
        source: &[u8],
    ) -> wasmtime::Result<Component> {
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{digest}-{:016x}", settings.finish());
        if let Ok(cached) = self.read(engine, &name) {
            return Ok(cached);
        }

        super::heap::releasing(|| self.compile(engine, &name, source))
    }

    fn compile(&self, engine: &Engine, name: &str, source: &[u8]) -> wasmtime::Result<Component> {
        // An engine keeps its compiler's buffers for as long as it lives.
        let mut config = engine.config().clone();
        config.allocation_strategy(InstanceAllocationStrategy::OnDemand);
        let code = Engine::new(&config)?.precompile_component(source)?;

        // Code that is mapped from its file takes memory only for the pages that run.
        self.write(name, &code).and_then(|()| self.read(engine, name)).or_else(|error| {
            tracing::warn!("cannot keep a compiled plugin in {:?}: {error:#}", self.dir);
            // SAFETY: the code was compiled just above.
            #[expect(unsafe_code)]
            unsafe {
                Component::deserialize(engine, &code)
            }
        })
    }

    fn read(&self, engine: &Engine, name: &str) -> wasmtime::Result<Component> {
        let path = self.dir.join(name);
        let code = File::open(path.with_extension("code"))?;
        if self.tag(name, &code)?.as_ref() != fs::read(path.with_extension("tag"))? {
            wasmtime::bail!("this host did not compile {name}");
        }
        // SAFETY: the tag shows that this file holds what this host compiled. Only this user can
        // open it, and `write` replaces files rather than changing them.
        #[expect(unsafe_code)]
        unsafe {
            Component::deserialize_file(engine, path.with_extension("code"))
        }
    }

    fn write(&self, name: &str, code: &[u8]) -> wasmtime::Result<()> {
        self.prune()?;
        let path = self.dir.join(name);
        self.staged(self.tag(name, code)?.as_ref())?.persist(path.with_extension("tag"))?;
        self.staged(code)?.persist(path.with_extension("code"))?;
        Ok(())
    }

    fn staged(&self, content: &[u8]) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(&self.dir)?;
        file.write_all(content)?;
        Ok(file)
    }

    fn prune(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.dir)?.flatten() {
            let ours = entry.path().extension().is_some_and(|end| end == "code" || end == "tag");
            let age = entry.metadata().and_then(|it| it.modified()).map(|at| at.elapsed());
            if ours && matches!(age, Ok(Ok(age)) if age > KEPT_FOR) {
                _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    fn tag(&self, name: &str, mut code: impl Read) -> io::Result<hmac::Tag> {
        let mut tag = hmac::Context::with_key(&self.key()?);
        tag.update(name.as_bytes());
        let mut buffer = vec![0; 64 << 10];
        loop {
            match code.read(&mut buffer)? {
                0 => return Ok(tag.sign()),
                read => tag.update(&buffer[..read]),
            }
        }
    }

    fn key(&self) -> io::Result<hmac::Key> {
        let path = self.dir.join(KEY_FILE);
        if !path.exists() {
            let random = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
            let fresh =
                self.staged(&random.map_err(|_| io::Error::other("no entropy"))?.expose())?;
            fresh.as_file().sync_all()?;
            // If another process got there first, its key is the one to use.
            _ = fresh.persist_noclobber(&path);
        }
        Ok(hmac::Key::new(hmac::HMAC_SHA256, &fs::read(path)?))
    }
}
