//! The order of a unit's hooks.

use std::net::IpAddr;

use super::{
    Hook, KnownRelation, RelationEvent, Seen,
    seen::{Leadership, Phase, Run, Stage, config_digest},
    storage,
};
use crate::{
    RelationId, Timestamp, UnitName,
    agent::{RelationView, UnitView, Update, Writes},
    state::{Life, WorkloadState},
};

const INSTALLING: &str = "installing charm software";

/// What the agent knows that the controller's view does not say.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances {
    pub now: Timestamp,
    /// The machine's main address.
    pub address: IpAddr,
    /// The model's `automatically-retry-hooks`.
    pub retry_hooks: bool,
    pub update_status_due: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Run(Hook),
    /// Send this, and wait for the reply. [`Seen`] does not change.
    Send(Update),
    /// Send the last hook's writes.
    Commit(Writes),
    /// Put the view's charm in place of the unit's.
    Swap,
    /// Count the failed hook as done.
    Skip,
    /// Delete the unit's files, and tell the controller that it is gone.
    Gone,
    /// There is work, but it waits for a later view, which names a leader.
    AwaitLeader,
    /// There is work, but it waits for a later view, in which its storage has been made.
    AwaitStorage {
        error: Option<String>,
    },
    /// A hook has asked for the machine to be rebooted.
    Reboot,
    /// Nothing is left to do, unless to retry a failed hook, or run a secret's, at this time.
    Rest {
        retry_at: Option<Timestamp>,
    },
}

impl Step {
    /// Whether an action or a command may go first. It waits until the charm has been installed,
    /// configured and started, unless that is held up by a failure.
    pub fn yields_to_tasks(&self) -> bool {
        match self {
            Self::Run(Hook::Relation { event, .. }) => *event != RelationEvent::Created,
            Self::AwaitStorage { error } => error.is_some(),
            Self::Run(Hook::UpdateStatus | Hook::Stop | Hook::Remove) | Self::Rest { .. } => true,
            _ => false,
        }
    }
}

/// What a unit does next.
pub fn next_step(unit: &UnitName, seen: &Seen, view: &UnitView, at: Circumstances) -> Step {
    let dying = view.life == Life::Dying;
    match &seen.current {
        Some(Run { stage: Stage::Committing(writes), .. }) => Step::Commit(writes.clone()),
        None if seen.reboot_due => Step::Reboot,
        _ if dying && view.term.is_some() => Step::Send(Update::Resign),
        _ if seen.upgrade.is_unreported(view) => seen.upgrade.report(),
        Some(_) if seen.upgrade.is_forced(view) => Step::Swap,
        Some(run) => after_failure(&run.hook, seen, view, at),
        None if !dying && let Some(step) = machine_upgrade(seen, view) => step,
        None if seen.rebooted && seen.phase == Phase::Started => Step::Run(Hook::Start),
        None if dying => storage::step(seen, view).unwrap_or_else(|| while_dying(unit, seen, view)),
        None if seen.phase == Phase::New && seen.upgrade.is_behind(view) => Step::Swap,
        None if seen.phase == Phase::New => before_install(seen, view),
        None => while_alive(unit, seen, view, at)
            .unwrap_or_else(|| Step::Rest { retry_at: seen.secrets.wake_at(&view.secrets) }),
    }
}

fn after_failure(hook: &Hook, seen: &Seen, view: &UnitView, at: Circumstances) -> Step {
    let resolved = view.resolution.number > seen.resolutions;
    // A hook that failed while retries were off is due as soon as they are on.
    let retry_at = seen.failure.as_ref().and_then(|failure| failure.next_retry).unwrap_or(at.now);
    let retry_at = at.retry_hooks.then_some(retry_at);
    if !resolved && retry_at.is_none_or(|time| at.now < time) {
        return Step::Rest { retry_at };
    }
    let moot = match hook {
        Hook::LeaderElected => view.term.is_none(),
        Hook::Secret(hook) => hook.is_moot(&view.secrets),
        Hook::Relation { id, event: RelationEvent::Created, .. } => {
            !view.relations.contains_key(id)
        }
        _ => false,
    };
    if moot || (resolved && view.resolution.skip) { Step::Skip } else { Step::Run(hook.clone()) }
}

/// No other hook runs while the machine is being upgraded, not even `start` after its reboot.
fn machine_upgrade(seen: &Seen, view: &UnitView) -> Option<Step> {
    match (&view.next_base, seen.machine_upgrading) {
        (Some(base), false) if seen.phase != Phase::New => {
            Some(Step::Run(Hook::PreSeriesUpgrade(base.clone())))
        }
        (Some(_), _) => Some(Step::Rest { retry_at: None }),
        (None, upgrading) => upgrading.then_some(Step::Run(Hook::PostSeriesUpgrade)),
    }
}

fn set_workload(state: WorkloadState, message: &str) -> Step {
    Step::Send(Update::Workload { state, message: message.into() })
}

fn before_install(seen: &Seen, view: &UnitView) -> Step {
    if !view.has_leader {
        Step::AwaitLeader
    } else if let Some(step) = storage::until_attached(seen, view) {
        step
    } else if view.workload.is_none() {
        set_workload(WorkloadState::Maintenance, INSTALLING)
    } else {
        Step::Run(Hook::Install)
    }
}

fn while_alive(unit: &UnitName, seen: &Seen, view: &UnitView, at: Circumstances) -> Option<Step> {
    let started = seen.phase == Phase::Started;
    let run_if = |due: bool, hook| due.then_some(Step::Run(hook));
    let never_set = view.workload.as_ref().is_some_and(|workload| {
        workload.state == WorkloadState::Maintenance && workload.message == INSTALLING
    });
    let leadership = match view.term {
        Some(_) => Hook::LeaderElected,
        None => Hook::LeaderSettingsChanged,
    };
    run_if(!started && seen.config.is_some(), Hook::Start)
        .or_else(|| (started && never_set).then(|| set_workload(WorkloadState::Unknown, "")))
        .or_else(|| match seen.upgrade.next(view)? {
            upgrade @ Step::Run(Hook::UpgradeCharm) => {
                storage::until_attached(seen, view).or(Some(upgrade))
            }
            other => Some(other),
        })
        .or_else(|| view.relations.iter().find_map(|(id, relation)| enter(*id, relation, seen)))
        .or_else(|| run_if(seen.leadership != Some(Leadership::of(view)), leadership))
        .or_else(|| seen.secrets.news(&view.secrets, at.now).map(Hook::Secret).map(Step::Run))
        .or_else(|| storage::step(seen, view))
        .or_else(|| {
            run_if(seen.config != Some(config_digest(view, at.address)), Hook::ConfigChanged)
        })
        .or_else(|| in_relations(unit, seen, view))
        .or_else(|| run_if(at.update_status_due, Hook::UpdateStatus))
        .or_else(|| seen.secrets.next(&view.secrets, at.now).map(Hook::Secret).map(Step::Run))
}

fn while_dying(unit: &UnitName, seen: &Seen, view: &UnitView) -> Step {
    let terminated = view.workload.as_ref().is_some_and(|w| w.state == WorkloadState::Terminated);
    in_relations(unit, seen, view).unwrap_or_else(|| match seen.phase {
        Phase::Started => Step::Run(Hook::Stop),
        Phase::Installed | Phase::Stopped => Step::Run(Hook::Remove),
        Phase::Removed if !terminated => set_workload(WorkloadState::Terminated, ""),
        Phase::New | Phase::Removed if view.has_subordinates => Step::Rest { retry_at: None },
        Phase::New | Phase::Removed => Step::Gone,
    })
}

fn enter(id: RelationId, relation: &RelationView, seen: &Seen) -> Option<Step> {
    let endpoint = relation.endpoint.clone();
    if relation.life == Life::Dying {
        None
    } else if !relation.in_scope {
        Some(Step::Send(Update::EnterScope(id)))
    } else if seen.relations.contains_key(&id) || relation.implicit {
        None
    } else {
        Some(Step::Run(Hook::Relation { id, endpoint, event: RelationEvent::Created }))
    }
}

/// The next step in any relation after `created`.
fn in_relations(unit: &UnitName, seen: &Seen, view: &UnitView) -> Option<Step> {
    let lasting = |id: &RelationId| {
        view.relations.get(id).filter(|r| r.life == Life::Alive && view.life == Life::Alive)
    };
    let event = |id: &RelationId| relation_event(unit, seen.relations.get(id)?, lasting(id));
    let over = |(id, relation): &(&RelationId, &RelationView)| {
        relation.in_scope && lasting(id).is_none() && event(id).is_none()
    };
    if let Some((id, _)) = view.relations.iter().find(over) {
        return Some(Step::Send(Update::LeaveScope(*id)));
    }
    seen.relations.iter().find_map(|(id, known)| {
        let event = event(id)?;
        Some(Step::Run(Hook::Relation { id: *id, endpoint: known.endpoint.clone(), event }))
    })
}

/// `relation` is none once it is ending for this unit.
fn relation_event(
    unit: &UnitName,
    known: &KnownRelation,
    relation: Option<&RelationView>,
) -> Option<RelationEvent> {
    if let Some((joiner, _)) = known.members.iter().find(|(_, version)| version.is_none()) {
        return Some(RelationEvent::Changed(joiner.clone()));
    }
    let present = |name: &UnitName| relation.is_some_and(|r| r.members.contains_key(name));
    if let Some(leaver) = known.members.keys().find(|name| !present(name)) {
        return Some(RelationEvent::Departed(leaver.clone()));
    }
    let Some(relation) = relation else {
        let peers = known.remote_app == unit.app;
        return (!peers).then_some(RelationEvent::Broken);
    };
    if relation.remote_app_bag.version != known.app_version {
        return Some(RelationEvent::AppChanged);
    }
    if let Some(joiner) = relation.members.keys().find(|name| !known.members.contains_key(name)) {
        return Some(RelationEvent::Joined(joiner.clone()));
    }
    let mut members = relation.members.iter();
    let moved = members.find(|(name, bag)| known.members.get(name) != Some(&Some(bag.version)));
    moved.map(|(name, _)| RelationEvent::Changed(name.clone()))
}
