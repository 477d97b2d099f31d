//! How containers hold up the removal of their host, or go along with it.

use crate::{
    MachineId, Model, Refusal,
    state::{Life, Origin},
    text,
};

impl Model {
    /// Whether a machine has containers, or instances of any that may yet exist.
    pub(crate) fn holds_containers(&self, id: MachineId) -> bool {
        self.hosts.contains(&id)
            && (self.containers_on(id).next().is_some()
                || self
                    .abandoned
                    .values()
                    .any(|old| old.machine.host() == Some(id) && !old.stopped))
    }

    /// Refuses to remove a host without its containers.
    pub(crate) fn check_no_containers(
        &self,
        id: MachineId,
        also_going: &[MachineId],
    ) -> Result<(), Refusal> {
        let alive = self.containers_on(id).filter(|(_, machine)| machine.life == Life::Alive);
        let staying: Vec<_> = alive.map(|(id, _)| id).filter(|c| !also_going.contains(c)).collect();
        if staying.is_empty() {
            return Ok(());
        }
        Err(Refusal::conflict(format!("machine {id} hosts {}", text::list(staying)))
            .hint("remove its containers first, or add --force to take them along"))
    }

    /// Lets a dying machine's containers go with it, if they can: deleting a cloud's instance
    /// deletes them too, so only a machine that stays behind needs them deleted one by one.
    pub(crate) fn shed_containers(&mut self, id: MachineId, force: bool) {
        let Some(machine) = self.machines.get(&id).filter(|_| self.hosts.contains(&id)) else {
            return;
        };
        let is_vacant = machine.units.is_empty()
            && self.containers_on(id).all(|(_, container)| container.units.is_empty());
        if !(force || (is_vacant && machine.origin == Origin::Cloud)) {
            return;
        }
        // Without this record, no container that goes looks to its host again.
        self.hosts.remove(&id);
        for container in self.containers_on(id).map(|(id, _)| *id).collect::<Vec<_>>() {
            self.remove_machine(container, true);
        }
        self.forget_host(id);
    }

    /// Takes up the removal of a host that was waiting for this container.
    pub(crate) fn release_host(&mut self, container: MachineId) {
        let host = container.host().filter(|host| self.hosts.contains(host));
        let is_dying = |host: &_| self.machines.get(host).is_some_and(|m| m.life == Life::Dying);
        if let Some(host) = host.filter(is_dying) {
            self.remove_machine(host, false);
        }
    }

    /// Nothing can look for the instances on a host that has gone.
    pub(crate) fn forget_host(&mut self, id: MachineId) {
        self.hosts.remove(&id);
        self.abandoned.retain(|_, old| old.machine.host() != Some(id));
    }
}
