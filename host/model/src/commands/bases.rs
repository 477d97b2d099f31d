//! Moving machines and applications to another release of their operating system.
//!
//! The operator upgrades the machine. coven tells its charms before and after, and runs no other
//! hook in between.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Context, require_alive};
use crate::{AppName, Base, MachineId, Model, Refusal, text};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PrepareUpgrade {
    pub machine: MachineId,
    pub base: Base,
    /// Allows a base that a charm does not list.
    #[serde(default)]
    pub force: bool,
}

impl Command for PrepareUpgrade {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        let (id, base) = (self.machine, self.base);
        let machine = model.machine(id)?;
        require_alive(machine.life, format!("machine {id}"))?;
        let refuse = |why: String| Err(Refusal::conflict(format!("machine {id} {why}")));
        match &machine.next_base {
            Some(next) if *next == base => return Ok(()),
            Some(next) => return refuse(format!("is being upgraded to {next} already")),
            None if machine.agent.is_none() => return refuse("has not started yet".into()),
            None if !base.is_later_than(&machine.base) => {
                return refuse(format!("runs {}, so {base} is not an upgrade", machine.base));
            }
            None => {}
        }
        for name in &machine.units {
            if model.unit(name)?.unresolved_failure().is_some() {
                return Err(Refusal::conflict(format!("unit \"{name}\" is in error"))
                    .hint(format!("mend it, and run `coven resolved {name}`")));
            }
            if !self.force {
                model.check_supports(&name.app, &base, "or insist with --force")?;
            }
        }
        model.machine_mut(id)?.next_base = Some(base);
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CompleteUpgrade {
    pub machine: MachineId,
}

impl Command for CompleteUpgrade {
    type Reply = Base;

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<Base, Refusal> {
        let id = self.machine;
        let machine = model.machine_mut(id)?;
        machine.base = machine.next_base.take().ok_or_else(|| {
            Refusal::conflict(format!("machine {id} is not being upgraded"))
                .hint(format!("begin with `coven upgrade-machine {id} prepare BASE`"))
        })?;
        Ok(machine.base.clone())
    }
}

/// Chooses the base of the units that are added from now on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetBase {
    pub application: AppName,
    pub base: Base,
}

impl Command for SetBase {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        model.live_application(&self.application)?;
        model.check_supports(&self.application, &self.base, "or choose one of those")?;
        model.application_mut(&self.application)?.base = self.base;
        Ok(())
    }
}

impl Model {
    fn check_supports(&self, app: &AppName, base: &Base, otherwise: &str) -> Result<(), Refusal> {
        let bases = &self.charm_of(app)?.bases;
        if bases.is_empty() || bases.contains(base) {
            return Ok(());
        }
        Err(Refusal::invalid(format!("the charm of \"{app}\" does not support {base}"))
            .hint(format!("it supports {}; refresh it first, {otherwise}", text::list(bases))))
    }
}
