use clap::Args;
use coven_api::calls;
use coven_model::AppName;

use crate::{error::Result, session::ModelFlag};

/// Let an application's charm read the credential of the model's cloud
#[derive(Args)]
#[command(after_help = "Examples:\n  coven trust integrator\n  coven trust integrator --remove")]
pub struct Trust {
    /// The application
    application: AppName,
    /// Take the trust away again
    #[arg(long)]
    remove: bool,
    /// Juju needs this on Kubernetes. Trust always covers the whole cloud
    #[arg(long, hide = true, value_parser = ["cluster"])]
    scope: Option<String>,
    #[command(flatten)]
    model: ModelFlag,
}

impl Trust {
    pub async fn run(self) -> Result {
        let request =
            calls::TrustApplication { application: self.application, trusted: !self.remove };
        self.model.open().await?.call(&request).await
    }
}
