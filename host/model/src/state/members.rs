//! The units that have entered each relation.

use std::{ops::Deref, sync::Arc};

use super::{Bag, Member};
use crate::{
    AppName, RelationId, UnitName,
    records::{Change, RecordError, Stored, Table},
};

/// The bags of one application's units that are in a relation's scope. Copies share their
/// entries, so copying, comparing and diffing cost what has changed and not what is held.
pub type Roster = imbl::OrdMap<UnitName, Arc<Bag>>;

type Key = (RelationId, UnitName);

/// A table that keeps a [`Roster`] for each side of each relation. Only the table is stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Members {
    table: Table<Key, Member>,
    rosters: imbl::OrdMap<(RelationId, AppName), Roster>,
}

impl Deref for Members {
    type Target = Table<Key, Member>;

    fn deref(&self) -> &Self::Target {
        &self.table
    }
}

impl Members {
    pub fn roster(&self, relation: RelationId, app: &AppName) -> Roster {
        self.rosters.get(&(relation, app.clone())).cloned().unwrap_or_default()
    }

    /// Does nothing for a unit that never entered.
    pub fn edit<R>(&mut self, key: &Key, change: impl FnOnce(&mut Member) -> R) -> Option<R> {
        let reply = change(self.table.get_mut(key)?);
        self.index(key);
        Some(reply)
    }

    pub fn edit_or_add(&mut self, key: Key, change: impl FnOnce(&mut Member)) {
        change(self.table.get_or_default(key.clone()));
        self.index(&key);
    }

    pub fn remove(&mut self, key: &Key) {
        self.table.remove(key);
        self.index(key);
    }

    fn index(&mut self, key @ (relation, unit): &Key) {
        let side = (*relation, unit.app.clone());
        let bag = self.table.get(key).filter(|member| member.in_scope).map(|member| &member.bag);
        let roster = self.rosters.entry(side.clone()).or_default();
        match bag {
            Some(bag) if roster.get(unit).is_some_and(|known| **known == *bag) => {}
            Some(bag) => drop(roster.insert(unit.clone(), Arc::new(bag.clone()))),
            None => drop(roster.remove(unit)),
        }
        if roster.is_empty() {
            self.rosters.remove(&side);
        }
    }

    pub(crate) fn load(name: &'static str, stored: &mut Stored) -> Result<Self, RecordError> {
        let table = Table::load(name, stored)?;
        let mut members = Self { table: table.clone(), rosters: imbl::OrdMap::new() };
        table.keys().for_each(|key| members.index(key));
        Ok(members)
    }

    pub(crate) fn take_changes(
        &mut self,
        name: &str,
        before: Option<&Self>,
        changes: &mut Vec<Change>,
    ) -> Result<(), RecordError> {
        self.table.take_changes(name, before.map(|old| &old.table), changes)
    }
}
