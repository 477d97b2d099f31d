//! The timeline and the evidence behind one entity.

use std::{collections::BTreeSet, fmt::Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Condition, Inputs, MachineState, Problem, Retry, Status, UnitState, Unsettled, diagnose,
    explain, rows, settle,
    words::{self, span},
};
use crate::{
    AppName, MachineId, Refusal, Timestamp, UnitName,
    boot::Stage,
    state::{Entity, Event, Life, Machine, Origin, Side},
    text, wire,
};

/// How many entities one explanation goes into.
const SUBJECTS: usize = 8;

/// Asks for an entity's recent statuses, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatusLog {
    pub entity: Entity,
}

impl StatusLog {
    pub fn answer(self, inputs: &Inputs) -> Result<Vec<Event>, Refusal> {
        inputs.require(&self.entity)?;
        Ok(inputs.timeline(&self.entity))
    }
}

/// Asks about one entity or, with none, about whatever is wrong or unfinished.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Why {
    pub entity: Option<Entity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    #[schemars(with = "wire::Time")]
    pub now: Timestamp,
    /// What was asked about, then whatever holds that up.
    pub subjects: Vec<Subject>,
    pub problems: Vec<Problem>,
    pub unsettled: Vec<Unsettled>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "WhySubject")]
pub struct Subject {
    pub entity: Entity,
    pub evidence: Vec<Fact>,
    /// Oldest first.
    pub timeline: Vec<Event>,
}

impl Subject {
    /// Such as `machine 1`.
    pub fn title(&self) -> String {
        words::subject(std::slice::from_ref(&self.entity))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fact {
    pub about: String,
    pub text: String,
}

impl Why {
    pub fn answer(self, inputs: &Inputs) -> Result<Explanation, Refusal> {
        let scope = self.entity.as_ref().map(|entity| inputs.scope(entity)).transpose()?;
        let matters = |entity: &Option<Entity>| match (&scope, entity) {
            (Some(scope), Some(entity)) => scope.contains(entity),
            _ => true,
        };
        let findings = diagnose::findings(inputs);
        let status = rows::status(inputs, &findings);
        let problems = explain::problems(inputs, findings.iter().filter(|f| matters(&f.entity)));
        let mut unsettled = settle::unsettled(inputs, &status);
        unsettled.retain(|item| matters(&item.entity));

        let troubled = problems.iter().filter_map(|problem| problem.entities.first());
        let waiting = unsettled.iter().filter_map(|item| item.entity.as_ref());
        let mut seen = BTreeSet::new();
        let subjects = (self.entity.iter().chain(troubled))
            .chain(waiting.filter(|_| problems.is_empty()))
            .filter(|entity| seen.insert(*entity))
            .take(SUBJECTS)
            .filter_map(|entity| inputs.subject(entity, &status))
            .collect();
        Ok(Explanation { now: inputs.now, subjects, problems, unsettled })
    }
}

#[derive(Default)]
struct Facts(Vec<Fact>);

impl Facts {
    fn add(&mut self, about: &str, text: impl Display) {
        let text = text.to_string();
        if !text.is_empty() {
            self.0.push(Fact { about: about.into(), text });
        }
    }

    fn add_each<T: Display>(&mut self, about: &str, texts: impl IntoIterator<Item = T>) {
        texts.into_iter().for_each(|text| self.add(about, text));
    }

    fn life(&mut self, life: Life) {
        self.add_each("Life", (life == Life::Dying).then_some("being removed"));
    }
}

impl Inputs<'_> {
    fn require(&self, entity: &Entity) -> Result<(), Refusal> {
        match entity {
            Entity::Machine(id) => self.model.machine(*id).map(drop),
            Entity::Application(name) if self.model.remotes.contains(name) => Ok(()),
            Entity::Application(name) => self.model.application(name).map(drop),
            Entity::Unit(name) => self.model.unit(name).map(drop),
        }
    }

    /// An entity, with the units and machines that it depends on or carries.
    fn scope(&self, entity: &Entity) -> Result<BTreeSet<Entity>, Refusal> {
        self.require(entity)?;
        let units = self.model.units.iter().filter(|(name, unit)| match entity {
            Entity::Machine(id) => unit.machine == *id,
            Entity::Application(app) => name.app == *app,
            Entity::Unit(own) => *name == own,
        });
        let related = units
            .flat_map(|(name, unit)| [Entity::Unit(name.clone()), Entity::Machine(unit.machine)]);
        let mut scope: BTreeSet<_> = related.chain([entity.clone()]).collect();
        let host = |entity: &Entity| match entity {
            Entity::Machine(id) => id.host().map(Entity::Machine),
            _ => None,
        };
        scope.extend(scope.iter().filter_map(host).collect::<Vec<_>>());
        Ok(scope)
    }

    fn subject(&self, entity: &Entity, status: &Status) -> Option<Subject> {
        let Facts(evidence) = match entity {
            Entity::Machine(id) => self.machine_facts(*id, status),
            Entity::Application(name) => self.app_facts(name, status),
            Entity::Unit(name) => self.unit_facts(name, status),
        }?;
        Some(Subject { entity: entity.clone(), evidence, timeline: self.timeline(entity) })
    }

    /// What was recorded, and an agent's present absence, which is not.
    fn timeline(&self, entity: &Entity) -> Vec<Event> {
        let absence = |id, side, state: &str| {
            Some(Event::new(self.down_since(id)?, side, state, "the agent is not connected"))
        };
        let absence = match entity {
            Entity::Machine(id) => absence(*id, Side::MachineAgent, MachineState::Down.as_str()),
            Entity::Unit(name) => (self.model.units.get(name))
                .and_then(|unit| absence(unit.machine, Side::UnitAgent, UnitState::Lost.as_str())),
            Entity::Application(_) => None,
        };
        let mut events: Vec<_> = self.model.history_of(entity).cloned().chain(absence).collect();
        events.sort_by_key(|event| event.at);
        events
    }

    fn describe<S: Display>(&self, condition: &Condition<S>) -> String {
        let state = format!("{} for {}", condition.current, span(self.age(condition.since)));
        match condition.message.as_str() {
            "" => state,
            message => format!("{state} ({message})"),
        }
    }

    fn machine_facts(&self, id: MachineId, status: &Status) -> Option<Facts> {
        let (machine, row) = (self.model.machines.get(&id)?, status.machines.get(&id)?);
        let mut facts = Facts::default();
        facts.life(row.life);
        facts.add("Agent", self.describe(&row.agent));
        let contact = self.observed.agents.get(&id);
        facts.add_each("Dialled", contact.map(|contact| &contact.via));
        facts.add("Cloud", self.describe(&row.cloud));
        facts.add_each("Instance", &row.instance_id);
        facts.add("Addresses", text::list(&row.addresses));
        if machine.origin == Origin::Cloud {
            let listing =
                self.observed.at(id.host()).listing.as_ref().filter(|_| machine.instance.is_some());
            facts.add_each("Last listed", listing.map(|l| format!("{} ago", span(self.age(l.at)))));
            let zone = machine.zone.as_ref().map(|zone| format!("zone={zone}"));
            let constraints = Some(machine.constraints.to_string()).filter(|text| !text.is_empty());
            let asks =
                [Some(machine.base.to_string()), constraints, zone, machine.placement.clone()];
            facts.add("Asks for", text::list(asks.into_iter().flatten()));
        }
        if let Some(setback) = &machine.setback {
            let retry = Retry { failures: setback.count, next: setback.retry_at };
            facts.add("Last error", &setback.error);
            facts.add_each("Error code", &setback.error.code);
            facts.add("Starting", retry.describe(self.now));
        }
        if machine.agent.is_none() {
            self.boot_facts(machine, &mut facts);
        }
        facts.add("Units", words::some(&machine.units.iter().collect::<Vec<_>>()));
        Some(facts)
    }

    fn boot_facts(&self, machine: &Machine, facts: &mut Facts) {
        let Some(log) = self.boot_log(machine) else { return };
        let stage = match log.report.stage {
            None => "has said nothing",
            Some(Stage::Began) => "began",
            Some(Stage::AgentFetched) => "fetched the agent",
            Some(Stage::AgentStarted) => "started the agent",
        };
        facts.add("First boot", stage);
        let verdicts = log.report.addresses.iter();
        facts.add_each("First boot", verdicts.map(|(address, said)| format!("{address} {said}")));
        facts.add_each("First boot", &log.report.trouble);
        facts.add_each("Boot log", log.error.as_ref().map(|why| format!("cannot be read: {why}")));
    }

    fn unit_facts(&self, name: &UnitName, status: &Status) -> Option<Facts> {
        let (unit, row) = (self.model.units.get(name)?, status.unit(name)?);
        let mut facts = Facts::default();
        facts.life(row.life);
        facts.add("Workload", self.describe(&row.workload));
        facts.add("Agent", self.describe(&row.agent));
        let machine = status.machines.get(&unit.machine)?;
        facts.add("Machine", format_args!("{}, {}", unit.machine, self.describe(&machine.agent)));
        facts.add("Leader", if row.leader { "yes" } else { "no" });
        if let Some(failure) = unit.unresolved_failure() {
            facts.add("Failed hook", format_args!("{} ({})", failure.hook, failure.reason));
            facts.add_each("Hook output", failure.output.iter().flat_map(|line| line.lines()));
        }
        Some(facts)
    }

    fn app_facts(&self, name: &AppName, status: &Status) -> Option<Facts> {
        let mut facts = Facts::default();
        if let Some(row) = status.saas.get(name) {
            facts.life(row.life);
            facts.add("Status", self.describe(&row.status));
            facts.add("Offer", &row.url);
            facts.add_each("Relation", self.model.relations_of(name).map(|(_, found, _)| found));
            return Some(facts);
        }
        let (app, row) = (self.model.applications.get(name)?, status.applications.get(name)?);
        facts.life(row.life);
        facts.add("Status", self.describe(&row.status));
        facts.add("Charm", &row.charm);
        facts.add("Units", format_args!("{} of {} up", row.units_up, row.units_wanted));
        facts.add("Leader", app.leader.as_ref().map_or("none".into(), ToString::to_string));
        facts.add_each("Relation", self.model.relations_of(name).map(|(_, relation, _)| relation));
        Some(facts)
    }
}
