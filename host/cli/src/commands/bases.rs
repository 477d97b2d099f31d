use clap::{Args, Subcommand};
use coven_api::calls::{CompleteUpgrade, PrepareUpgrade, SetBase};
use coven_model::{AppName, Base, MachineId, SignedDuration, text};

use super::wait::until_settled;
use crate::{
    error::Result,
    session::{ModelFlag, ModelRef},
    ui::{self, prompt::Confirm},
};

/// Tell a machine's charms before and after you upgrade its operating system
#[derive(Args)]
#[command(after_help = "Examples:
  coven upgrade-machine 3 prepare ubuntu@24.04
  coven upgrade-machine 3 complete")]
pub struct UpgradeMachine {
    /// The machine's number
    machine: MachineId,
    #[command(subcommand)]
    stage: Stage,
    /// How long to wait for the hooks
    #[arg(long, global = true, default_value = "30m", value_parser = text::duration)]
    timeout: SignedDuration,
    /// The model that it is in [default: the current one]
    #[arg(short, long, global = true)]
    model: Option<ModelRef>,
}

#[derive(Subcommand)]
enum Stage {
    /// Run pre-series-upgrade on its units, and then hold back their other hooks
    #[command(after_help = "Example:\n  coven upgrade-machine 3 prepare ubuntu@24.04")]
    Prepare {
        /// What it will run, such as ubuntu@24.04
        base: Base,
        /// Allow a base that a charm does not list
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Run post-series-upgrade on its units, and let them go on
    #[command(after_help = "Example:\n  coven upgrade-machine 3 complete")]
    Complete,
}

impl UpgradeMachine {
    pub async fn run(self) -> Result {
        let (machine, model) = (self.machine, ModelFlag { model: self.model }.open().await?);
        let settled = || until_settled(&model, vec![machine.to_string()], self.timeout);
        match self.stage {
            Stage::Prepare { base, force, confirm } => {
                confirm.at_terminal(&format!(
                    "This readies machine {machine} for {base}. Its charms may stop their workloads."
                ))?;
                model.call(&PrepareUpgrade { machine, base, force }).await?;
                settled().await?;
                ui::note(format!(
                    "Machine {machine} is ready. Upgrade and reboot it, then run \
                     `coven upgrade-machine {machine} complete`"
                ));
            }
            Stage::Complete => {
                // A unit that has not been told of the beginning would hear of neither.
                settled().await?;
                let base = model.call(&CompleteUpgrade { machine }).await?;
                settled().await?;
                ui::note(format!("Machine {machine} is on {base}"));
            }
        }
        Ok(())
    }
}

/// Choose the operating system of an application's new units
#[derive(Args)]
#[command(after_help = "Example:\n  coven set-application-base db ubuntu@24.04")]
pub struct SetApplicationBase {
    /// The application
    application: AppName,
    /// The operating system, which its charm must support
    base: Base,
    #[command(flatten)]
    model: ModelFlag,
}

impl SetApplicationBase {
    pub async fn run(self) -> Result {
        let Self { application, base, model } = self;
        model.open().await?.call(&SetBase { application, base }).await
    }
}
