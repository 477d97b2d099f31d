use clap::Args;
use coven_api::calls::{AddUnits, RemoveUnits, Resolve, ShowRemoval, UnitRef};
use coven_model::{AppName, placement::Placement, text};

use crate::{
    arguments::{Force, StorageFate},
    error::Result,
    session::ModelFlag,
    ui::{self, prompt::Confirm},
};

/// Add units to an application
#[derive(Args)]
#[command(after_help = "Examples:\n  coven add-unit web -n 2\n  coven add-unit web --to 3")]
pub struct AddUnit {
    /// The application
    application: AppName,
    /// How many units to add
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    num_units: u32,
    /// Where to put each unit: a machine's number, lxd:N for a new container on one, zone=NAME, or
    /// a host that the cloud knows
    #[arg(long, value_name = "PLACE,...", value_delimiter = ',')]
    to: Vec<Placement>,
    #[command(flatten)]
    model: ModelFlag,
}

impl AddUnit {
    pub async fn run(self) -> Result {
        let Self { application, num_units: count, to: placement, model } = self;
        let added = model.open().await?.call(&AddUnits { application, count, placement }).await?;
        added.iter().for_each(|unit| ui::note(format!("created unit {unit}")));
        Ok(())
    }
}

/// Remove units, and any machine that is left empty
#[derive(Args)]
#[command(after_help = "Example:\n  coven remove-unit web/1 web/2")]
pub struct RemoveUnit {
    /// The units, such as web/1 or web/leader
    #[arg(required = true)]
    units: Vec<UnitRef>,
    /// Only print what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    storage: StorageFate,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    model: ModelFlag,
}

impl RemoveUnit {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let request = RemoveUnits {
            units: self.units,
            force: self.force.force,
            storage: self.storage.chosen(),
        };
        if self.dry_run {
            return super::dry_run::show(&model, ShowRemoval::Units(request)).await;
        }
        self.confirm.at_terminal(&format!(
            "This removes {} from model \"{}\", with any machine that is left empty.",
            text::list(&request.units),
            model.summary.name
        ))?;
        let gone = model.call(&request).await?;
        gone.iter().for_each(|unit| ui::note(format!("removing unit {unit}")));
        Ok(())
    }
}

/// Have units in error run their failed hooks again now, or skip them
#[derive(Args)]
#[command(
    alias = "resolve",
    after_help = "Examples:\n  coven resolved db/0\n  coven resolved --all --no-retry"
)]
pub struct Resolved {
    /// The units
    #[arg(required_unless_present = "all")]
    units: Vec<UnitRef>,
    /// Every unit that is in error
    #[arg(long, conflicts_with = "units")]
    all: bool,
    /// Skip the failed hook
    #[arg(long)]
    no_retry: bool,
    #[command(flatten)]
    model: ModelFlag,
}

impl Resolved {
    pub async fn run(self) -> Result {
        let request = Resolve { units: self.units, skip: self.no_retry };
        let units = self.model.open().await?.call(&request).await?;
        if units.is_empty() {
            ui::note("no unit is in error");
        }
        let verb = if self.no_retry { "skipping" } else { "retrying" };
        units.iter().for_each(|unit| ui::note(format!("{verb} the failed hook of {unit}")));
        Ok(())
    }
}
