//! The status of a model, as a client receives it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::wire::named;
use crate::{
    AppName, Base, CloudName, CloudType, ControllerName, EndpointName, MachineId, ModelName,
    Timestamp, UnitName,
    charm::CharmUrl,
    charmhub::Channel,
    constraints::Constraints,
    ports::PortRange,
    provider::Hardware,
    state::{Entity, Interface, Life, Relation, WorkloadState},
    wire,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// By the controller's clock.
    #[schemars(with = "wire::Time")]
    pub now: Timestamp,
    pub model: ModelStatus,
    pub machines: BTreeMap<MachineId, MachineStatus>,
    pub applications: BTreeMap<AppName, AppStatus>,
    pub saas: BTreeMap<AppName, super::SaasStatus>,
    pub offers: BTreeMap<crate::OfferName, super::OfferStatus>,
    pub integrations: Vec<Integration>,
    pub storage: BTreeMap<crate::storage::StorageId, crate::storage::StorageStatus>,
    pub problems: Vec<Problem>,
    /// Empty once the model has settled.
    pub unsettled: Vec<Unsettled>,
}

impl Status {
    pub fn is_empty(&self) -> bool {
        self.machines.is_empty()
            && self.applications.is_empty()
            && self.saas.is_empty()
            && self.offers.is_empty()
    }

    pub fn units(&self) -> impl Iterator<Item = (&UnitName, &UnitStatus)> {
        self.applications.values().flat_map(|app| &app.units)
    }

    pub fn unit(&self, name: &UnitName) -> Option<&UnitStatus> {
        self.applications.get(&name.app)?.units.get(name)
    }

    /// The subordinate units of each principal that has any.
    pub fn subordinates(&self) -> BTreeMap<&UnitName, Vec<(&UnitName, &UnitStatus)>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (name, unit) in self.units() {
            if let Some(principal) = &unit.principal {
                all.entry(principal).or_default().push((name, unit));
            }
        }
        all
    }

    pub fn has(&self, entity: &Entity) -> bool {
        match entity {
            Entity::Machine(id) => self.machines.contains_key(id),
            Entity::Application(name) => {
                self.applications.contains_key(name) || self.saas.contains_key(name)
            }
            Entity::Unit(name) => self.unit(name).is_some(),
        }
    }
}

/// One side's state, in Juju's words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{S}Condition")]
pub struct Condition<S> {
    pub current: S,
    pub message: String,
    #[schemars(with = "wire::Time")]
    pub since: Timestamp,
}

impl<S> Condition<S> {
    pub(super) fn new(current: S, message: impl Into<String>, since: Timestamp) -> Self {
        Self { current, message: message.into(), since }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ModelStatus {
    pub name: ModelName,
    pub controller: ControllerName,
    pub cloud: CloudName,
    pub cloud_type: CloudType,
    pub region: Option<String>,
    pub life: Life,
    #[schemars(with = "wire::Time")]
    pub created: Timestamp,
    /// How a migration is going, or why it failed.
    pub migration: Option<String>,
}

named! {
    /// What is known of a machine's agent.
    MachineState { Pending = "pending", Started = "started", Down = "down" }
}

named! {
    /// What the cloud says of a machine.
    CloudState {
        Pending = "pending",
        Allocating = "allocating",
        Running = "running",
        Stopped = "stopped",
        Terminating = "terminating",
        Unknown = "unknown",
        ProvisioningError = "provisioning error",
    }
}

named! {
    /// What a unit's agent is doing.
    UnitState {
        Allocating = "allocating",
        Executing = "executing",
        Idle = "idle",
        Rebooting = "rebooting",
        Failed = "failed",
        Lost = "lost",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct MachineStatus {
    pub life: Life,
    /// Its message says what the machine is waiting for, and for how long.
    pub agent: Condition<MachineState>,
    pub cloud: Condition<CloudState>,
    /// The cloud's own word for the instance's state, such as "Deployed".
    pub cloud_word: Option<String>,
    pub instance_id: Option<String>,
    pub display_name: Option<String>,
    pub hostname: Option<String>,
    pub agent_version: Option<String>,
    /// Tells apart builds of that version. It is known once the model has been upgraded.
    pub agent_build: Option<String>,
    /// The one for an operator to use comes first.
    pub addresses: Vec<IpAddr>,
    pub interfaces: Vec<Interface>,
    pub base: Base,
    pub zone: Option<String>,
    pub constraints: Constraints,
    pub hardware: Hardware,
}

impl MachineStatus {
    /// Such as `0.2.0` or `0.2.0+1f3a9c04`.
    pub fn agent_program(&self) -> Option<String> {
        let build = self.agent_build.as_ref().map(|build| format!("+{build}"));
        Some(self.agent_version.clone()? + &build.unwrap_or_default())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct AppStatus {
    pub life: Life,
    pub status: Condition<WorkloadState>,
    pub charm: CharmUrl,
    /// What it follows on Charmhub.
    pub channel: Option<Channel>,
    pub base: Base,
    pub exposed: bool,
    pub exposure: crate::state::Exposure,
    /// Of its workload.
    pub version: String,
    pub bindings: Vec<EndpointName>,
    pub subordinate: bool,
    pub subordinate_to: BTreeSet<AppName>,
    /// How many of its units have a running agent, whatever a filter shows.
    pub units_up: usize,
    pub units_wanted: usize,
    pub units: BTreeMap<UnitName, UnitStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct UnitStatus {
    pub life: Life,
    pub workload: Condition<WorkloadState>,
    pub agent: Condition<UnitState>,
    /// The hook that is running.
    pub hook: Option<String>,
    pub leader: bool,
    pub principal: Option<UnitName>,
    pub upgrading_from: Option<CharmUrl>,
    pub machine: MachineId,
    pub address: Option<IpAddr>,
    pub ports: Vec<PortRange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Integration {
    pub relation: Relation,
    /// Such as `joining` or `broken`, unless it is simply in place.
    pub message: String,
}

/// Something that has yet to finish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Unsettled {
    /// None for the model as a whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entity: Option<Entity>,
    pub reason: String,
}

impl fmt::Display for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", super::words::subject(self.entity.as_slice()), self.reason)
    }
}
