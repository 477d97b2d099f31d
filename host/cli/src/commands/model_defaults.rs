use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{SetModelDefaults, ShowController, ShowModelDefaults};
use coven_model::{CloudName, Refusal, config::Value, registry::Layers, text};

use crate::{
    arguments::{CloudRegion, Options, OptionsRequest, refuse_output},
    error::{Error, Result},
    session::{Controller, ControllerFlag},
    ui::{self, Listing, Table},
};

/// Show or change the options that new models start with
///
/// A region's defaults win over its cloud's, and those over the controller's.
#[derive(Args)]
#[command(
    visible_alias = "model-default",
    after_help = "Examples:
  coven model-defaults
  coven model-defaults agent-timeout=20m
  coven model-defaults --cloud lab apt-mirror=http://mirror.lab/ubuntu
  coven model-defaults --region aws/eu-west-1 --reset vpc-id"
)]
pub struct ModelDefaults {
    #[command(flatten)]
    options: Options,
    /// For this cloud's models only
    #[arg(long)]
    cloud: Option<CloudName>,
    /// For this region's models only [default cloud: the one that was bootstrapped]
    #[arg(long, value_name = "[CLOUD/]REGION")]
    region: Option<String>,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

async fn scope(
    controller: &Controller,
    cloud: Option<CloudName>,
    region: Option<String>,
) -> Result<Option<CloudRegion>> {
    Ok(match (cloud, region) {
        (None, None) => None,
        (None, Some(both)) if both.contains('/') => Some(both.parse()?),
        (Some(_), Some(both)) if both.contains('/') => {
            return Err(Error::usage("the cloud is named twice", "leave out --cloud"));
        }
        (Some(cloud), region) => Some(CloudRegion { cloud, region }),
        (None, region) => {
            let cloud = controller.call(&ShowController {}).await?.default_cloud;
            Some(CloudRegion { cloud, region })
        }
    })
}

impl ModelDefaults {
    pub async fn run(self) -> Result {
        let request = self.options.read(None)?;
        let controller = self.controller.open()?;
        let scope = scope(&controller, self.cloud, self.region).await?;
        let on = scope.as_ref().map(|scope| format!(" on {scope}")).unwrap_or_default();
        let (cloud, region) = scope.map(|scope| (scope.cloud, scope.region)).unzip();
        let region = region.flatten();
        if let OptionsRequest::Change { set, reset } = request {
            refuse_output(self.output.output.is_some())?;
            controller.call(&SetModelDefaults { cloud, region, set, reset }).await?;
            let name = &controller.name;
            ui::note(format!("Controller \"{name}\" will use these for new models{on}"));
            return Ok(());
        }
        let mut defaults = controller.call(&ShowModelDefaults { cloud, region }).await?;
        if let OptionsRequest::Show(key) = request {
            let found = defaults.remove_entry(&key).ok_or_else(|| {
                Refusal::invalid(format!("unknown model option {key:?}"))
                    .hint("`coven model-defaults --cloud CLOUD` lists a cloud's options")
                    .suggest(&key, defaults.keys())
            })?;
            defaults = [found].into();
        }
        self.output.show(&defaults, || table(&defaults))
    }
}

fn table(defaults: &BTreeMap<String, Layers>) -> String {
    let cell = |value: Option<&Value>| match value.map(Value::to_string) {
        None => "-".into(),
        Some(text) if text.is_empty() => "\"\"".into(),
        Some(text) => text::shorten(&text, 60).into(),
    };
    let mut table = Table::new(&["Attribute", "Default", "Controller", "Cloud"]);
    for (key, Layers { default, controller, cloud, regions }) in defaults {
        table.row([
            key.into(),
            cell(Some(default)),
            cell(controller.as_ref()),
            cell(cloud.as_ref()),
        ]);
        for region in regions {
            let name = format!("  {}", region.name);
            table.row([name.into(), "".into(), "".into(), cell(Some(&region.value))]);
        }
    }
    table.to_string()
}
