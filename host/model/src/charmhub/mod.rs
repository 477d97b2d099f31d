//! How a charm is named in a request, and what the name turns out to stand for.

mod channel;
mod package;

use std::str::FromStr;

pub use channel::{Channel, RISKS};
pub use package::{Carried, Kind, Package, Place, choose, not_released, preference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AppName, Arch, Base, Digest, Refusal, charm::Charm, resource::Resources, state::Application,
};

/// The one way in which a request names a charm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CharmSource {
    /// Uploaded as a blob.
    Archive(Digest),
    /// On Charmhub, or among what `airgap import` loaded.
    Store(StoreQuery),
}

/// What is left out is the model's or the store's to choose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StoreQuery {
    pub name: AppName,
    /// With a revision, it is where resources and later refreshes come from.
    pub channel: Option<Channel>,
    pub revision: Option<u32>,
    pub base: Option<Base>,
    pub arch: Option<Arch>,
}

impl StoreQuery {
    /// As in Juju, amd64 unless another is asked for.
    pub fn arch(&self) -> Arch {
        self.arch.unwrap_or(Arch::Amd64)
    }
}

impl From<AppName> for StoreQuery {
    fn from(name: AppName) -> Self {
        Self { name, channel: None, revision: None, base: None, arch: None }
    }
}

impl FromStr for StoreQuery {
    type Err = Refusal;

    /// Reads `[ch:][ARCH/][SERIES/]NAME[-REVISION]`, or the old store's
    /// `cs:[~USER/][SERIES/]NAME[-REVISION]`. Charmhub calls a user's charm `USER-NAME`, and did
    /// not keep the old store's revisions.
    fn from_str(text: &str) -> Result<Self, Refusal> {
        let invalid = || {
            Refusal::invalid(format!("{text:?} is not the name of a charm"))
                .hint("write a name on Charmhub, such as postgresql, or a path that starts with .")
        };
        let old = text.strip_prefix("cs:");
        let path = old.or(text.strip_prefix("ch:")).unwrap_or(text);
        let mut parts = path.rsplit('/');
        let last = parts.next().unwrap_or_default();
        let numbered = last.rsplit_once('-').and_then(|(name, n)| Some((name, n.parse().ok()?)));
        let mut name = numbered.map_or(last, |(name, _)| name).to_owned();
        let revision = numbered.map(|(_, revision)| revision).filter(|_| old.is_none());
        let (mut base, mut arch) = (None, None);
        for part in parts {
            match (part.strip_prefix('~'), Base::from_series(part)) {
                (Some(user), _) if old.is_some() => name = format!("{user}-{name}"),
                (_, Some(series)) => base = Some(series),
                _ if part == "bundle" => {}
                _ => arch = Some(part.parse().map_err(|_| invalid())?),
            }
        }
        Ok(Self { name: name.parse().map_err(|_| invalid())?, channel: None, revision, base, arch })
    }
}

/// What an application that came from the store follows there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// The store's own, which outlasts a change of name.
    pub id: String,
    /// With its track.
    pub channel: Channel,
    pub arch: Arch,
}

impl Application {
    /// Asks for the newest revision in its channel. None if its charm is a local one.
    pub fn store_query(&self) -> Option<StoreQuery> {
        let origin = self.origin.as_ref()?;
        Some(StoreQuery {
            name: self.charm.name.clone(),
            channel: Some(origin.channel.clone()),
            revision: None,
            base: Some(self.base.clone()),
            arch: Some(origin.arch),
        })
    }
}

/// One revision in the store, as it was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CharmRelease")]
pub struct Release {
    /// In the store, where it can differ from the name in the charm's metadata.
    pub name: AppName,
    pub revision: u32,
    /// What it was chosen for. None if it was asked for by revision alone.
    pub base: Option<Base>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Resolved {
    Charm(Box<ResolvedCharm>),
    Bundle(StoreBundle),
}

/// A charm whose archive the controller holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResolvedCharm {
    pub charm: Charm,
    pub archive: Digest,
    /// None for a local charm.
    pub release: Option<Release>,
    /// Those that the controller has been asked to fetch or was given, and so holds too.
    pub resources: Resources,
}

impl ResolvedCharm {
    pub fn local(charm: Charm, archive: Digest) -> Self {
        Self { charm, archive, release: None, resources: Resources::new() }
    }

    pub fn name(&self) -> &AppName {
        self.release.as_ref().map_or(&self.charm.name, |release| &release.name)
    }

    pub fn origin(&self) -> Option<Origin> {
        self.release.as_ref().map(|release| release.origin.clone())
    }

    /// Names this very charm, whatever is released meanwhile.
    pub fn pinned(&self) -> CharmSource {
        let Some(release) = self.release.clone() else { return CharmSource::Archive(self.archive) };
        CharmSource::Store(StoreQuery {
            name: release.name,
            channel: Some(release.origin.channel),
            revision: Some(release.revision),
            base: release.base,
            arch: Some(release.origin.arch),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoreBundle {
    pub name: AppName,
    pub revision: u32,
    pub channel: Channel,
    pub archive: Digest,
    /// Its `bundle.yaml`.
    pub yaml: String,
    /// The whole archive in base64, for the files that it names. None if it is too large.
    pub packed: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_in_every_form_that_bundles_use() {
        for (text, name, revision, base, arch) in [
            ("mysql", "mysql", None, None, None),
            ("ch:mysql-router", "mysql-router", None, None, None),
            ("ch:amd64/jammy/mysql-7", "mysql", Some(7), Some("ubuntu@22.04"), Some(Arch::Amd64)),
            ("cs:focal/mysql-58", "mysql", None, Some("ubuntu@20.04"), None),
            ("cs:~containers/etcd-9", "containers-etcd", None, None, None),
            ("cs:bundle/wiki-simple", "wiki-simple", None, None, None),
        ] {
            let query: StoreQuery = text.parse().unwrap();
            assert_eq!((query.name.as_str(), query.revision, query.arch), (name, revision, arch));
            assert_eq!(query.base.map(|base| base.to_string()).as_deref(), base);
        }
        for bad in ["", "ch:", "My", "dir/db", "db.charm", "local:db", "~me/db", "a?b", "/db"] {
            assert!(bad.parse::<StoreQuery>().is_err(), "{bad}");
        }
    }
}
