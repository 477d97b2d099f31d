//! What the store says about its charms and bundles, for people to read.

use coven_model::{AppName, Refusal, charmhub::Kind};
use serde::Deserialize;

use crate::{
    Charmhub,
    wire::{Platform, Results, or_default},
};

const FIND_FIELDS: &str = "result.publisher.display-name,result.summary,result.store-url,\
    default-release.revision.bases.architecture,default-release.revision.bases.name,\
    default-release.revision.bases.channel,default-release.revision.version";

const INFO_FIELDS: &str = "result.categories.name,result.contains-charms.name,result.description,\
    default-release.revision.config-yaml,default-release.revision.metadata-yaml,\
    channel-map.channel.track,channel-map.channel.risk,channel-map.channel.released-at,\
    channel-map.revision.bases.architecture,channel-map.revision.bases.name,\
    channel-map.revision.bases.channel,channel-map.revision.download.size,\
    channel-map.revision.revision,channel-map.revision.version";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Entry {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub id: String,
    pub name: String,
    #[serde(rename = "result", default, deserialize_with = "or_default")]
    pub about: About,
    #[serde(default, deserialize_with = "or_default")]
    pub default_release: Released,
    /// A revision is here once for each base of each channel that it is in.
    #[serde(default, deserialize_with = "or_default")]
    pub channel_map: Vec<Released>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct About {
    #[serde(deserialize_with = "or_default")]
    pub publisher: Publisher,
    #[serde(deserialize_with = "or_default")]
    pub summary: String,
    #[serde(deserialize_with = "or_default")]
    pub description: String,
    #[serde(deserialize_with = "or_default")]
    pub store_url: String,
    #[serde(deserialize_with = "or_default")]
    pub categories: Vec<Named>,
    #[serde(deserialize_with = "or_default")]
    pub contains_charms: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Publisher {
    #[serde(deserialize_with = "or_default")]
    pub display_name: String,
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Released {
    pub channel: Slot,
    pub revision: Revision,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Slot {
    pub track: String,
    pub risk: String,
    #[serde(deserialize_with = "or_default")]
    pub released_at: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Revision {
    pub revision: u32,
    #[serde(deserialize_with = "or_default")]
    pub version: String,
    pub download: Size,
    #[serde(deserialize_with = "or_default")]
    bases: Vec<Option<Platform>>,
    #[serde(deserialize_with = "or_default")]
    pub metadata_yaml: String,
    #[serde(deserialize_with = "or_default")]
    pub config_yaml: String,
}

impl Revision {
    pub fn platforms(&self) -> impl Iterator<Item = &Platform> {
        self.bases.iter().flatten()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Size {
    pub size: u64,
}

pub struct Search {
    pub words: String,
    pub category: Option<String>,
    pub channel: Option<String>,
    pub kind: Option<String>,
    pub publisher: Option<String>,
}

impl Charmhub {
    /// With a channel, the default release is that channel's.
    pub async fn info(&self, name: &AppName, channel: Option<String>) -> Result<Entry, Refusal> {
        let mut url = self.url(&["info", name.as_str()]);
        url.query_pairs_mut()
            .append_pair("fields", &format!("{FIND_FIELDS},{INFO_FIELDS}"))
            .extend_pairs(channel.map(|channel| ("channel", channel)));
        self.call(&url, None).await?.map_err(|error| self.refused(Some(name), &error))
    }

    pub async fn find(&self, search: Search) -> Result<Vec<Entry>, Refusal> {
        let Search { words, category, channel, kind, publisher } = search;
        let filters = [
            ("category", category),
            ("channel", channel),
            ("type", kind),
            ("publisher", publisher),
        ];
        let mut url = self.url(&["find"]);
        url.query_pairs_mut()
            .append_pair("q", &words)
            .append_pair("fields", FIND_FIELDS)
            .extend_pairs(filters.into_iter().filter_map(|(key, value)| Some((key, value?))));
        let found = self.call::<Results<Entry>>(&url, None).await?;
        found.map(|found| found.results).map_err(|error| self.refused(None, &error))
    }
}
