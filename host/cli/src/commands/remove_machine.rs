use clap::Args;
use coven_api::calls::{RemoveMachines, ShowRemoval};
use coven_model::{MachineId, text};

use crate::{
    arguments::Force,
    error::Result,
    session::ModelFlag,
    ui::{self, prompt::Confirm},
};

/// Remove machines. With --force, their units and containers go too
#[derive(Args)]
#[command(after_help = "Examples:\n  coven remove-machine 3\n  coven remove-machine 4 5 --force")]
pub struct RemoveMachine {
    /// The machines' numbers
    #[arg(required = true)]
    machines: Vec<MachineId>,
    /// Only print what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    model: ModelFlag,
}

impl RemoveMachine {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let request = RemoveMachines { machines: self.machines, force: self.force.force };
        if self.dry_run {
            return super::dry_run::show(&model, ShowRemoval::Machines(request)).await;
        }
        self.confirm.at_terminal(&format!(
            "This removes machine {} from model \"{}\", with all that is on it.",
            text::list(&request.machines),
            model.summary.name
        ))?;
        model.call(&request).await?;
        request.machines.iter().for_each(|id| ui::note(format!("removing machine {id}")));
        Ok(())
    }
}
