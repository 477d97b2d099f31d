//! Storage, as a table and in the shape of Juju's JSON and YAML.

use std::collections::BTreeMap;

use coven_model::{
    MachineId, UnitName,
    state::Life,
    storage::{Pool, Stage, StorageId, StorageStatus},
};
use serde::Serialize;

use super::{
    Clock,
    document::{State, state},
    tables::{self, optional, table},
};

pub type All = BTreeMap<StorageId, StorageStatus>;

#[derive(Serialize)]
pub struct Document<'a> {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub storage: BTreeMap<&'a StorageId, Instance<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub filesystems: BTreeMap<String, Filesystem<'a>>,
}

#[derive(Serialize)]
pub struct Instance<'a> {
    kind: &'static str,
    life: Life,
    status: State,
    persistent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    attachments: Option<Attachments<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Filesystem<'a> {
    provider_id: String,
    storage: &'a StorageId,
    attachments: Attachments<'a>,
    pool: Pool,
    size: u64,
    life: Life,
    status: State,
}

#[derive(Serialize)]
struct Attachments<'a> {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    machines: BTreeMap<MachineId, Mount<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    units: BTreeMap<&'a UnitName, UnitAttachment<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Mount<'a> {
    mount_point: &'a str,
    read_only: bool,
    life: Life,
}

#[derive(Serialize)]
struct UnitAttachment<'a> {
    machine: MachineId,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<&'a str>,
    life: Life,
}

fn life(dying: bool) -> Life {
    if dying { Life::Dying } else { Life::Alive }
}

fn unit_attachments(row: &StorageStatus) -> Attachments<'_> {
    let attachment = UnitAttachment {
        machine: row.machine,
        location: row.path.as_deref(),
        life: life(row.status.current == Stage::Detaching),
    };
    let units = row.unit.as_ref().map(|unit| (unit, attachment));
    Attachments { machines: BTreeMap::new(), units: units.into_iter().collect() }
}

fn instance(row: &StorageStatus, clock: Clock) -> Instance<'_> {
    Instance {
        kind: "filesystem",
        life: life(row.leaving),
        status: state(&row.status, clock),
        persistent: false,
        attachments: row.unit.as_ref().map(|_| unit_attachments(row)),
    }
}

fn filesystem<'a>(id: &'a StorageId, row: &'a StorageStatus, clock: Clock) -> Filesystem<'a> {
    let life = life(row.leaving);
    let mount_point = row.path.as_deref().unwrap_or_default();
    let machines = [(row.machine, Mount { mount_point, read_only: false, life })].into();
    Filesystem {
        provider_id: format!("{}/{}", row.machine, id.number),
        storage: id,
        attachments: Attachments { machines, ..unit_attachments(row) },
        pool: Pool::Rootfs,
        size: row.size_mib.unwrap_or_default(),
        life,
        status: state(&row.status, clock),
    }
}

pub fn document(all: &All, clock: Clock) -> Document<'_> {
    let filesystems = all.iter().map(|(id, row)| filesystem(id, row, clock));
    Document {
        storage: all.iter().map(|(id, row)| (id, instance(row, clock))).collect(),
        filesystems: filesystems.map(|it| (it.provider_id.clone(), it)).collect(),
    }
}

pub fn section(all: &All) -> Option<String> {
    let mut rows: Vec<_> = all.iter().collect();
    rows.sort_by_key(|(id, row)| (row.unit.is_none(), &row.unit, *id));
    let rows = rows.into_iter().map(|(id, row)| {
        [
            optional(row.unit.as_ref()),
            id.into(),
            "filesystem".into(),
            Pool::Rootfs.into(),
            optional(row.path.as_ref()),
            optional(row.size_mib.map(size)),
            tables::state(row.status.current),
            (&row.status.message).into(),
        ]
    });
    let headings =
        ["Storage Unit", "Storage ID", "Type", "Pool", "Mountpoint", "Size", "Status", "Message"];
    table(headings, rows)
}

fn size(mib: u64) -> String {
    match mib {
        ..10_240 => format!("{mib} MiB"),
        _ => format!("{} GiB", mib >> 10),
    }
}
