use clap::Args;
use coven_api::calls;
use coven_model::{AppName, access::ModelAccess, text};

use crate::{error::Result, session::ModelFlag, ui};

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
        let model = self.model.open().await?;
        model.call(&request).await?;
        let writers = model.summary.users.iter().filter(|(name, user)| {
            user.access >= ModelAccess::Write && **name != model.controller.account.user
        });
        let writers = text::list(writers.map(|(name, _)| name));
        if !self.remove && !writers.is_empty() && model.summary.credential.is_some() {
            ui::warn(format!(
                "these users can run code on the model's machines, and so reach your credential: {writers}"
            ));
        }
        Ok(())
    }
}
