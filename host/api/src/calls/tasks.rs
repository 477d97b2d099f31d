//! Calls about actions, operations and tasks.

use std::collections::BTreeMap;

pub use coven_model::tasks::ListOperations;
use coven_model::{
    ActionName, AppName,
    commands::{CancelTasks, Enqueued, Exec, RunAction},
    tasks::{ActionSpec, OperationId, OperationReport, TaskId, TaskReport},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { ModelCall:
    "list-actions" ListActions => BTreeMap<ActionName, ActionSpec>;
    "list-operations" ListOperations => Vec<OperationReport>;
    "show-operation" ShowOperation => OperationReport;
    "show-task" ShowTask => TaskReport;

    "run-action" RunAction => Enqueued;
    "exec" Exec => Enqueued;
    "cancel-tasks" CancelTasks => ();
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListActions {
    pub application: AppName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowOperation {
    pub operation: OperationId,
    /// Whether to wait a few seconds for it to be over.
    #[serde(default)]
    pub wait: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct ShowTask {
    pub task: TaskId,
    /// Waits a few seconds for it to be over, or for its log to have more lines than this.
    #[serde(default)]
    pub wait_past: Option<usize>,
}
