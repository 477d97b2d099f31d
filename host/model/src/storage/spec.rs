//! What a charm says about its storage.

use std::{fmt, path::Path, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::StorageId;
use crate::{Refusal, text, wire::as_text};

/// Where storage goes when its charm names no place.
const DEFAULT_PARENT: &str = "/var/lib/juju/storage";

const RESERVED: [&str; 5] =
    [DEFAULT_PARENT, "/var/lib/juju/agents", "/var/lib/juju/tools", "/var/lib/coven", "/run/coven"];

const MAX_LOCATION: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Filesystem,
    Block,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Spec {
    pub kind: Kind,
    pub shared: bool,
    pub location: Option<Location>,
    pub minimum_mib: u64,
    /// How many instances each unit must have, and may have.
    pub least: u32,
    pub most: Option<u32>,
}

impl Spec {
    /// Storage that may have several instances gets a directory for each.
    pub(super) fn location_of(&self, id: &StorageId) -> Location {
        match &self.location {
            Some(location) if self.most == Some(1) => location.clone(),
            Some(parent) => Location(format!("{parent}/{id}")),
            None => Location(format!("{DEFAULT_PARENT}/{id}")),
        }
    }
}

/// A path below a machine's root, with no `.` or `..` in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location(String);

impl Location {
    /// Refuses a place that a charm may not ask for.
    pub fn unreserved(self) -> Result<Self, Refusal> {
        match RESERVED.iter().find(|reserved| Path::new(&self.0).starts_with(reserved)) {
            Some(reserved) => Err(Refusal::invalid(format!("{reserved} is the agent's own"))
                .hint("choose a directory such as /srv/data, or leave the location out")),
            None => Ok(self),
        }
    }

    pub fn below(&self, root: &Path) -> std::path::PathBuf {
        root.join(self.0.trim_start_matches('/'))
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let (one, other) = (Path::new(&self.0), Path::new(&other.0));
        one.starts_with(other) || other.starts_with(one)
    }
}

impl FromStr for Location {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        let parts: Vec<_> = given.split('/').filter(|part| !["", "."].contains(part)).collect();
        let odd = given.len() > MAX_LOCATION || given.contains(char::is_control);
        if odd || parts.is_empty() || parts.contains(&"..") {
            let shown = text::shorten(given, 80);
            return Err(Refusal::invalid(format!("{shown:?} is not a place for storage"))
                .hint("give a directory below /, such as /srv/data, with no \"..\" in it"));
        }
        Ok(Self(format!("/{}", parts.join("/"))))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

as_text!(Location as StorageLocation, "/srv/data");
