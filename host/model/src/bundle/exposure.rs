//! `expose` and `exposed-endpoints`, to and from a model's records.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Application;
use crate::{EndpointName, firewall, spaces::Space, state::Exposure};

/// Who may reach one endpoint. With neither, anyone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct Sources {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub expose_to_cidrs: BTreeSet<IpNet>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expose_to_spaces: Vec<Space>,
}

impl Exposure {
    /// None stands for every endpoint.
    fn open(&mut self, endpoint: Option<EndpointName>, sources: &Sources) {
        let networks = match *sources == Sources::default() {
            true => firewall::ANYWHERE.into(),
            false => sources.expose_to_cidrs.iter().map(IpNet::trunc).collect(),
        };
        match &endpoint {
            Some(name) => drop(self.endpoints.insert(name.clone(), networks)),
            None => self.all = networks,
        }
        match sources.expose_to_spaces.is_empty() {
            true => self.to_space.remove(&endpoint),
            false => self.to_space.insert(endpoint),
        };
    }

    /// Whether `expose: true` says all of it.
    pub(super) fn is_plain(&self) -> bool {
        *self == Self { all: firewall::ANYWHERE.into(), ..Self::default() }
    }

    /// As `exposed-endpoints` has it, where `""` is every endpoint.
    pub(super) fn as_listed(&self) -> BTreeMap<String, Sources> {
        let mut listed = BTreeMap::<_, Sources>::new();
        let each = self.endpoints.iter().map(|(name, networks)| (name.to_string(), networks));
        for (name, networks) in each.chain([(String::new(), &self.all)]) {
            if !networks.is_empty() {
                listed.entry(name).or_default().expose_to_cidrs = networks.clone();
            }
        }
        for endpoint in &self.to_space {
            let name = endpoint.as_ref().map(ToString::to_string).unwrap_or_default();
            listed.entry(name).or_default().expose_to_spaces = vec![Space];
        }
        listed
    }
}

impl Application {
    /// A bare `expose: true` widens neither `exposed-endpoints` nor what is exposed already.
    pub(super) fn exposure_over(&self, mut exposure: Exposure) -> Exposure {
        for (name, given) in &self.exposed_endpoints {
            exposure.open(Some(name.clone()), &given.value);
        }
        match &self.all_exposed_to {
            Some(sources) => exposure.open(None, sources),
            None if self.expose && !exposure.is_exposed() => {
                exposure.open(None, &Sources::default())
            }
            None => {}
        }
        exposure
    }
}
