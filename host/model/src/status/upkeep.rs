//! The problems that follow from a restore, or from an upgrade of the agents.

use super::{
    Code, Inputs,
    finding::{Cause, Finding},
    words::{self, sentence},
};
use crate::{MachineId, UnitName, restore::Recount, state::Entity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upkeep {
    Held,
    UnknownUnits,
    CharmAhead,
    AgentNotUpgraded,
}

impl Upkeep {
    pub fn code(self) -> Code {
        match self {
            Self::Held => Code::Restored,
            Self::UnknownUnits => Code::UnknownUnits,
            Self::CharmAhead => Code::CharmAhead,
            Self::AgentNotUpgraded => Code::AgentNotUpgraded,
        }
    }

    pub fn is_fatal(self) -> bool {
        matches!(self, Self::Held | Self::AgentNotUpgraded)
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::Held => {
                "the controller was restored from a backup. It admits no agent, and touches no \
                 cloud."
            }
            Self::UnknownUnits => "its machines have units that were added after the backup.",
            Self::CharmAhead => "given a new charm or resource after the backup.",
            Self::AgentNotUpgraded => "the agent cannot be replaced, so the old one runs on.",
        }
    }

    pub fn next(self) -> &'static str {
        match self {
            Self::Held => {
                "once the old controller is gone for good, run `coven activate-controller`."
            }
            Self::UnknownUnits => {
                "deploy them again, and then retire these. Their workloads run on, but no hook does."
            }
            Self::CharmAhead => "repeat that `coven refresh` or `coven attach-resource`.",
            Self::AgentNotUpgraded => {
                "mend that on the machine, or run `coven upgrade-model` with another agent."
            }
        }
    }
}

impl Inputs<'_> {
    /// While this holds, nothing else can be told.
    pub(super) fn held(&self) -> Option<Finding> {
        let restore = self.registry.restore.as_ref().filter(|restore| restore.held)?;
        let taken = format!("The backup was taken at {:.0}.", restore.taken);
        Some(Finding::new(None, Cause::Upkeep(Upkeep::Held), restore.at).seen([taken]))
    }

    pub(super) fn upkeep(&self) -> Vec<Finding> {
        let model = self.model;
        let mut found = Vec::new();
        for (id, recount) in model.recounts.iter() {
            let Recount::Heard { inventory, at } = recount else { continue };
            let finding = |entity, upkeep| Finding::new(entity, Cause::Upkeep(upkeep), *at);
            if !inventory.unknown.is_empty() {
                let units = words::some(&Vec::from_iter(&inventory.unknown));
                let seen = format!("Machine {id} has {units}.");
                found.push(finding(None, Upkeep::UnknownUnits).seen([seen]));
            }
            let ahead = inventory.ahead.iter().filter(|(unit, has)| self.is_ahead(unit, **has));
            let entities = ahead.map(|(unit, _)| Some(Entity::Unit(unit.clone())));
            found.extend(entities.map(|entity| finding(entity, Upkeep::CharmAhead)));
        }
        found.extend(model.agent_reports.keys().filter_map(|id| self.failed_upgrade(*id)));
        found
    }

    fn is_ahead(&self, unit: &UnitName, edition: u64) -> bool {
        let app = self.model.applications.get(&unit.app);
        self.model.units.contains(unit) && app.is_some_and(|app| app.edition.number < edition)
    }

    fn failed_upgrade(&self, id: MachineId) -> Option<Finding> {
        let (said, wanted) = (self.model.agent_reports.get(&id)?, self.model.wanted_agent(id)?);
        let (_, why) = said.report.failure.as_ref().filter(|(tried, _)| *tried == wanted.digest)?;
        let cause = Cause::Upkeep(Upkeep::AgentNotUpgraded);
        let seen = sentence(format_args!("It says: {why}"));
        Some(Finding::new(Some(Entity::Machine(id)), cause, said.since).seen([seen]))
    }
}
