//! What a bundle does to a model. No option's value is here, since it may be a secret.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MachineKey;
use crate::{
    AppName, Base, MachineId, OfferName, ResourceName, StorageName, UnitName, UserName,
    charm::CharmUrl,
    constraints::Constraints,
    offers::{Access, OfferUrl},
    state::Entity,
    text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Change {
    Deploy { application: AppName, charm: CharmUrl, base: Base },
    Refresh { application: AppName, charm: CharmUrl },
    Configure { application: AppName, options: Vec<String> },
    Constrain { application: AppName, constraints: Constraints },
    Provide { application: AppName, storage: StorageName },
    Attach { application: AppName, resource: ResourceName },
    Expose(AppName),
    Trust(AppName),
    Annotate(Entity),
    AddMachine { machine: MachineId, key: MachineKey },
    AddUnit { unit: UnitName, machine: MachineId, is_new: bool },
    Consume { name: AppName, url: OfferUrl },
    Offer { application: AppName, name: OfferName },
    Grant { offer: OfferName, user: UserName, level: Access },
    Relate(String),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deploy { application, charm, base } => {
                write!(f, "deploy application {application} from {charm} on {base}")
            }
            Self::Refresh { application, charm } => write!(f, "refresh {application} to {charm}"),
            Self::Configure { application, options } => {
                write!(f, "set options of {application}: {}", text::list(options))
            }
            Self::Constrain { application, constraints } => {
                write!(f, "set constraints of {application} to \"{constraints}\"")
            }
            Self::Provide { application, storage } => {
                write!(f, "set storage {storage} for new units of {application}")
            }
            Self::Attach { application, resource } => {
                write!(f, "attach resource {resource} to {application}")
            }
            Self::Expose(application) => write!(f, "expose {application}"),
            Self::Trust(application) => {
                write!(f, "trust {application} with the cloud's credential")
            }
            Self::Annotate(Entity::Machine(id)) => write!(f, "set annotations of machine {id}"),
            Self::Annotate(entity) => write!(f, "set annotations of {entity}"),
            Self::AddMachine { machine, key } if *machine == MachineId::new(key.0) => {
                write!(f, "add new machine {machine}")
            }
            Self::AddMachine { machine, key } => {
                write!(f, "add new machine {machine} (bundle machine {key})")
            }
            Self::AddUnit { unit, machine, is_new } => {
                let new = if *is_new { "new " } else { "" };
                let kind = if machine.host().is_some() { "container" } else { "machine" };
                write!(f, "add unit {unit} to {new}{kind} {machine}")
            }
            Self::Consume { name, url } => write!(f, "consume offer {url} as {name}"),
            Self::Offer { application, name } => write!(f, "offer {application} as {name}"),
            Self::Grant { offer, user, level } => {
                write!(f, "grant {user} {level} access to offer {offer}")
            }
            Self::Relate(relation) => write!(f, "add relation {relation}"),
        }
    }
}
