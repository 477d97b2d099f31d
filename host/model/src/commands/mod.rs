//! The changes that an operator can ask of a model.
//!
//! A command runs on a copy of the model, which is thrown away if it refuses. So it may check as
//! it goes, and a refused command still changes nothing.

mod applications;
mod bases;
mod deploy;
mod dry_run;
mod machines;
mod refresh;
mod relations;
mod secrets;
mod settings;
mod ssh_keys;
mod tasks;
mod units;

pub use applications::{Configure, Expose, RemoveApplications, Unexpose};
pub use bases::{CompleteUpgrade, PrepareUpgrade, SetBase};
pub(crate) use deploy::fit_constraints;
pub use deploy::{Deploy, Deployed};
pub use dry_run::{Removal, ShowRemoval};
pub use machines::{AddMachines, RemoveMachines, RetryProvisioning};
pub use refresh::{Refresh, Refreshed};
pub(crate) use relations::no_endpoint;
pub use relations::{EndpointRef, Integrate, RemoveRelation};
pub use secrets::{AddSecret, GrantSecret, RemoveSecret, RevokeSecret, UpdateSecret};
use serde::{Serialize, de::DeserializeOwned};
pub use settings::{ConfigureModel, DestroyModel, SetConstraints};
pub use ssh_keys::{AddSshKeys, RemoveSshKeys, SshKey};
pub use tasks::{CancelTasks, Enqueued, Exec, QueuedTask, RunAction};
pub use units::{AddUnits, RemoveUnits, Resolve, UnitRef};

use crate::{Model, Refusal, Timestamp, manifest::Manifest, state::Life};

/// The most units or machines that one command adds.
pub const MAX_BATCH: u32 = 10_000;

/// What a command may know besides the model.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Timestamp,
    /// Of the plugin for the model's cloud.
    pub manifest: &'a Manifest,
}

pub trait Command {
    type Reply: Serialize + DeserializeOwned;

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<Self::Reply, Refusal>;
}

fn require_alive(life: Life, what: impl std::fmt::Display) -> Result<(), Refusal> {
    match life {
        Life::Alive => Ok(()),
        Life::Dying => Err(Refusal::conflict(format!("{what} is being removed"))
            .hint("`coven status` shows what that is waiting for")),
    }
}

fn require_batch(count: u32, what: &str) -> Result<(), Refusal> {
    match count {
        1..=MAX_BATCH => Ok(()),
        _ => Err(Refusal::invalid(format!("cannot add {count} {what}"))
            .hint(format!("add from 1 to {MAX_BATCH} at a time"))),
    }
}

impl Model {
    pub(crate) fn require_alive(&self) -> Result<(), Refusal> {
        require_alive(self.info.life, format!("model \"{}\"", self.info.name))
    }

    pub(crate) fn live_application(
        &self,
        name: &crate::AppName,
    ) -> Result<&crate::state::Application, Refusal> {
        let app = self.application(name)?;
        require_alive(app.life, format!("application \"{name}\"")).map(|()| app)
    }
}
