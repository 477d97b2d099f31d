//! What an agent may ask of the controller. Every request is safe to repeat.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    EndpointName, RelationId, ResourceName, Timestamp, UnitName,
    ports::OpenPorts,
    resource::Resource,
    secrets,
    state::{Activity, Data, Edits, Facts, HookFailure, Workload, WorkloadState},
    storage::{Report, StorageId},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// The machine's addresses, or other facts, have changed.
    Facts(Facts),
    /// How the set-up for its containers is going.
    Host(crate::containers::HostReport),
    /// Which program the agent is, and why it is not the one that its view names.
    Program(crate::upgrade::Report),
    /// What the machine has that its view lacks.
    Inventory(crate::restore::Inventory),
    /// Applied together, or not at all.
    Update { unit: UnitName, updates: Vec<Update> },
    /// The unit's last hook has run, or it was evicted: forget it.
    Gone(UnitName),
    /// News of an action, or of a command from `exec`.
    Task(crate::tasks::TaskId, super::TaskEvent),
    /// Forget this machine, whose agent is about to uninstall itself.
    Retire,
    /// What came of one of the view's storage chores.
    Storage { id: StorageId, report: Report },
    /// For a unit of a trusted application. Answered with [`Answer::CloudSpec`].
    CloudSpec(UnitName),
    /// Answered with [`Answer::GoalState`].
    GoalState(UnitName),
    /// For the leader. Answered with [`Answer::AppStatus`].
    AppStatus(UnitName),
    /// Answered with [`Answer::Secret`].
    ReadSecret { unit: UnitName, read: secrets::Read },
    /// The bag of a remote unit that is out of scope. Answered with [`Answer::Data`].
    DepartedData { unit: UnitName, relation: RelationId, of: UnitName },
}

/// A change to a unit. One with a `term` is refused unless the unit still leads in that term.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Update {
    Activity(Activity),
    Failure(Option<HookFailure>),
    Workload {
        state: WorkloadState,
        message: String,
    },
    WorkloadVersion(String),
    /// The unit has the files of this [`crate::resource::Edition`].
    Upgraded {
        edition: u64,
    },
    /// `resource-get` has given the unit this.
    Fetched {
        name: ResourceName,
        resource: Resource,
    },
    AppStatus {
        term: u64,
        state: WorkloadState,
        message: String,
    },
    LeaderSettings {
        term: u64,
        edits: Edits,
    },
    /// Seeds the unit's bag with its addresses. It does nothing if the relation or the unit is
    /// dying or gone, so the view's `in_scope` says whether it worked.
    EnterScope(RelationId),
    LeaveScope(RelationId),
    /// The charm no longer has storage that is being detached.
    LetGoOfStorage(StorageId),
    /// Gives up leadership, between hooks, because the unit is dying.
    Resign,
    Commit(Writes),
}

/// What one hook wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Writes {
    /// Above the view's `committed`. A repeat is acknowledged, and changes nothing.
    pub sequence: u64,
    /// Needed for `app_bags`.
    pub term: Option<u64>,
    /// Writes to a relation that has gone are dropped.
    pub unit_bags: Vec<(RelationId, Edits)>,
    pub app_bags: Vec<(RelationId, Edits)>,
    pub secrets: secrets::Edits,
    /// All of the unit's ports, if they changed.
    pub ports: Option<OpenPorts>,
    /// How many more instances `storage-add` asked for.
    pub storage: BTreeMap<crate::StorageName, u32>,
    /// Changes by `state-set`, where none deletes a key.
    pub data: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Done,
    CloudSpec(Box<crate::trust::CloudSpec>),
    GoalState(GoalState),
    AppStatus { application: Workload, units: BTreeMap<UnitName, Workload> },
    Secret(secrets::Content),
    Data(Data),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoalState {
    pub units: BTreeMap<UnitName, Goal>,
    /// For each endpoint, the related applications and their units, by name.
    pub relations: BTreeMap<EndpointName, BTreeMap<String, Goal>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Goal {
    /// A workload's state, `dying`, or for an application `joined`.
    pub status: String,
    pub since: Timestamp,
}
