//! What one node tells another of a model that it runs.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AttemptKey, MachineId, Model, Timestamp,
    observed::Observed,
    provider::ErrorKind,
    state::{Life, Machine},
    wire,
};

/// As much of a model's records as a list of models shows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Outline {
    pub life: Life,
    #[schemars(with = "wire::Time")]
    pub created: Timestamp,
    /// Each with its number of cores, or 0 while that is unknown.
    pub machines: BTreeMap<MachineId, u32>,
    pub applications: usize,
    pub units: usize,
    /// How many offers it consumes that have to be told before it can go.
    pub saas: usize,
}

impl Outline {
    pub fn of(model: &Model) -> Self {
        let cores = |machine: &Machine| {
            let listed = machine.instance.as_ref().and_then(|instance| instance.hardware.cores);
            listed.or_else(|| machine.facts()?.hardware.cores).unwrap_or(0)
        };
        Self {
            life: model.info.life,
            created: model.info.created,
            machines: model.machines.iter().map(|(id, machine)| (*id, cores(machine))).collect(),
            applications: model.applications.len(),
            units: model.units.len(),
            saas: model.saas().filter(|(_, _, consumed)| !consumed.gone).count(),
        }
    }
}

/// As much of what was observed of a model as matters outside it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Presence {
    /// The agents that are connected, each with the address that it dialled.
    pub agents: BTreeMap<MachineId, String>,
    /// Attempts that the cloud does not list.
    pub absent: BTreeSet<AttemptKey>,
    /// What the cloud said, if it rejects the model's credential.
    pub rejection: Option<String>,
}

impl Presence {
    pub fn of(observed: &Observed) -> Self {
        let connected = observed.agents.iter().filter(|(_, contact)| contact.connected);
        let mut errors = observed.cloud.troubles.values().map(|trouble| &trouble.error);
        let rejection = errors.find(|error| error.kind == ErrorKind::Unauthorized);
        Self {
            agents: connected.map(|(id, contact)| (*id, contact.via.clone())).collect(),
            absent: observed.absent.keys().cloned().collect(),
            rejection: rejection.map(|error| error.message.clone()),
        }
    }
}
