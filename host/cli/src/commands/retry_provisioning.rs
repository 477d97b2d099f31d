use clap::Args;
use coven_api::calls;
use coven_model::MachineId;

use crate::{error::Result, session::ModelFlag, ui};

/// Try again now to start machines that failed to start
#[derive(Args)]
#[command(after_help = "Examples:\n  coven retry-provisioning 3\n  coven retry-provisioning --all")]
pub struct RetryProvisioning {
    /// The machines' numbers. One whose agent never joined gets a new instance
    #[arg(required_unless_present = "all")]
    machines: Vec<MachineId>,
    /// Every machine that failed to start
    #[arg(long, conflicts_with = "machines")]
    all: bool,
    #[command(flatten)]
    model: ModelFlag,
}

impl RetryProvisioning {
    pub async fn run(self) -> Result {
        let request = calls::RetryProvisioning { machines: self.machines };
        let retried = self.model.open().await?.call(&request).await?;
        if retried.is_empty() {
            ui::note("no machine has failed to start");
        }
        retried.iter().for_each(|id| ui::note(format!("retrying machine {id}")));
        Ok(())
    }
}
