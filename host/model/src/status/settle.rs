//! What has yet to finish. A model with nothing in this list has settled.

use std::collections::BTreeSet;

use super::{Inputs, Status, UnitState, UnitStatus, Unsettled};
use crate::{
    MachineId, agent,
    state::{Entity, Life, WorkloadState},
};

const REMOVING: &str = "being removed";

/// Looks only at the entities that `status` shows.
pub fn unsettled(inputs: &Inputs, status: &Status) -> Vec<Unsettled> {
    let mut all = Vec::new();
    let mut add = |entity, reason: String| all.push(Unsettled { entity, reason });
    if status.model.life == Life::Dying {
        add(None, "being destroyed".into());
    }
    if let Some((note, true)) = crate::migration::note(inputs) {
        add(None, note);
    }
    if inputs.observed.firewall_pending {
        add(None, "the cloud's firewall is being updated".into());
    }
    let unstopped = inputs.model.abandoned.values().filter(|attempt| !attempt.stopped);
    for id in unstopped.map(|attempt| attempt.machine).collect::<BTreeSet<_>>() {
        add(None, format!("an instance of machine {id} is being deleted"));
    }
    for integration in status.integrations.iter().filter(|i| i.relation.life == Life::Dying) {
        add(None, format!("relation \"{}\" is {REMOVING}", integration.relation));
    }
    for (id, storage) in &status.storage {
        if let Some(how) = storage.unsettled() {
            add(None, format!("storage {id} {how}"));
        }
    }
    let busy: BTreeSet<_> = (status.units())
        .filter(|(_, unit)| unit_reason(unit).is_some())
        .map(|(_, unit)| unit.machine)
        .collect();
    for (id, machine) in &status.machines {
        let reason = match machine.life {
            Life::Dying => Some(REMOVING),
            Life::Alive if !inputs.observed.is_connected(*id) => Some(&*machine.agent.message),
            // Its units already say so, and comparing views is the costly part.
            Life::Alive if busy.contains(id) => None,
            Life::Alive => machine_reason(inputs, *id),
        };
        if let Some(reason) = reason.map(String::from).or_else(|| task_reason(inputs, *id)) {
            add(Some(Entity::Machine(*id)), reason);
        }
    }
    for (name, _) in status.applications.iter().filter(|(_, app)| app.life == Life::Dying) {
        add(Some(Entity::Application(name.clone())), REMOVING.into());
    }
    for (name, unit) in status.units() {
        if let Some(reason) = unit_reason(unit) {
            add(Some(Entity::Unit(name.clone())), reason.into());
        }
    }
    all.extend(inputs.unsettled_saas(status));
    all
}

/// For a machine whose agent is connected.
fn machine_reason(inputs: &Inputs, id: MachineId) -> Option<&'static str> {
    let attempt = inputs.model.machines.get(&id)?.attempt.as_ref();
    if attempt.is_some_and(|attempt| attempt.started.is_none()) {
        return Some("the cloud has not finished starting it");
    }
    if inputs.model.awaits_agent(id) {
        return Some("its agent is being upgraded");
    }
    let idle_with = inputs.observed.agents.get(&id)?.idle_with.as_deref();
    let is_idle = idle_with.is_some() && idle_with == agent::view(inputs.model, id).as_ref();
    (!is_idle).then_some("its agent has changes to act on")
}

fn task_reason(inputs: &Inputs, machine: MachineId) -> Option<String> {
    let (id, task) = inputs.model.queue_of(machine).next()?;
    Some(format!("task {id} ({}) is {}", task.job.work.name(), task.state))
}

fn unit_reason(unit: &UnitStatus) -> Option<&str> {
    match unit.agent.current {
        _ if unit.workload.current == WorkloadState::Error => Some(&unit.workload.message),
        UnitState::Allocating | UnitState::Lost => Some(&unit.workload.message),
        UnitState::Executing | UnitState::Rebooting | UnitState::Failed => {
            Some(&unit.agent.message)
        }
        UnitState::Idle => (unit.life == Life::Dying).then_some(REMOVING),
    }
}
