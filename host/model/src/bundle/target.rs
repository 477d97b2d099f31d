//! Where a bundle puts a unit, and which of the model's machines its own stand for.

use std::{collections::BTreeMap, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AppName, MachineId, Refusal, UnitName, ids::plain_number, text, wire::as_text};

/// A key under `machines`. It means nothing outside its bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MachineKey(pub u32);

impl FromStr for MachineKey {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        plain_number(given).map(Self).ok_or_else(|| {
            Refusal::invalid(format!("{:?} is not a machine's number", text::shorten(given, 40)))
                .hint("a bundle names its machines by plain numbers, such as 0")
        })
    }
}

impl fmt::Display for MachineKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(MachineKey, "0");

/// One item of `to`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// In a new container on the host, rather than on the host itself.
    pub contained: bool,
    pub host: Host,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    New,
    Machine(MachineKey),
    /// The number counts the application's units in the bundle, from 0.
    Unit(UnitName),
    /// The unit after the last one of this application that the list has named.
    NextUnit(AppName),
}

impl FromStr for Target {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        let shown = text::shorten(given, 80);
        let invalid = || {
            Refusal::invalid(format!("{shown:?} is not a placement")).hint(
                "write a machine's number, new, APPLICATION or APPLICATION/N, with lxd: before it \
                 for a container",
            )
        };
        let (contained, host) = match given.split_once(':') {
            None => (false, given),
            Some(("lxd" | "lxc", host)) => (true, host.trim_start()),
            Some(("kvm", host)) => {
                return Err(Refusal::unsupported("coven does not have kvm containers")
                    .hint(format!("write lxd:{}", text::shorten(host, 80))));
            }
            Some(_) => return Err(invalid()),
        };
        let host = match host {
            "new" => Ok(Host::New),
            _ if host.contains('/') => host.parse().map(Host::Unit),
            _ => host.parse().map(Host::Machine).or_else(|_| host.parse().map(Host::NextUnit)),
        };
        Ok(Self { contained, host: host.map_err(|_| invalid())? })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.contained { "lxd:" } else { "" })?;
        match &self.host {
            Host::New => f.write_str("new"),
            Host::Machine(key) => key.fmt(f),
            Host::Unit(unit) => unit.fmt(f),
            Host::NextUnit(app) => app.fmt(f),
        }
    }
}

as_text!(Target as BundlePlacement, "lxd:0");

/// The value of `--map-machines`, such as `existing,3=4`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MachineMap {
    /// Each of the bundle's machines is the model's of the same number, if there is one.
    pub existing: bool,
    pub pairs: BTreeMap<MachineKey, MachineId>,
}

impl FromStr for MachineMap {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        let mut map = Self::default();
        for item in given.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            if item == "existing" {
                map.existing = true;
                continue;
            }
            let (key, id) = item.split_once('=').ok_or_else(|| {
                Refusal::invalid(format!("{item:?} is neither \"existing\" nor a pair of machines"))
                    .hint("3=4 takes the model's machine 4 for the bundle's machine 3")
            })?;
            let key = key.trim().parse()?;
            if map.pairs.insert(key, id.trim().parse()?).is_some() {
                return Err(Refusal::invalid(format!(
                    "the bundle's machine {key} is mapped twice"
                )));
            }
        }
        Ok(map)
    }
}
