//! Storage as agents and operators are shown it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Directory, Fate, Filesystem, Location, Spec, Stage, StorageId};
use crate::{MachineId, Model, StorageName, UnitName, status::Condition};

/// What a machine's agent has to do about one filesystem.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Chore {
    Make { location: Location, least_mib: u64 },
    Delete { location: Location, stamp: Option<String> },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnitStorage {
    pub specs: BTreeMap<StorageName, Spec>,
    pub attachments: BTreeMap<StorageId, Attachment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// None until its directory has been made.
    pub path: Option<String>,
    pub detaching: bool,
    /// Why its directory cannot be made.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct StorageStatus {
    pub machine: MachineId,
    pub unit: Option<UnitName>,
    pub status: Condition<Stage>,
    /// Whether it is to leave the model.
    pub leaving: bool,
    pub path: Option<String>,
    /// Of the disk that it is on.
    pub size_mib: Option<u64>,
}

impl StorageStatus {
    /// What it is waiting for, unless it has settled.
    pub(crate) fn unsettled(&self) -> Option<String> {
        match self.status.current {
            Stage::Attached | Stage::Detached => None,
            Stage::Error => Some(format!("failed: {}", self.status.message)),
            moving => Some(format!("is {moving}")),
        }
    }
}

impl Filesystem {
    pub(super) fn chore(&self) -> Option<Chore> {
        let location = self.location.clone();
        match (&self.unit, &self.directory) {
            (Some(_), None) => Some(Chore::Make { location, least_mib: self.least_mib }),
            (None, made) if self.fate == Fate::Destroy => Some(Chore::Delete {
                location,
                stamp: made.as_ref().and_then(|it| it.stamp.clone()),
            }),
            _ => None,
        }
    }

    fn path(&self) -> Option<String> {
        self.directory.as_ref().map(|Directory { path, .. }| path.clone())
    }
}

impl Model {
    pub(crate) fn storage_chores(&self, machine: MachineId) -> BTreeMap<StorageId, Chore> {
        let all = self.storage_on(machine);
        all.filter_map(|(_, found)| Some((found.id.clone(), found.chore()?))).collect()
    }

    pub(crate) fn unit_storage(&self, unit: &UnitName) -> UnitStorage {
        let attachment = |(_, found): (_, &Filesystem)| {
            let (detaching, error) = (found.detaching, found.error.clone());
            (found.id.clone(), Attachment { path: found.path(), detaching, error })
        };
        UnitStorage {
            specs: self.charm_of(&unit.app).map(|charm| charm.storage.clone()).unwrap_or_default(),
            attachments: self.storage_of(unit).map(attachment).collect(),
        }
    }

    pub(crate) fn storage_status(&self) -> BTreeMap<StorageId, StorageStatus> {
        let row = |((machine, _), found): (&(MachineId, u32), &Filesystem)| {
            let message = found.error.clone().unwrap_or_default();
            let status = StorageStatus {
                machine: *machine,
                unit: found.unit.clone(),
                status: Condition { current: found.stage(), message, since: found.since },
                leaving: found.fate != Fate::Keep,
                path: found.path(),
                size_mib: found.directory.as_ref().map(|directory| directory.size_mib),
            };
            (found.id.clone(), status)
        };
        self.storage.iter().map(row).collect()
    }
}
