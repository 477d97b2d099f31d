//! Bundles: applications, machines and relations, described together.
//!
//! A bundle is checked by applying it to a copy of the model, with the commands that an operator
//! would run. So a dry run and the real one cannot disagree, and no rule is written twice.

mod application;
mod change;
mod charms;
mod deploy;
mod diff;
mod export;
mod exposure;
mod fault;
mod layout;
mod matching;
mod offers;
mod rights;
mod target;
mod units;

use std::{collections::BTreeMap, path::PathBuf};

pub use change::Change;
pub use deploy::{DeployBundle, Fetched, Outcome};
pub use diff::{Comparison, Diff, DiffBundle};
pub use export::{Export, ExportBundle};
pub use exposure::Sources;
pub use fault::{Faults, Place, Placed};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use target::{Host, MachineKey, MachineMap, Target};

use crate::{
    AppName, Base, Digest, EndpointName, OfferName, Refusal, ResourceName, StorageName, UserName,
    charm::CharmUrl,
    charmhub::{Channel, StoreQuery},
    commands::EndpointRef,
    constraints::Constraints,
    offers::{Access, OfferUrl},
    resource::Wanted,
    state::Data,
    storage::Directive,
};

const MAX_APPLICATIONS: usize = 1000;
const MAX_RELATIONS: usize = 5000;

/// What comes before the digest of a file that the controller holds.
pub const DIGEST_MARK: &str = "sha256:";

/// With its overlays merged and its includes read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Bundle {
    pub default_base: Option<Base>,
    pub applications: BTreeMap<AppName, Application>,
    pub machines: BTreeMap<MachineKey, Machine>,
    pub relations: Vec<Placed<[EndpointRef; 2]>>,
    /// The URL of each offer that it consumes.
    pub saas: BTreeMap<AppName, Placed<OfferUrl>>,
    /// Whether some of its machines or applications could not be read. Then what refers to one
    /// that is not here is no further fault.
    pub incomplete: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "BundleApplication")]
pub struct Application {
    pub place: Place,
    /// None only where a fault has been reported.
    pub charm: Option<Placed<CharmRef>>,
    pub channel: Option<Placed<Channel>>,
    pub revision: Option<Placed<u32>>,
    pub base: Option<Placed<Base>>,
    pub units: Option<Placed<u32>>,
    pub to: Vec<Placed<Target>>,
    /// Whether its units or their placement could not be read, so that they go unchecked.
    pub incomplete: bool,
    /// As they were written.
    pub options: BTreeMap<String, Placed<String>>,
    /// Options that have a null and no earlier value. They set nothing, but must exist.
    pub unset: BTreeMap<String, Place>,
    pub constraints: Option<Placed<Constraints>>,
    pub storage: BTreeMap<StorageName, Placed<Directive>>,
    /// The endpoints that it binds, each to the default space.
    pub bindings: BTreeMap<EndpointName, Place>,
    pub resources: BTreeMap<ResourceName, Placed<Supply>>,
    pub expose: bool,
    /// The sources that `exposed-endpoints` gives for `""`, which is every endpoint.
    pub all_exposed_to: Option<Sources>,
    pub exposed_endpoints: BTreeMap<EndpointName, Placed<Sources>>,
    /// Where it asks for trust, if it does.
    pub trust: Option<Place>,
    pub annotations: Data,
    pub offers: BTreeMap<OfferName, Placed<Offer>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CharmRef {
    /// The client turns this into an [`Self::Archive`].
    Path(PathBuf),
    /// One that the controller holds. An export writes it `local:NAME@sha256:DIGEST`.
    Archive(Digest),
    /// One that the model has, as Juju's exports write it: `local:NAME-REVISION`.
    InModel(CharmUrl),
    Store(StoreQuery),
}

/// Where a resource comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Supply {
    /// The client uploads it, once the bundle has been checked.
    File(PathBuf),
    Ready(Wanted),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "BundleMachine")]
pub struct Machine {
    pub place: Place,
    pub base: Option<Base>,
    pub constraints: Option<Placed<Constraints>>,
    pub annotations: Data,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "BundleOffer")]
pub struct Offer {
    pub endpoints: Vec<EndpointName>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub acl: BTreeMap<UserName, Access>,
}

impl Bundle {
    pub fn check_size(&self) -> Result<(), Refusal> {
        if self.applications.len() <= MAX_APPLICATIONS && self.relations.len() <= MAX_RELATIONS {
            return Ok(());
        }
        let limit = format!("{MAX_APPLICATIONS} applications or {MAX_RELATIONS} relations");
        let refusal = Refusal::invalid(format!("the bundle has more than {limit}"));
        Err(refusal.hint("split it into several"))
    }

    /// Its own base, else the one in its charm's name, else the bundle's.
    fn base_of<'a>(&'a self, app: &'a Application) -> Option<&'a Base> {
        let in_name = match app.charm.as_ref().map(|charm| &charm.value) {
            Some(CharmRef::Store(query)) => query.base.as_ref(),
            _ => None,
        };
        app.base.as_ref().map(|base| &base.value).or(in_name).or(self.default_base.as_ref())
    }

    fn no_application(&self, name: &AppName) -> Refusal {
        Refusal::invalid(format!("the bundle has no application \"{name}\""))
            .hint("add it under \"applications\"")
            .suggest(name.as_str(), self.applications.keys())
    }
}

impl Application {
    fn unit_count(&self) -> u32 {
        self.units.as_ref().map_or(0, |units| units.value)
    }

    /// What it asks of the store, if its charm comes from there.
    fn store_query(&self) -> Option<StoreQuery> {
        let CharmRef::Store(query) = &self.charm.as_ref()?.value else { return None };
        Some(StoreQuery {
            channel: self.channel.as_ref().map(|channel| channel.value.clone()),
            revision: self.revision.as_ref().map(|revision| revision.value).or(query.revision),
            ..query.clone()
        })
    }
}
