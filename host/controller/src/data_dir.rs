//! The files of a controller's data directory.

use std::{
    fs::{self, File},
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
};

use coven_model::{ModelUuid, Refusal};
use coven_store::{Blobs, Store};

use crate::programs::Programs;

pub struct DataDir(PathBuf);

pub fn io_refusal(doing: &str, path: &Path, error: &io::Error) -> Refusal {
    Refusal::unavailable(format!("cannot {doing} {}: {error}", path.display()))
}

impl DataDir {
    pub fn new(path: &Path) -> Self {
        Self(path.into())
    }

    /// Takes the directory's lock.
    pub fn open_store(&self) -> Result<Store, Refusal> {
        Ok(Store::open(&self.0)?)
    }

    pub fn open_blobs(&self) -> Result<Blobs, Refusal> {
        Ok(Blobs::open(self.0.join("blobs"))?)
    }

    pub fn programs(&self) -> Programs {
        Programs::of(&self.0)
    }

    pub fn logs(&self, model: ModelUuid) -> PathBuf {
        self.0.join("logs").join(model.to_string())
    }

    pub fn audit_log(&self) -> PathBuf {
        self.0.join("audit.log")
    }

    pub fn compile_cache(&self) -> PathBuf {
        compile_cache(&self.0)
    }

    /// The address is in a plain file, so that an operator can change it when the old one is gone.
    fn listen_file(&self) -> PathBuf {
        self.0.join("listen")
    }

    pub fn is_initialised(&self) -> bool {
        self.listen_file().exists()
    }

    pub fn listen_address(&self) -> Result<SocketAddr, Refusal> {
        let path = self.listen_file();
        let text = fs::read_to_string(&path).map_err(|error| {
            io_refusal("read", &path, &error).hint("`coven bootstrap` makes a controller")
        })?;
        text.trim_start_matches('\u{feff}').trim().parse().map_err(|_| {
            Refusal::invalid(format!("{} does not hold an address", path.display()))
                .hint("write one there, such as 127.0.0.1:17070")
        })
    }

    pub fn set_listen_address(&self, address: SocketAddr) -> Result<(), Refusal> {
        let path = self.listen_file();
        let write = || {
            let mut file = File::create(&path)?;
            writeln!(file, "{address}")?;
            file.sync_all()?;
            File::open(&self.0)?.sync_all()
        };
        write().map_err(|error| io_refusal("write", &path, &error))
    }

    fn pid_file(&self) -> PathBuf {
        self.0.join("pid")
    }

    /// Writes this process's id, and vouches for it with a lock that lasts as long as the process.
    /// The store must be open, which rules out a second controller.
    pub fn announce_pid(&self) -> Result<(), Refusal> {
        let path = self.pid_file();
        let announce = || {
            let mut file = File::create(&path)?;
            writeln!(file, "{}", std::process::id())?;
            file.lock()?;
            std::mem::forget(file);
            Ok(())
        };
        announce().map_err(|error| io_refusal("write", &path, &error))
    }
}

/// Where the controller of a data directory listens when it next starts.
pub fn listen_address(dir: &Path) -> Result<SocketAddr, Refusal> {
    DataDir::new(dir).listen_address()
}

/// Compiled plugins are shared by one user's controllers and client. A user with no home keeps
/// them in `fallback`.
pub fn compile_cache(fallback: &Path) -> PathBuf {
    let var = |name| std::env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let shared = var("COVEN_CACHE")
        .or_else(|| Some(var("XDG_CACHE_HOME")?.join("coven")))
        .or_else(|| Some(var("HOME")?.join(".cache/coven")));
    shared.unwrap_or_else(|| fallback.into()).join("compiled")
}

/// The process that is serving a data directory, if any is.
pub fn running_pid(dir: &Path) -> Option<u32> {
    let file = File::open(DataDir::new(dir).pid_file()).ok()?;
    file.try_lock_shared().err()?;
    io::read_to_string(&file).ok()?.trim().parse().ok()
}
