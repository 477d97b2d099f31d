use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;
use coven_api::calls::{self, ListModels};
use coven_model::{
    CloudName, ControllerName, ControllerUuid, JUJU_VERSION, ModelUuid, RefusalKind, UserName,
};
use serde::Serialize;

use crate::{
    arguments::CloudRegion,
    error::{Error, Result},
    files::{self, Account},
    here::Here,
    session::{Controller, QualifiedName},
    ui::{self, Document, Listing, Table},
};

/// What this user's files say about a controller.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Known {
    uuid: ControllerUuid,
    api_endpoints: Vec<String>,
    cloud: CloudName,
    #[serde(skip_serializing_if = "Option::is_none")]
    region: Option<String>,
    ca_cert: String,
}

impl From<&Account> for Known {
    fn from(account: &Account) -> Self {
        Self {
            uuid: account.uuid,
            api_endpoints: account.endpoint.addresses.clone(),
            cloud: account.cloud.clone(),
            region: account.region.clone(),
            ca_cert: account.endpoint.ca_certificate.clone(),
        }
    }
}

/// List the controllers that you know, without contacting them
#[derive(Args)]
#[command(alias = "list-controllers", after_help = "Example:\n  coven controllers")]
pub struct Controllers {
    #[command(flatten)]
    output: Listing,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct List<'a> {
    controllers: BTreeMap<&'a ControllerName, Entry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_controller: Option<ControllerName>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Entry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    current_model: Option<String>,
    user: &'a UserName,
    #[serde(flatten)]
    known: Known,
}

impl Controllers {
    pub async fn run(self) -> Result {
        let known = files::Controllers::load()?;
        let entries = known.controllers.iter().map(|(name, account)| {
            let user = &account.user;
            let current_model = account.current_model.as_ref().map(|model| model.as_seen_by(user));
            (name, Entry { current_model, user, known: account.into() })
        });
        let list = List {
            controllers: entries.collect(),
            current_controller: Controller::current(&known)?,
        };
        self.output.show(&list, || {
            if list.controllers.is_empty() {
                ui::note("There are no controllers. Make one with `coven bootstrap dev`.");
                return String::new();
            }
            let mut table = Table::new(&["Controller", "Model", "User", "Cloud/Region", "Address"]);
            for (&name, Entry { current_model, user, known }) in &list.controllers {
                let mark = if list.current_controller.as_ref() == Some(name) { "*" } else { "" };
                table.row([
                    format!("{name}{mark}").into(),
                    current_model.as_deref().unwrap_or("-").into(),
                    user.into(),
                    CloudRegion { cloud: known.cloud.clone(), region: known.region.clone() }.into(),
                    known.api_endpoints.join(",").into(),
                ]);
            }
            table.to_string()
        })
    }
}

/// Describe controllers
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven show-controller\n  coven show-controller lab --format json"
)]
pub struct ShowController {
    /// The controllers [default: the current one]
    names: Vec<ControllerName>,
    #[command(flatten)]
    output: Document,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Description {
    details: Details,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    controller_nodes: BTreeMap<String, Node>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    models: BTreeMap<String, ModelSize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_model: Option<String>,
    account: Login,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Details {
    controller_uuid: ControllerUuid,
    agent_version: &'static str,
    coven_version: String,
    pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<PathBuf>,
    /// What machines are told.
    advertised: Vec<String>,
    #[serde(flatten)]
    known: Known,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct ModelSize {
    model_uuid: ModelUuid,
    machine_count: usize,
    unit_count: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Node {
    /// `up`, `down`, or `pending` until it is installed.
    status: &'static str,
    ha_primary: bool,
    addresses: Vec<String>,
    models: Vec<String>,
}

#[derive(Serialize)]
struct Login {
    user: UserName,
}

impl ShowController {
    pub async fn run(self) -> Result {
        let names: Vec<_> = self.names.iter().map(Some).collect();
        let mut all = BTreeMap::new();
        for name in if names.is_empty() { vec![None] } else { names } {
            let controller = Controller::open(name)?;
            all.insert(controller.name.clone(), describe(&controller).await?);
        }
        self.output.show(&all)
    }
}

async fn describe(controller: &Controller) -> Result<Description> {
    let account = &controller.account;
    let details = controller.call(&calls::ShowController {}).await?;
    let models = controller.call(&ListModels {}).await?;
    let nodes = details.nodes.into_iter().map(|node| {
        let status = match (node.up, node.addresses.is_empty()) {
            (_, true) => "pending",
            (true, _) => "up",
            (false, _) => "down",
        };
        let own = models.iter().filter(|model| node.models.contains(&model.uuid));
        let models =
            own.map(|model| QualifiedName::from(model).as_seen_by(&account.user)).collect();
        let shown = Node { status, ha_primary: node.primary, addresses: node.addresses, models };
        (node.id.to_string(), shown)
    });
    let controller_nodes = nodes.collect();
    let models = models.into_iter().map(|model| {
        let size = ModelSize {
            model_uuid: model.uuid,
            machine_count: model.machines.len(),
            unit_count: model.units,
        };
        (QualifiedName::from(&model).as_seen_by(&account.user), size)
    });
    Ok(Description {
        details: Details {
            controller_uuid: details.uuid,
            agent_version: JUJU_VERSION,
            coven_version: details.version,
            pid: details.pid,
            log: Here::of(controller).ok().and_then(|here| here.log_of(details.pid)),
            advertised: details.addresses,
            known: account.into(),
        },
        controller_nodes,
        models: models.collect(),
        current_model: account.current_model.as_ref().map(ToString::to_string),
        account: Login { user: details.user },
    })
}

/// Start a controller that lives on this computer, after a stop or a reboot
#[derive(Args)]
#[command(after_help = "Example:\n  coven start-controller")]
pub struct StartController {
    /// The controller [default: the current one]
    name: Option<ControllerName>,
    /// Become the controller, in place of any that is running. This is for a service manager
    #[arg(long)]
    foreground: bool,
}

impl StartController {
    pub async fn run(self) -> Result {
        let found = || -> Result<_> {
            let controller = Controller::open(self.name.as_ref())?;
            let here = Here::of(&controller)?;
            if self.foreground {
                here.require_first_node()?;
            }
            Ok((here.follow(controller)?, here))
        };
        let (controller, here) = found().map_err(|error| match error {
            // Its status tells a service manager that trying again is of no use.
            Error::Refused(why) if self.foreground => Error::Usage(why),
            other => other,
        })?;
        let name = &controller.name;
        if self.foreground {
            match here.become_controller(&controller).await? {}
        }
        if here.start(&controller).await? {
            ui::note(format!("Started controller \"{name}\""));
            if !controller.account.nodes.is_empty()
                && let Err(Error::Refused(why)) = controller.call(&calls::ShowController {}).await
                && why.kind == RefusalKind::Unavailable
            {
                ui::warn(why.at("it cannot serve yet"));
            }
        } else {
            controller.call(&calls::ShowController {}).await?;
            ui::note(format!("Controller \"{name}\" is running already"));
        }
        Ok(())
    }
}

/// Stop a controller that lives on this computer. Its machines and workloads run on
#[derive(Args)]
#[command(after_help = "Example:\n  coven stop-controller")]
pub struct StopController {
    /// The controller [default: the current one]
    name: Option<ControllerName>,
}

impl StopController {
    pub async fn run(self) -> Result {
        let controller = Controller::open(self.name.as_ref())?;
        let name = &controller.name;
        ui::note(match Here::of(&controller)?.stop().await? {
            true => format!("Stopped controller \"{name}\"; its machines run on"),
            false => format!("Controller \"{name}\" is not running"),
        });
        Ok(())
    }
}
