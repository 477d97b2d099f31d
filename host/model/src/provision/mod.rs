//! Bringing each machine to exactly one instance.
//!
//! [`plan`] says what to ask of the cloud, and the other functions record its answers. Two rules
//! keep a machine from doubling or losing its instance: an attempt's key is stored before the
//! cloud hears of it, and a new key is taken only once the cloud has confirmed the old one stopped.
//!
//! Each host of containers is a cloud of its own here, with its own plan and its own listings.

mod attempts;
mod listing;
mod zones;

use std::collections::BTreeSet;

pub use attempts::{Draft, begin, record_start, record_stopped, retry_unauthorized};
pub(crate) use listing::sure_of;
pub use listing::{observe_listing, record_listing};

use crate::{
    AttemptKey, InstanceId, MachineId, Model, SignedDuration, Timestamp,
    observed::{Observed, Task},
    provider::{CloudError, ErrorKind, InstanceState},
    state::{Life, Machine, Origin},
};

/// The longest that a running instance goes without an agent before its boot log is read.
const BOOT_LOG_AFTER: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Machines that need a new attempt.
    pub begin: Vec<MachineId>,
    /// Machines whose attempt needs its next step.
    pub start: Vec<MachineId>,
    /// Abandoned attempts that the cloud has not confirmed stopped.
    pub stop: Vec<AttemptKey>,
    /// Keys under which the last listing showed instances that must go, all but those in `keep`.
    pub reap: Vec<AttemptKey>,
    pub keep: Vec<InstanceId>,
    /// Instances whose agents are overdue.
    pub boot_logs: Vec<(AttemptKey, InstanceId)>,
    /// The machines for whose sake the cloud should be listed often.
    pub watching: Vec<MachineId>,
    /// Whether the cloud is worth listing at all.
    pub list: bool,
    /// Whether the model is dying, and has no machine or application left.
    pub emptied: bool,
    /// When the plan will change by time alone.
    pub wake_at: Option<Timestamp>,
}

/// For the containers on `host` or, with none, for the machines of the model's cloud.
pub fn plan(model: &Model, observed: &Observed, host: Option<MachineId>, now: Timestamp) -> Plan {
    if host.is_some_and(|host| !observed.is_connected(host)) {
        return Plan::default();
    }
    let sight = observed.at(host);
    let mut plan = Plan {
        emptied: host.is_none()
            && model.info.life == Life::Dying
            && model.machines.is_empty()
            && model.applications.is_empty()
            && model.remotes.is_empty(),
        ..Plan::default()
    };
    let mut stopping = BTreeSet::new();
    for (key, old) in model.abandoned.iter().filter(|(_, old)| old.machine.host() == host) {
        plan.list = true;
        if !old.stopped {
            stopping.insert(old.machine);
            plan.stop.push(key.clone());
        } else if sight.listing.as_ref().is_some_and(|seen| seen.instances.contains_key(key)) {
            plan.reap.push(key.clone());
        }
    }
    // The listing goes on trying a refused credential, and nothing else does.
    let paused = sight.troubles.get(&Task::List);
    let paused = paused.is_some_and(|trouble| trouble.error.kind == ErrorKind::Unauthorized);
    let patience = BOOT_LOG_AFTER.min(model.info.config.agent_timeout() / 2);
    for (&id, machine) in model.machines_at(host).filter(|(_, m)| m.origin == Origin::Cloud) {
        if machine.attempt.is_none() && !model.host_is_ready_for(id) {
            continue;
        }
        plan.list = true;
        if !paused && !stopping.contains(&id) {
            plan.advance(id, machine, now);
        }
        plan.watch(id, machine, observed, patience, now);
    }
    plan
}

impl Plan {
    /// Whether a time has come. If not, the plan wakes then.
    fn due(&mut self, at: Timestamp, now: Timestamp) -> bool {
        if now < at {
            self.wake_at = self.wake_at.into_iter().chain([at]).min();
        }
        at <= now
    }

    fn advance(&mut self, id: MachineId, machine: &Machine, now: Timestamp) {
        let retry_at = machine.setback.as_ref().map_or(Some(now), |setback| setback.retry_at);
        if !retry_at.is_some_and(|at| self.due(at, now)) {
            return;
        }
        match &machine.attempt {
            None if machine.life == Life::Alive => self.begin.push(id),
            Some(attempt) if attempt.started.is_none() => self.start.push(id),
            _ => {}
        }
    }

    fn watch(
        &mut self,
        id: MachineId,
        machine: &Machine,
        observed: &Observed,
        patience: SignedDuration,
        now: Timestamp,
    ) {
        let Some(attempt) = &machine.attempt else { return };
        let key = &attempt.spec.key;
        let running = machine.instance.as_ref().filter(|i| i.state == InstanceState::Running);
        let listing = observed.at(id.host()).listing.as_ref();
        let listed = listing.and_then(|listing| listing.instances.get(key));
        let doubled = listed.is_some_and(|instances| instances.len() > 1);
        if running.is_none()
            || doubled
            || !observed.is_connected(id)
            || observed.absent.get(key).is_some_and(|absence| !absence.certain)
        {
            self.watching.push(id);
        }
        if let Some(own) = listed.and_then(|instances| listing::sure_of(machine, instances)) {
            self.reap.push(key.clone());
            self.keep.push(own.clone());
        }
        if let (Some(instance), Some(since), None) =
            (running, machine.running_since, &machine.agent)
            && self.due(after(since, patience), now)
        {
            self.boot_logs.push((key.clone(), instance.id.clone()));
        }
    }
}

fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    time.saturating_add(span).unwrap_or(Timestamp::MAX)
}

/// When to try again after so many failures in a row. The wait doubles from half a second up to
/// the model's poll interval, less up to a fifth by `jitter` (0 to 1), unless the cloud asks more.
pub fn retry_time(
    model: &Model,
    error: &CloudError,
    failures: u32,
    jitter: f64,
    now: Timestamp,
) -> Timestamp {
    let longest = model.info.config.poll_interval().as_millis_f64().clamp(1e3, 300e3);
    let wait = (250.0 * 2f64.powf(failures.into())).min(longest) * (1.0 - jitter / 5.0);
    let asked = f64::from(error.retry_after_ms.unwrap_or(0)).min(900e3);
    after(now, SignedDuration::from_millis(wait.max(asked) as i64))
}
