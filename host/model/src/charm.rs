//! What a charm says about itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AppName, Arch, Base, EndpointName, Refusal, ResourceName, config::OptionSpec,
    resource::ResourceSpec, wire::as_text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Charm {
    pub name: AppName,
    pub summary: String,
    pub subordinate: bool,
    /// Without the implicit `juju-info`.
    pub endpoints: BTreeMap<EndpointName, Endpoint>,
    pub extra_bindings: BTreeSet<EndpointName>,
    pub options: BTreeMap<String, OptionSpec>,
    #[serde(default)]
    pub actions: BTreeMap<crate::ActionName, crate::tasks::ActionSpec>,
    /// In the charm's order. Empty when it names none, and then it runs on any.
    pub bases: Vec<Base>,
    /// Empty when it runs on any.
    pub architectures: BTreeSet<Arch>,
    pub storage: BTreeMap<crate::StorageName, crate::storage::Spec>,
    pub resources: BTreeMap<ResourceName, ResourceSpec>,
    #[serde(default)]
    pub lxd_profile: crate::containers::LxdProfile,
    /// Why coven can never run it, such as being for Kubernetes or assuming a newer Juju.
    pub unmet_assumption: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Endpoint {
    pub role: Role,
    pub interface: String,
    pub scope: Scope,
    /// The most relations that it may be in.
    pub limit: Option<u32>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Provider,
    Requirer,
    Peer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    #[default]
    Global,
    Container,
}

impl Charm {
    /// The endpoints that it declares, and the implicit `juju-info`.
    pub fn all_endpoints(&self) -> BTreeMap<EndpointName, Endpoint> {
        let mut all = self.endpoints.clone();
        all.entry(EndpointName::juju_info()).or_insert_with(|| Endpoint {
            role: Role::Provider,
            interface: EndpointName::juju_info().to_string(),
            scope: Scope::Global,
            limit: None,
        });
        all
    }

    /// Every name that `network-get` answers for.
    pub fn bindings(&self) -> BTreeSet<EndpointName> {
        self.all_endpoints().into_keys().chain(self.extra_bindings.iter().cloned()).collect()
    }
}

/// Names a charm within a model, such as `local:db-0` or `ch:db-12`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CharmUrl {
    pub name: AppName,
    /// Whether it is from Charmhub, whose revision it then has.
    pub in_store: bool,
    pub revision: u32,
}

impl FromStr for CharmUrl {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parsed = || {
            let stored = text.strip_prefix("ch:");
            let (name, revision) = stored.or(text.strip_prefix("local:"))?.rsplit_once('-')?;
            Some(Self {
                name: name.parse().ok()?,
                in_store: stored.is_some(),
                revision: revision.parse().ok()?,
            })
        };
        parsed().ok_or_else(|| Refusal::invalid(format!("{text:?} is not a charm URL")))
    }
}

impl fmt::Display for CharmUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = if self.in_store { "ch" } else { "local" };
        write!(f, "{schema}:{}-{}", self.name, self.revision)
    }
}

as_text!(CharmUrl, "local:db-0");
