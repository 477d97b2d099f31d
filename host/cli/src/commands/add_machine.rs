use clap::Args;
use coven_api::calls::AddMachines;
use coven_model::Base;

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
  coven add-machine zone=west
  coven add-machine lxd:0
  coven add-machine ssh:ubuntu@10.0.0.7")]
pub struct AddMachine {
    /// Where to start it: zone=NAME, or a host that the cloud knows. lxd:N is a container on machine
    /// N, and lxd one on a new machine. ssh:[USER@]HOST[:PORT] takes a running host as it is
    placement: Option<String>,
    /// How many machines to add
    #[arg(short = 'n', value_name = "N", default_value_t = 1)]
    count: u32,
    /// The operating system, such as ubuntu@24.04
    #[arg(long)]
    base: Option<Base>,
    /// The older way to give a base: by Ubuntu's name for it, such as noble
    #[arg(long, hide = true, conflicts_with = "base", value_parser = arguments::series)]
    series: Option<Base>,
    /// What they must offer, such as "mem=4G cores=2"
    #[arg(long)]
    constraints: Vec<String>,
    /// The key to log in with, for ssh:
    #[arg(long, value_name = "FILE")]
    private_key: Option<std::path::PathBuf>,
    #[command(flatten)]
    model: ModelFlag,
}

impl AddMachine {
    pub async fn run(self) -> Result {
        if let Some(host) = self.placement.as_ref().and_then(|text| text.strip_prefix("ssh:")) {
            let has_base = self.base.is_some() || self.series.is_some();
            if self.count != 1 || has_base || !self.constraints.is_empty() {
                let message = "-n, --base and --constraints do not apply to a host that exists";
                return Err(Error::usage(message, "run the command without them"));
            }
            let (host, model) = (host.parse().map_err(Error::Usage)?, self.model.open().await?);
            let id = crate::manual::enrol(&model, host, self.private_key.as_deref()).await?;
            ui::note(format!("created machine {id}"));
            return Ok(());
        }
        if self.private_key.is_some() {
            return Err(Error::usage(
                "--private-key is only for ssh:",
                "run the command without it",
            ));
        }
        let request = AddMachines {
            count: self.count,
            base: self.base.or(self.series),
            constraints: arguments::constraints(&self.constraints)?,
            placement: self.placement.map(|text| text.parse()).transpose().map_err(Error::Usage)?,
        };
        let added = self.model.open().await?.call(&request).await?;
        for id in added {
            let kind = if id.host().is_some() { "container" } else { "machine" };
            ui::note(format!("created {kind} {id}"));
        }
        Ok(())
    }
}
