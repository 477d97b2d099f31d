//! `--destroy-storage` and `--release-storage`.

use std::collections::BTreeSet;

use super::{Fate, Filesystem, lifecycle::Key};
use crate::{
    Model, Refusal, UnitName,
    state::{Life, Origin},
};

impl Model {
    /// Settles what becomes of the storage of units that are about to be removed.
    pub(crate) fn choose_fate(
        &mut self,
        units: impl IntoIterator<Item = UnitName>,
        fate: Fate,
    ) -> Result<(), Refusal> {
        if fate == Fate::Keep {
            return Ok(());
        }
        let mut units: BTreeSet<_> = units.into_iter().collect();
        let followers = units.iter().flat_map(|unit| self.subordinates_of(unit));
        let followers: Vec<_> = followers.map(|(name, _)| name.clone()).collect();
        units.extend(followers);
        let leaves = |name: &UnitName| {
            units.contains(name) || self.units.get(name).is_none_or(|unit| unit.life == Life::Dying)
        };
        let keys: Vec<_> =
            units.iter().flat_map(|unit| self.storage_of(unit)).map(|(key, _)| key).collect();
        let doomed = |key: &&Key| {
            self.machines.get(&key.0).is_some_and(|machine| machine.units.iter().all(leaves))
        };
        if fate == Fate::Release {
            keys.iter().filter(doomed).try_for_each(|key| self.check_outlives_machine(*key))?;
        }
        keys.into_iter().for_each(|key| self.change_storage(key, |found| found.fate = fate));
        Ok(())
    }

    /// Settles what becomes of all storage, in a model that is about to be destroyed.
    pub(crate) fn choose_fate_of_all(&mut self, fate: Fate) -> Result<(), Refusal> {
        if fate == Fate::Keep {
            return Ok(());
        }
        for key in self.storage.keys().copied().collect::<Vec<_>>() {
            if fate == Fate::Release {
                self.check_outlives_machine(key)?;
            }
            self.change_storage(key, |found| found.fate = fate);
            if self.storage.get(&key).is_some_and(|found| found.unit.is_none()) {
                self.detach(key);
            }
        }
        Ok(())
    }

    /// Only a machine that was added over SSH keeps its disk when it leaves the model.
    fn check_outlives_machine(&self, key: Key) -> Result<(), Refusal> {
        let machine = key.0;
        let is_kept = matches!(self.machine(machine)?.origin, Origin::Manual { .. });
        match self.storage.get(&key).filter(|found| !is_kept && found.directory.is_some()) {
            Some(Filesystem { id, .. }) => Err(Refusal::conflict(format!(
                "cannot release storage \"{id}\": it is on the disk of machine {machine}, which would be deleted"
            ))
            .hint("copy what you need with `coven scp`, then use --destroy-storage")),
            None => Ok(()),
        }
    }
}
