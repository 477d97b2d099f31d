//! The files of a controller's data directory.

use std::{
    fs::{self, File},
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
};

use coven_model::{ModelUuid, Refusal, cluster::Membership};
use coven_store::{Blobs, Lock, Store};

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

    /// It is plain JSON, so that an operator can change a password or a URL in it.
    fn membership_file(&self) -> PathBuf {
        self.0.join("cluster.json")
    }

    /// Until the store is marked as moved, the file is only the trace of an attempt.
    pub fn read_membership(&self) -> Result<Option<Membership>, Refusal> {
        let path = self.membership_file();
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| io_refusal("read", &path, &error))?,
        };
        // The parser's own message is left out, since it may quote a secret.
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            Refusal::invalid(format!("{} is malformed at line {}", path.display(), error.line()))
                .hint("compare it with another node's")
        })
    }

    pub fn save_membership(&self, membership: &Membership) -> Result<(), Refusal> {
        let json = format!("{:#}\n", serde_json::json!(membership));
        Ok(coven_store::write_whole(&self.membership_file(), json.as_bytes())?)
    }

    pub fn forget_membership(&self) -> Result<(), Refusal> {
        let path = self.membership_file();
        fs::remove_file(&path).map_err(|error| io_refusal("remove", &path, &error))
    }

    pub fn mark_moved(&self) -> Result<(), Refusal> {
        Ok(coven_store::mark_moved(&self.0)?)
    }

    /// With the directory's lock, if the records are a cluster's.
    pub fn open_membership(&self) -> Result<Option<(Membership, Lock)>, Refusal> {
        if !coven_store::has_moved(&self.0)? {
            return Ok(None);
        }
        let lock = coven_store::lock_moved(&self.0)?;
        let membership = self.read_membership()?.ok_or_else(|| {
            Refusal::conflict("this node has been removed from its controller")
                .hint("add a new one with `coven join-controller`")
        })?;
        Ok(Some((membership, lock)))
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

/// Whether a data directory is that of a node which has left its cluster.
pub fn is_retired(dir: &Path) -> bool {
    coven_store::has_moved(dir) == Ok(true) && !DataDir::new(dir).membership_file().exists()
}

/// Makes the stopped node in a data directory forget its cluster's secrets, if it still has them.
pub fn retire(dir: &Path) -> Result<(), Refusal> {
    match coven_store::has_moved(dir)? && !is_retired(dir) {
        true => DataDir::new(dir).forget_membership(),
        false => Ok(()),
    }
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
