//! How things leave a model.
//!
//! Removal marks a record as dying. The record goes once nothing depends on it, and its going may
//! release the next: a unit frees its relations, its application and its machine. A principal
//! takes its subordinates with it, and outlasts them.

use crate::{
    AppName, MachineId, Model, RelationId, UnitName,
    secrets::Party,
    state::{Abandoned, Entity, Life, Machine, Origin},
};

impl Model {
    pub(crate) fn remove_application(&mut self, name: &AppName, force: bool) {
        let Some(app) = self.applications.get_mut(name) else { return };
        app.life = Life::Dying;
        self.withdraw_offers_of(name);
        for id in self.relation_ids(name) {
            self.remove_relation(id, force);
        }
        for unit in self.units_of(name).map(|(unit, _)| unit.clone()).collect::<Vec<_>>() {
            self.remove_unit(&unit, force);
        }
        self.release_application(name);
    }

    fn relation_ids(&self, app: &AppName) -> Vec<RelationId> {
        self.relations_of(app).map(|(id, ..)| id).collect()
    }

    fn release_application(&mut self, name: &AppName) {
        if self.applications.get(name).is_some_and(|app| app.life == Life::Dying)
            && self.units_of(name).next().is_none()
            && self.relations_of(name).next().is_none()
        {
            if let Some(app) = self.applications.remove(name) {
                self.release_charm(&app.charm);
            }
            self.forget_secrets_of(Party::Application(name.clone()));
            self.forget_history(&Entity::Application(name.clone()));
            self.annotations.remove(&Entity::Application(name.clone()));
        }
    }

    pub(crate) fn remove_relation(&mut self, id: RelationId, force: bool) {
        let Some(relation) = self.relations.get_mut(&id) else { return };
        relation.life = Life::Dying;
        for unit in self.stranded_by(id) {
            self.remove_unit(&unit, false);
        }
        self.release_relation(id, force);
    }

    pub(crate) fn leave_scope(&mut self, id: RelationId, unit: &UnitName) {
        if self.members.edit(&(id, unit.clone()), |member| member.in_scope = false).is_some() {
            self.release_relation(id, false);
        }
    }

    fn release_relation(&mut self, id: RelationId, force: bool) {
        let Some(relation) = self.relations.get(&id).filter(|r| r.life == Life::Dying) else {
            return;
        };
        let apps = [relation.provider.app.clone(), relation.requirer.app.clone()];
        let members = || apps.iter().flat_map(|app| self.members_of(id, app));
        let is_own = |unit: &UnitName| !self.remotes.contains(&unit.app);
        if !force && members().any(|(unit, member)| member.in_scope && is_own(unit)) {
            return;
        }
        for unit in members().map(|(unit, _)| unit.clone()).collect::<Vec<_>>() {
            self.members.remove(&(id, unit));
        }
        self.relations.remove(&id);
        self.links.remove(&id);
        for app in apps {
            self.app_bags.remove(&(id, app.clone()));
            self.end_secret_grants(id, &app);
            self.release_application(&app);
            self.release_remote(&app);
        }
    }

    pub(crate) fn remove_unit(&mut self, name: &UnitName, force: bool) {
        let subordinates = self.subordinates_of(name).map(|(subordinate, _)| subordinate.clone());
        for subordinate in subordinates.collect::<Vec<_>>() {
            self.remove_unit(&subordinate, force);
        }
        let Some(unit) = self.units.get_mut(name) else { return };
        unit.life = Life::Dying;
        match self.machines.get_mut(&unit.machine).filter(|machine| machine.agent.is_some()) {
            Some(_) if !force => return,
            Some(machine) => drop(machine.evicted.insert(name.clone())),
            None => {}
        }
        self.forget_unit(name);
    }

    /// A cloud's machine goes with its last unit unless it has containers, as in Juju.
    pub(crate) fn forget_unit(&mut self, name: &UnitName) {
        self.detach_all_storage(name);
        let Some(unit) = self.units.remove(name) else { return };
        self.drop_tasks(unit.machine, Some(name));
        self.unit_data.remove(name);
        self.forget_secrets_of(Party::Unit(name.clone()));
        self.forget_history(&Entity::Unit(name.clone()));
        self.resign(name);
        for id in self.relation_ids(&name.app) {
            self.leave_scope(id, name);
        }
        self.release_application(&name.app);
        let Some(machine) = self.machines.get_mut(&unit.machine) else { return };
        machine.units.remove(name);
        let (is_empty, is_dying) = (machine.units.is_empty(), machine.life == Life::Dying);
        let is_disposable = machine.origin == Origin::Cloud;
        if is_empty
            && (is_dying || is_disposable && self.containers_on(unit.machine).next().is_none())
        {
            self.remove_machine(unit.machine, false);
        }
    }

    /// Without force, it waits for its units and containers, then for its cloud or its agent.
    pub(crate) fn remove_machine(&mut self, id: MachineId, force: bool) {
        let Some(machine) = self.machines.get_mut(&id) else { return };
        machine.life = Life::Dying;
        if force {
            for unit in machine.units.clone() {
                self.forget_unit(&unit);
            }
        }
        self.shed_containers(id, force);
        let is_vacant = |machine: &&Machine| machine.units.is_empty() && !self.holds_containers(id);
        let Some(machine) = self.machines.get(&id).filter(is_vacant) else {
            return;
        };
        let waiting = match machine.origin {
            Origin::Cloud if machine.attempt.is_some() => true,
            Origin::Cloud => self.abandoned.values().any(|old| old.machine == id && !old.stopped),
            Origin::Manual { .. } => machine.agent.is_some(),
        };
        self.abandon_attempt(id);
        if force || !waiting {
            self.forget_machine(id);
        }
        self.release_host(id);
    }

    pub(crate) fn forget_machine(&mut self, id: MachineId) {
        self.drop_tasks(id, None);
        self.machines.remove(&id);
        self.forget_storage_on(id);
        self.profiles.remove(&id);
        self.agent_reports.remove(&id);
        self.recounts.remove(&id);
        if self.hosts.contains(&id) {
            self.forget_host(id);
        }
        self.forget_history(&Entity::Machine(id));
        self.annotations.remove(&Entity::Machine(id));
    }

    /// Hands a machine's attempt to the reaper. Its join token stops working at once.
    pub(crate) fn abandon_attempt(&mut self, id: MachineId) {
        let Some(machine) = self.machines.get_mut(&id) else { return };
        let Some(attempt) = machine.attempt.take() else { return };
        // A dying machine goes on showing the instance that it is waiting for.
        if machine.life == Life::Alive {
            machine.instance = None;
            machine.running_since = None;
        }
        self.abandoned.insert(attempt.spec.key, Abandoned { machine: id, stopped: false });
    }
}
