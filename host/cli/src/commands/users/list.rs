use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{self, ListUsers, ShowController, UserDetails};
use coven_model::{CloudName, ControllerName, Timestamp, UserName, access::CloudAccess};
use serde::Serialize;

use crate::{
    error::Result,
    session::ControllerFlag,
    ui::{Document, Listing, Table},
};

fn date(at: Timestamp) -> String {
    at.strftime("%F").to_string()
}

/// Juju's name for it. It is the day of the last login, in UTC.
pub fn last_connection(login: Option<Timestamp>) -> String {
    login.map_or_else(|| "never connected".into(), date)
}

/// A user, as Juju describes one.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Description {
    user_name: UserName,
    #[serde(skip_serializing_if = "String::is_empty")]
    display_name: String,
    access: String,
    date_created: String,
    last_connection: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    disabled: bool,
    has_password: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    clouds: BTreeMap<CloudName, CloudAccess>,
}

impl From<UserDetails> for Description {
    fn from(user: UserDetails) -> Self {
        Self {
            user_name: user.name,
            display_name: user.display_name,
            access: user.access.map_or_else(|| "none".into(), |level| level.to_string()),
            date_created: date(user.created),
            last_connection: last_connection(user.last_login),
            disabled: user.disabled,
            has_password: user.has_password,
            clouds: user.clouds,
        }
    }
}

/// List a controller's users. Only a superuser sees others than themselves
#[derive(Args)]
#[command(alias = "list-users", after_help = "Examples:\n  coven users\n  coven users --all")]
pub struct Users {
    /// Include those who are disabled
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Users {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        let users = controller.call(&ListUsers {}).await?.into_iter();
        let users: Vec<_> =
            users.filter(|user| self.all || !user.disabled).map(Description::from).collect();
        self.output.show(&users, || {
            let mut table =
                Table::new(&["Name", "Display name", "Access", "Date created", "Last login"]);
            for user in &users {
                let mark = if user.user_name == controller.account.user { "*" } else { "" };
                let disabled = if user.disabled { " (disabled)" } else { "" };
                table.row([
                    format!("{}{mark}", user.user_name).into(),
                    (&user.display_name).into(),
                    format!("{}{disabled}", user.access).into(),
                    (&user.date_created).into(),
                    (&user.last_connection).into(),
                ]);
            }
            format!("Controller: {}\n\n{table}", controller.name)
        })
    }
}

/// Describe a user
#[derive(Args)]
#[command(after_help = "Examples:\n  coven show-user\n  coven show-user bob --format json")]
pub struct ShowUser {
    /// The user [default: you]
    user: Option<UserName>,
    #[command(flatten)]
    output: Document,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl ShowUser {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        let user = self.user.unwrap_or_else(|| controller.account.user.clone());
        self.output.show(&Description::from(controller.call(&calls::ShowUser { user }).await?))
    }
}

/// Say which controller and model are current, and who the controller takes you for
#[derive(Args)]
#[command(after_help = "Example:\n  coven whoami")]
pub struct Whoami {
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

#[derive(Serialize)]
struct Identity<'a> {
    controller: &'a ControllerName,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    user: UserName,
}

impl Whoami {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        let user = controller.call(&ShowController {}).await?.user;
        let model = controller.account.current_model.as_ref().map(|model| model.as_seen_by(&user));
        let me = Identity { controller: &controller.name, model, user };
        self.output.show(&me, || {
            let model = me.model.as_deref().unwrap_or("<no-current-model>");
            format!(
                "Controller:  {}\nModel:       {model}\nUser:        {}\n",
                me.controller, me.user
            )
        })
    }
}
