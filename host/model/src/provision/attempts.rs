//! The life of an attempt: begun, stepped until started, or abandoned and stopped.

use std::collections::BTreeSet;

use super::{
    retry_time,
    zones::{Choice, Spread},
};
use crate::{
    AttemptKey, MachineId, Model, Secret, Timestamp,
    containers::PROFILE_EXTRA,
    provider::{CloudError, ErrorKind, Spec, Started, Zone},
    state::{Attempt, Entity, Event, Life, Setback, Side},
};

/// The parts of a new attempt that only the controller can supply.
pub struct Draft {
    pub machine: MachineId,
    pub key: AttemptKey,
    pub token: Secret,
    pub user_data: Secret,
    pub groups: Vec<String>,
    /// From 0 to 1.
    pub jitter: f64,
}

/// Gives an attempt to each of these machines that still needs one.
pub fn begin(model: &mut Model, drafts: Vec<Draft>, zones: &[Zone], now: Timestamp) {
    let mut spread = Spread::of(model);
    let stopping: BTreeSet<MachineId> =
        model.abandoned.values().filter(|old| !old.stopped).map(|old| old.machine).collect();
    for draft in drafts.into_iter().filter(|draft| !stopping.contains(&draft.machine)) {
        let id = draft.machine;
        let machine = model.machines.get(&id);
        let Some(machine) = machine.filter(|m| m.life == Life::Alive && m.attempt.is_none()) else {
            continue;
        };
        match spread.choose(machine, zones) {
            Choice::Zone(zone) => model.attempt(draft, zone, now),
            Choice::Impossible(error) => model.set_back(id, error, None, draft.jitter, now),
            Choice::AllFull => model.rest(id, draft.jitter, now),
        }
        model.machines.get(&id).into_iter().for_each(|machine| spread.count(machine));
    }
}

/// Records what the plugin answered to a step of the attempt `key`, if that is still current.
pub fn record_start(
    model: &mut Model,
    id: MachineId,
    key: &AttemptKey,
    outcome: Result<Started, CloudError>,
    jitter: f64,
    now: Timestamp,
) {
    let Some(machine) = model.machines.get_mut(&id) else { return };
    let Some(attempt) = machine.attempt.as_mut().filter(|attempt| attempt.spec.key == *key) else {
        return;
    };
    match outcome {
        Ok(Started::Working { message, memo }) => {
            (attempt.message, attempt.memo) = (message, memo);
            // A refusal stands until an instance has started, since this try may meet it too.
            machine.setback.take_if(|setback| !setback.error.kind.is_definite());
        }
        Ok(Started::Done(instance)) => {
            let event = Event::new(now, Side::Cloud, "allocating", format!("instance {instance}"));
            (attempt.started, attempt.memo, attempt.message) = (Some(instance), vec![], "".into());
            // It is large, and is not sent again.
            attempt.spec.user_data = Secret::new("");
            machine.setback = None;
            model.record(Entity::Machine(id), event);
        }
        Err(error) => {
            // An instance whose agent has joined is the machine's, whatever else went wrong.
            let give_up = error.kind.is_definite() && machine.agent.is_none();
            let full = give_up && error.kind == ErrorKind::NoCapacity;
            let full_zone = attempt.spec.zone.clone().filter(|_| full);
            if give_up {
                model.abandon_attempt(id);
            }
            model.set_back(id, error, full_zone, jitter, now);
        }
    }
}

/// Records that nothing is left of these attempts, which releases their dying machines.
pub fn record_stopped(model: &mut Model, keys: &[AttemptKey]) {
    for key in keys {
        let Some(old) = model.abandoned.get_mut(key).filter(|old| !old.stopped) else { continue };
        old.stopped = true;
        let id = old.machine;
        if model.machines.get(&id).is_some_and(|m| m.life == Life::Dying && m.units.is_empty())
            && !model.holds_containers(id)
        {
            model.forget_machine(id);
        }
        model.release_host(id);
    }
}

/// Ends the wait of machines that were refused under a credential that has since been replaced.
pub fn retry_unauthorized(model: &mut Model) {
    let refused = |setback: &Setback| setback.error.kind == ErrorKind::Unauthorized;
    let machines = model.machines.iter().filter(|(_, m)| m.setback.as_ref().is_some_and(refused));
    for id in machines.map(|(id, _)| *id).collect::<Vec<_>>() {
        model.machines.get_mut(&id).into_iter().for_each(|machine| machine.setback = None);
    }
}

impl Model {
    fn attempt(&mut self, draft: Draft, zone: Option<String>, now: Timestamp) {
        // A container's profile is kept by its host's agent.
        let machine = self.machines.get(&draft.machine).filter(|_| draft.machine.host().is_none());
        let profile = machine.map(|m| self.charm_profiles(m)).filter(|all| !all.is_empty());
        let extra = profile.map(|all| (PROFILE_EXTRA.into(), serde_json::json!(all).to_string()));
        let Some(machine) = self.machines.get_mut(&draft.machine) else { return };
        let spec = Spec {
            hostname: Spec::hostname(self.info.uuid, draft.machine, &draft.key),
            key: draft.key,
            base: machine.base.clone(),
            at_least: machine.constraints.hardware(),
            constraints: machine.constraints.others(),
            zone,
            placement: machine.placement.clone(),
            groups: draft.groups,
            ssh_keys: self.info.ssh_keys.clone(),
            user_data: draft.user_data,
            extra: extra.into_iter().collect(),
        };
        machine.attempt = Some(Attempt {
            spec,
            token: draft.token,
            began: now,
            memo: Vec::new(),
            message: String::new(),
            started: None,
        });
    }

    /// After a full zone the next is tried at once. What can never succeed waits for the operator.
    fn set_back(
        &mut self,
        id: MachineId,
        error: CloudError,
        full_zone: Option<String>,
        jitter: f64,
        now: Timestamp,
    ) {
        let earlier = self.machines.get(&id).and_then(|machine| machine.setback.clone());
        let count = earlier.as_ref().map_or(1, |earlier| earlier.count.saturating_add(1));
        let retry_at = match error.kind {
            ErrorKind::Invalid | ErrorKind::Denied | ErrorKind::Unsupported => None,
            _ if full_zone.is_some() => Some(now),
            _ => Some(retry_time(self, &error, count, jitter, now)),
        };
        if earlier.as_ref().is_none_or(|earlier| earlier.error != error) {
            let event = Event::new(now, Side::Cloud, "provisioning error", &error.message);
            self.record(Entity::Machine(id), event);
        }
        let all_were_full = earlier.as_ref().is_some_and(|earlier| earlier.all_were_full);
        let (since, mut full_zones) = earlier.map_or((now, [].into()), |e| (e.since, e.full_zones));
        full_zones.extend(full_zone);
        if let Some(machine) = self.machines.get_mut(&id) {
            machine.setback =
                Some(Setback { error, count, since, retry_at, full_zones, all_were_full });
        }
    }

    /// Waits, after a round in which every zone was full.
    fn rest(&mut self, id: MachineId, jitter: f64, now: Timestamp) {
        let Some(mut setback) = self.machines.get(&id).and_then(|m| m.setback.clone()) else {
            return;
        };
        setback.retry_at = Some(retry_time(self, &setback.error, setback.count, jitter, now));
        setback.full_zones.clear();
        setback.all_were_full = true;
        if let Some(machine) = self.machines.get_mut(&id) {
            machine.setback = Some(setback);
        }
    }
}
