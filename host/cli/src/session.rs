//! Chooses the controller and the model that a command acts on, and makes calls to them.

use std::{env, fmt, path::Path, str::FromStr};

use clap::Args;
use coven_api::{
    Call, ModelCall,
    calls::{ListModels, ModelSummary},
    client::{self, Client, Endpoint},
};
use coven_model::{ControllerName, Digest, ModelName, ModelUuid, Refusal, Secret, UserName, text};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    files::{Account, Controllers},
    moved,
};

/// Reads `COVEN_NAME`, or else Juju's `JUJU_NAME`, and gives the one that it read.
pub fn variable<T: FromStr<Err = Refusal>>(name: &str) -> Result<Option<(String, T)>, Refusal> {
    let set = ["COVEN", "JUJU"].into_iter().find_map(|prefix| {
        let name = format!("{prefix}_{name}");
        let value = env::var(&name).ok().filter(|value| !value.trim().is_empty())?;
        Some((name, value))
    });
    let Some((name, value)) = set else { return Ok(None) };
    let value = value.trim().parse().map_err(|refusal: Refusal| refusal.at(format!("${name}")))?;
    Ok(Some((name, value)))
}

/// The flag of a command that acts on a controller.
#[derive(Args, Default)]
#[command(about = None, long_about = None)]
pub struct ControllerFlag {
    /// The controller to act on [default: $COVEN_CONTROLLER, or the current one]
    #[arg(short, long, value_name = "NAME")]
    pub controller: Option<ControllerName>,
}

impl ControllerFlag {
    pub fn open(&self) -> Result<Controller> {
        Controller::open(self.controller.as_ref())
    }
}

/// A client that is as patient as the environment says.
pub fn client(endpoint: &Endpoint, token: &Secret) -> Result<Client> {
    let client = Client::new(endpoint, token)?;
    let Ok(patience) = env::var("COVEN_TIMEOUT") else { return Ok(client) };
    let patience = text::duration(&patience).map_err(|why| why.at("$COVEN_TIMEOUT"))?;
    Ok(client.with_patience(patience.unsigned_abs()))
}

/// A controller that this user knows. Nothing is dialled until the first call.
#[derive(Clone)]
pub struct Controller {
    pub name: ControllerName,
    pub account: Account,
    pub client: Client,
}

impl Controller {
    /// The controller that commands act on when they name none.
    pub fn current(known: &Controllers) -> Result<Option<ControllerName>, Refusal> {
        let of_model = variable::<ModelRef>("MODEL")?.and_then(|(_, model)| model.controller);
        let named = variable("CONTROLLER")?.map(|(_, name)| name);
        Ok(of_model.or(named).or_else(|| known.current.clone()))
    }

    pub fn open(name: Option<&ControllerName>) -> Result<Self> {
        let known = Controllers::load()?;
        let name = match name {
            Some(name) => name.clone(),
            None => Self::current(&known)?.ok_or_else(|| match known.controllers.is_empty() {
                true => Refusal::conflict("there is no controller")
                    .hint("make one with `coven bootstrap dev`"),
                false => Refusal::conflict("no controller is selected")
                    .hint("choose one from `coven controllers` with `coven switch NAME`"),
            })?,
        };
        let account = known.get(&name)?.clone();
        Self::new(name, account)
    }

    pub fn new(name: ControllerName, account: Account) -> Result<Self> {
        let client = client(&account.endpoint, &account.token)?;
        Ok(Self { name, account, client })
    }

    pub async fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        let reply = self.client.call(call).await;
        self.learn_nodes();
        reply.map_err(|error| self.explain(error))
    }

    /// Sends a file, and tells `sent` how many bytes have gone.
    pub async fn upload(
        &self,
        digest: &Digest,
        file: &Path,
        sent: impl FnMut(u64) + Send + 'static,
    ) -> Result {
        self.client.upload(digest, file, sent).await.map_err(|error| self.explain(error))
    }

    /// A client whose files cannot be written goes on with the addresses that it has.
    fn learn_nodes(&self) {
        let nodes = self.client.take_nodes().filter(|nodes| *nodes != self.account.nodes);
        let Some(nodes) = nodes else { return };
        let _ = Controllers::update(|known| {
            let account = known.controllers.get_mut(&self.name);
            let account = account.filter(|account| account.uuid == self.account.uuid);
            account.into_iter().for_each(|account| account.learn_nodes(&nodes));
            Ok(())
        });
    }

    /// The same login, at only some addresses.
    pub fn at(&self, addresses: Vec<String>) -> Result<Self> {
        let endpoint = Endpoint { addresses, ..self.account.endpoint.clone() };
        Ok(Self { client: client(&endpoint, &self.account.token)?, ..self.clone() })
    }

    /// Adds what to do about a call that failed.
    pub fn explain(&self, error: client::Error) -> Error {
        let name = &self.name;
        let hint = match &error {
            client::Error::Refused(Refusal { moved: Some(to), .. }) => moved::hint(to, "MODEL"),
            client::Error::Refused(_) => return error.into(),
            client::Error::Unanswered(_) => {
                "once the controller is back, see whether the change was made before you repeat it"
                    .to_owned()
            }
            client::Error::Unreachable(_) if self.account.here => {
                format!("if it is not running, start it with `coven start-controller {name}`")
            }
            client::Error::Unreachable(_) => {
                format!("check that controller \"{name}\" is running, and your network to it")
            }
        };
        Refusal::from(error).hint(hint).into()
    }

    /// Finds a model of this controller, or else its current one.
    pub async fn model(&self, wanted: Option<&ModelId>) -> Result<Model> {
        let current = self.account.current_model.clone().map(ModelId::from);
        let wanted = wanted.or(current.as_ref()).ok_or_else(|| {
            Refusal::conflict(format!("no model is selected on controller \"{}\"", self.name))
                .hint("make one with `coven add-model NAME`, or choose one with `coven switch`")
        })?;
        let mut models = self.call(&ListModels {}).await?;
        let user = &self.account.user;
        let found = models.iter().position(|it| wanted.names(it.uuid, &it.owner, &it.name, user));
        let Some(found) = found else {
            if let Some(moved) = self.trace(wanted).await {
                return Err(moved.into());
            }
            let typed = wanted.to_string();
            let bare = typed.rsplit('/').next().unwrap_or_default();
            let close = text::closest(bare, models.iter().map(|it| &it.name));
            let hint = match models.iter().find(|it| Some(&it.name) == close) {
                Some(it) => format!("did you mean {:?}?", QualifiedName::from(it).as_seen_by(user)),
                None => "`coven models` lists the models".to_owned(),
            };
            let missing = Refusal::not_found(format!("model \"{}:{typed}\"", self.name));
            return Err(missing.hint(hint).into());
        };
        Ok(Model { controller: self.clone(), summary: models.swap_remove(found) })
    }
}

/// The flag of a command that acts on a model.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct ModelFlag {
    /// The model to act on, as [CONTROLLER:][OWNER/]NAME or a UUID
    /// [default: $COVEN_MODEL, $JUJU_MODEL, or the current one]
    #[arg(short, long)]
    pub model: Option<ModelRef>,
}

impl ModelFlag {
    pub async fn open(&self) -> Result<Model> {
        Model::open(self.model.as_ref()).await
    }
}

/// A model that exists, as it was when the command began.
#[derive(Clone)]
pub struct Model {
    pub controller: Controller,
    pub summary: ModelSummary,
}

impl Model {
    pub async fn open(wanted: Option<&ModelRef>) -> Result<Self> {
        let wanted = match wanted {
            Some(wanted) => wanted.clone(),
            None => variable("MODEL")?.map(|(_, model)| model).unwrap_or_default(),
        };
        Controller::open(wanted.controller.as_ref())?.model(wanted.model.as_ref()).await
    }

    pub async fn call<C: ModelCall>(&self, call: &C) -> Result<C::Reply> {
        let reply = self.controller.client.model_call(self.summary.uuid, call).await;
        reply.map_err(|error| self.controller.explain(error))
    }
}

/// A model as the user names it. `CONTROLLER:` alone is that controller's current model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelRef {
    pub controller: Option<ControllerName>,
    pub model: Option<ModelId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ModelId {
    Uuid(ModelUuid),
    Name(Option<UserName>, ModelName),
}

impl FromStr for ModelRef {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let (controller, rest) = match text.split_once(':') {
            Some((controller, rest)) => (Some(controller.parse()?), rest),
            None => (None, text),
        };
        let model = match (rest.split_once('/'), rest.parse()) {
            _ if rest.is_empty() && controller.is_some() => None,
            (Some((owner, name)), _) => Some(ModelId::Name(Some(owner.parse()?), name.parse()?)),
            // Without hyphens, 32 hexadecimal digits are a name.
            (None, Ok(uuid)) if rest.contains('-') => Some(ModelId::Uuid(uuid)),
            (None, _) => Some(ModelId::Name(None, rest.parse()?)),
        };
        Ok(Self { controller, model })
    }
}

impl ModelId {
    /// Whether `user` means this model by it.
    pub fn names(
        &self,
        uuid: ModelUuid,
        owner: &UserName,
        name: &ModelName,
        user: &UserName,
    ) -> bool {
        match self {
            Self::Uuid(wanted) => *wanted == uuid,
            Self::Name(of, wanted) => wanted == name && of.as_ref().unwrap_or(user) == owner,
        }
    }
}

impl fmt::Display for ModelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uuid(uuid) => uuid.fmt(f),
            Self::Name(Some(owner), name) => write!(f, "{owner}/{name}"),
            Self::Name(None, name) => name.fmt(f),
        }
    }
}

/// Written `owner/name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QualifiedName {
    pub owner: UserName,
    pub name: ModelName,
}

impl QualifiedName {
    /// Without the owner, if that is `user`.
    pub fn as_seen_by(&self, user: &UserName) -> String {
        if self.owner == *user { self.name.to_string() } else { self.to_string() }
    }
}

impl From<&ModelSummary> for QualifiedName {
    fn from(model: &ModelSummary) -> Self {
        Self { owner: model.owner.clone(), name: model.name.clone() }
    }
}

impl From<QualifiedName> for ModelId {
    fn from(model: QualifiedName) -> Self {
        Self::Name(Some(model.owner), model.name)
    }
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_named_in_any_of_jujus_ways() {
        let uuid = "0e6f1b9c-3f0a-4c5e-9d57-2b1f5a7c8e90";
        for (text, controller, model) in [
            ("m", None, Some("m")),
            ("c:m", Some("c"), Some("m")),
            ("c:bob/m", Some("c"), Some("bob/m")),
            ("c:", Some("c"), None),
            (uuid, None, Some(uuid)),
        ] {
            let read: ModelRef = text.parse().unwrap();
            assert_eq!(read.controller.as_ref().map(ControllerName::as_str), controller);
            assert_eq!(read.model.map(|model| model.to_string()).as_deref(), model);
        }
        for bad in ["", ":m", "c:d:m", "a/b/c", "/m", "M"] {
            assert!(bad.parse::<ModelRef>().is_err(), "{bad}");
        }
    }
}
