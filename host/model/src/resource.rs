//! Resources: files that a charm declares, and that an operator or a store supplies.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AppName, Digest, Model, Refusal, ResourceName, UnitName, charm::Charm, text};

/// A resource as a charm declares it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceSpec {
    pub kind: ResourceKind,
    /// What its file is called on a machine. It is one part of a path.
    pub filename: String,
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ResourceKind {
    File,
    OciImage,
}

/// What a request asks a resource to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Wanted {
    /// A blob that has been uploaded.
    Upload(Digest),
    /// A revision in the store that the charm came from.
    Revision(u32),
}

/// The content of a resource, which the controller has as a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resource {
    pub blob: Digest,
    pub size: u64,
    /// In the store. None if it was uploaded.
    pub revision: Option<u32>,
}

pub type Resources = BTreeMap<ResourceName, Resource>;

/// A resource as a unit's agent sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceView {
    pub kind: ResourceKind,
    pub filename: String,
    /// None until it is supplied.
    pub content: Option<Resource>,
}

impl ResourceView {
    pub(crate) fn all(charm: &Charm, supplied: &Resources) -> BTreeMap<ResourceName, Self> {
        let view = |(name, spec): (&ResourceName, &ResourceSpec)| {
            let content = supplied.get(name).copied();
            (name.clone(), Self { kind: spec.kind, filename: spec.filename.clone(), content })
        };
        charm.resources.iter().map(view).collect()
    }
}

/// Counts the times that an application was given a charm or a resource. A unit runs
/// `upgrade-charm` when this has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition {
    pub number: u64,
    /// The number of the last one that units must take even while they are in error.
    pub forced: u64,
}

impl Charm {
    /// A resource that can be supplied to this charm.
    pub fn file_resource(&self, name: &ResourceName) -> Result<&ResourceSpec, Refusal> {
        find_file(&self.resources, name, &format!("charm \"{}\"", self.name))
    }
}

/// A resource that can be supplied, among those that are declared. `owner` reads like `charm "db"`.
pub fn find_file<'a>(
    declared: &'a BTreeMap<ResourceName, ResourceSpec>,
    name: &ResourceName,
    owner: &str,
) -> Result<&'a ResourceSpec, Refusal> {
    match declared.get(name) {
        Some(spec) if spec.kind == ResourceKind::File => Ok(spec),
        Some(_) => {
            Err(Refusal::unsupported(format!("resource \"{name}\" of {owner} is an OCI image"))
                .hint("images are for Kubernetes charms; coven has file resources only"))
        }
        None => Err(Refusal::invalid(format!("{owner} has no resource \"{name}\""))
            .hint(match declared.is_empty() {
                true => "its metadata.yaml declares none".into(),
                false => format!("it has {}", text::list(declared.keys())),
            })
            .suggest(name.as_str(), declared.keys())),
    }
}

impl Model {
    /// Gives an application these resources, and keeps its others. Says whether any content is new.
    pub fn attach_resources(
        &mut self,
        name: &AppName,
        resources: Resources,
    ) -> Result<bool, Refusal> {
        let charm = self.charm_of(name)?;
        resources.keys().try_for_each(|resource| charm.file_resource(resource).map(drop))?;
        let app = self.application_mut(name)?;
        let mut changed = false;
        for (resource, new) in resources {
            changed |= app.resources.insert(resource, new).is_none_or(|old| old.blob != new.blob);
        }
        if changed {
            self.next_edition(name)?;
        }
        Ok(changed)
    }

    /// After a restore, it also passes any edition that a unit took after the backup.
    pub(crate) fn next_edition(&mut self, name: &AppName) -> Result<(), Refusal> {
        let floor = self.version_floor();
        let edition = &mut self.application_mut(name)?.edition;
        edition.number = edition.number.max(floor) + 1;
        Ok(())
    }

    /// Notes what `resource-get` gave a unit, unless the charm has dropped that resource since.
    pub(crate) fn note_fetched(
        &mut self,
        unit: &UnitName,
        name: ResourceName,
        resource: Resource,
    ) -> Result<(), Refusal> {
        if self.application(&unit.app)?.resources.contains_key(&name) {
            self.unit_mut(unit)?.resources.insert(name, resource);
        }
        Ok(())
    }

    /// Notes that a unit has the files of an edition, unless there is a later one by now.
    pub(crate) fn note_upgraded(&mut self, unit: &UnitName, edition: u64) -> Result<(), Refusal> {
        if self.application(&unit.app)?.edition.number <= edition {
            self.unit_mut(unit)?.upgrading_from = None;
        }
        Ok(())
    }
}
