//! An instance as LXD shows it, and how its name and config say whose it is.

use std::collections::BTreeMap;

use coven_sdk::{Address, Arch, Error, Hardware, Instance, Spec, State};
use serde::Deserialize;

use crate::api::Device;

const KEY_DIGITS: usize = 16;
const MAX_NAME: usize = 63;

pub fn config_key(mark: &str) -> String {
    format!("user.{mark}")
}

fn model_tag(model_uuid: &str) -> &str {
    model_uuid.get(model_uuid.len().saturating_sub(6)..).unwrap_or(model_uuid)
}

/// While its cluster member is offline, an instance shows only its name. So that holds the key and
/// a tag for the model.
pub fn name_for(spec: &Spec, model_uuid: &str) -> String {
    if spec.hostname.len() <= MAX_NAME && key_in_name(&spec.hostname, model_uuid) == Some(&spec.key)
    {
        return spec.hostname.clone();
    }
    format!("coven-{}-{}", model_tag(model_uuid), spec.key)
}

fn split_key(name: &str) -> Option<(&str, &str)> {
    let is_key = |key: &str| key.len() == KEY_DIGITS && key.bytes().all(|b| b.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, key)| is_key(key))
}

pub fn key_in_name<'a>(name: &'a str, model_uuid: &str) -> Option<&'a str> {
    let (stem, key) = split_key(name)?;
    stem.split('-').any(|part| part == model_tag(model_uuid)).then_some(key)
}

#[derive(Deserialize)]
pub struct Record {
    pub name: String,
    pub status: String,
    #[serde(default)]
    location: String,
    #[serde(default)]
    architecture: String,
    config: Option<Config>,
    expanded_config: Option<Limits>,
    expanded_devices: Option<BTreeMap<String, Device>>,
    state: Option<Running>,
}

/// Leaves out the user-data, which is most of a listing.
#[derive(Deserialize)]
struct Config {
    #[serde(rename = "user.coven-controller")]
    controller: Option<String>,
    #[serde(rename = "user.coven-model")]
    model: Option<String>,
    #[serde(rename = "user.coven-key")]
    key: Option<String>,
    #[serde(rename = "volatile.last_state.power")]
    last_power: Option<String>,
}

#[derive(Deserialize)]
struct Limits {
    #[serde(rename = "limits.cpu")]
    cpu: Option<String>,
    #[serde(rename = "limits.memory")]
    memory: Option<String>,
}

#[derive(Deserialize)]
struct Running {
    network: Option<BTreeMap<String, Interface>>,
}

#[derive(Deserialize)]
struct Interface {
    addresses: Option<Vec<InterfaceAddress>>,
    /// Its other end, which only the interfaces that LXD provides have.
    #[serde(default)]
    host_name: String,
}

#[derive(Deserialize)]
struct InterfaceAddress {
    address: String,
    scope: String,
}

impl Record {
    /// The controller, the model and the key.
    pub fn marks(&self) -> Option<[&str; 3]> {
        let Config { controller, model, key, .. } = self.config.as_ref()?;
        Some([controller.as_deref()?, model.as_deref()?, key.as_deref()?])
    }

    /// Its key, if it is that model's.
    pub fn key_in(&self, model_uuid: &str) -> Option<&str> {
        match self.marks() {
            Some([_, model, key]) => (model == model_uuid).then_some(key),
            None => key_in_name(&self.name, model_uuid).filter(|_| self.is_unreachable()),
        }
    }

    /// Whether its marks cannot be read, and its name is like those that coven gives.
    pub fn may_be_ours(&self) -> bool {
        self.is_unreachable() && split_key(&self.name).is_some()
    }

    pub fn is_unreachable(&self) -> bool {
        self.status == "Error" && self.config.is_none()
    }

    pub fn is_stopped(&self) -> bool {
        self.status == "Stopped"
    }

    pub fn has_run(&self) -> bool {
        !self.is_stopped() || self.config.as_ref().is_some_and(|it| it.last_power.is_some())
    }

    pub fn unreachable(&self) -> Error {
        let Self { name, location, .. } = self;
        Error::transient(format!("LXD cannot reach {name} on cluster member {location}"))
            .with_hint("bring the member back, or remove it with `lxc cluster remove --force`")
    }

    pub fn instance(&self, key: &str) -> Instance {
        let state = match self.status.as_str() {
            "Running" | "Ready" => State::Running,
            "Starting" => State::Pending,
            "Stopped" if !self.has_run() => State::Pending,
            "Stopped" | "Stopping" | "Frozen" | "Freezing" => State::Stopped,
            _ => State::Unknown,
        };
        let offline = || format!("cluster member {} is offline", self.location);
        let mut instance = Instance::new(&self.name, key, state, &self.status);
        instance.detail = self.is_unreachable().then(offline);
        instance.addresses = self.addresses();
        instance.hardware = self.hardware();
        instance.zone =
            Some(self.location.clone()).filter(|it| !["", "none"].contains(&it.as_str()));
        instance
    }

    /// Skips the guest's own bridges, such as Docker's, whose addresses mean nothing outside it.
    fn addresses(&self) -> Vec<Address> {
        let interfaces = self.state.iter().flat_map(|state| state.network.iter().flatten());
        let provided = interfaces.filter(|(name, it)| {
            !it.host_name.is_empty() || name.starts_with("eth") || name.starts_with("en")
        });
        provided
            .flat_map(|(_, interface)| interface.addresses.iter().flatten())
            .filter(|it| it.scope == "global")
            .filter_map(|it| it.address.parse().ok().map(Address::by_range))
            .collect()
    }

    fn hardware(&self) -> Hardware {
        let limits = self.expanded_config.as_ref();
        let root = self.expanded_devices.iter().flat_map(BTreeMap::values).find(|it| is_root(it));
        Hardware::default()
            .with_arch(Arch::parse(&self.architecture))
            .with_cores(limits.and_then(|it| it.cpu.as_ref()?.parse().ok()))
            .with_memory_mib(limits.and_then(|it| mebibytes(it.memory.as_ref()?)))
            .with_root_disk_mib(root.and_then(|it| mebibytes(it.get("size")?)))
    }
}

pub fn is_root(device: &Device) -> bool {
    let has = |key, value| device.get(key).is_some_and(|it| it == value);
    has("type", "disk") && has("path", "/")
}

/// Reads a size such as `4GiB` or `500MB`. A percentage has none.
fn mebibytes(size: &str) -> Option<u64> {
    let (number, unit) =
        size.split_at(size.find(|c: char| !c.is_ascii_digit()).unwrap_or(size.len()));
    let power = |units: [&str; 5]| units.iter().position(|it| *it == unit).map(|n| n as u32);
    let binary = power(["", "KiB", "MiB", "GiB", "TiB"]).map(|n| 1024u64.pow(n));
    let decimal = power(["B", "kB", "MB", "GB", "TB"]).map(|n| 1000u64.pow(n));
    Some(number.parse::<u64>().ok()?.checked_mul(binary.or(decimal)?)? >> 20)
}
