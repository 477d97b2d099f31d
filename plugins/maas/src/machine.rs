//! A machine as MAAS shows it.

use std::collections::BTreeMap;

use coven_sdk::{Address, Arch, Hardware, Instance, State};
use serde::Deserialize;

use crate::Named;
use crate::marks::Marks;

pub mod status {
    pub const READY: u8 = 4;
    pub const DEPLOYED: u8 = 6;
    pub const BROKEN: u8 = 8;
    pub const DEPLOYING: u8 = 9;
    pub const ALLOCATED: u8 = 10;
    pub const FAILED_DEPLOYMENT: u8 = 11;
    pub const RELEASING: u8 = 12;
    pub const FAILED_RELEASING: u8 = 13;
    pub const DISK_ERASING: u8 = 14;
    pub const FAILED_DISK_ERASING: u8 = 15;
}

#[derive(Deserialize)]
pub struct Machine {
    pub system_id: String,
    pub hostname: String,
    pub status: u8,
    status_name: String,
    status_message: Option<String>,
    error_description: Option<String>,
    power_state: Option<String>,
    architecture: Option<String>,
    cpu_count: Option<u32>,
    memory: Option<u64>,
    boot_disk: Option<Disk>,
    ip_addresses: Option<Vec<String>>,
    zone: Option<Named>,
    /// The workload annotations, under the name that every version serves.
    owner_data: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Disk {
    size: Option<u64>,
}

impl Machine {
    pub fn annotations(&self) -> Option<Marks> {
        Marks::read(|name| self.owner_data.as_ref()?.get(name).map(String::as_str))
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.status, status::READY | status::RELEASING | status::DISK_ERASING)
    }

    pub fn instance(&self, key: &str) -> Instance {
        let said = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let doing = said(&self.status_message).filter(|text| *text != self.status_name);
        let (state, detail) = match self.status {
            status::DEPLOYED if self.power_state.as_deref() == Some("off") => {
                (State::Stopped, Some("powered off".into()))
            }
            status::DEPLOYED => (State::Running, None),
            status::ALLOCATED => (State::Pending, None),
            status::DEPLOYING => (State::Pending, doing),
            status::FAILED_DEPLOYMENT
            | status::BROKEN
            | status::FAILED_RELEASING
            | status::FAILED_DISK_ERASING => {
                (State::Failed, said(&self.error_description).or(doing))
            }
            _ if self.is_leaving() => (State::Terminating, None),
            _ => (State::Unknown, doing),
        };
        let addresses = self.ip_addresses.iter().flatten().filter_map(|ip| ip.parse().ok());
        let mut instance = Instance::new(&self.system_id, key, state, &self.status_name);
        instance.name = Some(self.hostname.clone());
        instance.detail = detail;
        instance.addresses = addresses.map(Address::by_range).collect();
        instance.hardware = Hardware::default()
            .with_arch(self.architecture.as_ref().and_then(|it| Arch::parse(it.split('/').next()?)))
            .with_cores(self.cpu_count.filter(|cores| *cores > 0))
            .with_memory_mib(self.memory.filter(|memory| *memory > 0))
            .with_root_disk_mib(self.boot_disk.as_ref().and_then(|disk| Some(disk.size? >> 20)));
        instance.zone = self.zone.as_ref().map(|zone| zone.name.clone());
        instance
    }
}
