//! Adding, removing and resolving units.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Context, require_alive, require_batch};
use crate::{
    AppName, MachineId, Model, Refusal, Timestamp, UnitName,
    placement::Placement,
    ports::OpenPorts,
    state::{Activity, Entity, Event, Life, Resolution, Side, Unit},
    storage::Fate,
    subordinates::follows_principals,
    wire::as_text,
};

/// A unit as an operator names it: `db/0` or `db/leader`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnitRef {
    Named(UnitName),
    Leader(AppName),
}

impl UnitRef {
    pub fn resolve(&self, model: &Model) -> Result<UnitName, Refusal> {
        match self {
            Self::Named(name) => model.unit(name).map(|_| name.clone()),
            Self::Leader(app) => model.application(app)?.leader.clone().ok_or_else(|| {
                Refusal::conflict(format!("application \"{app}\" has no leader at present"))
                    .hint("name a unit by its number")
            }),
        }
    }
}

impl FromStr for UnitRef {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        match text.strip_suffix("/leader") {
            Some(app) => app.parse().map(Self::Leader),
            None => text.parse().map(Self::Named),
        }
    }
}

impl fmt::Display for UnitRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::Leader(app) => write!(f, "{app}/leader"),
        }
    }
}

as_text!(UnitRef, "db/leader");

fn resolve_all(units: &[UnitRef], model: &Model) -> Result<Vec<UnitName>, Refusal> {
    units.iter().map(|unit| unit.resolve(model)).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddUnits {
    pub application: AppName,
    pub count: u32,
    /// Units beyond its end get new machines.
    #[serde(default)]
    pub placement: Vec<Placement>,
}

impl Command for AddUnits {
    type Reply = Vec<UnitName>;

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<Vec<UnitName>, Refusal> {
        if model.is_subordinate(&self.application) {
            return Err(follows_principals(&self.application, "add or place its units"));
        }
        if self.placement.len() > self.count as usize {
            let places = self.placement.len();
            return Err(Refusal::invalid(format!("{places} placements for {} units", self.count))
                .hint(format!("add -n {places}, or give fewer placements")));
        }
        require_batch(self.count, "units")?;
        let app = model.live_application(&self.application)?;
        let (base, constraints) = (app.base.clone(), app.constraints.clone());
        let mut placements = self.placement.into_iter();
        let mut add = |_| {
            let machine = match placements.next() {
                Some(Placement::Machine(id)) => model.check_host(id, &self.application)?,
                other => model.add_machine(base.clone(), &constraints, other, context.now)?,
            };
            model.add_unit(&self.application, machine, context.now)
        };
        (0..self.count).map(&mut add).collect()
    }
}

impl Model {
    fn check_host(&self, id: MachineId, app: &AppName) -> Result<MachineId, Refusal> {
        let machine = self.machine(id)?;
        require_alive(machine.life, format!("machine {id}"))?;
        let base = &self.application(app)?.base;
        let built_for = &self.charm_of(app)?.architectures;
        let mismatch = match machine.arch() {
            _ if machine.next_base.is_some() => "it is being upgraded".into(),
            _ if machine.base != *base => format!("it runs {}, not {base}", machine.base),
            Some(arch) if !built_for.is_empty() && !built_for.contains(&arch) => {
                format!("the charm is not built for {arch}")
            }
            _ => return Ok(id),
        };
        Err(Refusal::conflict(format!("cannot put \"{app}\" on machine {id}: {mismatch}"))
            .hint("choose another machine, or leave out --to for a new one"))
    }

    pub(crate) fn add_unit(
        &mut self,
        app: &AppName,
        machine: MachineId,
        now: Timestamp,
    ) -> Result<UnitName, Refusal> {
        let first_free = self.first_free_unit(app, machine);
        let next = self.unit_numbers.get_or_default(app.clone());
        *next = first_free.max(*next);
        let name = UnitName { app: app.clone(), number: *next };
        *next += 1;
        self.machine_mut(machine)?.units.insert(name.clone());
        let unit = Unit {
            life: Life::Alive,
            machine,
            principal: None,
            created: now,
            workload: None,
            workload_version: String::new(),
            activity: Activity::Allocating,
            activity_since: now,
            failure: None,
            resolution: Resolution::default(),
            ports: OpenPorts::new(),
            upgrading_from: None,
            resources: Default::default(),
            committed: 0,
        };
        self.units.insert(name.clone(), unit);
        self.add_initial_storage(&name, now)?;
        self.record(Entity::Unit(name.clone()), Event::new(now, Side::UnitAgent, "allocating", ""));
        Ok(name)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveUnits {
    pub units: Vec<UnitRef>,
    /// Runs no more hooks, and waits for no agent.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub storage: Fate,
}

impl Command for RemoveUnits {
    type Reply = Vec<UnitName>;

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<Vec<UnitName>, Refusal> {
        let names = resolve_all(&self.units, model)?;
        model.choose_fate(names.iter().cloned(), self.storage)?;
        for name in &names {
            // One that is stuck on its way out may still be forced.
            if model.is_subordinate(&name.app) && model.unit(name)?.life == Life::Alive {
                return Err(follows_principals(&name.app, &format!("remove {name} by itself")));
            }
        }
        names.iter().for_each(|name| model.remove_unit(name, self.force));
        Ok(names)
    }
}

/// Has units run their failed hooks again now, or skip them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolve {
    /// With none, every unit in error.
    #[serde(default)]
    pub units: Vec<UnitRef>,
    #[serde(default)]
    pub skip: bool,
}

impl Command for Resolve {
    type Reply = Vec<UnitName>;

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<Vec<UnitName>, Refusal> {
        let mut names = resolve_all(&self.units, model)?;
        if names.is_empty() {
            let failed = model.units.iter().filter(|(_, unit)| unit.failure.is_some());
            names.extend(failed.map(|(name, _)| name.clone()));
        }
        for name in &names {
            let unit = model.unit_mut(name)?;
            let Some(failure) = &unit.failure else {
                return Err(Refusal::conflict(format!("unit \"{name}\" is not in an error state")));
            };
            // After a restore, the agent may have acted on more than the controller remembers.
            let number = unit.resolution.number.max(failure.resolutions).saturating_add(1);
            unit.resolution = Resolution { number, skip: self.skip };
        }
        Ok(names)
    }
}
