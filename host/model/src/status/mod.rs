//! How a model is doing, and why: the one derivation behind `status`, `wait` and `why`.
//!
//! `diagnose` turns evidence into findings, `explain` groups those and puts them in words,
//! `rows` describes each entity, and `settle` says what is still moving.

mod containers;
mod diagnose;
mod explain;
mod filter;
mod finding;
mod offers;
mod problem;
mod report;
mod rows;
mod settle;
#[cfg(test)]
pub(crate) mod tests;
mod unit_details;
mod upkeep;
mod why;
mod words;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    offers::{OfferStatus, SaasStatus},
    problem::{Code, Problem, Retry},
    report::{
        AppStatus, CloudState, Condition, Integration, MachineState, MachineStatus, ModelStatus,
        Status, UnitState, UnitStatus, Unsettled,
    },
    unit_details::{MemberDetails, RelationDetails, ShowUnits, UnitDetails},
    why::{Explanation, Fact, StatusLog, Subject, Why},
    words::span,
};
use crate::{
    CloudType, MachineId, Model, Refusal, SignedDuration, Timestamp, observed::Observed,
    registry::Registry,
};

/// How long agents get to come back to a controller that has just started.
const RECONNECT: SignedDuration = SignedDuration::from_secs(60);

/// All that status is derived from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub model: &'a Model,
    pub observed: &'a Observed,
    pub registry: &'a Registry,
    pub cloud_type: &'a CloudType,
    pub now: Timestamp,
}

impl Inputs<'_> {
    fn age(&self, since: Timestamp) -> SignedDuration {
        self.now.duration_since(since).max(SignedDuration::ZERO)
    }

    /// Whether something has gone on for `grace`, or for `agent-timeout` if that is shorter.
    fn has_lasted(&self, since: Timestamp, grace: SignedDuration) -> bool {
        self.age(since) >= grace.min(self.model.info.config.agent_timeout())
    }

    /// Whether an agent has been awaited for `agent-timeout`. The controller's own downtime
    /// counts only once agents have had the time to find it again.
    fn is_overdue(&self, since: Timestamp) -> bool {
        self.has_lasted(since, SignedDuration::MAX)
            && self.has_lasted(self.observed.since, RECONNECT)
    }

    /// Since when the agent of a machine that has joined is known to be away.
    fn down_since(&self, id: MachineId) -> Option<Timestamp> {
        let joined = self.model.machines.get(&id)?.agent.as_ref()?;
        let since = self.observed.silent_since(id)?.max(joined.at);
        (self.observed.agents.contains_key(&id) || self.has_lasted(since, RECONNECT))
            .then_some(since)
    }
}

/// Asks for the status of a model, or of what matches any of the patterns.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowStatus {
    #[serde(default)]
    pub patterns: Vec<String>,
}

impl ShowStatus {
    pub fn answer(self, inputs: &Inputs) -> Result<Status, Refusal> {
        let filter = filter::Filter::parse(&self.patterns)?;
        let findings = diagnose::findings(inputs);
        let mut status = rows::status(inputs, &findings);
        filter.apply(&mut status);
        status.problems = explain::problems(
            inputs,
            findings.iter().filter(|found| found.entity.as_ref().is_none_or(|e| status.has(e))),
        );
        status.unsettled = settle::unsettled(inputs, &status);
        Ok(status)
    }
}
