use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{ListModels, ModelSummary};
use coven_model::{
    CloudName, CloudType, ControllerName, ControllerUuid, CredentialName, JUJU_VERSION, MachineId,
    ModelName, ModelUuid, UserName, state::Life,
};
use serde::Serialize;

use crate::{
    arguments::CloudRegion,
    error::Result,
    session::{Controller, ControllerFlag, Model, ModelFlag, ModelRef, QualifiedName},
    ui::{self, Document, Listing, Table},
};

/// A model, as Juju describes one.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Description<'a> {
    name: String,
    short_name: &'a ModelName,
    model_uuid: ModelUuid,
    model_type: &'static str,
    controller_uuid: ControllerUuid,
    controller_name: &'a ControllerName,
    is_controller: bool,
    owner: &'a UserName,
    cloud: &'a CloudName,
    #[serde(skip_serializing_if = "Option::is_none")]
    region: Option<&'a str>,
    #[serde(rename = "type")]
    cloud_type: &'a CloudType,
    life: Life,
    status: Status,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    machines: BTreeMap<MachineId, Machine>,
    agent_version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    credential: Option<Credential<'a>>,
}

#[derive(Serialize)]
struct Status {
    current: &'static str,
}

#[derive(Serialize)]
struct Machine {
    cores: u32,
}

#[derive(Serialize)]
struct Credential<'a> {
    name: &'a CredentialName,
    owner: &'a UserName,
    cloud: &'a CloudName,
}

fn status(model: &ModelSummary) -> &'static str {
    match model.life {
        Life::Alive => "available",
        Life::Dying => "destroying",
    }
}

fn describe<'a>(controller: &'a Controller, model: &'a ModelSummary) -> Description<'a> {
    let ModelSummary { owner, cloud, .. } = model;
    Description {
        name: QualifiedName::from(model).to_string(),
        short_name: &model.name,
        model_uuid: model.uuid,
        model_type: "iaas",
        controller_uuid: controller.account.uuid,
        controller_name: &controller.name,
        is_controller: false,
        owner,
        cloud,
        region: model.region.as_deref(),
        cloud_type: &model.cloud_type,
        life: model.life,
        status: Status { current: status(model) },
        machines: model.machines.iter().map(|(&id, &cores)| (id, Machine { cores })).collect(),
        agent_version: JUJU_VERSION,
        credential: model.credential.as_ref().map(|name| Credential { name, owner, cloud }),
    }
}

/// List a controller's models
#[derive(Args)]
#[command(
    alias = "list-models",
    after_help = "Examples:\n  coven models\n  coven models -c lab --format json"
)]
pub struct Models {
    /// Add a column for each model's UUID
    #[arg(long)]
    uuid: bool,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct List<'a> {
    models: Vec<Description<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_model: Option<String>,
}

impl Models {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        let mut models = controller.call(&ListModels {}).await?;
        models.sort_by(|a, b| (&a.owner, &a.name).cmp(&(&b.owner, &b.name)));
        let account = &controller.account;
        let is_current = |model: &ModelSummary| account.current_model == Some(model.into());
        let name = |model| QualifiedName::from(model).as_seen_by(&account.user);
        let list = List {
            models: models.iter().map(|model| describe(&controller, model)).collect(),
            current_model: models.iter().find(|model| is_current(model)).map(name),
        };
        self.output.show(&list, || {
            if models.is_empty() {
                ui::note("There are no models. Make one with `coven add-model NAME`.");
                return String::new();
            }
            let mut headings =
                vec!["Model", "Cloud/Region", "Type", "Status", ">Machines", ">Units"];
            headings.extend(self.uuid.then_some("UUID"));
            let mut table = Table::new(&headings);
            for model in &models {
                table.row([
                    (name(model) + if is_current(model) { "*" } else { "" }).into(),
                    CloudRegion { cloud: model.cloud.clone(), region: model.region.clone() }.into(),
                    (&model.cloud_type).into(),
                    status(model).into(),
                    model.machines.len().into(),
                    model.units.into(),
                    model.uuid.into(),
                ]);
            }
            format!("Controller: {}\n\n{table}", controller.name)
        })
    }
}

/// Describe a model
#[derive(Args)]
#[command(after_help = "Examples:\n  coven show-model\n  coven show-model staging --format json")]
pub struct ShowModel {
    /// The model [default: the current one]
    #[arg(value_name = "MODEL", conflicts_with = "model")]
    name: Option<ModelRef>,
    #[command(flatten)]
    output: Document,
    #[command(flatten)]
    model: ModelFlag,
}

impl ShowModel {
    pub async fn run(self) -> Result {
        let Model { controller, summary } =
            Model::open(self.name.or(self.model.model).as_ref()).await?;
        self.output.show(&BTreeMap::from([(&summary.name, describe(&controller, &summary))]))
    }
}
