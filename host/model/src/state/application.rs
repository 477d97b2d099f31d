//! Applications and their units.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Data, Life};
use crate::{
    Base, Digest, EndpointName, MachineId, Timestamp, UnitName,
    charm::{Charm, CharmUrl},
    charmhub::Origin,
    config::Value,
    constraints::Constraints,
    ports::OpenPorts,
    resource::{Edition, Resources},
    wire,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredCharm {
    pub charm: Charm,
    pub archive: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Application {
    pub life: Life,
    pub created: Timestamp,
    pub charm: CharmUrl,
    /// None for a local charm.
    pub origin: Option<Origin>,
    pub base: Base,
    /// Only those that have been supplied.
    pub resources: Resources,
    pub edition: Edition,
    /// Only what the operator has set.
    pub config: BTreeMap<String, Value>,
    pub constraints: Constraints,
    pub exposure: Exposure,
    /// What each new unit gets, where the operator has asked for more than the charm does.
    pub storage: crate::storage::Directives,
    /// Whether its units may read the credential of the model's cloud.
    pub trust: bool,
    /// What its leader has set, if it ever did.
    pub status: Option<Workload>,
    pub leader: Option<UnitName>,
    /// Identifies the present leader's time in office.
    pub term: u64,
    pub leader_settings: Data,
}

/// Who may reach an application's open ports from outside the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Exposure {
    /// The sources for every endpoint that has none of its own.
    pub all: BTreeSet<IpNet>,
    pub endpoints: BTreeMap<EndpointName, BTreeSet<IpNet>>,
    /// The endpoints that are open to the default space too. None stands for `all`.
    #[serde(default)]
    pub to_space: BTreeSet<Option<EndpointName>>,
}

impl Exposure {
    pub fn is_exposed(&self) -> bool {
        !self.all.is_empty() || !self.endpoints.is_empty() || !self.to_space.is_empty()
    }

    /// With the default space spelled out as its subnets.
    pub fn spelled_out(&self, subnets: impl Fn() -> BTreeSet<IpNet>) -> Self {
        let mut plain = Self { to_space: BTreeSet::new(), ..self.clone() };
        for endpoint in &self.to_space {
            match endpoint {
                Some(name) => plain.endpoints.entry(name.clone()).or_default().extend(subnets()),
                None => plain.all.extend(subnets()),
            }
        }
        plain
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Unit {
    pub life: Life,
    pub machine: MachineId,
    /// The unit that a subordinate serves.
    pub principal: Option<UnitName>,
    pub created: Timestamp,
    /// What its charm, or its agent, last set.
    pub workload: Option<Workload>,
    pub workload_version: String,
    pub activity: Activity,
    pub activity_since: Timestamp,
    /// Stands from when a hook fails until it succeeds or is skipped, through any retries.
    pub failure: Option<HookFailure>,
    pub resolution: Resolution,
    pub ports: OpenPorts,
    /// The charm that it still has, while its application has another.
    pub upgrading_from: Option<CharmUrl>,
    /// What `resource-get` last gave it.
    pub resources: Resources,
    /// The sequence number of the last hook whose writes were committed.
    pub committed: u64,
}

impl Unit {
    /// Its failure, unless the operator has resolved it since.
    pub fn unresolved_failure(&self) -> Option<&HookFailure> {
        self.failure.as_ref().filter(|failure| failure.resolutions >= self.resolution.number)
    }
}

/// From the best to the worst, which is how an application's status is chosen from its units'.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum WorkloadState {
    Unknown,
    Terminated,
    Active,
    Waiting,
    Maintenance,
    Blocked,
    /// Only ever derived, from a [`HookFailure`].
    Error,
}

impl fmt::Display for WorkloadState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unknown => "unknown",
            Self::Terminated => "terminated",
            Self::Active => "active",
            Self::Waiting => "waiting",
            Self::Maintenance => "maintenance",
            Self::Blocked => "blocked",
            Self::Error => "error",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    pub state: WorkloadState,
    pub message: String,
    #[schemars(with = "wire::Time")]
    pub since: Timestamp,
}

/// What a unit's agent is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    /// No agent has taken the unit up yet.
    Allocating,
    Executing {
        hook: String,
        remote: Option<UnitName>,
    },
    /// Running an action, or a command from `exec`.
    Acting(String),
    Idle,
    /// A hook asked for the machine to be rebooted, and it has not come back yet.
    Rebooting,
    /// The agent cannot go on with the unit, for want of disk space, say, and keeps trying.
    Stalled(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct HookFailure {
    pub hook: String,
    /// Such as "exit status 1".
    pub reason: String,
    /// The last lines that the hook wrote or logged.
    pub output: Vec<String>,
    /// How many times in a row it has failed.
    pub count: u32,
    pub since: Timestamp,
    pub next_retry: Option<Timestamp>,
    /// The [`Resolution::number`] that the agent had acted on before this run of the hook.
    pub resolutions: u64,
}

/// The operator's latest `resolved`. An agent acts on each number once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolution {
    pub number: u64,
    /// Whether to count the hook as done rather than run it again.
    pub skip: bool,
}
