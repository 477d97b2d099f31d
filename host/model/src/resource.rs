//! Resources: files that a charm declares, and that an operator or a store supplies.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{AppName, Digest, Model, Refusal, ResourceName, charm::Charm, text};

/// A resource as a charm declares it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceSpec {
    pub kind: ResourceKind,
    /// What its file is called on a machine. It is one part of a path.
    pub filename: String,
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ResourceKind {
    File,
    OciImage,
}

impl fmt::Display for ResourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::File => "file",
            Self::OciImage => "oci-image",
        })
    }
}

/// What a request asks a resource to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wanted {
    /// A blob that has been uploaded.
    Upload(Digest),
    /// A revision in the store that the charm came from.
    Revision(u32),
}

/// The content of a resource, which the controller has as a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    pub blob: Digest,
    pub size: u64,
    /// In the store. None if it was uploaded.
    pub revision: Option<u32>,
}

pub type Resources = BTreeMap<ResourceName, Resource>;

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
        let (charm, known) = (&self.name, self.resources.keys());
        match self.resources.get(name) {
            Some(spec) if spec.kind == ResourceKind::File => Ok(spec),
            Some(_) => Err(Refusal::unsupported(format!(
                "resource \"{name}\" of charm \"{charm}\" is an OCI image"
            ))
            .hint("images are for Kubernetes charms; coven has file resources only")),
            None => Err(Refusal::invalid(format!("charm \"{charm}\" has no resource \"{name}\""))
                .hint(match self.resources.is_empty() {
                    true => "its metadata.yaml declares none".into(),
                    false => format!("it has {}", text::list(known.clone())),
                })
                .suggest(name.as_str(), known)),
        }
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
        app.edition.number += u64::from(changed);
        Ok(changed)
    }
}
