//! Nova's servers, and how they look to the controller.

use std::collections::BTreeMap;
use std::net::IpAddr;

use coven_sdk::{Address, Arch, Hardware, Instance, Result, State, mark};
use serde::Deserialize;

use crate::OpenStack;
use crate::api::Call;

/// A metadata key. Nova does not report a server's architecture.
pub const ARCH: &str = "coven-arch";

/// Nova's tags have no values, but only they can be filtered on.
pub fn tag(name: &str, value: &str) -> String {
    format!("{name}={value}")
}

/// Only the id is sure to be there: a server in a cell that is down has little else.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Server {
    pub id: String,
    name: Option<String>,
    pub status: String,
    pub tags: Vec<String>,
    metadata: BTreeMap<String, String>,
    addresses: BTreeMap<String, Vec<ServerAddress>>,
    flavor: Size,
    fault: Option<Fault>,
    #[serde(rename = "OS-EXT-STS:task_state")]
    pub task: Option<String>,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    zone: Option<String>,
}

#[derive(Deserialize)]
struct ServerAddress {
    addr: IpAddr,
    #[serde(rename = "OS-EXT-IPS:type")]
    kind: Option<String>,
}

#[derive(Default, Deserialize)]
struct Size {
    vcpus: Option<u32>,
    ram: Option<u64>,
    disk: Option<u64>,
}

#[derive(Deserialize)]
struct Fault {
    message: String,
}

impl Server {
    pub fn mark(&self, name: &str) -> Option<&str> {
        self.tags.iter().find_map(|tag| tag.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn is_going(&self) -> bool {
        matches!(self.status.as_str(), "DELETED" | "SOFT_DELETED")
            || matches!(self.task.as_deref(), Some("deleting" | "soft-deleting"))
    }

    pub fn fault(&self) -> Option<&str> {
        self.fault.as_ref().map(|fault| fault.message.trim())
    }

    pub fn state(&self) -> State {
        match self.status.as_str() {
            _ if self.is_going() => State::Terminating,
            "BUILD" | "REBUILD" => State::Pending,
            "ACTIVE" | "HARD_REBOOT" | "MIGRATING" | "PASSWORD" | "REBOOT" | "RESIZE"
            | "REVERT_RESIZE" | "VERIFY_RESIZE" => State::Running,
            "PAUSED" | "RESCUE" | "SHELVED" | "SHELVED_OFFLOADED" | "SHUTOFF" | "SUSPENDED" => {
                State::Stopped
            }
            "ERROR" => State::Failed,
            _ => State::Unknown,
        }
    }

    pub fn instance(&self, key: &str) -> Instance {
        let address = |address: &ServerAddress| match address.kind.as_deref() {
            Some("floating") => Address::public(address.addr),
            // A provider network hands out public addresses as fixed ones.
            _ => Address::by_range(address.addr),
        };
        let disk_gib = self.flavor.disk.filter(|gib| *gib > 0);
        let mut instance = Instance::new(&self.id, key, self.state(), &self.status);
        instance.name = self.name.clone();
        instance.detail = self.fault().or(self.task.as_deref()).map(str::to_owned);
        instance.addresses = self.addresses.values().flatten().map(address).collect();
        instance.hardware = Hardware::default()
            .with_arch(self.metadata.get(ARCH).and_then(|name| Arch::parse(name)))
            .with_cores(self.flavor.vcpus)
            .with_memory_mib(self.flavor.ram)
            .with_root_disk_mib(disk_gib.map(|gib| gib.saturating_mul(1024)));
        instance.zone = self.zone.clone().filter(|zone| !zone.is_empty());
        instance
    }
}

impl OpenStack {
    /// The servers with all these marks, checked here too in case Nova ignored the filter.
    pub(crate) fn servers(&self, marks: &[(&str, &str)]) -> Result<Vec<Server>> {
        let tags: Vec<_> = marks.iter().map(|(name, value)| tag(name, value)).collect();
        let request = self.catalog.compute("GET", "servers/detail").query("tags", tags.join(","));
        let mut servers: Vec<Server> = request.list("servers")?;
        servers.retain(|server| tags.iter().all(|tag| server.tags.contains(tag)));
        Ok(servers)
    }

    pub(crate) fn model_servers(&self) -> Result<Vec<Server>> {
        self.servers(&[(mark::MODEL, &self.target.model_uuid)])
    }
}
