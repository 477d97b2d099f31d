use clap::Args;
use coven_api::calls::{self, RemoveApplications, ShowRemoval};
use coven_model::{AppName, EndpointName, reach::network, spaces::Space, text};
use ipnet::IpNet;

use crate::{
    arguments::{Force, StorageFate},
    error::Result,
    session::ModelFlag,
    ui::{self, prompt::Confirm},
};

/// Remove applications, with their units and relations
#[derive(Args)]
#[command(after_help = "Example:\n  coven remove-application web db")]
pub struct RemoveApplication {
    /// The applications
    #[arg(required = true)]
    applications: Vec<AppName>,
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

impl RemoveApplication {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let names = text::list(&self.applications);
        let request = RemoveApplications {
            applications: self.applications,
            force: self.force.force,
            storage: self.storage.chosen(),
        };
        if self.dry_run {
            return super::dry_run::show(&model, ShowRemoval::Applications(request)).await;
        }
        self.confirm.at_terminal(&format!(
            "This removes {names} from model \"{}\", with any machine that is left empty.",
            model.summary.name
        ))?;
        model.call(&request).await?;
        request
            .applications
            .iter()
            .for_each(|name| ui::note(format!("removing application {name}")));
        Ok(())
    }
}

/// Let traffic through the cloud's firewall to the ports that an application has opened
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven expose web\n  coven expose db --endpoints admin --to-cidrs 10.0.0.0/8"
)]
pub struct Expose {
    /// The application
    application: AppName,
    /// Only the ports of these endpoints
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    endpoints: Vec<EndpointName>,
    /// Only from these networks [default: anywhere]
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = network)]
    to_cidrs: Vec<IpNet>,
    /// Only from the subnets of this space, which must be the default one: alpha
    #[arg(long, value_name = "SPACE,...", value_delimiter = ',')]
    to_spaces: Vec<Space>,
    #[command(flatten)]
    model: ModelFlag,
}

impl Expose {
    pub async fn run(self) -> Result {
        let Self { application, endpoints, to_cidrs: sources, to_spaces: spaces, model } = self;
        model.open().await?.call(&calls::Expose { application, endpoints, sources, spaces }).await
    }
}

/// Close the cloud's firewall to an application again
#[derive(Args)]
#[command(after_help = "Example:\n  coven unexpose web")]
pub struct Unexpose {
    /// The application
    application: AppName,
    /// Only undo the exposure of these endpoints
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    endpoints: Vec<EndpointName>,
    #[command(flatten)]
    model: ModelFlag,
}

impl Unexpose {
    pub async fn run(self) -> Result {
        let Self { application, endpoints, model } = self;
        model.open().await?.call(&calls::Unexpose { application, endpoints }).await
    }
}
