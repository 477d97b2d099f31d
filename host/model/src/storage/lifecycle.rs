//! How storage comes, is detached, and goes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Directive, Directory, Fate, Filesystem, StorageId, directive::spec_of};
use crate::{MachineId, Model, Refusal, StorageName, Timestamp, UnitName, state::Life, text};

/// Longer paths and errors from an agent are cut to this many bytes.
const MAX_TEXT: usize = 4096;

pub(super) type Key = (MachineId, u32);

/// What an agent has done about a [`super::Chore`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Report {
    Made(Directory),
    Deleted,
    Failed(String),
}

impl Model {
    pub(super) fn storage_on(&self, id: MachineId) -> impl Iterator<Item = (Key, &Filesystem)> {
        self.storage.range((id, 0)..=(id, u32::MAX)).map(|(key, found)| (*key, found))
    }

    pub(super) fn storage_of<'a>(
        &'a self,
        unit: &'a UnitName,
    ) -> impl Iterator<Item = (Key, &'a Filesystem)> {
        let machine = self.units.get(unit).map(|unit| unit.machine);
        let near = machine.into_iter().flat_map(|id| self.storage_on(id));
        near.filter(move |(_, found)| found.unit.as_ref() == Some(unit))
    }

    pub(super) fn find_storage(&self, id: &StorageId) -> Result<(Key, &Filesystem), Refusal> {
        let found = self.storage.iter().find(|(_, found)| found.id == *id);
        found.map(|(key, found)| (*key, found)).ok_or_else(|| id.not_found())
    }

    pub(super) fn change_storage(&mut self, key: Key, change: impl FnOnce(&mut Filesystem)) {
        if let Some(found) = self.storage.get_mut(&key) {
            change(found);
        }
    }

    pub(super) fn count_storage(&self, unit: &UnitName, name: &StorageName) -> u32 {
        let own = self.storage_of(unit).map(|(_, found)| found);
        own.filter(|found| found.id.name == *name && !found.detaching).map(|_| 1).sum()
    }

    pub(super) fn add_storage(
        &mut self,
        unit: &UnitName,
        name: &StorageName,
        count: u32,
        size_mib: Option<u64>,
        now: Timestamp,
    ) -> Result<Vec<StorageId>, Refusal> {
        let spec = spec_of(self.charm_of(&unit.app)?, name)?.clone();
        let usual = self.application(&unit.app)?.storage.get(name).and_then(|it| it.size_mib);
        let size_mib = size_mib.or(usual);
        spec.allows(name, self.count_storage(unit, name).saturating_add(count), size_mib)?;
        let machine = self.unit(unit)?.machine;
        let add = |_| {
            let id = StorageId { name: name.clone(), number: self.counters.storage };
            self.counters.storage += 1;
            let location = spec.location_of(&id);
            let clash = self.storage_on(machine).find(|(_, it)| it.location.overlaps(&location));
            if let Some((_, other)) = clash {
                return Err(in_the_way(other, machine).at(format_args!(
                    "cannot put storage \"{name}\" of \"{}\" at {location}",
                    unit.app
                )));
            }
            let filesystem = Filesystem {
                id: id.clone(),
                unit: Some(unit.clone()),
                detaching: false,
                fate: Fate::Keep,
                location,
                least_mib: size_mib.unwrap_or(spec.minimum_mib),
                directory: None,
                error: None,
                since: now,
            };
            self.storage.insert((machine, id.number), filesystem);
            Ok(id)
        };
        (0..count).map(add).collect()
    }

    /// Gives a unit as much of each kind of storage as `wanted` says, if it has less.
    pub(super) fn fill_storage(
        &mut self,
        unit: &UnitName,
        wanted: &BTreeMap<StorageName, u32>,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        for (name, wanted) in wanted {
            let lacking = wanted.saturating_sub(self.count_storage(unit, name));
            if lacking > 0 {
                self.add_storage(unit, name, lacking, None, now)?;
            }
        }
        Ok(())
    }

    pub(crate) fn add_initial_storage(
        &mut self,
        unit: &UnitName,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let given = &self.application(&unit.app)?.storage;
        let specs = self.charm_of(&unit.app)?.storage.iter();
        let wanted = specs
            .map(|(name, spec)| (name.clone(), Directive::initial_count(given.get(name), spec)))
            .collect();
        self.fill_storage(unit, &wanted, now)
    }

    /// What a hook asked for with `storage-add`. A dying unit has no use for it.
    pub(crate) fn add_requested_storage(
        &mut self,
        unit: &UnitName,
        more: &BTreeMap<StorageName, u32>,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if self.unit(unit)?.life == Life::Dying {
            return Ok(());
        }
        more.iter()
            .try_for_each(|(name, count)| self.add_storage(unit, name, *count, None, now).map(drop))
    }

    pub(super) fn begin_detaching(&mut self, key: Key, now: Timestamp) -> Result<(), Refusal> {
        let Some(found) = self.storage.get(&key) else { return Ok(()) };
        let Some(unit) = found.unit.as_ref().filter(|unit| found.stays_with(unit)) else {
            return Ok(());
        };
        let (id, name) = (&found.id, &found.id.name);
        let least = self.charm_of(&unit.app)?.storage.get(name).map_or(0, |spec| spec.least);
        if self.unit(unit)?.life == Life::Alive && self.count_storage(unit, name) <= least {
            return Err(Refusal::conflict(format!(
                "cannot detach \"{id}\": unit \"{unit}\" needs at least {least} of storage \"{name}\""
            ))
            .hint("add more first with `coven add-storage`, or remove the unit"));
        }
        self.change_storage(key, |found| (found.detaching, found.since) = (true, now));
        Ok(())
    }

    /// Takes a filesystem from its unit, and on to its fate.
    pub(super) fn detach(&mut self, key: Key) {
        let has_agent = self.machines.get(&key.0).is_some_and(|machine| machine.agent.is_some());
        let Some(found) = self.storage.get_mut(&key) else { return };
        (found.unit, found.detaching, found.error) = (None, false, None);
        if found.fate == Fate::Release || !has_agent {
            self.storage.remove(&key);
        } else if found.directory.is_none() {
            // There is nothing to keep, but the agent may be making it at this moment.
            found.fate = Fate::Destroy;
        }
    }

    /// The unit's charm has let go of storage that was to be detached.
    pub(crate) fn let_go_of_storage(&mut self, unit: &UnitName, id: &StorageId, now: Timestamp) {
        let due = self.storage_of(unit).find(|(_, it)| it.id == *id && it.detaching).map(|it| it.0);
        if let Some(key) = due {
            self.change_storage(key, |found| found.since = now);
            self.detach(key);
        }
    }

    /// For a unit that is about to be forgotten.
    pub(crate) fn detach_all_storage(&mut self, unit: &UnitName) {
        for key in self.storage_of(unit).map(|(key, _)| key).collect::<Vec<_>>() {
            self.detach(key);
        }
    }

    pub(crate) fn forget_storage_on(&mut self, machine: MachineId) {
        for key in self.storage_on(machine).map(|(key, _)| key).collect::<Vec<_>>() {
            self.storage.remove(&key);
        }
    }

    /// An agent can speak only of its own machine's storage, and may say a thing twice.
    pub(crate) fn note_storage(&mut self, key: Key, report: Report, now: Timestamp) {
        let Some(found) = self.storage.get_mut(&key).filter(|found| found.chore().is_some()) else {
            return;
        };
        let tidy = |text: &str| text::excerpt(text, MAX_TEXT);
        match report {
            Report::Made(made) if found.directory.is_none() => {
                let (path, stamp) = (tidy(&made.path), made.stamp.as_deref().map(tidy));
                found.directory = Some(Directory { path, stamp, size_mib: made.size_mib });
                (found.error, found.since) = (None, now);
            }
            Report::Failed(why) => {
                if found.error.replace(tidy(&why)).is_none() {
                    found.since = now;
                }
            }
            Report::Deleted if found.unit.is_none() => drop(self.storage.remove(&key)),
            Report::Made(_) | Report::Deleted => {}
        }
    }
}

fn in_the_way(other: &Filesystem, machine: MachineId) -> Refusal {
    let Filesystem { id, location, .. } = other;
    let hint = match &other.unit {
        Some(unit) => format!("unit {unit} is using it, so choose another machine"),
        None => {
            format!("`coven remove-storage {id}` deletes it, or with --no-destroy keeps its files")
        }
    };
    Refusal::conflict(format!("machine {machine} has storage \"{id}\" at {location}")).hint(hint)
}
