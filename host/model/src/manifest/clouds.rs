//! The clouds that a plugin knows, and what it asks about others.

use std::{path::PathBuf, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{HostPattern, Manifest};
use crate::{
    CloudName, Refusal,
    cloud::{Cloud, Endpoints, Region},
    config::Settings,
};

/// The questions of `add-cloud`. One that is absent is not asked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Prompts {
    pub endpoint: Option<String>,
    pub identity_endpoint: Option<String>,
    /// Asks for the name of each region.
    pub regions: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct KnownCloud {
    pub name: CloudName,
    #[serde(default)]
    pub description: String,
    /// May hold `{region}`, for the name of each region.
    pub endpoint: Option<String>,
    pub identity_endpoint: Option<String>,
    /// In place of an endpoint: `unix` URLs, of which the first that exists is used.
    #[serde(default)]
    pub sockets: Vec<String>,
    /// All of the plugin's, if none is listed.
    #[serde(default)]
    pub auth_types: Vec<String>,
    /// In addition to the plugin's.
    #[serde(default)]
    pub extra_hosts: Vec<HostPattern>,
    #[serde(default)]
    pub regions: Vec<KnownRegion>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a region is a name, or a table with a name and an endpoint"
)]
pub enum KnownRegion {
    Name(String),
    Placed { name: String, endpoint: String },
}

impl KnownCloud {
    pub fn to_cloud(&self, manifest: &Manifest) -> Cloud {
        let auth_types = match self.auth_types.is_empty() {
            true => manifest.auth_types().map(String::from).collect(),
            false => self.auth_types.clone(),
        };
        let api = self.endpoint.clone().filter(|url| !url.contains("{region}"));
        Cloud {
            description: self.description.clone(),
            auth_types,
            endpoints: Endpoints { api, identity: self.identity_endpoint.clone(), storage: None },
            regions: self.regions().collect(),
            ..Cloud::new(manifest.cloud_type.clone())
        }
    }

    fn regions(&self) -> impl Iterator<Item = Region> {
        let pattern = self.endpoint.as_ref().filter(|url| url.contains("{region}"));
        self.regions.iter().map(move |region| {
            let (name, api) = match region {
                KnownRegion::Name(name) => (name, pattern.map(|url| url.replace("{region}", name))),
                KnownRegion::Placed { name, endpoint } => (name, Some(endpoint.clone())),
            };
            let endpoints = Endpoints { api, ..Endpoints::default() };
            Region { name: name.clone(), endpoints, config: Settings::new() }
        })
    }

    pub(super) fn is_at(&self, endpoint: Option<&str>) -> bool {
        let Some(endpoint) = endpoint else { return !self.sockets.is_empty() };
        let same = |own: &str| own.trim_end_matches('/') == endpoint.trim_end_matches('/');
        self.endpoint.iter().chain(&self.sockets).any(|own| same(own))
            || self.regions().filter_map(|region| region.endpoints.api).any(|own| same(&own))
    }

    pub(super) fn validate(&self) -> Result<(), Refusal> {
        if self.endpoint.is_some() && !self.sockets.is_empty() {
            return Err(Refusal::invalid("give an endpoint or sockets, not both"));
        }
        self.sockets.iter().try_for_each(|socket| match socket.parse()? {
            Endpoint::Unix(_) => Ok(()),
            Endpoint::Http(_) => Err(Refusal::invalid(format!("{socket:?} is not a unix URL"))),
        })
    }
}

/// Where a cloud's API listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Http(Url),
    Unix(PathBuf),
}

impl FromStr for Endpoint {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let text = text.trim();
        if let Some(path) = text.strip_prefix("unix://").filter(|path| path.starts_with('/')) {
            return Ok(Self::Unix(path.into()));
        }
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        match url {
            Some(url) if !url.username().is_empty() || url.password().is_some() => {
                Err(Refusal::invalid("an endpoint may not hold a user name or password")
                    .hint("put them in a credential"))
            }
            Some(url) if url.query().is_none() && url.fragment().is_none() => Ok(Self::Http(url)),
            _ => Err(Refusal::invalid(format!("{text:?} is not a valid endpoint"))
                .hint("write it like https://host:port/path or unix:///path/to.sock")),
        }
    }
}

pub(super) fn check_endpoints(endpoints: &Endpoints, api_optional: bool) -> Result<(), Refusal> {
    if endpoints.api.is_none() && !api_optional {
        return Err(Refusal::invalid("there is no endpoint").hint("give the URL of the API"));
    }
    let all = [&endpoints.api, &endpoints.identity, &endpoints.storage];
    all.into_iter().flatten().try_for_each(|url| url.parse::<Endpoint>().map(drop))
}

pub(super) fn check_region_name(name: &str) -> Result<(), Refusal> {
    let valid =
        (1..=100).contains(&name.len()) && !name.contains('/') && !name.contains(char::is_control);
    valid.then_some(()).ok_or_else(|| {
        Refusal::invalid(format!("{name:?} is not a valid region name"))
            .hint("use up to 100 characters, with no slash")
    })
}
