//! Commands about the model as a whole.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Context};
use crate::{
    AppName, Model, Refusal, config::Settings, constraints::Constraints, state::Life, storage::Fate,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigureModel {
    #[serde(default)]
    pub set: Settings,
    #[serde(default)]
    pub reset: Vec<String>,
}

impl Command for ConfigureModel {
    type Reply = ();

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<(), Refusal> {
        if let Some(key) = self.reset.iter().find(|key| self.set.contains_key(*key)) {
            return Err(Refusal::invalid(format!("cannot both set and reset option {key:?}")));
        }
        let mut config = model.info.config.clone();
        config.change(self.set, &self.reset, &context.manifest.config)?;
        let moved = match config.egress_subnets() == model.info.config.egress_subnets() {
            true => Vec::new(),
            false => model.units.keys().cloned().collect(),
        };
        model.readdressing(moved, |model| model.info.config = config);
        Ok(())
    }
}

/// Replaces the constraints for machines that are added from now on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetConstraints {
    /// With none, the model's.
    pub application: Option<AppName>,
    pub constraints: Constraints,
}

impl Command for SetConstraints {
    type Reply = ();

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<(), Refusal> {
        match &self.application {
            Some(name) => {
                let charm = model.charm_of(name)?;
                let fitted =
                    super::deploy::fit_constraints(self.constraints, charm, model, context)?;
                model.application_mut(name)?.constraints = fitted;
            }
            None => {
                context.manifest.check_constraints(&self.constraints)?;
                model.info.constraints = self.constraints;
            }
        }
        Ok(())
    }
}

/// Removes everything in a model. The model itself goes once its cloud is clean.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DestroyModel {
    /// Runs no more hooks, and waits for no agent.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub storage: Fate,
}

impl Command for DestroyModel {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        model.choose_fate_of_all(self.storage)?;
        model.destroy(self.force);
        Ok(())
    }
}

impl Model {
    pub fn destroy(&mut self, force: bool) {
        self.info.life = Life::Dying;
        // Machines come first, so that a forced unit is not left for an agent to evict.
        for id in self.machines.keys().copied().collect::<Vec<_>>() {
            self.remove_machine(id, force);
        }
        for name in self.applications.keys().cloned().collect::<Vec<_>>() {
            self.remove_application(&name, force);
        }
        for name in self.remotes.keys().cloned().collect::<Vec<_>>() {
            self.remove_remote(&name, force);
        }
    }
}
