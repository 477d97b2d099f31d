//! Decides from the evidence what is wrong, and whether it has lasted long enough to say so.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Inputs, Retry,
    containers::blame_host,
    finding::{Cause, Finding, Removal},
    words::{self, sentence, span},
};
use crate::{
    MachineId, SignedDuration, Timestamp, UnitName,
    boot::Stage,
    observed::{BootLog, Task, Trouble},
    provider::{CloudError, ErrorKind, Instance, InstanceState},
    provision,
    state::{Activity, Entity, Life, Machine, Origin, Setback, Unit},
};

/// A cloud error that may pass is a problem after this many tries, over this long.
const TRIES: u32 = 3;
pub(super) const BLIP: SignedDuration = SignedDuration::from_secs(15);

/// How long first boot may fail, as it does while a machine's network comes up.
const BOOT_BLIP: SignedDuration = SignedDuration::from_secs(30);

/// Installing on bare metal takes longer than booting, so a cloud gets this many `agent-timeout`s.
const START_TIMEOUTS: i32 = 3;

/// How many of a failed hook's last lines are shown.
const HOOK_LINES: usize = 5;

/// The first finding about a machine is the one that holds it up.
pub fn findings(inputs: &Inputs) -> Vec<Finding> {
    if let Some(held) = inputs.held() {
        return vec![held];
    }
    let model = inputs.model;
    let mut found = Vec::from_iter(inputs.unknown_instances());
    let mut stuck = BTreeMap::new();
    for (id, machine) in model.machines.iter() {
        let finding = match id.host() {
            Some(_) => (inputs.host_finding(*id, machine))
                .or_else(|| inputs.machine_finding(*id, machine).map(blame_host)),
            None => inputs.machine_finding(*id, machine),
        };
        if let Some(finding) = finding.as_ref().filter(|_| !inputs.observed.is_connected(*id)) {
            let why = format!("is on machine {id} ({})", finding.cause.brief());
            // A unit that no agent took up is removed without one.
            let units = machine.units.iter().filter(|_| machine.agent.is_some());
            stuck.extend(units.map(|unit| (unit, (why.clone(), finding.since))));
        }
        found.extend(finding);
        found.extend(inputs.duplicates(*id, machine));
    }
    found.extend(inputs.failing_hosts());
    for (name, unit) in model.units.iter() {
        if let Some(finding) = inputs.unit_finding(name, unit) {
            let why = || (format!("is stuck ({})", finding.cause.brief()), finding.since);
            stuck.entry(name).or_insert_with(why);
            found.push(finding);
        }
    }
    found.extend(inputs.blocked_removals(&stuck));
    found.extend(inputs.failed_storage(&found));
    found.extend(inputs.offer_findings());
    found.extend(inputs.upkeep());
    // The machines that wait for a deletion have said why.
    let said = found.iter().any(|each| each.cause == Cause::RemovalBlocked(Removal::Instance));
    let tasks =
        inputs.observed.cloud.troubles.keys().filter(|task| !(said && **task == Task::Stop));
    let trouble =
        |task: &Task| Some(trouble_finding(None, *task, inputs.lasting_trouble(None, *task)?));
    found.extend(tasks.filter_map(trouble));
    found
}

fn cloud_finding(
    entity: Option<Entity>,
    doing: &str,
    error: &CloudError,
    since: Timestamp,
    retry: Retry,
) -> Finding {
    let cause = Cause::Cloud { kind: error.kind, gave_up: retry.next.is_none() };
    Finding { retry: Some(retry), hint: error.hint.clone(), ..Finding::new(entity, cause, since) }
        .seen([sentence(format_args!("{doing}: {error}"))])
}

pub(super) fn trouble_finding(entity: Option<Entity>, task: Task, trouble: &Trouble) -> Finding {
    let doing = match task {
        Task::List => "Listing instances",
        Task::Zones => "Listing zones",
        Task::Firewall => "Updating the firewall",
        Task::Stop => "Deleting instances",
        Task::Adopt => "Re-marking instances",
        Task::CleanUp => "Cleaning up",
    };
    let retry = Retry { failures: trouble.count, next: Some(trouble.retry_at) };
    cloud_finding(entity, doing, &trouble.error, trouble.since, retry)
}

fn cloud_says(instance: &Instance) -> String {
    let detail = instance.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    sentence(format_args!("The cloud reports {} as \"{}\"{detail}", instance.id, instance.status))
}

impl Inputs<'_> {
    fn persists(&self, error: &CloudError, count: u32, since: Timestamp) -> bool {
        error.kind.is_definite()
            || matches!(error.kind, ErrorKind::Unauthorized | ErrorKind::Stopped)
            || (count >= TRIES && self.has_lasted(since, BLIP))
    }

    pub(super) fn lasting_trouble(&self, host: Option<MachineId>, task: Task) -> Option<&Trouble> {
        let trouble = self.observed.at(host).troubles.get(&task)?;
        self.persists(&trouble.error, trouble.count, trouble.since).then_some(trouble)
    }

    pub(super) fn machine_finding(&self, id: MachineId, machine: &Machine) -> Option<Finding> {
        if machine.life == Life::Dying && machine.units.is_empty() {
            return self.blocked_machine(id, machine);
        }
        let entity = || Some(Entity::Machine(id));
        if let Some(finding) = self.dead_instance(id, machine) {
            return Some(finding);
        }
        if let Some(setback) = machine.setback.as_ref().filter(|setback| self.holds_up(setback)) {
            let retry = Retry { failures: setback.count, next: setback.retry_at };
            let full = setback.all_were_full && setback.error.kind == ErrorKind::NoCapacity;
            let finding = cloud_finding(entity(), "Starting", &setback.error, setback.since, retry);
            return Some(finding.seen(full.then(|| "Each zone that would do was tried.".into())));
        }
        if machine.agent.is_some() {
            let since = self.down_since(id).filter(|since| self.is_overdue(*since))?;
            let via = self.observed.agents.get(&id).map(|contact| &contact.via);
            let contact = match via {
                Some(via) => format!("Last connected through {via}."),
                None => "Not heard from since the controller started.".into(),
            };
            let finding = Finding::new(entity(), Cause::AgentLost, since);
            return Some(finding.seen([contact]).seen(self.cloud_side(id, machine)));
        }
        if machine.origin != Origin::Cloud {
            let finding = Finding::new(entity(), Cause::NoContact, machine.created)
                .seen(["Enrolled over SSH, so no cloud has a boot log.".into()]);
            return self.is_overdue(machine.created).then_some(finding);
        }
        if let Some(since) = machine.running_since {
            return self.silent_machine(id, machine, since);
        }
        self.waiting_on_cloud(id, machine)
    }

    fn holds_up(&self, setback: &Setback) -> bool {
        let trying_zones = setback.error.kind == ErrorKind::NoCapacity
            && !setback.full_zones.is_empty()
            && !setback.all_were_full;
        setback.retry_at.is_none()
            || (!trying_zones && self.persists(&setback.error, setback.count, setback.since))
    }

    /// A machine that has met no lasting error of its own, and is not running yet.
    fn waiting_on_cloud(&self, id: MachineId, machine: &Machine) -> Option<Finding> {
        let entity = Some(Entity::Machine(id));
        let blocks = |task: &Task| match task {
            Task::List | Task::Adopt => true,
            Task::Zones | Task::Firewall => machine.attempt.is_none(),
            Task::Stop | Task::CleanUp => false,
        };
        let lasting = |task: &Task| Some((*task, self.lasting_trouble(id.host(), *task)?));
        let mut troubles = self.observed.at(id.host()).troubles.keys().filter_map(lasting);
        let blocker = troubles
            .find(|(task, trouble)| blocks(task) || trouble.error.kind == ErrorKind::Unauthorized);
        if let Some((task, trouble)) = blocker {
            return Some(trouble_finding(entity, task, trouble));
        }
        let attempt = machine.attempt.as_ref()?;
        let patience = self.model.info.config.agent_timeout().saturating_mul(START_TIMEOUTS);
        let seen = match (&machine.instance, &attempt.started) {
            (Some(instance), _) => cloud_says(instance),
            (None, Some(id)) => format!("The cloud started {id}, but does not list it yet."),
            (None, None) if attempt.message.is_empty() => "The cloud has not answered.".into(),
            (None, None) => sentence(format_args!("Last step: {}", attempt.message)),
        };
        (self.age(attempt.began) >= patience && self.is_overdue(attempt.began))
            .then(|| Finding::new(entity, Cause::SlowToStart, attempt.began).seen([seen]))
    }

    /// When a machine's instance was first missed, once it is certainly gone.
    pub(super) fn gone_since(&self, machine: &Machine) -> Option<Timestamp> {
        let absence = self.observed.absent.get(&machine.attempt.as_ref()?.spec.key)?;
        absence.certain.then_some(absence.since)
    }

    fn dead_instance(&self, id: MachineId, machine: &Machine) -> Option<Finding> {
        let entity = Some(Entity::Machine(id));
        let away = !self.observed.is_connected(id);
        if let Some(since) = self.gone_since(machine) {
            let started = machine.started_instance();
            let instance = machine.instance.as_ref().map(|instance| &instance.id).or(started);
            let seen = instance.map(|id| format!("Repeated listings do not show {id}."));
            let cause = if away { Cause::InstanceGone } else { Cause::Unlisted };
            return Some(Finding::new(entity, cause, since).seen(seen));
        }
        // Until it has finished, the plugin may yet mend or replace the instance.
        machine.started_instance()?;
        let instance = machine.instance.as_ref()?;
        let since = self.cloud_since(id, machine);
        let cause = match instance.state {
            InstanceState::Failed => Cause::DeploymentFailed,
            InstanceState::Stopped if away && self.has_lasted(since, BLIP) => {
                Cause::InstanceStopped
            }
            _ => return None,
        };
        Some(Finding::new(entity, cause, since).seen([cloud_says(instance)]))
    }

    /// What the cloud says of a machine, and whether that is old news.
    fn cloud_side(&self, id: MachineId, machine: &Machine) -> Option<String> {
        let says = cloud_says(machine.instance.as_ref()?);
        Some(match self.observed.at(id.host()).troubles.contains_key(&Task::List) {
            true => format!("{says} That is old news, since listings fail."),
            false => says,
        })
    }

    pub(super) fn boot_log(&self, machine: &Machine) -> Option<&BootLog> {
        self.observed.boot_logs.get(&machine.attempt.as_ref()?.spec.key)
    }

    /// Whether first boot was seen to keep failing, for long enough to have tried every address.
    fn keeps_failing(&self, log: &BootLog) -> bool {
        let addresses = self.registry.addresses_for(&self.model.info.cloud);
        let untried = addresses.iter().filter(|each| !log.report.addresses.contains_key(*each));
        let grace = untried.fold(BOOT_BLIP, |grace, _| grace.saturating_add(BOOT_BLIP));
        log.failing.is_some_and(|(first, last)| last.duration_since(first) >= grace)
    }

    /// A machine that the cloud has called running since `since`, whose agent has not joined.
    fn silent_machine(
        &self,
        id: MachineId,
        machine: &Machine,
        since: Timestamp,
    ) -> Option<Finding> {
        let finding = |cause| Finding::new(Some(Entity::Machine(id)), cause, since);
        let overdue = self.is_overdue(since);
        let unread = BootLog::default();
        let log = self.boot_log(machine);
        let BootLog { report, error, .. } = log.unwrap_or(&unread);
        if overdue || log.is_some_and(|log| self.keeps_failing(log)) {
            if report.is_cut_off() {
                return Some(finding(Cause::CutOff(report.addresses.clone())));
            }
            if let Some(trouble) = &report.trouble {
                let cause = match report.stage {
                    Some(Stage::AgentFetched) => Cause::AgentNotStarted,
                    _ => Cause::AgentNotFetched,
                };
                let said = sentence(format_args!("First boot reported: {trouble}"));
                return Some(finding(cause).seen([said]));
            }
        }
        let (cause, seen) = match (report.stage, error) {
            _ if !overdue => return None,
            (Some(Stage::Began), _) => {
                (Cause::SlowToFetch, "First boot began, and has reported no failure.".into())
            }
            (Some(Stage::AgentFetched), _) => {
                (Cause::AgentNotStarted, "First boot fetched the agent, and said no more.".into())
            }
            (Some(Stage::AgentStarted), _) => {
                (Cause::NoContact, "First boot fetched the agent, and started it.".into())
            }
            (None, Some(error)) => {
                (Cause::NoContact, sentence(format_args!("There is no boot log: {error}")))
            }
            (None, None) if log.is_none() => {
                (Cause::NoContact, "The boot log has not been read yet.".into())
            }
            (None, None) => {
                (Cause::NoContact, "The boot log has no line from coven's first boot.".into())
            }
        };
        Some(finding(cause).seen([seen]).seen(self.cloud_side(id, machine)))
    }

    /// Those that the reaper leaves, since it is not sure which has the agent.
    fn duplicates(&self, id: MachineId, machine: &Machine) -> Option<Finding> {
        let joined = machine.agent.as_ref().filter(|_| machine.life == Life::Alive)?;
        let listing = self.observed.at(id.host()).listing.as_ref()?;
        let listed = listing.instances.get(&machine.attempt.as_ref()?.spec.key)?;
        let live: Vec<_> =
            listed.iter().filter(|instance| instance.state != InstanceState::Terminating).collect();
        machine.started_instance()?;
        if live.len() < 2 || listing.at < joined.at || provision::sure_of(machine, listed).is_some()
        {
            return None;
        }
        let ids: Vec<_> = live.iter().map(|instance| &instance.id).collect();
        let facts = &joined.facts;
        Some(Finding::new(Some(Entity::Machine(id)), Cause::Duplicates, joined.at).seen([format!(
            "The cloud lists {}. The agent runs on {} ({}).",
            words::some(&ids),
            facts.hostname,
            facts.address
        )]))
    }

    fn unknown_instances(&self) -> Option<Finding> {
        let sights = std::iter::once(&self.observed.cloud).chain(self.observed.hosts.values());
        let listings = sights.filter_map(|sight| sight.listing.as_ref());
        let listings: Vec<_> = listings.collect();
        let at = listings.first()?.at;
        let attempts = self.model.machines.values().filter_map(|machine| machine.attempt.as_ref());
        let known: BTreeSet<_> = attempts.map(|attempt| &attempt.spec.key).collect();
        let unknown: Vec<_> = (listings.iter().flat_map(|listing| &listing.instances))
            .filter(|(key, _)| !known.contains(key) && !self.model.abandoned.contains(key))
            .flat_map(|(_, instances)| instances)
            .filter(|instance| instance.state != InstanceState::Terminating)
            .map(|instance| format!("{} ({})", instance.id, instance.status))
            .collect();
        (!unknown.is_empty()).then(|| {
            Finding::new(None, Cause::UnknownInstances, at)
                .seen([format!("The cloud lists {}.", words::some(&unknown))])
        })
    }

    /// Leaves out the storage of a unit that has been found stalled, whose agent says why.
    fn failed_storage(&self, found: &[Finding]) -> Vec<Finding> {
        let stalled = found.iter().filter(|each| each.cause == Cause::UnitStalled);
        let stalled: BTreeSet<_> = stalled.filter_map(|each| each.entity.as_ref()).collect();
        let mut failed = Vec::new();
        for (id, storage) in self.model.storage_status() {
            let (entity, status) = (storage.unit.map(Entity::Unit), storage.status);
            let is_explained = entity.as_ref().is_some_and(|unit| stalled.contains(unit));
            if status.current == crate::storage::Stage::Error && !is_explained {
                let said = sentence(format_args!("Storage {id}: {}", status.message));
                failed.push(Finding::new(entity, Cause::StorageFailed, status.since).seen([said]));
            }
        }
        failed
    }

    fn unit_finding(&self, name: &UnitName, unit: &Unit) -> Option<Finding> {
        let (entity, app) = (Some(Entity::Unit(name.clone())), name.app.clone());
        if let Some(failure) = unit.unresolved_failure() {
            let cause = Cause::HookFailed { app, hook: failure.hook.clone() };
            let last = &failure.output[failure.output.len().saturating_sub(HOOK_LINES)..];
            let ended = match last {
                [] => format!("It ended with {}, and wrote nothing.", failure.reason),
                _ => format!("It ended with {}. Its last lines:", failure.reason),
            };
            let retry = Some(Retry { failures: failure.count, next: failure.next_retry });
            let finding = Finding { retry, ..Finding::new(entity, cause, failure.since) };
            let lines = last.iter().flat_map(|line| line.lines()).map(|line| format!("| {line}"));
            return Some(finding.seen([ended]).seen(lines));
        }
        let since = unit.activity_since;
        let limit = self.model.info.config.hook_timeout();
        match &unit.activity {
            _ if !self.observed.is_connected(unit.machine) => None,
            Activity::Executing { hook, .. } if self.age(since) >= limit => {
                let cause = Cause::HookSlow { app, hook: hook.clone() };
                let workload = unit.workload.as_ref().filter(|set| !set.message.is_empty());
                let said = workload.map(|set| format!("The unit's status is \"{}\".", set.message));
                let limit = format!("`hook-timeout` is {}. No hook is ever stopped.", span(limit));
                Some(Finding::new(entity, cause, since).seen(said).seen([limit]))
            }
            Activity::Stalled(why) if self.has_lasted(since, BLIP) => {
                let said = sentence(format_args!("The agent reports: {why}"));
                Some(Finding::new(entity, Cause::UnitStalled, since).seen([said]))
            }
            _ => None,
        }
    }

    /// A dying machine that has no unit left.
    fn blocked_machine(&self, id: MachineId, machine: &Machine) -> Option<Finding> {
        let entity = Some(Entity::Machine(id));
        if machine.origin == Origin::Cloud {
            let finding =
                trouble_finding(entity, Task::Stop, self.lasting_trouble(id.host(), Task::Stop)?);
            return Some(Finding { cause: Cause::RemovalBlocked(Removal::Instance), ..finding });
        }
        let since = self.down_since(id).filter(|since| self.is_overdue(*since))?;
        let seen = format!("No contact for {}.", span(self.age(since)));
        Some(Finding::new(entity, Cause::RemovalBlocked(Removal::Agent), since).seen([seen]))
    }

    /// Dying units and relations that wait for a unit that is `stuck`, for a reason, since a time.
    fn blocked_removals(&self, stuck: &BTreeMap<&UnitName, (String, Timestamp)>) -> Vec<Finding> {
        let blocked = |unit: &UnitName, removal| {
            let (why, since) = stuck.get(unit)?;
            let entity = Some(Entity::Unit(unit.clone()));
            let finding = Finding::new(entity, Cause::RemovalBlocked(removal), *since);
            Some(finding.seen([format!("It {why}.")]))
        };
        let is_dying = |unit| self.model.units.get(unit).is_some_and(|u| u.life == Life::Dying);
        let units = stuck.keys().filter(|unit| is_dying(unit));
        let members = self.model.members.iter().filter_map(|((id, unit), member)| {
            let relation = self.model.relations.get(id)?;
            (relation.life == Life::Dying && member.in_scope && !is_dying(unit))
                .then(|| blocked(unit, Removal::Relation(relation.to_string())))?
        });
        units.filter_map(|unit| blocked(unit, Removal::Unit)).chain(members).collect()
    }
}
