//! What a removal would take with it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Context, RemoveApplications, RemoveMachines, RemoveUnits};
use crate::{
    AppName, MachineId, Model, Refusal, UnitName,
    records::Table,
    state::{Life, Relation},
    storage::{Fate, StorageId},
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum ShowRemoval {
    Applications(RemoveApplications),
    Machines(RemoveMachines),
    Units(RemoveUnits),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Removal {
    pub applications: Vec<AppName>,
    pub relations: Vec<Relation>,
    pub units: Vec<UnitName>,
    pub storage: Vec<StorageId>,
    pub machines: Vec<MachineId>,
}

impl ShowRemoval {
    /// Plays the removal to its end on a copy, so it is refused just as the real one would be.
    pub fn answer(self, model: &Model, context: Context<'_>) -> Result<Removal, Refusal> {
        let mut after = model.clone();
        match self {
            Self::Applications(command) => command.apply(&mut after, context)?,
            Self::Machines(command) => command.apply(&mut after, context)?,
            Self::Units(command) => drop(command.apply(&mut after, context)?),
        }
        let units = doomed(&model.units, &after.units, |unit| unit.life);
        units.iter().for_each(|unit| after.remove_unit(unit, true));
        let relations = doomed(&model.relations, &after.relations, |relation| relation.life);
        let machines = doomed(&model.machines, &after.machines, |machine| machine.life);
        let storage = model.storage.iter().filter(|(key, was)| {
            let destroyed = after.storage.get(key).is_some_and(|now| now.fate == Fate::Destroy);
            machines.contains(&key.0) || (destroyed && was.fate != Fate::Destroy)
        });
        let storage = storage.map(|(_, found)| found.id.clone()).collect();
        Ok(Removal {
            applications: doomed(&model.applications, &after.applications, |app| app.life),
            relations: relations.iter().filter_map(|id| model.relations.get(id)).cloned().collect(),
            units,
            storage,
            machines,
        })
    }
}

/// The records that have gone, or have begun to.
fn doomed<K: Ord + Clone, V: Clone>(
    before: &Table<K, V>,
    after: &Table<K, V>,
    life: fn(&V) -> Life,
) -> Vec<K> {
    let changed = before.iter().filter(|(key, was)| after.get(key).map(life) != Some(life(was)));
    changed.map(|(key, _)| key.clone()).collect()
}
