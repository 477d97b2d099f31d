use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{self, ListClouds, ShowController};
use coven_model::{CloudName, text};
use serde::Serialize;

use crate::{
    arguments::refuse_output,
    clouds::Place,
    error::Result,
    session::ControllerFlag,
    ui::{self, Listing, Table},
};

/// Show or change the addresses at which machines find the controller
///
/// Connected agents learn the new ones at once, so add an address before you take the old one away.
#[derive(Args)]
#[command(after_help = "Examples:
  coven advertise
  coven advertise 10.0.0.5 ctl.example.com
  coven advertise --cloud aws 203.0.113.7:443
  coven advertise --cloud aws --reset")]
pub struct Advertise {
    /// All of the addresses, each HOST or HOST:PORT [default port: the controller's]
    #[arg(value_name = "ADDRESS", value_delimiter = ',')]
    addresses: Vec<String>,
    /// For this cloud's machines only
    #[arg(long)]
    cloud: Option<CloudName>,
    /// Give that cloud the controller's usual addresses again
    #[arg(long, requires = "cloud", conflicts_with = "addresses")]
    reset: bool,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

#[derive(Serialize)]
struct Advertised {
    default: Vec<String>,
    clouds: BTreeMap<CloudName, Vec<String>>,
}

impl Advertise {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        if self.reset || !self.addresses.is_empty() {
            refuse_output(self.output.output.is_some())?;
            let whom = self.cloud.as_ref().map(|cloud| format!(" to cloud \"{cloud}\""));
            let request = calls::Advertise { cloud: self.cloud, addresses: self.addresses };
            let now = text::list(controller.call(&request).await?);
            let (name, whom) = (&controller.name, whom.unwrap_or_default());
            ui::note(format!("Controller \"{name}\" now advertises {now}{whom}"));
            return Ok(());
        }
        let default = controller.call(&ShowController {}).await?.addresses;
        let clouds = match &self.cloud {
            Some(name) => vec![Place::Controller(controller.into()).cloud(name).await?],
            None => controller.call(&ListClouds {}).await?,
        };
        let own = clouds.into_iter().filter(|cloud| !cloud.advertised.is_empty());
        let shown =
            Advertised { default, clouds: own.map(|it| (it.name, it.advertised)).collect() };
        self.output.show(&shown, || {
            let mut table = Table::new(&["Cloud", "Addresses"]);
            table.row(["(default)".into(), text::list(&shown.default).into()]);
            for (cloud, addresses) in &shown.clouds {
                table.row([cloud.into(), text::list(addresses).into()]);
            }
            table.to_string()
        })
    }
}
