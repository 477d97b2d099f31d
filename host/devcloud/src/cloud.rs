//! The set of machines, and the rules for adding one.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::files;
use crate::machine::{Hardware, Machine, Marks, Record, State};

pub const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];
const MACHINES: &str = "machines";
const LIMITS: &str = "limits.json";

/// A failure that is the client's to fix. Any other error is the server's.
#[derive(Debug)]
pub enum Refusal {
    Invalid(String),
    NotFound(String),
    NoCapacity(String),
    Quota(usize),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(message) => f.write_str(message),
            Self::NotFound(id) => write!(f, "there is no machine {id:?}"),
            Self::NoCapacity(zone) => write!(f, "{zone} has no room for another machine"),
            Self::Quota(quota) => write!(f, "the quota of machines ({quota}) is used up"),
        }
    }
}

impl std::error::Error for Refusal {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewMachine {
    key: String,
    name: Option<String>,
    zone: Option<String>,
    address: Option<IpAddr>,
    netns: Option<String>,
    start: Option<bool>,
    #[serde(default)]
    marks: Marks,
    #[serde(default)]
    hardware: Hardware,
    #[serde(default)]
    user_data: String,
    #[serde(default)]
    files: BTreeMap<PathBuf, String>,
}

/// The most machines that there may be, in all and in each zone.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    quota: Option<usize>,
    capacity: BTreeMap<String, usize>,
}

pub struct Cloud {
    dir: PathBuf,
    inner: Mutex<Inner>,
}

struct Inner {
    machines: BTreeMap<String, Arc<Machine>>,
    limits: Limits,
    closed: bool,
}

impl Cloud {
    /// The caller holds the lock on `dir`.
    pub fn load(dir: &Path) -> Result<Self> {
        let mut machines = BTreeMap::new();
        for entry in dir.join(MACHINES).read_dir().into_iter().flatten() {
            let path = entry.context("cannot list the machines")?.path();
            match Machine::load(&path) {
                Ok(Some(machine)) => {
                    _ = machines.insert(machine.read(|record| record.id.clone()), Arc::new(machine))
                }
                Ok(None) => files::remove_tree(&path)?,
                Err(error) => drop(writeln!(std::io::stderr(), "leaving out a machine: {error:#}")),
            }
        }
        let limits = files::read_json(&dir.join(LIMITS))?.unwrap_or_default();
        Ok(Self {
            dir: dir.to_owned(),
            inner: Mutex::new(Inner { machines, limits, closed: false }),
        })
    }

    /// Finishes what the last server left half done, and boots what went down with this computer.
    pub fn resume(&self) {
        for machine in self.machines() {
            let (id, wanted) = machine.read(|record| (record.id.clone(), record.wanted));
            let resumed =
                if wanted == State::Deleting { self.delete(&id) } else { machine.switch(wanted) };
            if let Err(error) = resumed {
                drop(writeln!(std::io::stderr(), "cannot resume {id}: {error:#}"));
            }
        }
    }

    pub fn machines(&self) -> Vec<Arc<Machine>> {
        self.inner.lock().machines.values().cloned().collect()
    }

    pub fn machine(&self, id: &str) -> Result<Arc<Machine>> {
        Ok(self
            .inner
            .lock()
            .machines
            .get(id)
            .cloned()
            .ok_or_else(|| Refusal::NotFound(id.to_owned()))?)
    }

    /// Makes a machine, unless there is one with its key.
    pub fn create(&self, new: NewMachine) -> Result<Arc<Machine>> {
        let user_data = new.check().map_err(|error| Refusal::Invalid(format!("{error:#}")))?;
        let mut inner = self.inner.lock();
        ensure!(!inner.closed, "the cloud is shutting down");
        if let Some(machine) =
            inner.find(|record| record.key == new.key && record.wanted != State::Deleting).next()
        {
            return Ok(machine.clone());
        }

        let id = format!("dev-{:012x}", fastrand::u64(..1 << 48));
        let wanted = if new.start == Some(false) { State::Stopped } else { State::Running };
        let record = Record {
            id: id.clone(),
            key: new.key,
            name: new.name,
            zone: inner.room(new.zone.as_deref())?.to_owned(),
            address: new.address.unwrap_or_else(|| inner.free_address()),
            netns: new.netns,
            marks: new.marks,
            hardware: Hardware { arch: Some(arch().to_owned()), ..new.hardware },
            wanted,
            init: None,
        };
        let dir = self.dir.join(MACHINES).join(&id);
        let machine = Machine::create(dir.clone(), record, &user_data, &new.files)
            .and_then(|machine| machine.switch(wanted).map(|()| Arc::new(machine)))
            .inspect_err(|_| drop(files::remove_tree(&dir)))?;
        inner.machines.insert(id, machine.clone());
        Ok(machine)
    }

    pub fn delete(&self, id: &str) -> Result<()> {
        self.machine(id)?.switch(State::Deleting)?;
        self.inner.lock().machines.remove(id);
        Ok(())
    }

    pub fn limits(&self) -> Limits {
        self.inner.lock().limits.clone()
    }

    pub fn set_limits(&self, limits: Limits) -> Result<()> {
        limits.capacity.keys().try_for_each(|zone| check_zone(zone))?;
        let mut inner = self.inner.lock();
        files::write_json(&self.dir.join(LIMITS), &limits)?;
        inner.limits = limits;
        Ok(())
    }

    /// Deletes every machine that it can, and refuses new ones.
    pub fn close(&self) -> Result<()> {
        self.inner.lock().closed = true;
        let outcomes: Vec<_> =
            self.machines().iter().map(|machine| machine.switch(State::Deleting)).collect();
        outcomes.into_iter().collect::<Result<()>>()?;
        files::remove_tree(&self.dir.join(MACHINES))
    }
}

impl Inner {
    fn find(&self, wanted: impl Fn(&Record) -> bool) -> impl Iterator<Item = &Arc<Machine>> {
        self.machines.values().filter(move |machine| machine.read(&wanted))
    }

    /// The zone asked for, or else the emptiest, if it has room.
    fn room(&self, asked: Option<&str>) -> Result<&'static str, Refusal> {
        if let Some(quota) = self.limits.quota.filter(|&quota| self.machines.len() >= quota) {
            return Err(Refusal::Quota(quota));
        }
        (ZONES.into_iter())
            .filter(|zone| asked.is_none_or(|asked| asked == *zone))
            .map(|zone| (self.find(|record| record.zone == zone).count(), zone))
            .filter(|(count, zone)| {
                self.limits.capacity.get(*zone).is_none_or(|capacity| count < capacity)
            })
            .min()
            .map(|(_, zone)| zone)
            .ok_or_else(|| Refusal::NoCapacity(asked.unwrap_or("the cloud").to_owned()))
    }

    /// Random, so that the dev clouds on one computer need not know of each other.
    fn free_address(&self) -> IpAddr {
        loop {
            let address =
                Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(1..255))
                    .into();
            if self.find(|record| record.address == address).next().is_none() {
                return address;
            }
        }
    }
}

impl NewMachine {
    /// Returns the decoded user-data.
    fn check(&self) -> Result<Vec<u8>> {
        ensure!(!self.key.is_empty(), "`key` is empty");
        self.zone.as_deref().map(check_zone).transpose()?;
        self.files.keys().try_for_each(|path| files::relative(path).map(drop))?;
        if let Some(asked) = self.hardware.arch.as_deref().filter(|&asked| asked != arch()) {
            bail!("this cloud has no {asked} machines, only {}", arch());
        }
        BASE64_STANDARD.decode(&self.user_data).context("`user_data` is not base64")
    }
}

fn check_zone(zone: &str) -> Result<(), Refusal> {
    if ZONES.contains(&zone) {
        return Ok(());
    }
    Err(Refusal::Invalid(format!("there is no zone {zone:?}, only {}", ZONES.join(", "))))
}

/// Debian's name for this computer's architecture.
fn arch() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64el",
        other => other,
    }
}
