//! Adding, removing and retrying machines.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Context, require_alive, require_batch};
use crate::{
    Base, MachineId, Model, Refusal, Secret, Timestamp,
    constraints::Constraints,
    placement::Placement,
    state::{Entity, Event, Life, Machine, Origin, Side, SshHost},
    text,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddMachines {
    pub count: u32,
    pub base: Option<Base>,
    #[serde(default)]
    pub constraints: Constraints,
    pub placement: Option<Placement>,
}

impl Command for AddMachines {
    type Reply = Vec<MachineId>;

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<Vec<MachineId>, Refusal> {
        model.require_alive()?;
        require_batch(self.count, "machines")?;
        match self.placement {
            Some(Placement::Container { host: Some(_), .. }) => {
                check_container_constraints(&self.constraints)?;
            }
            _ => context.manifest.check_constraints(&self.constraints)?,
        }
        if let Some(Placement::Machine(id)) = self.placement {
            return Err(Refusal::invalid(format!("cannot place a new machine on machine {id}"))
                .hint(format!("to add {id} machines, use -n {id}")));
        }
        let base = self.base.or_else(|| model.info.config.default_base()).unwrap_or_default();
        let add = |_| {
            model.add_machine(base.clone(), &self.constraints, self.placement.clone(), context.now)
        };
        (0..self.count).map(add).collect()
    }
}

fn check_container_constraints(constraints: &Constraints) -> Result<(), Refusal> {
    let zones = (!constraints.zones().is_empty()).then(|| "zones".into());
    match constraints.others().into_keys().next().or(zones) {
        Some(key) => {
            Err(Refusal::unsupported(format!("a container does not take constraint {key:?}"))
                .hint("it takes arch, cores, mem and root-disk"))
        }
        None => Ok(()),
    }
}

impl Model {
    /// Adds a machine for a host that exists, whose agent will join with `token`.
    pub fn add_manual_machine(
        &mut self,
        host: SshHost,
        base: Base,
        token: Secret,
        now: Timestamp,
    ) -> Result<MachineId, Refusal> {
        self.require_alive()?;
        let id = self.add_machine(base, &Constraints::default(), None, now)?;
        let machine = self.machine_mut(id)?;
        (machine.origin, machine.constraints) =
            (Origin::Manual { host, token }, Default::default());
        Ok(id)
    }

    /// Adds a machine or, if the placement says so, a container.
    pub(crate) fn add_machine(
        &mut self,
        base: Base,
        constraints: &Constraints,
        placement: Option<Placement>,
        now: Timestamp,
    ) -> Result<MachineId, Refusal> {
        let id = match placement {
            Some(Placement::Container { kind, host }) => {
                let host = match host {
                    Some(host) => host,
                    None => self.add_machine(base.clone(), constraints, None, now)?,
                };
                self.next_container(host, kind, now)?
            }
            _ => {
                self.counters.machine += 1;
                MachineId::new(self.counters.machine - 1)
            }
        };
        let (zone, placement) = match placement {
            Some(Placement::Zone(zone)) => (Some(zone), None),
            Some(Placement::Cloud(text)) => (None, Some(text)),
            Some(Placement::Machine(_) | Placement::Container { .. }) | None => (None, None),
        };
        let constraints = constraints.over(&self.info.constraints);
        let machine = Machine {
            life: Life::Alive,
            created: now,
            origin: Origin::Cloud,
            base,
            next_base: None,
            constraints: if id.host().is_some() {
                constraints.only_hardware()
            } else {
                constraints
            },
            placement,
            zone,
            units: BTreeSet::new(),
            evicted: BTreeSet::new(),
            attempt: None,
            setback: None,
            instance: None,
            running_since: None,
            agent: None,
        };
        self.machines.insert(id, machine);
        self.record(Entity::Machine(id), Event::new(now, Side::MachineAgent, "pending", ""));
        Ok(id)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveMachines {
    pub machines: Vec<MachineId>,
    /// Takes their units along, runs no more hooks, and waits for no agent.
    #[serde(default)]
    pub force: bool,
}

impl Command for RemoveMachines {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        for &id in &self.machines {
            let units = &model.machine(id)?.units;
            if !self.force && !units.is_empty() {
                return Err(Refusal::conflict(format!("machine {id} hosts {}", text::list(units)))
                    .hint("remove its units first, or add --force to take them along"));
            }
            if !self.force {
                model.check_no_containers(id, &self.machines)?;
            }
        }
        self.machines.iter().for_each(|&id| model.remove_machine(id, self.force));
        Ok(())
    }
}

/// Tries again now to start machines. One whose agent never joined gets a new instance.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryProvisioning {
    /// With none, every machine that failed to start.
    #[serde(default)]
    pub machines: Vec<MachineId>,
}

impl Command for RetryProvisioning {
    type Reply = Vec<MachineId>;

    fn apply(mut self, model: &mut Model, context: Context<'_>) -> Result<Vec<MachineId>, Refusal> {
        if self.machines.is_empty() {
            let failed = model
                .machines
                .iter()
                .filter(|(id, machine)| machine.failed_to_start() || model.host_gave_up(**id));
            self.machines.extend(failed.map(|(id, _)| *id));
        }
        let (held, others): (Vec<MachineId>, Vec<MachineId>) =
            self.machines.iter().partition(|id| model.host_gave_up(**id));
        for id in held {
            model.machine(id)?;
            model.retry_host(id, context.now);
        }
        for id in others {
            let machine = model.machine_mut(id)?;
            require_alive(machine.life, format!("machine {id}"))?;
            let started = machine.started_instance().is_some();
            let refuse = |why: &str| Refusal::conflict(format!("machine {id} {why}"));
            match (&mut machine.setback, &machine.agent) {
                _ if machine.origin != Origin::Cloud => return Err(refuse("was added over SSH")),
                (Some(setback), _) => {
                    setback.retry_at = Some(context.now);
                    setback.full_zones.clear();
                }
                (None, None) if started || machine.instance.is_some() => model.abandon_attempt(id),
                (None, None) => return Err(refuse("is still being started")),
                (None, Some(_)) => {
                    return Err(refuse("has started already").hint(format!(
                        "to replace it, run `coven remove-machine --force {id}` and add units anew"
                    )));
                }
            }
        }
        Ok(self.machines)
    }
}

impl Machine {
    fn failed_to_start(&self) -> bool {
        let failed = crate::provider::InstanceState::Failed;
        let instance_failed = self.instance.as_ref().is_some_and(|found| found.state == failed);
        self.life == Life::Alive
            && (self.setback.is_some() || instance_failed && self.agent.is_none())
    }
}
