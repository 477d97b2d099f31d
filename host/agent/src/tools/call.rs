//! What a tool asks of the agent.

use std::collections::{BTreeMap, BTreeSet};

use coven_model::{
    EndpointName, Refusal, ResourceName,
    log::Level,
    ports::PortRange,
    state::{Edits, WorkloadState},
};
use serde::{Deserialize, Serialize};

/// A relation as `-r` gave it. None means the hook's own.
pub type RelationArg = Option<String>;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Action(super::actions::ActionCall),
    ConfigGet { key: Option<String>, all: bool },
    RelationIds { endpoint: Option<String> },
    RelationList { relation: RelationArg, app: bool },
    RelationGet { relation: RelationArg, app: bool, key: Option<String>, of: Option<String> },
    RelationSet { relation: RelationArg, app: bool, edits: Edits },
    RelationModelGet { relation: RelationArg },
    ResourceGet { name: ResourceName },
    Secret(super::secrets::SecretCall),
    IsLeader,
    LeaderGet { key: Option<String> },
    LeaderSet { edits: Edits },
    StatusSet { app: bool, state: WorkloadState, message: String },
    StatusGet { app: bool, detail: Detail },
    ApplicationVersionSet { version: String },
    Log { level: Level, message: String },
    Port { open: bool, range: PortRange, endpoints: BTreeSet<EndpointName> },
    OpenedPorts { endpoints: bool },
    UnitGet { public: bool },
    NetworkGet { binding: String, relation: RelationArg, selected: Vec<Selector> },
    GoalState,
    CredentialGet,
    Reboot { now: bool },
    Storage(super::storage::StorageCall),
    StateGet { key: Option<String>, strict: bool },
    StateEdit { edits: BTreeMap<String, Option<String>> },
}

/// How much `status-get` says.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    Word,
    State,
    Everything,
}

/// A part of `network-get`'s answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Selector {
    Bind,
    Primary,
    Ingress,
    Egress,
}

impl Selector {
    pub const ALL: [Self; 4] = [Self::Bind, Self::Primary, Self::Ingress, Self::Egress];

    pub fn flag(self) -> &'static str {
        match self {
            Self::Bind => "bind-address",
            Self::Primary => "primary-address",
            Self::Ingress => "ingress-address",
            Self::Egress => "egress-subnets",
        }
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Error {
    /// The arguments are wrong: exit status 2.
    Usage(String),
    /// Exit status 1.
    Failed(String),
}

impl Error {
    pub fn usage(message: impl ToString) -> Self {
        Self::Usage(message.to_string())
    }

    pub fn failed(message: impl ToString) -> Self {
        Self::Failed(message.to_string())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::failed(refusal)
    }
}

pub type Reply = Result<serde_json::Value, Error>;
