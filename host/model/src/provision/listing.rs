//! Matching what the cloud lists to the model's machines.

use std::{collections::BTreeSet, sync::Arc};

use super::after;
use crate::{
    AttemptKey, InstanceId, MachineId, Model, SignedDuration,
    observed::{Absence, Listing, Observed},
    provider::{Instance, InstanceState},
    state::{Entity, Event, Machine, Side},
};

/// The longest that an instance which was listed before may be missing without being gone.
const GONE_AFTER: SignedDuration = SignedDuration::from_secs(30);

/// How long a cloud may take to list an instance that it has started.
const LISTED_WITHIN: SignedDuration = SignedDuration::from_mins(2);

/// Whether the machine's agent runs on this instance, by their addresses.
fn hosts_agent(machine: &Machine, instance: &Instance) -> bool {
    machine.facts().is_some_and(|facts| instance.addresses.iter().any(|a| facts.has_address(a.ip)))
}

/// The machine's instance, among those that bear its key.
fn own<'a>(machine: &Machine, listed: &'a [Instance]) -> Option<&'a Instance> {
    let mut hosts = listed.iter().filter(|instance| hosts_agent(machine, instance));
    if let (Some(only), None) = (hosts.next(), hosts.next()) {
        return Some(only);
    }
    let recorded = machine.instance.as_ref().map(|instance| &instance.id);
    let started = machine.started_instance();
    let by_id = |id: Option<&InstanceId>| listed.iter().find(|instance| Some(&instance.id) == id);
    match (&machine.agent, recorded) {
        // A duplicate that outlives the agent's instance does not take its place.
        (Some(_), Some(_)) => by_id(recorded),
        _ => by_id(started).or(by_id(recorded)).or(listed.first()),
    }
}

/// The instance to keep, when there are duplicates and no doubt about which they are.
/// Until an agent has joined, any of them may be the one.
pub(crate) fn sure_of<'a>(machine: &'a Machine, listed: &[Instance]) -> Option<&'a InstanceId> {
    machine.started_instance()?;
    let kept = machine.instance.as_ref().filter(|instance| hosts_agent(machine, instance))?;
    let mut others = listed.iter().filter(|instance| instance.id != kept.id).peekable();
    others.peek()?;
    others.all(|other| !hosts_agent(machine, other)).then_some(&kept.id)
}

fn listed_own<'a>(machine: &Machine, listing: &'a Listing) -> Option<&'a Instance> {
    own(machine, listing.instances.get(&machine.attempt.as_ref()?.spec.key)?)
}

/// Records what a listing shows of each machine. What it leaves out stays as it was.
pub fn record_listing(model: &mut Model, host: Option<MachineId>, listing: &Listing) {
    let changed = model.machines_at(host).filter_map(|(id, machine)| {
        let instance = listed_own(machine, listing)?;
        (machine.instance.as_ref() != Some(instance)).then_some((*id, instance))
    });
    for (id, instance) in changed.collect::<Vec<_>>() {
        let old = model.moving(id, |model| {
            let machine = model.machines.get_mut(&id)?;
            if instance.state == InstanceState::Running {
                machine.running_since.get_or_insert(listing.at);
            }
            machine.instance.replace(instance.clone())
        });
        if old
            .is_none_or(|old| (old.state, old.status) != (instance.state, instance.status.clone()))
        {
            let status = match instance.state {
                InstanceState::Pending => "allocating",
                InstanceState::Running => "running",
                InstanceState::Stopped => "stopped",
                InstanceState::Failed => "provisioning error",
                InstanceState::Terminating => "terminating",
                InstanceState::Unknown => "unknown",
            };
            let words = [Some(&instance.status), instance.detail.as_ref()];
            let words: Vec<&str> = words.into_iter().flatten().map(String::as_str).collect();
            let event = Event::new(listing.at, Side::Cloud, status, words.join(": "));
            model.record(Entity::Machine(id), event);
        }
    }
}

/// Notes a listing, and what it leaves out. `model` is as it was when the listing was asked for.
pub fn observe_listing(
    observed: &mut Observed,
    model: &Model,
    host: Option<MachineId>,
    listing: Arc<Listing>,
) {
    let others = model.machines.iter().filter(|(id, _)| id.host() != host);
    let elsewhere: BTreeSet<_> =
        others.filter_map(|(_, machine)| Some(&machine.attempt.as_ref()?.spec.key)).collect();
    let mut absent = absences(model, host, &listing, &observed.absent);
    let kept = observed.absent.iter().filter(|(key, _)| elsewhere.contains(key));
    absent.extend(kept.map(|(key, absence)| (key.clone(), *absence)));
    observed.absent = absent;
    let is_stale =
        |key: &&AttemptKey| !listing.instances.contains_key(*key) && !elsewhere.contains(*key);
    for key in observed.boot_logs.keys().filter(is_stale).cloned().collect::<Vec<_>>() {
        observed.boot_logs.remove(&key);
    }
    observed.at_mut(host).listing = Some(listing);
}

/// The started attempts that a listing leaves out, given those that the one before left out.
/// One listing alone never makes an absence certain.
fn absences(
    model: &Model,
    host: Option<MachineId>,
    listing: &Listing,
    before: &imbl::OrdMap<AttemptKey, Absence>,
) -> imbl::OrdMap<AttemptKey, Absence> {
    let gone_after = GONE_AFTER.min(model.info.config.poll_interval() * 3);
    let absence = |machine: &Machine| {
        let attempt = machine.attempt.as_ref().filter(|attempt| attempt.started.is_some())?;
        if listed_own(machine, listing).is_some() {
            return None;
        }
        let existed = machine.instance.is_some() || machine.agent.is_some();
        let grace = if existed { gone_after } else { LISTED_WITHIN };
        let since = before.get(&attempt.spec.key).map_or(listing.at, |absence| absence.since);
        Some((
            attempt.spec.key.clone(),
            Absence { since, certain: after(since, grace) <= listing.at },
        ))
    };
    model.machines_at(host).filter_map(|(_, machine)| absence(machine)).collect()
}
