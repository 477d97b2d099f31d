//! Whose views a commit may have changed, so that it wakes no other agent.
//!
//! Naming too many machines only costs time. The simulation checks that none is left out.

use std::collections::BTreeSet;

use crate::{
    AppName, MachineId, Model, RelationId, UnitName,
    charm::Scope,
    records::Records,
    secrets::Party,
    state::{Activity, Application, Unit},
};

#[derive(Debug, PartialEq, Eq)]
pub enum Audience {
    Everyone,
    Only(BTreeSet<MachineId>),
}

impl Audience {
    /// The cost follows the size of the change and of its audience.
    pub fn of(before: &Model, after: &Model) -> Self {
        if concerns_everyone(before, after) {
            return Self::Everyone;
        }
        let mut list = List { model: after, machines: BTreeSet::new(), apps: BTreeSet::new() };
        list.add_placed(before);
        list.add_related(before);
        list.add_secret_keepers(before);
        let List { mut machines, apps, .. } = list;
        let units = apps.iter().flat_map(|app| after.units_of(app));
        machines.extend(units.map(|(_, unit)| unit.machine));
        // A host keeps the profiles that the charms in its containers ask for.
        let hosts: Vec<_> = machines.iter().filter_map(|id| id.host()).collect();
        machines.extend(hosts);
        Self::Only(machines)
    }

    pub fn includes(&self, machine: MachineId) -> bool {
        match self {
            Self::Everyone => true,
            Self::Only(machines) => machines.contains(&machine),
        }
    }
}

/// These change when an operator or a leader acts, and not once for each unit.
fn concerns_everyone(before: &Model, after: &Model) -> bool {
    before.info != after.info
        || before.revision().epoch != after.revision().epoch
        || before.agent_target != after.agent_target
        || before.charms != after.charms
        || before.relations != after.relations
        || before.remotes != after.remotes
        || before.links != after.links
        || before.offers != after.offers
        || before.passes != after.passes
}

/// Most commits are reports of what a unit is doing, which its view does not repeat.
fn as_shown(unit: &Unit) -> Unit {
    let activity = match unit.activity {
        Activity::Allocating => Activity::Allocating,
        _ => Activity::Idle,
    };
    Unit { activity, activity_since: unit.created, failure: None, ..unit.clone() }
}

struct List<'a> {
    model: &'a Model,
    machines: BTreeSet<MachineId>,
    /// Each stands for the machines of all its units.
    apps: BTreeSet<AppName>,
}

impl List<'_> {
    fn add_unit(&mut self, name: &UnitName) {
        self.machines.extend(self.model.units.get(name).map(|unit| unit.machine));
    }

    fn add_leader(&mut self, app: &AppName) {
        if let Some(leader) = self.model.applications.get(app).and_then(|it| it.leader.as_ref()) {
            self.add_unit(leader);
        }
    }

    fn add_party(&mut self, party: &Party) {
        match party {
            Party::Unit(unit) => self.add_unit(unit),
            Party::Application(app) => drop(self.apps.insert(app.clone())),
            Party::Model => {}
        }
    }

    fn add_placed(&mut self, before: &Model) {
        let after = self.model;
        for (_, old, new) in after.units.changes_from(&before.units) {
            if old.map(as_shown) != new.map(as_shown) {
                self.machines.extend(old.into_iter().chain(new).map(|unit| unit.machine));
            }
        }
        let shown = |app: &Application| Application { status: None, ..app.clone() };
        for (name, old, new) in after.applications.changes_from(&before.applications) {
            if old.map(shown) != new.map(shown) {
                self.apps.insert(name.clone());
            }
        }
        after.unit_data.keys_changed_from(&before.unit_data).for_each(|it| self.add_unit(it));
        let machines = after.machines.keys_changed_from(&before.machines);
        for &id in machines.chain(after.hosts.keys_changed_from(&before.hosts)) {
            self.machines.insert(id);
            self.machines.extend(after.containers_on(id).map(|(container, _)| container));
        }
        // A host retires only once its containers' instances are known to be gone.
        let abandoned = after.abandoned.changes_from(&before.abandoned);
        self.machines.extend(abandoned.filter_map(|(_, _, new)| new?.machine.host()));
        self.machines.extend(after.profiles.keys_changed_from(&before.profiles));
        self.machines.extend(after.storage.keys_changed_from(&before.storage).map(|(id, _)| id));
        let queues = after.task_queues.keys_changed_from(&before.task_queues);
        self.machines.extend(queues.map(|(id, _)| id));
        let tasks = after.tasks.changes_from(&before.tasks);
        self.machines.extend(tasks.filter_map(|(_, _, new)| Some(new?.machine)));
    }

    fn add_related(&mut self, before: &Model) {
        let after = self.model;
        for (id, unit) in after.members.keys_changed_from(&before.members) {
            self.add_unit(unit);
            // With container scope, those who see it are on its own machine.
            if after.relations.get(id).is_some_and(|relation| relation.scope == Scope::Global) {
                self.add_far_side(*id, &unit.app);
            }
        }
        for (id, app) in after.app_bags.keys_changed_from(&before.app_bags) {
            self.add_far_side(*id, app);
            self.add_leader(app);
        }
    }

    fn add_far_side(&mut self, id: RelationId, app: &AppName) {
        let relation = self.model.relations.get(&id);
        self.apps.extend(relation.map(|relation| relation.far_end(app).app.clone()));
    }

    fn add_secret_keepers(&mut self, before: &Model) {
        let after = self.model;
        for (_, old, new) in after.secrets.changes_from(&before.secrets) {
            for secret in old.into_iter().chain(new) {
                self.add_party(&secret.owner);
                secret.grants.iter().for_each(|grant| self.add_party(&grant.to));
            }
        }
        for (unit, _) in after.secret_pins.keys_changed_from(&before.secret_pins) {
            self.add_unit(unit);
        }
        // Whoever manages a secret is shown the revisions that have no reader.
        for (uri, ..) in after.secret_readers.keys_changed_from(&before.secret_readers) {
            match after.secrets.get(uri).map(|secret| &secret.owner) {
                Some(Party::Application(app)) => self.add_leader(app),
                owner => owner.into_iter().for_each(|owner| self.add_party(owner)),
            }
        }
    }
}
