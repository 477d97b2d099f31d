//! What the store sends. It leaves out, or gives as null, whatever it has no value for.

use coven_model::{Arch, Base, Digest, charmhub::Kind, resource::ResourceKind};
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

pub fn or_default<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(from).map(Option::unwrap_or_default)
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Errors {
    pub error_list: Option<Vec<Error>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Error {
    #[serde(deserialize_with = "or_default")]
    pub code: String,
    #[serde(deserialize_with = "or_default")]
    pub message: String,
    #[serde(deserialize_with = "or_default")]
    pub extra: Alternatives,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Alternatives {
    #[serde(deserialize_with = "or_default")]
    pub default_bases: Vec<Platform>,
    #[serde(deserialize_with = "or_default")]
    pub releases: Vec<Alternative>,
}

#[derive(Deserialize)]
pub struct Alternative {
    pub base: Option<Platform>,
    pub channel: String,
}

/// A base with an architecture, which the store calls a base. Any part may be `all`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Platform {
    pub name: String,
    pub channel: String,
    pub architecture: String,
}

impl Platform {
    /// With no base, the store answers with those that it has.
    pub(crate) fn asking(base: Option<&Base>, arch: Arch) -> Self {
        let (name, channel) = base.map_or(("NA", "NA"), |base| (base.name(), base.channel()));
        Self { name: name.into(), channel: channel.into(), architecture: arch.to_string() }
    }

    pub fn base(&self) -> Option<Base> {
        let base = format!("{}@{}", self.name, self.channel).parse().ok();
        base.filter(|_| self.name != "all" && self.channel != "all")
    }

    pub fn runs_on(&self, arch: Arch) -> bool {
        self.architecture == "all" || self.architecture == arch.as_str()
    }
}

#[derive(Deserialize)]
pub struct Results<T> {
    pub results: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Outcome {
    pub instance_key: String,
    pub effective_channel: Option<String>,
    pub charm: Option<Entity>,
    pub error: Option<Error>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Entity {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub id: String,
    pub revision: u32,
    pub download: Link,
    #[serde(default, deserialize_with = "or_default")]
    pub bases: Vec<Option<Platform>>,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata_yaml: String,
    #[serde(default, deserialize_with = "or_default")]
    pub resources: Vec<StoreResource>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Link {
    pub url: Url,
    pub size: u64,
    #[serde(rename = "hash-sha-256")]
    pub digest: Digest,
}

#[derive(Clone, Debug, Deserialize)]
pub struct StoreResource {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ResourceKind,
    pub revision: u32,
    #[serde(default, deserialize_with = "or_default")]
    pub filename: String,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
    pub download: Link,
}

#[derive(Deserialize)]
pub struct Revisions {
    pub revisions: Vec<StoreResource>,
}
