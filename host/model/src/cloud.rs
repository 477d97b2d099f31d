//! Clouds and credentials, as operators define them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CloudType, Refusal, Secret, config::Settings, text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Cloud {
    #[serde(rename = "type")]
    pub kind: CloudType,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub auth_types: Vec<String>,
    #[serde(default)]
    pub endpoints: Endpoints,
    /// The first is the default.
    #[serde(default)]
    pub regions: Vec<Region>,
    /// In PEM.
    #[serde(default)]
    pub ca_certificates: Vec<String>,
    #[serde(default)]
    pub skip_tls_verify: bool,
    /// Defaults for the config of its models.
    #[serde(default)]
    pub config: Settings,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Endpoints {
    /// An `http`, `https` or `unix` URL.
    pub api: Option<String>,
    pub identity: Option<String>,
    pub storage: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Region {
    pub name: String,
    /// Each overrides the cloud's.
    #[serde(default)]
    pub endpoints: Endpoints,
    #[serde(default)]
    pub config: Settings,
}

impl Cloud {
    pub fn new(kind: CloudType) -> Self {
        Self {
            kind,
            description: String::new(),
            auth_types: Vec::new(),
            endpoints: Endpoints::default(),
            regions: Vec::new(),
            ca_certificates: Vec::new(),
            skip_tls_verify: false,
            config: Settings::new(),
        }
    }

    /// The region of that name, or else the default one, if the cloud has any.
    pub fn region(&self, name: Option<&str>) -> Result<Option<&Region>, Refusal> {
        let Some(name) = name else { return Ok(self.regions.first()) };
        let names = || self.regions.iter().map(|region| &region.name);
        let found = self.regions.iter().find(|region| region.name == name);
        found.map(Some).ok_or_else(|| {
            let hint = match self.regions.is_empty() {
                true => "the cloud has no regions".to_owned(),
                false => format!("the cloud has {}", text::list(names())),
            };
            Refusal::not_found(format!("region {name:?}")).hint(hint).suggest(name, names())
        })
    }

    /// The endpoints that hold in a region.
    pub fn endpoints_in(&self, region: Option<&Region>) -> Endpoints {
        let own = region.map(|region| region.endpoints.clone()).unwrap_or_default();
        Endpoints {
            api: own.api.or_else(|| self.endpoints.api.clone()),
            identity: own.identity.or_else(|| self.endpoints.identity.clone()),
            storage: own.storage.or_else(|| self.endpoints.storage.clone()),
        }
    }
}

/// Only a plugin's manifest knows which attributes are secret, so all are kept as if they were.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Credential {
    pub auth_type: String,
    pub attributes: BTreeMap<String, Secret>,
}

impl Credential {
    /// For a cloud that asks for none.
    pub fn empty() -> Self {
        Self { auth_type: "empty".into(), attributes: BTreeMap::new() }
    }
}
