//! Applying what a unit's agent reports.

use super::{MAX_DATA, Update, Writes};
use crate::{
    Model, Refusal, RelationId, Timestamp, UnitName,
    charm::Scope,
    ports::OpenPorts,
    state::{
        Activity, Application, Bag, Data, Entity, Event, HookFailure, Life, Side, Workload,
        WorkloadState,
    },
    text,
};

/// Longer status messages, versions and lines of output are cut to this many bytes.
const MAX_MESSAGE: usize = 2048;

/// How many lines of a failed hook's output are kept.
const MAX_OUTPUT: usize = 20;

const MAX_PORT_RANGES: usize = 1000;

fn tidy(message: &str) -> String {
    text::excerpt(message, MAX_MESSAGE)
}

fn check_size(data: &Data, what: &str) -> Result<(), Refusal> {
    let size: usize = data.iter().map(|(key, value)| key.len() + value.len()).sum();
    match size > MAX_DATA {
        true => Err(Refusal::invalid(format!("{what} would be over {} MiB", MAX_DATA >> 20))),
        false => Ok(()),
    }
}

/// Replaces a status if it differs, and gives the event for that.
fn set_status(
    status: &mut Option<Workload>,
    new: Workload,
    side: Side,
) -> Result<Option<Event>, Refusal> {
    if new.state == WorkloadState::Error {
        return Err(Refusal::invalid("only a failed hook puts a unit in error"));
    }
    if status.as_ref().is_some_and(|old| (old.state, &old.message) == (new.state, &new.message)) {
        return Ok(None);
    }
    let event = Event::new(new.since, side, new.state, &new.message);
    *status = Some(new);
    Ok(Some(event))
}

impl Update {
    pub(super) fn apply(
        self,
        model: &mut Model,
        name: &UnitName,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let workload =
            |state, message: &str| Workload { state, message: tidy(message), since: now };
        let mut event = None;
        match self {
            Self::Activity(activity) => event = model.set_activity(name, activity, now)?,
            Self::Failure(failure) => event = model.set_failure(name, failure, now)?,
            Self::Workload { state, message } => {
                let status = &mut model.unit_mut(name)?.workload;
                event = set_status(status, workload(state, &message), Side::Workload)?;
            }
            Self::WorkloadVersion(version) => {
                model.unit_mut(name)?.workload_version = tidy(&version)
            }
            Self::Upgraded { edition } => model.note_upgraded(name, edition)?,
            Self::Fetched { name: which, resource } => model.note_fetched(name, which, resource)?,
            Self::AppStatus { term, state, message } => {
                let status = &mut model.led_by(name, Some(term))?.status;
                if let Some(event) =
                    set_status(status, workload(state, &message), Side::Application)?
                {
                    model.record(Entity::Application(name.app.clone()), event);
                }
            }
            Self::LeaderSettings { term, edits } => {
                let settings = &mut model.led_by(name, Some(term))?.leader_settings;
                Bag::apply(settings, &edits);
                check_size(settings, "the leader's settings")?;
            }
            Self::EnterScope(relation) => model.enter_scope(relation, name, now)?,
            Self::LeaveScope(relation) => model.leave_scope(relation, name),
            Self::LetGoOfStorage(id) => model.let_go_of_storage(name, &id, now),
            Self::Resign => model.resign(name),
            Self::Commit(writes) => model.commit_writes(name, writes, now)?,
        }
        if let Some(event) = event {
            model.record(Entity::Unit(name.clone()), event);
        }
        Ok(())
    }
}

impl Model {
    fn led_by(&mut self, unit: &UnitName, term: Option<u64>) -> Result<&mut Application, Refusal> {
        let app = self.application_mut(&unit.app)?;
        match app.leader.as_ref() == Some(unit) && term == Some(app.term) {
            true => Ok(app),
            false => Err(Refusal::forbidden(format!("unit \"{unit}\" is not the leader"))),
        }
    }

    fn set_activity(
        &mut self,
        name: &UnitName,
        mut activity: Activity,
        now: Timestamp,
    ) -> Result<Option<Event>, Refusal> {
        if let Activity::Executing { hook: text, .. }
        | Activity::Acting(text)
        | Activity::Stalled(text) = &mut activity
        {
            *text = tidy(text);
        }
        let unit = self.unit_mut(name)?;
        if unit.activity == activity {
            return Ok(None);
        }
        let (status, message) = match &activity {
            Activity::Allocating => ("allocating", String::new()),
            Activity::Acting(action) => ("executing", format!("running action {action}")),
            Activity::Idle => ("idle", String::new()),
            Activity::Rebooting => ("rebooting", String::new()),
            Activity::Stalled(reason) => ("failed", reason.clone()),
            Activity::Executing { hook, remote: None } => {
                ("executing", format!("running {hook} hook"))
            }
            Activity::Executing { hook, remote: Some(remote) } => {
                ("executing", format!("running {hook} hook for {remote}"))
            }
        };
        (unit.activity, unit.activity_since) = (activity, now);
        Ok(Some(Event::new(now, Side::UnitAgent, status, message)))
    }

    fn set_failure(
        &mut self,
        name: &UnitName,
        failure: Option<HookFailure>,
        now: Timestamp,
    ) -> Result<Option<Event>, Refusal> {
        let failure = failure.map(|failure| {
            let last = &failure.output[failure.output.len().saturating_sub(MAX_OUTPUT)..];
            let output = last.iter().map(|line| tidy(line)).collect();
            HookFailure {
                hook: tidy(&failure.hook),
                reason: tidy(&failure.reason),
                output,
                ..failure
            }
        });
        let unit = self.unit_mut(name)?;
        let which = |failure: &HookFailure| (failure.hook.clone(), failure.count);
        let fresh =
            failure.as_ref().filter(|new| unit.failure.as_ref().map(which) != Some(which(new)));
        let event = fresh.map(|new| {
            Event::new(now, Side::Workload, "error", format!("hook failed: {:?}", new.hook))
        });
        unit.failure = failure;
        Ok(event)
    }

    fn enter_scope(
        &mut self,
        id: RelationId,
        name: &UnitName,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let unit = self.unit(name)?;
        let Some(relation) = self.relations.get(&id) else { return Ok(()) };
        if relation.end(&name.app).is_none() {
            return Err(Refusal::forbidden(format!(
                "unit \"{name}\" has no part in relation {id}"
            )));
        }
        if (relation.life, unit.life) == (Life::Alive, Life::Alive)
            && self.takes_part(name, id, relation)
            && !self.is_held(id)
        {
            let group = (relation.scope == Scope::Container).then(|| self.group_of(name).clone());
            let addresses = self.addresses_in(id, name).map(|it| it.seeds()).unwrap_or_default();
            self.members.edit_or_add((id, name.clone()), |member| {
                if !std::mem::replace(&mut member.in_scope, true) {
                    member.group = group;
                    member.bag.edit(&addresses);
                }
            });
            self.attach_subordinate(id, name, now)?;
        }
        Ok(())
    }

    fn commit_writes(
        &mut self,
        name: &UnitName,
        writes: Writes,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let unit = self.unit_mut(name)?;
        if writes.sequence <= unit.committed {
            return Ok(());
        }
        unit.committed = writes.sequence;
        for (id, edits) in &writes.unit_bags {
            // The unit may have entered the relation after the backup that this model is from.
            let is_own = self.relations.get(id).is_some_and(|it| it.end(&name.app).is_some());
            if is_own && self.version_floor() > 0 && !self.members.contains(&(*id, name.clone())) {
                self.enter_scope(*id, name, now)?;
            }
            let edited = self.members.edit(&(*id, name.clone()), |member| {
                member.bag.edit(edits);
                check_size(&member.bag.data, "the unit's relation data")
            });
            edited.transpose()?;
        }
        for (id, edits) in &writes.app_bags {
            self.led_by(name, writes.term).map_err(|e| e.at("cannot write relation settings"))?;
            if self.relations.get(id).is_some_and(|relation| relation.end(&name.app).is_some()) {
                let bag = self.app_bags.get_or_default((*id, name.app.clone()));
                bag.edit(edits);
                check_size(&bag.data, "the application's relation data")?;
            }
        }
        self.commit_secrets(name, writes.secrets, now)?;
        if !writes.data.is_empty() {
            let data = self.unit_data.get_or_default(name.clone());
            for (key, value) in writes.data {
                match value {
                    Some(value) => data.insert(key, value),
                    None => data.remove(&key),
                };
            }
            check_size(data, "the unit's state")?;
        }
        self.add_requested_storage(name, &writes.storage, now)?;
        writes.ports.map_or(Ok(()), |ports| self.set_ports(name, ports))
    }

    fn set_ports(&mut self, name: &UnitName, ports: OpenPorts) -> Result<(), Refusal> {
        if ports.len() > MAX_PORT_RANGES {
            return Err(Refusal::invalid(format!("a unit may open {MAX_PORT_RANGES} port ranges")));
        }
        let neighbours = &self.machine(self.unit(name)?.machine)?.units;
        for other in neighbours.iter().filter(|other| *other != name) {
            for taken in self.unit(other)?.ports.keys() {
                if let Some(wanted) = ports.keys().find(|wanted| wanted.overlaps(taken)) {
                    let message =
                        format!("cannot open {wanted}: unit \"{other}\" has {taken} open");
                    return Err(Refusal::conflict(message));
                }
            }
        }
        self.unit_mut(name)?.ports = ports;
        Ok(())
    }
}
