//! Where things are on a machine. What charms may look at is where Juju puts it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use coven_model::{Digest, MachineId, UnitName};

#[derive(Clone, Debug)]
pub struct Layout {
    root: PathBuf,
    /// This program.
    pub binary: PathBuf,
}

impl Layout {
    pub fn from_environment() -> Result<Self> {
        let root = std::env::var_os("COVEN_ROOT").filter(|root| !root.is_empty());
        Ok(Self {
            root: std::path::absolute(root.unwrap_or_else(|| "/".into()))?,
            binary: std::env::current_exe().context("cannot find the agent's own binary")?,
        })
    }

    #[cfg(test)]
    pub fn under(root: &Path) -> Self {
        Self { root: root.into(), binary: PathBuf::new() }
    }

    /// The machine's root, if it is a directory on some other machine.
    pub fn guest_root(&self) -> Option<&Path> {
        self.root.parent().map(|_| self.root.as_path())
    }

    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    /// A file that only the agent reads.
    pub fn own(&self, name: &str) -> PathBuf {
        self.at("var/lib/coven").join(name)
    }

    /// A private directory that a reboot empties.
    pub fn runtime(&self) -> PathBuf {
        self.at("run/coven")
    }

    /// For a unit's hook tools. The unit's name might be too long for a socket's.
    pub fn socket(&self, unit: &UnitName) -> PathBuf {
        let digest = Digest::of(unit.tag()).to_string();
        self.runtime().join(format!("tools-{}.socket", &digest[digest.len() - 16..]))
    }

    pub fn exec_socket(&self) -> PathBuf {
        self.runtime().join("exec.socket")
    }

    pub fn record(&self, unit: &UnitName) -> PathBuf {
        self.own(&format!("{}.json", unit.tag()))
    }

    pub fn home(&self, unit: &UnitName) -> PathBuf {
        self.at("var/lib/juju/agents").join(unit.tag())
    }

    pub fn charm(&self, unit: &UnitName) -> PathBuf {
        self.home(unit).join("charm")
    }

    pub fn tools(&self, unit: &UnitName) -> PathBuf {
        self.at("var/lib/juju/tools").join(unit.tag())
    }

    pub fn machine_tools(&self, machine: MachineId) -> PathBuf {
        self.at(format!("var/lib/juju/tools/{}", machine.tag()))
    }

    pub fn log(&self, unit: &UnitName) -> PathBuf {
        self.at(format!("var/log/juju/{}.log", unit.tag()))
    }
}
