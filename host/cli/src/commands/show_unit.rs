use clap::Args;
use coven_api::calls::{ShowUnits, UnitRef};
use coven_model::{EndpointName, UnitName};

use crate::{error::Result, session::ModelFlag, ui::Document};

/// Show units, with the data in their relations
#[derive(Args)]
#[command(after_help = "Examples:
  coven show-unit web/0
  coven show-unit web/leader --endpoint db --related-unit db/1")]
pub struct ShowUnit {
    /// The units, such as web/1 or web/leader
    #[arg(required = true)]
    units: Vec<UnitRef>,
    /// Only the relations of this endpoint
    #[arg(long, value_name = "NAME")]
    endpoint: Option<EndpointName>,
    /// Only what this related unit has written
    #[arg(long, value_name = "UNIT")]
    related_unit: Option<UnitName>,
    /// Only what the related applications have written
    #[arg(long)]
    app: bool,
    #[command(flatten)]
    output: Document,
    #[command(flatten)]
    model: ModelFlag,
}

impl ShowUnit {
    pub async fn run(self) -> Result {
        let Self { units, endpoint, related_unit, app: app_only, output, model } = self;
        let request = ShowUnits { units, endpoint, related_unit, app_only };
        output.show(&model.open().await?.call(&request).await?)
    }
}
