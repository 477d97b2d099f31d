//! Finds what a model has of a bundle already. Nothing records where a unit or a machine came
//! from, so this works as well for a model that was built by hand.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
};

use super::{
    Bundle, Faults, MachineKey, MachineMap,
    layout::{Layout, Site, Slot},
};
use crate::{AppName, MachineId, Model, Refusal, state::Life};

pub type Machines = BTreeMap<MachineKey, MachineId>;

/// A machine itself, or the one that a container is on.
pub fn outermost(id: MachineId) -> MachineId {
    id.host().unwrap_or(id)
}

impl Model {
    /// The machine of each of an application's units that is to stay.
    pub(super) fn machines_of(&self, app: &AppName) -> impl Iterator<Item = MachineId> + use<'_> {
        let staying = self.units_of(app).filter(|(_, unit)| unit.life == Life::Alive);
        staying.map(|(_, unit)| unit.machine)
    }

    pub(super) fn has_live_machine(&self, id: MachineId) -> bool {
        self.machines.get(&id).is_some_and(|machine| machine.life == Life::Alive)
    }
}

impl MachineMap {
    /// Refuses pairs that name what is not there.
    pub(super) fn check(&self, bundle: &Bundle, model: &Model, faults: &mut Faults) {
        for (key, id) in &self.pairs {
            let refusal = match bundle.machines.get(key) {
                None if bundle.incomplete => continue,
                None => Refusal::invalid(format!("the bundle has no machine {key}")),
                Some(_) if model.has_live_machine(*id) => continue,
                Some(_) => Refusal::invalid(format!("the model has no machine {id}")),
            };
            let refusal = refusal.hint("write BUNDLE=MODEL; `coven machines` lists the model's");
            faults.keep(Default::default(), refusal.at(format_args!("--map-machines {key}={id}")));
        }
    }

    /// A pair wins over `existing`, on either side.
    pub(super) fn given(&self, key: MachineKey, model: &Model) -> Option<MachineId> {
        let same = MachineId::new(key.0);
        let existing =
            || (self.existing && self.pairs.values().all(|id| *id != same)).then_some(same);
        self.pairs.get(&key).copied().or_else(existing).filter(|id| model.has_live_machine(*id))
    }

    /// What the operator said, and for each machine left, the model's that is most like it.
    pub(super) fn resolve(&self, bundle: &Bundle, layout: &Layout, model: &Model) -> Machines {
        let given = |key: &MachineKey| Some((*key, self.given(*key, model)?));
        let mut found: Machines = bundle.machines.keys().filter_map(given).collect();
        let mut taken: BTreeSet<_> = found.values().copied().collect();

        let (wanted, actual) = tenants(layout, model);
        let mut likeness = Vec::new();
        for (index, (tenants, _)) in wanted.iter().enumerate() {
            for (other, (present, _)) in actual.iter().enumerate() {
                let shared = tenants.intersection(present).count();
                if shared > 0 {
                    likeness.push((Reverse(shared), tenants.len() + present.len(), index, other));
                }
            }
        }
        likeness.sort_unstable();
        let (mut keys, mut ids) = (queues(&wanted), queues(&actual));
        for (_, _, index, other) in likeness {
            let (keys, ids) = (&mut keys[index], &mut ids[other]);
            while let (Some(&&key), Some(&&id)) = (keys.peek(), ids.peek()) {
                match found.entry(key) {
                    Entry::Occupied(_) => _ = keys.next(),
                    Entry::Vacant(free) if taken.insert(id) => _ = free.insert(id),
                    Entry::Vacant(_) => _ = ids.next(),
                }
            }
        }
        found
    }
}

/// The applications on a machine, each with whether it is in a container there.
type Tenants<'a> = BTreeSet<(&'a AppName, bool)>;

/// Machines that have the same tenants, in the order of their numbers.
type Alike<'a, Id> = Vec<(Tenants<'a>, Vec<Id>)>;

fn queues<'a, Id>(alike: &'a Alike<Id>) -> Vec<std::iter::Peekable<std::slice::Iter<'a, Id>>> {
    alike.iter().map(|(_, machines)| machines.iter().peekable()).collect()
}

/// Of the bundle's machines, and of the model's.
fn tenants<'a>(
    layout: &Layout<'a>,
    model: &Model,
) -> (Alike<'a, MachineKey>, Alike<'a, MachineId>) {
    let (mut wanted, mut actual) = (BTreeMap::<_, Tenants>::new(), BTreeMap::<_, Tenants>::new());
    for (&app, slots) in layout {
        for slot in slots {
            if let Site::Machine(key) = slot.site {
                wanted.entry(key).or_default().insert((app, slot.contained));
            }
        }
        if slots.iter().any(|slot| matches!(slot.site, Site::Machine(_))) {
            for id in model.machines_of(app).filter(|id| model.has_live_machine(outermost(*id))) {
                actual.entry(outermost(id)).or_default().insert((app, id.host().is_some()));
            }
        }
    }
    (alike(wanted), alike(actual))
}

fn alike<Id>(machines: BTreeMap<Id, Tenants<'_>>) -> Alike<'_, Id> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (id, tenants) in machines {
        groups.entry(tenants).or_default().push(id);
    }
    groups.into_iter().collect()
}

/// Gives each slot the machine of the unit that fills it, if one does. A unit takes the slot that
/// describes it, or else the first that is free: units are never moved, and none is added beyond
/// the count. `host_of` says which machine a slot is on, where that is known.
pub fn fill(
    slots: &[Slot],
    units: impl Iterator<Item = MachineId>,
    host_of: impl Fn(&Slot) -> Option<MachineId>,
) -> Vec<Option<MachineId>> {
    let mut described = BTreeMap::<_, Vec<usize>>::new();
    for (index, slot) in slots.iter().enumerate().rev() {
        if let Some(host) = host_of(slot) {
            let host = if slot.contained { outermost(host) } else { host };
            described.entry((host, slot.contained)).or_default().push(index);
        }
    }
    let (mut filled, mut others) = (vec![None; slots.len()], Vec::new());
    for id in units {
        let mut take = |key| described.get_mut(&key)?.pop();
        match take((id, false)).or_else(|| take((id.host()?, true))) {
            Some(index) => filled[index] = Some(id),
            None => others.push(id),
        }
    }
    let mut free: Vec<_> = (0..slots.len()).filter(|index| filled[*index].is_none()).collect();
    free.sort_by_key(|index| !matches!(slots[*index].site, Site::New));
    free.into_iter().zip(others).for_each(|(index, id)| filled[index] = Some(id));
    filled
}
