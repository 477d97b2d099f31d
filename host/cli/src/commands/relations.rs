use clap::Args;
use coven_api::calls::{self, EndpointRef};

use crate::{arguments::Force, error::Result, session::ModelFlag, ui};

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Ends {
    /// One application, with its endpoint if several would fit
    #[arg(value_name = "APP[:ENDPOINT]")]
    one: EndpointRef,
    /// The other
    #[arg(value_name = "APP[:ENDPOINT]")]
    other: EndpointRef,
}

/// Relate two applications
#[derive(Args)]
#[command(
    visible_aliases = ["relate", "add-relation"],
    after_help = "Examples:\n  coven integrate web db\n  coven integrate web:cache db:db"
)]
pub struct Integrate {
    #[command(flatten)]
    ends: Ends,
    #[command(flatten)]
    model: ModelFlag,
}

impl Integrate {
    pub async fn run(self) -> Result {
        let request = calls::Integrate { ends: [self.ends.one, self.ends.other] };
        let relation = self.model.open().await?.call(&request).await?;
        ui::note(format!("created relation \"{relation}\""));
        Ok(())
    }
}

/// Remove the relation between two applications
#[derive(Args)]
#[command(after_help = "Example:\n  coven remove-relation web db")]
pub struct RemoveRelation {
    #[command(flatten)]
    ends: Ends,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    model: ModelFlag,
}

impl RemoveRelation {
    pub async fn run(self) -> Result {
        let ends = [self.ends.one, self.ends.other];
        let request = calls::RemoveRelation { ends, force: self.force.force };
        self.model.open().await?.call(&request).await
    }
}
