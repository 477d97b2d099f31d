//! Gathers charms, bundles and resources from Charmhub, for an export.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    str::FromStr,
};

use coven_charmhub::{Charmhub, File};
use coven_model::{
    AppName, Digest, Refusal, ResourceName,
    charmhub::{Carried, Kind, Package, StoreQuery},
    resource::{ResourceKind, Resources},
};

use crate::{
    bundle::{self, Given, Loaded},
    error::{Result, cannot},
    store,
    ui::Progress,
};

/// The value of `--store`: a name, and then any of `,channel=`, `,revision=`, `,base=` and `,arch=`.
#[derive(Clone)]
pub struct Spec(pub StoreQuery);

impl FromStr for Spec {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let mut parts = text.split(',').map(str::trim);
        let mut query: StoreQuery = parts.next().unwrap_or_default().parse()?;
        for part in parts {
            let invalid = || {
                Refusal::invalid(format!("{part:?} does not choose a release"))
                    .hint("write it like db,channel=14/stable,base=ubuntu@22.04,arch=arm64")
            };
            match part.split_once('=').ok_or_else(invalid)? {
                ("arch", value) => query.arch = Some(value.parse()?),
                ("base", value) => query.base = Some(value.parse()?),
                ("channel", value) => query.channel = Some(value.parse()?),
                ("revision", value) => query.revision = Some(value.parse().map_err(|_| invalid())?),
                _ => return Err(invalid()),
            }
        }
        Ok(Self(query))
    }
}

pub struct Gatherer<'a> {
    store: Charmhub,
    scratch: &'a Path,
    pub files: BTreeMap<Digest, PathBuf>,
    pub carried: BTreeMap<AppName, Vec<Carried>>,
}

impl<'a> Gatherer<'a> {
    pub fn new(store: Charmhub, scratch: &'a Path) -> Self {
        Self { store, scratch, files: BTreeMap::new(), carried: BTreeMap::new() }
    }

    /// A charm with its resources, or a bundle with its charms.
    pub async fn add(&mut self, query: &StoreQuery) -> Result {
        let (package, archive) = self.package(query, &BTreeMap::new()).await?;
        if package.kind == Kind::Charm {
            return Ok(());
        }
        let place = package.to_string();
        let found = coven_formats::bundle::from_store(package, &archive);
        self.add_charms_of(Given::Store(found.map_err(|why| why.at(place))?), Some(query)).await
    }

    /// `defaults` has the base and architecture for the charms that the bundle gives none.
    pub async fn add_charms_of(
        &mut self,
        given: Given<'_>,
        defaults: Option<&StoreQuery>,
    ) -> Result {
        let loaded = Loaded::read(given, &[])?;
        if !loaded.faults.is_empty() {
            return Err(bundle::refuse(loaded.faults));
        }
        for (mut query, pinned) in loaded.bundle.store_charms() {
            if let Some(defaults) = defaults {
                query.base = query.base.or_else(|| defaults.base.clone());
                query.arch = query.arch.or(defaults.arch);
            }
            self.package(&query, &pinned).await?;
        }
        Ok(())
    }

    /// Fetches what a query stands for, with `pinned` revisions of its resources besides its own.
    async fn package(
        &mut self,
        query: &StoreQuery,
        pinned: &BTreeMap<ResourceName, u32>,
    ) -> Result<(Package, PathBuf), Refusal> {
        let located = self.store.locate(query).await?;
        let package = located.package;
        if let Some(reason) = coven_formats::charm::unmet_assumption(&located.metadata) {
            return Err(Refusal::unsupported(format!("cannot export {package}: {reason}")));
        }
        let archive = self.fetch(&located.archive).await?;
        for resource in located.resources.iter().filter(|it| it.kind == ResourceKind::File) {
            self.fetch(&resource.file()).await?;
        }
        let mut other_resources = Resources::new();
        for (name, revision) in pinned {
            let resource = self.store.resource(&query.name, name, *revision).await?;
            self.fetch(&resource.file()).await?;
            other_resources.insert(name.clone(), resource.record());
        }
        let current = query.revision.is_none();
        let default_track = query.channel.as_ref().is_none_or(|channel| channel.track().is_none());
        let new = Carried { package: package.clone(), current, default_track, other_resources };
        let carried = self.carried.entry(query.name.clone()).or_default();
        if !carried.contains(&new) {
            carried.push(new);
        }
        Ok((package, archive))
    }

    async fn fetch(&mut self, file: &File) -> Result<PathBuf, Refusal> {
        let path = self.scratch.join(file.digest().to_string());
        if !self.files.contains_key(&file.digest()) {
            let draft =
                store::fetch(&self.store, file, self.scratch, Some(Progress::new())).await?;
            draft.persist(&path).map_err(|why| cannot("write", path.display())(why.error))?;
            self.files.insert(file.digest(), path.clone());
        }
        Ok(path)
    }
}
