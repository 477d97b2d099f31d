use clap::Args;
use coven_api::calls::{NewModel, Prospect};
use coven_model::{CredentialName, ModelName, UserName};

use super::check_cloud;
use crate::{
    arguments::{self, CloudRegion},
    error::Result,
    files::Controllers,
    session::{Controller, ControllerFlag},
    ui,
};

/// Make a model, and switch to it
#[derive(Args)]
#[command(after_help = "Examples:
  coven add-model staging
  coven add-model production aws/eu-west-1 --credential ops --config default-base=ubuntu@24.04")]
pub struct AddModel {
    /// The model's name
    name: ModelName,
    /// Where its machines go [default: the cloud that was bootstrapped]
    #[arg(value_name = "CLOUD[/REGION]")]
    cloud: Option<CloudRegion>,
    /// Which of your credentials for that cloud to use, if you have several
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// Make it for another user, with your credential. Only a superuser can
    #[arg(long, value_name = "USER")]
    owner: Option<UserName>,
    /// An option as KEY=VALUE, or a YAML file of options. May be repeated
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    config: Vec<String>,
    /// What its machines must offer, such as "mem=4G cores=2"
    #[arg(long)]
    constraints: Vec<String>,
    /// Keep the current model
    #[arg(long)]
    no_switch: bool,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl AddModel {
    pub async fn run(self) -> Result {
        let (cloud, region) = self.cloud.map(|place| (place.cloud, place.region)).unzip();
        let request = NewModel {
            name: self.name,
            owner: self.owner,
            cloud,
            region: region.flatten(),
            credential: self.credential,
            config: arguments::settings(&self.config, None)?,
            constraints: arguments::constraints(&self.constraints)?,
        };
        add(&self.controller.open()?, &request, !self.no_switch).await
    }
}

pub async fn add(controller: &Controller, request: &NewModel, switch: bool) -> Result {
    let model = controller.call(request).await?;
    let place = CloudRegion { cloud: model.cloud.clone(), region: model.region.clone() };
    let credential = model.credential.as_ref().map(|name| format!(" with credential '{name}'"));
    ui::note(format!(
        "Added '{}' model on {place}{} for user '{}'",
        model.name,
        credential.unwrap_or_default(),
        model.owner
    ));
    if switch {
        Controllers::update(|known| known.switch(&controller.name, Some((&model).into())))?;
    }
    let (credential, config) = (model.credential, request.config.clone());
    let prospect = Prospect { cloud: model.cloud, region: model.region, credential, config };
    check_cloud::warn_about(controller, prospect).await;
    Ok(())
}
