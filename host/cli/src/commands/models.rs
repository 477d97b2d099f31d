use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{ListModels, ModelSummary, ModelUser, ShowUser};
use coven_model::{
    CloudName, CloudType, ControllerName, ControllerUuid, CredentialName, JUJU_VERSION, MachineId,
    ModelName, ModelUuid, Refusal, UserName,
    access::{ControllerAccess, ModelAccess},
    state::Life,
};
use serde::Serialize;

use super::users::last_connection;
use crate::{
    arguments::CloudRegion,
    error::Result,
    session::{Controller, ControllerFlag, Model, ModelFlag, ModelRef, QualifiedName},
    ui::{self, Cell, Document, Listing, Table},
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
    users: BTreeMap<&'a UserName, User<'a>>,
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
#[serde(rename_all = "kebab-case")]
struct User<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    display_name: &'a str,
    access: ModelAccess,
    last_connection: String,
}

impl<'a> From<&'a ModelUser> for User<'a> {
    fn from(user: &'a ModelUser) -> Self {
        let last_connection = last_connection(user.last_login);
        Self { display_name: &user.display_name, access: user.access, last_connection }
    }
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
    let credential = model.credential.as_ref().zip(model.credential_owner.as_ref());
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
        users: model.users.iter().map(|(name, user)| (name, user.into())).collect(),
        machines: model.machines.iter().map(|(&id, &cores)| (id, Machine { cores })).collect(),
        agent_version: JUJU_VERSION,
        credential: credential.map(|(name, owner)| Credential { name, owner, cloud }),
    }
}

/// List a controller's models
#[derive(Args)]
#[command(
    alias = "list-models",
    after_help = "Examples:\n  coven models\n  coven models -c lab --format json"
)]
pub struct Models {
    /// List every user's models. Only a superuser can
    #[arg(long, conflicts_with = "user")]
    all: bool,
    /// List the models that this user owns or was granted. Only a superuser can
    #[arg(long)]
    user: Option<UserName>,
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
        let account = &controller.account;
        let user = self.user.as_ref().unwrap_or(&account.user);
        if self.all || self.user.is_some() {
            let access = controller.call(&ShowUser { user: user.clone() }).await?.access;
            if self.all && access != Some(ControllerAccess::Superuser) {
                let message = "permission denied: only a superuser can list all models";
                return Err(Refusal::forbidden(message).into());
            }
        }
        let visible = models.len();
        models.retain(|model| self.all || model.users.contains_key(user));
        if self.user.is_none() && models.len() < visible {
            let others = ui::count(visible - models.len(), "more model");
            ui::note(format!("With --all, you would see {others}."));
        }
        models.sort_by(|a, b| (&a.owner, &a.name).cmp(&(&b.owner, &b.name)));
        let access = |model: &ModelSummary| model.users.get(user).map(|user| user.access);
        let is_shared = models.iter().any(|model| model.owner != *user);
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
            headings.extend(is_shared.then_some("Access"));
            headings.extend(self.uuid.then_some("UUID"));
            let mut table = Table::new(&headings);
            for model in &models {
                let level = access(model).map_or("-".into(), |level| level.to_string());
                let mut row: Vec<Cell> = vec![
                    (name(model) + if is_current(model) { "*" } else { "" }).into(),
                    CloudRegion { cloud: model.cloud.clone(), region: model.region.clone() }.into(),
                    (&model.cloud_type).into(),
                    status(model).into(),
                    model.machines.len().into(),
                    model.units.into(),
                ];
                row.extend(is_shared.then(|| level.into()));
                row.push(model.uuid.into());
                table.row(row);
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
