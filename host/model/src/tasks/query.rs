//! What an operator is told about operations and tasks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OperationId, Progress, Target, Task, TaskId, TaskState, Timing};
use crate::{ActionName, AppName, MachineId, Model, Refusal, UnitName};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskReport {
    pub id: TaskId,
    pub task: Task,
    pub log: Vec<Progress>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct OperationReport {
    pub id: OperationId,
    pub summary: String,
    pub rejections: String,
    pub state: TaskState,
    pub timing: Timing,
    pub task_ids: Vec<TaskId>,
    /// Empty unless details were asked for.
    pub tasks: Vec<TaskReport>,
}

/// An empty list admits every operation. Applications, units and machines count as one list.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListOperations {
    pub applications: Vec<AppName>,
    pub units: Vec<UnitName>,
    pub machines: Vec<MachineId>,
    pub actions: Vec<ActionName>,
    pub states: Vec<TaskState>,
    /// How many of the newest to pass over.
    pub offset: usize,
    pub limit: Option<usize>,
    pub details: bool,
}

impl ListOperations {
    /// The newest first.
    pub fn answer(&self, model: &Model) -> Result<Vec<OperationReport>, Refusal> {
        let anywhere =
            self.applications.is_empty() && self.units.is_empty() && self.machines.is_empty();
        let named = |(_, task): (TaskId, &Task)| match &task.target {
            Target::Machine(id) => self.machines.contains(id),
            Target::Unit(unit) => {
                self.units.contains(unit) || self.applications.contains(&unit.app)
            }
        };
        let matching = model.operations.iter().rev().filter(|(id, operation)| {
            let is_its_action = |name: &ActionName| name.as_str() == operation.action;
            (self.actions.is_empty() || self.actions.iter().any(is_its_action))
                && (self.states.is_empty() || self.states.contains(&model.operation_state(**id)))
                && (anywhere || model.tasks_of(**id).any(named))
        });
        let page = matching.skip(self.offset).take(self.limit.unwrap_or(usize::MAX));
        page.map(|(id, _)| model.operation_report(*id, self.details)).collect()
    }
}

impl Model {
    fn operation_state(&self, id: OperationId) -> TaskState {
        self.tasks_of(id).map(|(_, task)| task.state).min().unwrap_or(TaskState::Error)
    }

    pub fn task_report(&self, id: TaskId) -> Result<TaskReport, Refusal> {
        let log = self.task_log(id).map(|(_, line)| line.clone()).collect();
        Ok(TaskReport { id, task: self.task(id)?.clone(), log })
    }

    pub fn operation_report(
        &self,
        id: OperationId,
        details: bool,
    ) -> Result<OperationReport, Refusal> {
        let operation = self.operation(id)?;
        let timings = || self.tasks_of(id).map(|(_, task)| task.timing);
        let task_ids: Vec<_> = self.tasks_of(id).map(|(id, _)| id).collect();
        let detailed = task_ids.iter().filter(|_| details);
        Ok(OperationReport {
            id,
            summary: operation.summary.clone(),
            rejections: operation.rejections.clone(),
            state: self.operation_state(id),
            timing: Timing {
                enqueued: operation.enqueued,
                started: timings().filter_map(|timing| timing.started).min(),
                completed: (timings().filter_map(|timing| timing.completed).max())
                    .filter(|_| operation.is_over()),
            },
            tasks: detailed.map(|id| self.task_report(*id)).collect::<Result<_, _>>()?,
            task_ids,
        })
    }
}
