//! The members of relations travel as changes, so that a view costs the same however many it has.

use std::{collections::BTreeMap, sync::Arc};

use imbl::ordmap::DiffItem;
use serde::{Deserialize, Serialize};

use super::{MachineView, RelationView};
use crate::{
    RelationId, UnitName,
    state::{Bag, Roster},
};

/// How the members of one unit's relation differ from those in the last view on a connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RosterChange {
    unit: UnitName,
    relation: RelationId,
    /// A member with no bag has left.
    members: BTreeMap<UnitName, Option<Arc<Bag>>>,
}

fn roster_in(view: Option<&MachineView>, unit: &UnitName, relation: RelationId) -> Roster {
    let found = view.and_then(|view| view.units.get(unit)?.relations.get(&relation));
    found.map(|relation| relation.members.clone()).unwrap_or_default()
}

impl MachineView {
    pub fn roster_changes(&self, last: Option<&Self>) -> Vec<RosterChange> {
        let mut changes = Vec::new();
        for (unit, view) in &self.units {
            for (&relation, RelationView { members, .. }) in &view.relations {
                let known = roster_in(last, unit, relation);
                let members = known.diff(members).map(|item| match item {
                    DiffItem::Add(name, bag) | DiffItem::Update { new: (name, bag), .. } => {
                        (name.clone(), Some(bag.clone()))
                    }
                    DiffItem::Remove(name, _) => (name.clone(), None),
                });
                changes.push(RosterChange {
                    unit: unit.clone(),
                    relation,
                    members: members.collect(),
                });
            }
        }
        changes.retain(|change| !change.members.is_empty());
        changes
    }

    /// Completes a view that has come over a connection.
    pub fn restore_rosters(&mut self, last: Option<&Self>, changes: Vec<RosterChange>) {
        for (unit, view) in &mut self.units {
            for (&id, relation) in &mut view.relations {
                relation.members = roster_in(last, unit, id);
            }
        }
        for RosterChange { unit, relation, members } in changes {
            let view = self.units.get_mut(&unit).and_then(|it| it.relations.get_mut(&relation));
            let Some(view) = view else { continue };
            for (name, bag) in members {
                match bag {
                    Some(bag) => view.members.insert(name, bag),
                    None => view.members.remove(&name),
                };
            }
        }
    }
}
