//! What an operator can ask of storage.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Directives, Fate, StorageId};
use crate::{
    Model, Refusal, UnitName,
    commands::{Command, Context, UnitRef},
    state::Life,
};

/// Gives a unit more storage. A directive's count is how many more, by default one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddStorage {
    pub unit: UnitRef,
    pub storage: Directives,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AddedStorage {
    pub unit: UnitName,
    pub added: Vec<StorageId>,
}

impl Command for AddStorage {
    type Reply = AddedStorage;

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<Self::Reply, Refusal> {
        let unit = self.unit.resolve(model)?;
        if model.unit(&unit)?.life == Life::Dying {
            return Err(Refusal::conflict(format!("unit \"{unit}\" is being removed")));
        }
        let mut added = Vec::new();
        for (name, directive) in &self.storage {
            let count = directive.count.unwrap_or(1);
            if count == 0 {
                return Err(Refusal::invalid(format!("cannot add 0 of storage \"{name}\"")));
            }
            added.extend(model.add_storage(&unit, name, count, directive.size_mib, context.now)?);
        }
        Ok(AddedStorage { unit, added })
    }
}

/// Has units let go of storage, which stays on their machines.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DetachStorage {
    pub ids: BTreeSet<StorageId>,
}

impl Command for DetachStorage {
    type Reply = ();

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<(), Refusal> {
        for id in &self.ids {
            let (key, found) = model.find_storage(id)?;
            if found.unit.is_none() {
                return Err(Refusal::conflict(format!("storage \"{id}\" is not attached")));
            }
            model.begin_detaching(key, context.now)?;
        }
        Ok(())
    }
}

/// Takes storage out of the model, once its unit has let go of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveStorage {
    pub ids: BTreeSet<StorageId>,
    /// Detaches what is still attached.
    #[serde(default)]
    pub force: bool,
    /// Leaves the files on the machine.
    #[serde(default)]
    pub release: bool,
}

impl Command for RemoveStorage {
    type Reply = ();

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<(), Refusal> {
        let fate = if self.release { Fate::Release } else { Fate::Destroy };
        for id in &self.ids {
            let (key, found) = model.find_storage(id)?;
            let unit = found.unit.clone();
            if let Some(unit) = unit.as_ref().filter(|_| !found.detaching && !self.force) {
                let message = format!("storage \"{id}\" is attached to unit \"{unit}\"");
                let hint = format!("run `coven detach-storage {id}` first, or add --force");
                return Err(Refusal::conflict(message).hint(hint));
            }
            model.change_storage(key, |found| (found.fate, found.since) = (fate, context.now));
            match unit {
                Some(_) => model.begin_detaching(key, context.now)?,
                None => model.detach(key),
            }
        }
        Ok(())
    }
}
