//! What the host asks of a cloud, and what it hears back. `wit/provider.wit` has the rules.

use std::{collections::BTreeMap, net::IpAddr};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Arch, AttemptKey, Base, ControllerUuid, InstanceId, ModelUuid, Secret, ports::PortRange,
};

/// The firewall group that holds every machine of a model.
pub const MODEL_GROUP: &str = "model";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    Unauthorized,
    NoCapacity,
    Quota,
    Invalid,
    Transient,
    Unreachable,
    Denied,
    Unsupported,
    /// The plugin trapped, broke a limit or returned nonsense. Only the host reports this.
    Faulty,
    /// The controller does not run the plugin, and so called nothing. Only the host reports this.
    Stopped,
}

impl ErrorKind {
    /// Whether the cloud surely did not do what was asked, and would answer a repeat alike.
    pub fn is_definite(self) -> bool {
        matches!(
            self,
            Self::NoCapacity | Self::Quota | Self::Invalid | Self::Denied | Self::Unsupported
        )
    }
}

/// A failed call to a plugin. Its text is bounded and safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[error("{message}")]
pub struct CloudError {
    pub kind: ErrorKind,
    pub message: String,
    pub code: Option<String>,
    pub hint: Option<String>,
    pub retry_after_ms: Option<u32>,
}

impl CloudError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: None, hint: None, retry_after_ms: None }
    }
}

impl From<CloudError> for crate::Refusal {
    fn from(error: CloudError) -> Self {
        Self { hint: error.hint, ..Self::unavailable(error.message) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Zone {
    pub name: String,
    pub available: bool,
    pub subnets: Vec<Subnet>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subnet {
    pub id: String,
    pub cidr: IpNet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Hardware {
    pub arch: Option<Arch>,
    pub cores: Option<u32>,
    pub memory_mib: Option<u64>,
    pub root_disk_mib: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub ip: IpAddr,
    /// Whether it can be reached from outside the cloud.
    pub public: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InstanceState {
    Pending,
    Running,
    Stopped,
    Failed,
    Terminating,
    /// The cloud has the instance but cannot see it, as when its host is offline.
    Unknown,
}

/// All that one attempt at a machine asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Spec {
    pub key: AttemptKey,
    pub hostname: String,
    pub base: Base,
    pub at_least: Hardware,
    /// The other constraints, by their CLI names.
    pub constraints: BTreeMap<String, String>,
    pub zone: Option<String>,
    pub placement: Option<String>,
    pub groups: Vec<String>,
    pub ssh_keys: Vec<String>,
    /// Holds the join token.
    pub user_data: Secret,
    /// Each goes only to a plugin whose manifest names it in `extras`.
    pub extra: BTreeMap<String, String>,
}

impl Spec {
    /// Tells the model and the key even on a cloud that shows nothing but the name.
    pub fn hostname(model: ModelUuid, machine: crate::MachineId, key: &AttemptKey) -> String {
        format!("coven-{:06x}-{}-{key}", model.0.as_u128() & 0xff_ffff, machine.slug())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub id: InstanceId,
    pub key: AttemptKey,
    pub name: Option<String>,
    pub state: InstanceState,
    /// The cloud's own word for the state, such as "Deployed".
    pub status: String,
    pub detail: Option<String>,
    pub addresses: Vec<Address>,
    pub hardware: Hardware,
    pub zone: Option<String>,
}

/// The instances that bear one controller's and one model's mark.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fleet {
    pub controller: ControllerUuid,
    pub model: ModelUuid,
    pub instances: Vec<Instance>,
}

/// Whose instances to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Model,
    Controller,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Started {
    /// Call again with this memo, once it is stored.
    Working {
        message: String,
        memo: Vec<u8>,
    },
    Done(InstanceId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Working(String),
    Done,
}

/// Lets traffic in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rule {
    pub ports: PortRange,
    pub sources: Vec<IpNet>,
}
