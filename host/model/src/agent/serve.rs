//! Carrying out an agent's requests, each only for the units on its own machine.

use std::collections::BTreeMap;

use super::{Answer, Goal, GoalState, Request};
use crate::{
    MachineId, Model, Refusal, RelationId, Timestamp, UnitName,
    charm::Scope,
    state::{Life, Unit, Workload, WorkloadState},
};

impl Request {
    /// `from` is the machine whose agent sent it.
    pub fn apply(
        self,
        model: &mut Model,
        from: MachineId,
        now: Timestamp,
    ) -> Result<Answer, Refusal> {
        match self {
            Self::Facts(facts) => model.set_facts(from, facts)?,
            Self::Host(report) => model.hear_host(from, report, now)?,
            Self::Program(report) => model.hear_agent(from, report, now),
            Self::Inventory(inventory) => model.hear_inventory(from, inventory, now)?,
            Self::Update { unit, updates } => {
                model.own_unit(from, &unit)?;
                updates.into_iter().try_for_each(|update| update.apply(model, &unit, now))?;
            }
            Self::Gone(unit) => model.unit_gone(from, &unit)?,
            Self::Task(id, event) => event.apply(model, from, id, now)?,
            Self::Retire => match super::view(model, from) {
                Some(view) if !view.retire => {
                    return Err(Refusal::forbidden(format!("machine {from} is not being removed")));
                }
                _ => model.forget_machine(from),
            },
            Self::Storage { id, report } => model.note_storage((from, id.number), report, now),
            // The model only says whether it may. The answer comes from the registry.
            Self::CloudSpec(unit) => {
                model.own_unit(from, &unit)?;
                model.require_trusted(&unit)?;
            }
            Self::GoalState(unit) => {
                model.own_unit(from, &unit)?;
                return Ok(Answer::GoalState(model.goal_state(&unit)));
            }
            Self::AppStatus(unit) => {
                model.own_unit(from, &unit)?;
                return model.app_status(&unit);
            }
            Self::ReadSecret { unit, read } => {
                model.own_unit(from, &unit)?;
                return model.read_secret(&unit, read).map(Answer::Secret);
            }
            Self::DepartedData { unit, relation, of } => {
                model.own_unit(from, &unit)?;
                return model.remote_data(&unit, relation, of);
            }
        }
        Ok(Answer::Done)
    }
}

impl Unit {
    fn goal(&self) -> Goal {
        let Workload { state, since, .. } = self.reported();
        let status = if self.life == Life::Dying { "dying".into() } else { state.to_string() };
        Goal { status, since }
    }

    /// Its workload's status, with any failed hook laid over it.
    fn reported(&self) -> Workload {
        match (self.unresolved_failure(), &self.workload) {
            (Some(failure), _) => Workload {
                state: WorkloadState::Error,
                message: format!("hook failed: {:?}", failure.hook),
                since: failure.since,
            },
            (None, Some(workload)) => workload.clone(),
            (None, None) => Workload {
                state: WorkloadState::Waiting,
                message: "waiting for machine".into(),
                since: self.created,
            },
        }
    }
}

impl Model {
    /// Another machine's unit is answered like one that does not exist.
    fn own_unit(&self, from: MachineId, name: &UnitName) -> Result<&Unit, Refusal> {
        let own = self.units.get(name).filter(|unit| unit.machine == from);
        own.ok_or_else(|| Refusal::forbidden(format!("machine {from} has no unit \"{name}\"")))
    }

    fn unit_gone(&mut self, from: MachineId, name: &UnitName) -> Result<(), Refusal> {
        if !self.units.contains(name) {
            self.machine_mut(from)?.evicted.remove(name);
            return Ok(());
        }
        if self.own_unit(from, name)?.life == Life::Alive {
            return Err(Refusal::forbidden(format!("unit \"{name}\" is not being removed")));
        }
        if self.subordinates_of(name).next().is_some() {
            return Err(Refusal::conflict(format!("unit \"{name}\" still has subordinates")));
        }
        self.forget_unit(name);
        Ok(())
    }

    fn goal_state(&self, asker: &UnitName) -> GoalState {
        let app = &asker.app;
        // As in Juju, a subordinate counts none of its application's other units.
        let own = self.units_of(app).filter(|(name, u)| u.principal.is_none() || *name == asker);
        let units = own.map(|(name, unit)| (name.clone(), unit.goal())).collect();
        let mut relations = BTreeMap::<_, BTreeMap<String, Goal>>::new();
        let joined = self.relations_of(app).filter(|(id, r, _)| self.takes_part(asker, *id, r));
        for (id, relation, end) in joined.filter(|(_, r, _)| !r.is_peer()) {
            let remote = &relation.far_end(app).app;
            let stand_in = self.remotes.get(remote);
            let local = self.applications.get(remote).map(|app| app.created);
            let Some(since) = local.or(stand_in.map(|it| it.created)) else { continue };
            let status = match relation.life {
                Life::Dying => "dying",
                Life::Alive if self.is_held(id) => "suspended",
                Life::Alive => "joined",
            };
            // As in Juju, an offer goes by its URL, and its units are not listed.
            let url =
                stand_in.and_then(|it| it.consumed()).map(|it| it.url_at(self.info.controller));
            let goals = relations.entry(end.endpoint.clone()).or_default();
            goals.insert(
                url.map_or_else(|| remote.to_string(), |url| url.to_string()),
                Goal { status: status.into(), since },
            );
            let far = self.counterparts(asker, relation);
            goals.extend(far.map(|(name, unit)| (name.to_string(), unit.goal())));
        }
        GoalState { units, relations }
    }

    fn app_status(&self, unit: &UnitName) -> Result<Answer, Refusal> {
        let app = self.application(&unit.app)?;
        if app.leader.as_ref() != Some(unit) {
            return Err(Refusal::forbidden("this unit is not the leader"));
        }
        let units: BTreeMap<_, _> =
            self.units_of(&unit.app).map(|(name, unit)| (name.clone(), unit.reported())).collect();
        Ok(Answer::AppStatus { application: self.overall_status(&unit.app)?, units })
    }

    /// What an application's leader has set, or else the worst of its units.
    pub(crate) fn overall_status(&self, name: &crate::AppName) -> Result<Workload, Refusal> {
        let app = self.application(name)?;
        let units = self.units_of(name).map(|(_, unit)| unit.reported());
        // Charms cannot read `error` as their application's status.
        let worst = || units.filter(|w| w.state != WorkloadState::Error).max_by_key(|w| w.state);
        let unknown =
            Workload { state: WorkloadState::Unknown, message: String::new(), since: app.created };
        Ok(app.status.clone().or_else(worst).unwrap_or(unknown))
    }

    fn remote_data(
        &self,
        unit: &UnitName,
        id: RelationId,
        of: UnitName,
    ) -> Result<Answer, Refusal> {
        let relation = self.relations.get(&id).filter(|r| r.end(&unit.app).is_some());
        let relation = relation.ok_or_else(|| Refusal::not_found("relation"))?;
        if relation.far_end(&unit.app).app != of.app {
            return Err(Refusal::forbidden("permission denied"));
        }
        let missing = Refusal::not_found(format!("unit \"{of}\"'s settings in this relation"));
        let member = self.members.get(&(id, of)).ok_or(missing)?;
        if relation.scope == Scope::Container && member.group.as_ref() != Some(self.group_of(unit))
        {
            return Err(Refusal::forbidden("permission denied"));
        }
        Ok(Answer::Data(member.bag.data.clone()))
    }
}
