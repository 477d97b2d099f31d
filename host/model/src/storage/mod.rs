//! Storage for units: directories on the disks of their machines, which Juju calls `rootfs`.
//!
//! A [`Filesystem`] belongs to a machine, whose agent makes and deletes its directory. It is
//! attached to one unit from the start, and never to another.

mod commands;
mod directive;
mod fate;
mod lifecycle;
mod refit;
mod spec;
#[cfg(test)]
mod tests;
mod view;

use std::{fmt, str::FromStr};

pub use commands::{AddStorage, AddedStorage, DetachStorage, RemoveStorage};
pub use directive::{Directive, Directives, Pool, check, check_directive, size_mib};
pub use lifecycle::Report;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use spec::{Kind, Location, Spec};
pub use view::{Attachment, Chore, StorageStatus, UnitStorage};

use crate::{
    Refusal, StorageName, Timestamp, UnitName, ids::plain_number, wire::as_text, wire::named,
};

/// The most instances that one unit may have of one kind of storage.
pub const MAX_COUNT: u32 = 100;

/// Such as `data/0`. The number is unique in its model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StorageId {
    pub name: StorageName,
    pub number: u32,
}

impl StorageId {
    pub fn not_found(&self) -> Refusal {
        Refusal::not_found(format!("storage \"{self}\"")).hint("`coven storage` lists it all")
    }
}

impl FromStr for StorageId {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parsed = || {
            let (name, number) = text.split_once('/')?;
            Some(Self { name: name.parse().ok()?, number: plain_number(number)? })
        };
        parsed().ok_or_else(|| {
            Refusal::invalid(format!("{text:?} is not a valid storage id"))
                .hint("storage is named like data/0")
        })
    }
}

impl fmt::Display for StorageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.name, self.number)
    }
}

as_text!(StorageId, "data/0");

/// What becomes of storage once its unit has let go of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// It stays in the model for as long as its machine does.
    #[default]
    Keep,
    Destroy,
    /// It leaves the model, and its files stay on the machine.
    Release,
}

/// One instance of a charm's storage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Filesystem {
    pub id: StorageId,
    /// None once it is detached.
    pub unit: Option<UnitName>,
    /// Whether its unit has been asked to let go of it.
    pub detaching: bool,
    pub fate: Fate,
    pub location: Location,
    /// How large the disk must be.
    pub least_mib: u64,
    pub directory: Option<Directory>,
    /// Why its agent cannot make or delete it.
    pub error: Option<String>,
    pub since: Timestamp,
}

/// What an agent made of a [`Location`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Directory {
    /// As hooks see it.
    pub path: String,
    /// Of the disk that it is on.
    pub size_mib: u64,
    /// Identifies the directory if the agent created it. One that it found is never deleted.
    pub stamp: Option<String>,
}

named! {
    /// How a filesystem is doing, in Juju's words.
    #[schemars(rename = "StorageStage")]
    Stage {
        Pending = "pending",
        Attached = "attached",
        Detaching = "detaching",
        Detached = "detached",
        Destroying = "destroying",
        Error = "error",
    }
}

impl Filesystem {
    pub fn stage(&self) -> Stage {
        match self.unit {
            _ if self.error.is_some() => Stage::Error,
            Some(_) if self.detaching => Stage::Detaching,
            Some(_) if self.directory.is_none() => Stage::Pending,
            Some(_) => Stage::Attached,
            None if self.fate == Fate::Destroy => Stage::Destroying,
            None => Stage::Detached,
        }
    }

    /// Whether it is this unit's, and is to stay so.
    fn stays_with(&self, unit: &UnitName) -> bool {
        self.unit.as_ref() == Some(unit) && !self.detaching
    }
}
