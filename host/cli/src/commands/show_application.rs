use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{self, ShowStatus};
use coven_model::AppName;

use crate::{error::Result, session::ModelFlag, status::document, ui::Document};

/// Show applications' charms, bases, constraints and bindings
#[derive(Args)]
#[command(after_help = "Example:\n  coven show-application web db")]
pub struct ShowApplication {
    /// The applications
    #[arg(required = true)]
    applications: Vec<AppName>,
    #[command(flatten)]
    output: Document,
    #[command(flatten)]
    model: ModelFlag,
}

impl ShowApplication {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let patterns = self.applications.iter().map(ToString::to_string).collect();
        let status = model.call(&ShowStatus { patterns }).await?;
        let mut constraints = BTreeMap::new();
        for name in &self.applications {
            let request = calls::ShowApplication { application: name.clone() };
            constraints.insert(name, model.call(&request).await?.constraints);
        }
        let described = constraints.iter().filter_map(|(name, constraints)| {
            Some((name, document::about(status.applications.get(*name)?, constraints)))
        });
        self.output.show(&described.collect::<BTreeMap<_, _>>())
    }
}
