use clap::Args;
use coven_api::calls;
use coven_model::{
    AppName,
    offers::{Consumption, OfferUrl, Saas},
};

use crate::{arguments::Force, error::Result, offers, session::ModelFlag, ui};

/// Add another model's offer to this one, to relate applications to
#[derive(Args)]
#[command(after_help = "Examples:\n  coven consume data.pg\n  coven consume lab:admin/data.pg db")]
pub struct Consume {
    /// The offer, as [CONTROLLER:][OWNER/]MODEL.OFFER
    url: OfferUrl,
    /// What to call it in this model [default: the offer's name]
    alias: Option<AppName>,
    #[command(flatten)]
    model: ModelFlag,
}

impl Consume {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let ticket = offers::ticket(&model.controller, &self.url, false).await?;
        let url = ticket.url.clone();
        let Saas { name, change: done } =
            model.call(&calls::Consume { ticket, name: self.alias }).await?;
        ui::note(match done {
            Consumption::Added => format!("Added {url} as {name}"),
            Consumption::Updated => {
                format!("Updated the addresses of {url}, and kept {name} with its relations")
            }
            Consumption::Unchanged => format!("{url} is already consumed as {name}"),
        });
        Ok(())
    }
}

/// Stop consuming offers, and remove the relations with them
#[derive(Args)]
#[command(
    visible_alias = "remove-consumed-application",
    after_help = "With --force, it does not wait for the offer's controller either.\n\n\
                  Example:\n  coven remove-saas db"
)]
pub struct RemoveSaas {
    /// Their names in this model
    #[arg(required = true, value_name = "SAAS")]
    names: Vec<AppName>,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    model: ModelFlag,
}

impl RemoveSaas {
    pub async fn run(self) -> Result {
        let request = calls::RemoveSaas { names: self.names, force: self.force.force };
        self.model.open().await?.call(&request).await
    }
}
