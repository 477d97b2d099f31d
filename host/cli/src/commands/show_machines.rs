use clap::Args;
use coven_api::calls::ShowStatus;
use coven_model::{MachineId, Refusal, state::Entity, status::Status};

use crate::{
    error::Result,
    session::ModelFlag,
    status::{Clock, Colour, document, problems, tables},
    ui::{self, Document, Format, Listing},
};

/// List a model's machines, and any problems with them
#[derive(Args)]
#[command(
    visible_alias = "list-machines",
    after_help = "Examples:\n  coven machines\n  coven machines --format json"
)]
pub struct Machines {
    #[command(flatten)]
    model: ModelFlag,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    colour: Colour,
}

impl Machines {
    pub async fn run(mut self) -> Result {
        self.colour.apply(&mut self.listing)?;
        let status = status_of(&self.model, &[]).await?;
        if status.machines.is_empty() && self.listing.format == Format::Tabular {
            ui::note(format!("Model \"{}\" has no machines.", status.model.name));
        }
        self.listing.show(&document::machines(&status, self.clock), || {
            tables::sections([tables::machines(&status), problems::section(&status.problems)])
        })
    }
}

/// Show the details of machines
#[derive(Args)]
#[command(after_help = "Examples:\n  coven show-machine 0\n  coven show-machine 1 3 --format json")]
pub struct ShowMachine {
    /// The machines to show [default: all]
    #[arg(value_name = "MACHINE")]
    machines: Vec<MachineId>,
    #[command(flatten)]
    model: ModelFlag,
    #[command(flatten)]
    document: Document,
    #[command(flatten)]
    clock: Clock,
}

impl ShowMachine {
    pub async fn run(self) -> Result {
        let status = status_of(&self.model, &self.machines).await?;
        self.document.show(&document::machines(&status, self.clock))
    }
}

/// The status of these machines, or of all, without the problems of their units.
async fn status_of(model: &ModelFlag, machines: &[MachineId]) -> Result<Status> {
    let patterns = machines.iter().map(MachineId::to_string).collect();
    let mut status = model.open().await?.call(&ShowStatus { patterns }).await?;
    if let Some(id) = machines.iter().find(|id| !status.machines.contains_key(id)) {
        let refusal = Refusal::not_found(format!("machine \"{id}\""));
        return Err(refusal.hint("`coven machines` lists the machines").into());
    }
    if !machines.is_empty() {
        let is_named = |id: MachineId| machines.contains(&id);
        status.machines.retain(|id, _| is_named(*id) || id.host().is_some_and(is_named));
    }
    status.problems.retain(|p| matches!(p.entities.first(), None | Some(Entity::Machine(_))));
    Ok(status)
}
