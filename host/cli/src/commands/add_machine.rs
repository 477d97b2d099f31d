use clap::Args;
use coven_api::calls::AddMachines;
use coven_model::{Base, Refusal};

use crate::{
    arguments,
    error::{Error, Result},
    session::ModelFlag,
    ui,
};

/// Start machines with no unit on them
#[derive(Args)]
#[command(after_help = "Examples:
  coven add-machine
  coven add-machine -n 3 --constraints mem=8G
  coven add-machine zone=west")]
pub struct AddMachine {
    /// Where to start it: zone=NAME, or a host that the cloud knows
    placement: Option<String>,
    /// How many machines to add
    #[arg(short = 'n', value_name = "N", default_value_t = 1)]
    count: u32,
    /// The operating system, such as ubuntu@24.04
    #[arg(long)]
    base: Option<Base>,
    /// What they must offer, such as "mem=4G cores=2"
    #[arg(long)]
    constraints: Vec<String>,
    #[command(flatten)]
    model: ModelFlag,
}

impl AddMachine {
    pub async fn run(self) -> Result {
        if self.placement.as_ref().is_some_and(|text| text.starts_with("ssh:")) {
            return Err(Refusal::unsupported("coven does not add machines over SSH yet").into());
        }
        let request = AddMachines {
            count: self.count,
            base: self.base,
            constraints: arguments::constraints(&self.constraints)?,
            placement: self.placement.map(|text| text.parse()).transpose().map_err(Error::Usage)?,
        };
        let added = self.model.open().await?.call(&request).await?;
        added.iter().for_each(|id| ui::note(format!("created machine {id}")));
        Ok(())
    }
}
