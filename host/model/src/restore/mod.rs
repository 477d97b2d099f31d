//! Taking up records from a backup, when the machines have lived on since it was taken.
//!
//! Nothing says what happened meanwhile. So every number that may have been handed out is skipped,
//! every task that may have run is ended, and each agent is asked what it holds.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AppName, MachineId, Model, Refusal, Timestamp, UnitName,
    records::{Records, Table},
    registry::Registry,
    tasks::{Outcome, TaskState},
    wire,
};

/// How many machines, relations, storage instances or units of one application may have been made
/// since a backup.
pub const GAP: u32 = 1000;

const TASK_GAP: u64 = 100_000;

/// The most units that one agent may report.
const MAX_REPORTED: usize = 10_000;

/// The last restore of a controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Restore {
    /// When the backup was taken.
    #[schemars(with = "wire::Time")]
    pub taken: Timestamp,
    #[schemars(with = "wire::Time")]
    pub at: Timestamp,
    /// Where the controller was then.
    pub former: Vec<String>,
    /// Until the operator says that the old controller is gone, this one acts on nothing.
    pub held: bool,
}

impl Registry {
    pub fn is_held(&self) -> bool {
        self.restore.as_ref().is_some_and(|restore| restore.held)
    }

    pub fn require_unheld(&self) -> Result<(), Refusal> {
        if !self.is_held() {
            return Ok(());
        }
        Err(Refusal::unavailable("this controller was restored from a backup, and is not active")
            .hint("once the old controller is gone for good, run `coven activate-controller`"))
    }

    /// A copy made before a migration is decided could decide it the other way.
    pub fn require_no_departure(&self) -> Result<(), Refusal> {
        let mut open = self.migrations.values().filter(|it| !it.phase.is_over());
        if let Some(leaving) = open.find(|it| !it.phase.has_left()) {
            let message = format!("model \"{}\" is being migrated", leaving.claim.name);
            return Err(Refusal::conflict(message).hint("try again when that has ended"));
        }
        Ok(())
    }

    /// Holds a registry that was read from a backup, and gives the epoch for its models. That
    /// follows the clock, so that two restores of one backup differ.
    pub fn restored(&mut self, taken: Timestamp, now: Timestamp) -> u32 {
        let seconds = u32::try_from(now.as_second()).unwrap_or_default();
        let epoch = seconds.max(self.revision().epoch.saturating_add(1));
        self.start_epoch(epoch);
        self.nodes.retain(|_, _| false);
        let former = self.info.addresses.clone();
        *self.restore = Some(Restore { taken, at: now, former, held: true });
        epoch
    }

    pub fn activate(&mut self) {
        self.restore.iter_mut().for_each(|restore| restore.held = false);
    }
}

/// What a machine has that a restored controller does not know of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    pub unknown: BTreeSet<UnitName>,
    /// The units whose charm or resources are later than their application's, with their editions.
    pub ahead: BTreeMap<UnitName, u64>,
}

/// For a machine that was in a backup, or has something to report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recount {
    Awaited,
    Heard { inventory: Inventory, at: Timestamp },
}

fn each<K: Ord + Clone, V: Clone>(table: &mut Table<K, V>, mut change: impl FnMut(&mut V)) {
    for key in table.keys().cloned().collect::<Vec<_>>() {
        table.get_mut(&key).into_iter().for_each(&mut change);
    }
}

impl Model {
    /// Makes a model that was read from a backup safe to show to its agents.
    pub fn restored(&mut self, epoch: u32, now: Timestamp) -> Result<(), Refusal> {
        self.start_epoch(epoch.max(self.revision().epoch.saturating_add(1)));
        let floor = self.version_floor();
        let skip = |next: &mut u32| *next = next.saturating_add(GAP);
        let counters = &mut *self.counters;
        skip(&mut counters.machine);
        skip(&mut counters.relation);
        skip(&mut counters.storage);
        counters.term = counters.term.max(floor);
        each(&mut self.unit_numbers, skip);
        each(&mut self.hosts, |host| skip(&mut host.next));
        self.ledger.skip(TASK_GAP);

        // A unit may have seen any version that follows, so it is shown every bag again.
        for key in self.members.clone().keys() {
            self.members.edit(key, |member| member.bag.version = floor);
        }
        for (id, relation) in self.relations.clone().iter() {
            for end in [&relation.provider, &relation.requirer] {
                self.app_bags.get_or_default((*id, end.app.clone())).version = floor;
            }
        }

        // One that had begun needs nothing: its agent either finishes it or fails it.
        let pending = self.tasks.iter().filter(|(_, task)| task.state == TaskState::Pending);
        for id in pending.map(|(id, _)| *id).collect::<Vec<_>>() {
            let why = "the controller was restored from a backup, and the task may have run since";
            self.finish_task(id, TaskState::Failed, Outcome::saying(why), now)?;
        }
        for id in self.machines.keys().copied().collect::<Vec<_>>() {
            self.recounts.insert(id, Recount::Awaited);
        }
        Ok(())
    }

    /// Above any version, term or edition that an earlier epoch can have reached.
    pub(crate) fn version_floor(&self) -> u64 {
        u64::from(self.revision().epoch) << 24
    }

    pub(crate) fn hear_inventory(
        &mut self,
        from: MachineId,
        mut inventory: Inventory,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if inventory.unknown.len() > MAX_REPORTED {
            return Err(Refusal::invalid(format!("an agent may report {MAX_REPORTED} units")));
        }
        let own = &self.machine(from)?.units;
        inventory.unknown.retain(|unit| !own.contains(unit) && unit.number < u32::MAX / 2);
        inventory.ahead.retain(|unit, _| own.contains(unit));
        if inventory == Inventory::default() {
            self.recounts.remove(&from);
        } else {
            self.recounts.insert(from, Recount::Heard { inventory, at: now });
        }
        Ok(())
    }

    /// The lowest number for a new unit on a machine. With the name of one that is there unknown to
    /// the controller, it would take over that one's files.
    pub(crate) fn first_free_unit(&self, app: &AppName, machine: MachineId) -> u32 {
        match self.recounts.get(&machine) {
            None => 0,
            Some(Recount::Awaited) => GAP,
            Some(Recount::Heard { inventory, .. }) => {
                let alike = inventory.unknown.iter().filter(|unit| unit.app == *app);
                alike.map(|unit| unit.number + 1).max().unwrap_or(0)
            }
        }
    }
}
