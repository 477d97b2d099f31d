//! This user's files, under `$COVEN_DATA`.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{self, Path, PathBuf},
};

use coven_api::client::Endpoint;
use coven_model::{CloudName, ControllerName, ControllerUuid, Refusal, Secret, UserName};
use serde::{Deserialize, Serialize};

use crate::{error::cannot, session::QualifiedName};

const FORMAT: u32 = 1;

const CONTROLLERS: &str = "controllers.json";

pub fn data_dir() -> Result<PathBuf, Refusal> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let dir = variable("COVEN_DATA")
        .or_else(|| Some(variable("XDG_DATA_HOME")?.join("coven")))
        .or_else(|| Some(env::home_dir()?.join(".local/share/coven")))
        .ok_or_else(|| Refusal::invalid("you have no home directory").hint("set COVEN_DATA"))?;
    path::absolute(&dir).map_err(cannot("find", dir.display()))
}

/// Reads one file of the data directory, if it is there.
pub fn read(name: &str) -> Result<Option<Vec<u8>>, Refusal> {
    let path = data_dir()?.join(name);
    match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).map_err(cannot("read", path.display())),
    }
}

/// Replaces a file durably and in one step, with mode 0600.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(dir)?.sync_all()
}

/// The sole right to change the data directory's files. Take it before reading what you change.
pub struct Lock {
    path: PathBuf,
    dir: File,
}

impl Lock {
    pub fn take() -> Result<Self, Refusal> {
        let path = data_dir()?;
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            let dir = File::open(&path)?;
            dir.lock().map(|()| dir)
        };
        let dir = lock().map_err(cannot("use", path.display()))?;
        Ok(Self { path, dir })
    }

    /// `None` removes the file.
    pub fn write(&self, name: &str, content: Option<&[u8]>) -> Result<(), Refusal> {
        let path = self.path.join(name);
        let outcome = match content {
            Some(content) => replace(&path, content),
            None if path.exists() => fs::remove_file(&path).and_then(|()| self.dir.sync_all()),
            None => Ok(()),
        };
        outcome.map_err(cannot("write", path.display()))
    }
}

/// The controllers that this user knows, and which is current.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Controllers {
    pub current: Option<ControllerName>,
    pub controllers: BTreeMap<ControllerName, Account>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Account {
    pub uuid: ControllerUuid,
    #[serde(flatten)]
    pub endpoint: Endpoint,
    pub user: UserName,
    pub token: Secret,
    pub cloud: CloudName,
    pub region: Option<String>,
    pub current_model: Option<QualifiedName>,
    /// Whether the controller runs on this machine, out of the data directory.
    pub here: bool,
    /// Those of its addresses that a cluster gave as its nodes'.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
}

impl Account {
    /// Addresses that the user gave stay, and stay first.
    pub fn learn_nodes(&mut self, nodes: &[String]) {
        let known = &mut self.endpoint.addresses;
        known.retain(|address| nodes.contains(address) || !self.nodes.contains(address));
        let new: Vec<_> = nodes.iter().filter(|it| !known.contains(it)).cloned().collect();
        known.extend(new);
        self.nodes = nodes.into();
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl Controllers {
    pub fn load() -> Result<Self, Refusal> {
        let Some(bytes) = read(CONTROLLERS)? else { return Ok(Self::default()) };
        let path = data_dir()?.join(CONTROLLERS);
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let damaged = |error| {
            Refusal::invalid(format!("{}: {error}", path.display()))
                .hint("repair the file, or restore it from a backup: it holds your only login")
        };
        let Versioned { format, content: () } = serde_json::from_slice(json).map_err(damaged)?;
        if format > FORMAT {
            let message = format!("{} was written by a newer coven", path.display());
            return Err(Refusal::unsupported(message).hint("upgrade coven"));
        }
        serde_json::from_slice(json).map_err(damaged)
    }

    /// Changes the file under its lock. If `change` refuses, nothing is written.
    pub fn update<T>(change: impl FnOnce(&mut Self) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let lock = Lock::take()?;
        let before = Self::load()?;
        let mut after = before.clone();
        let result = change(&mut after)?;
        if after != before {
            let json = serde_json::to_vec_pretty(&Versioned { format: FORMAT, content: &after })
                .map_err(|error| Refusal::invalid(error.to_string()))?;
            lock.write(CONTROLLERS, (!after.controllers.is_empty()).then_some(&json))?;
        }
        Ok(result)
    }

    pub fn get(&self, name: &ControllerName) -> Result<&Account, Refusal> {
        self.controllers.get(name).ok_or_else(|| {
            Refusal::not_found(format!("controller \"{name}\""))
                .hint("`coven controllers` lists the controllers")
                .suggest(name.as_str(), self.controllers.keys())
        })
    }

    /// Makes a controller current, and one of its models if that is given.
    pub fn switch(
        &mut self,
        name: &ControllerName,
        model: Option<QualifiedName>,
    ) -> Result<(), Refusal> {
        self.get(name)?;
        if let (Some(account), Some(model)) = (self.controllers.get_mut(name), model) {
            account.current_model = Some(model);
        }
        self.current = Some(name.clone());
        Ok(())
    }

    pub fn forget(&mut self, name: &ControllerName) {
        self.controllers.remove(name);
        self.current.take_if(|current| current == name);
    }
}
