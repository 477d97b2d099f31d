//! Which release of which plugin serves each type of cloud.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fingerprint, Registry};
use crate::{CloudName, CloudType, Digest, Refusal, manifest::Manifest, text};

/// How many releases of one plugin are kept, the one in use included.
const KEPT: usize = 5;

/// What a release's right to run rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "PluginStanding")]
pub enum Standing {
    BuiltIn,
    Signed,
    /// It was added with `--allow-unsigned`.
    Waived,
}

/// One file of a plugin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "PluginRelease")]
pub struct Release {
    pub name: String,
    pub version: semver::Version,
    pub cloud_type: CloudType,
    /// Also the name of its blob, unless it is built in.
    pub digest: Digest,
    /// The keys whose signatures were verified, whether or not they are trusted.
    pub signers: BTreeSet<Fingerprint>,
    /// The text of the files that held them, for a controller that a model moves to.
    #[serde(default)]
    pub signatures: BTreeSet<String>,
    pub standing: Standing,
}

impl Release {
    pub fn new(manifest: &Manifest, digest: Digest, standing: Standing) -> Self {
        Self {
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            cloud_type: manifest.cloud_type.clone(),
            digest,
            signers: BTreeSet::new(),
            signatures: BTreeSet::new(),
            standing,
        }
    }

    /// A release that someone wants to add.
    pub fn offered(
        manifest: &Manifest,
        digest: Digest,
        signers: BTreeSet<Fingerprint>,
        signatures: &str,
        allow_unsigned: bool,
    ) -> Self {
        let standing = if allow_unsigned { Standing::Waived } else { Standing::Signed };
        let signatures = BTreeSet::from_iter((!signers.is_empty()).then(|| signatures.to_owned()));
        Self { signers, signatures, ..Self::new(manifest, digest, standing) }
    }

    /// From another offer of the same file.
    pub fn take_signatures(&mut self, other: &Self) {
        self.signers.extend(other.signers.iter().cloned());
        self.signatures.extend(other.signatures.iter().cloned());
    }

    fn may_replace(&self, old: &Self) -> Result<(), Refusal> {
        if self.name != old.name {
            let kind = &old.cloud_type;
            return Err(Refusal::conflict(format!("clouds of type \"{kind}\" have {old} already"))
                .hint(
                    "an upgrade keeps the plugin's name, and another plugin needs its own type",
                ));
        }
        // A site may sign its own build of a built-in plugin, and an author rebuilds many times.
        let may_repeat = old.standing == Standing::BuiltIn
            || (old.standing, self.standing) == (Standing::Waived, Standing::Waived);
        if self.version > old.version || (self.version == old.version && may_repeat) {
            return Ok(());
        }
        Err(Refusal::conflict(format!("{self} is not newer than {}, which is in use", old.version))
            .hint(format!("raise its version, or use `coven plugin rollback {}`", old.name)))
    }
}

/// As in `plugin "acme" 1.2.0`.
impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "plugin {:?} {}", self.name, self.version)
    }
}

/// Each of these takes the releases that are `built_in`, which serve where none was added.
impl Registry {
    /// The release in use for each type of cloud, even if it may not run.
    pub fn releases<'a>(&'a self, built_in: &'a [Release]) -> BTreeMap<&'a CloudType, &'a Release> {
        let added = self.plugins.values().filter_map(|releases| releases.last());
        let mut all = BTreeMap::new();
        all.extend(built_in.iter().chain(added).map(|release| (&release.cloud_type, release)));
        all
    }

    /// What rollbacks would go back to, the latest first.
    pub fn earlier_releases(&self, kind: &CloudType, built_in: &[Release]) -> Vec<Release> {
        let first = built_in.iter().filter(|release| release.cloud_type == *kind);
        first.chain(self.plugins.get(kind).into_iter().flatten()).rev().skip(1).cloned().collect()
    }

    pub fn release_named(&self, name: &str, built_in: &[Release]) -> Result<Release, Refusal> {
        let all = self.releases(built_in);
        all.values().copied().find(|release| release.name == name).cloned().ok_or_else(|| {
            Refusal::not_found(format!("plugin {:?}", text::shorten(name, 80)))
                .hint("`coven plugins` lists the plugins")
                .suggest(name, all.values().map(|release| &release.name))
        })
    }

    pub fn clouds_of_type(&self, kind: &CloudType) -> Vec<CloudName> {
        let clouds = self.clouds.iter().filter(|(_, cloud)| cloud.kind == *kind);
        clouds.map(|(name, _)| name.clone()).collect()
    }

    /// Adds a plugin or upgrades it. The file that is in use may come again, with more signatures.
    pub fn add_plugin(&mut self, mut new: Release, built_in: &[Release]) -> Result<(), Refusal> {
        let kind = new.cloud_type.clone();
        let mut releases = self.plugins.get(&kind).cloned().unwrap_or_default();
        let same = releases.pop_if(|last| last.digest == new.digest);
        same.iter().for_each(|same| new.take_signatures(same));
        let new = self.trust.admit(new)?;

        let all = self.releases(built_in);
        if let Some(other) = all.values().find(|it| it.name == new.name && it.cloud_type != kind) {
            let message = format!("{other} is for clouds of type \"{}\"", other.cloud_type);
            return Err(Refusal::conflict(message)
                .hint(format!("a plugin for clouds of type \"{kind}\" needs another name")));
        }
        let is_off =
            |old: &Release| old.standing == Standing::BuiltIn && !self.trust.policy.built_in;
        if let Some(old) = all.get(&kind).copied().filter(|old| same.is_none() && !is_off(old)) {
            new.may_replace(old)?;
        }
        releases.push(new);
        releases.drain(..releases.len().saturating_sub(KEPT));
        self.plugins.insert(kind, releases);
        Ok(())
    }

    /// Drops the release in use, for the one before it.
    pub fn roll_back_plugin(&mut self, name: &str, built_in: &[Release]) -> Result<(), Refusal> {
        let current = self.release_named(name, built_in)?;
        let earlier = self.earlier_releases(&current.cloud_type, built_in);
        let earlier = earlier.first().ok_or_else(|| {
            Refusal::conflict(format!("{current} has no earlier version to go back to"))
        })?;
        self.trust.permit(earlier).map_err(|why| why.at("cannot roll back"))?;
        self.plugins.get_or_default(current.cloud_type).pop();
        self.plugins.retain(|_, releases| !releases.is_empty());
        Ok(())
    }

    /// Drops every release that was added.
    pub fn remove_plugin(&mut self, name: &str, built_in: &[Release]) -> Result<(), Refusal> {
        let current = self.release_named(name, built_in)?;
        if current.standing == Standing::BuiltIn {
            return Err(Refusal::conflict(format!("{current} is built in"))
                .hint("`coven controller-config` can block its digest, or turn off all such"));
        }
        let clouds = self.clouds_of_type(&current.cloud_type);
        if !clouds.is_empty() {
            let noun = if clouds.len() == 1 { "cloud" } else { "clouds" };
            let names = text::list(clouds.iter().map(|name| format!("\"{name}\"")));
            return Err(Refusal::conflict(format!("{current} is in use by {noun} {names}"))
                .hint("remove its clouds first, with `coven remove-cloud`"));
        }
        self.plugins.remove(&current.cloud_type);
        Ok(())
    }
}
