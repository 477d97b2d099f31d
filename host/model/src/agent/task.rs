//! What an agent is shown of its tasks, and reports of them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Update, Writes};
use crate::{
    MachineId, Model, Refusal, Timestamp, UnitName,
    state::Activity,
    tasks::{Ending, Job, Outcome, TaskId, TaskState},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskView {
    /// None for a task of the machine's own.
    pub unit: Option<UnitName>,
    pub job: Arc<Job>,
    pub state: TaskState,
}

pub(super) fn task_views(model: &Model, machine: MachineId) -> BTreeMap<TaskId, TaskView> {
    let views = model.queue_of(machine).map(|(id, task)| {
        let unit = task.target.unit().cloned();
        (id, TaskView { unit, job: task.job.clone(), state: task.state })
    });
    views.collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskEvent {
    /// Must be accepted before the task runs. An agent that finds a task begun, and is not running
    /// it, fails it. So no task runs twice.
    Begin,
    /// `index` counts the task's messages from 0.
    Log { index: u32, message: String },
    /// The writes are committed with the outcome, or both are refused.
    Finish { ending: Ending, outcome: Box<Outcome>, writes: Option<Box<Writes>> },
}

impl TaskEvent {
    pub(super) fn apply(
        self,
        model: &mut Model,
        from: MachineId,
        id: TaskId,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let task = model.tasks.get(&id).filter(|task| task.machine == from);
        let task =
            task.ok_or_else(|| Refusal::forbidden(format!("machine {from} has no task {id}")))?;
        let (state, unit, job) = (task.state, task.target.unit().cloned(), task.job.clone());
        let update = |model: &mut Model, update: Update| match &unit {
            Some(unit) => update.apply(model, unit, now),
            None => Ok(()),
        };
        match (self, state) {
            (Self::Begin, TaskState::Pending) => {
                if let Some(task) = model.tasks.get_mut(&id) {
                    (task.state, task.timing.started) = (TaskState::Running, Some(now));
                }
                update(model, Update::Activity(Activity::Acting(job.work.name().into())))
            }
            (Self::Begin, TaskState::Running | TaskState::Aborting) => Ok(()),
            (Self::Log { index, message }, TaskState::Running | TaskState::Aborting) => {
                model.log_progress(id, index, &message, now);
                Ok(())
            }
            (
                Self::Finish { ending, outcome, writes },
                TaskState::Running | TaskState::Aborting,
            ) => {
                if let Some(writes) = writes {
                    update(model, Update::Commit(*writes))?;
                }
                model.finish_task(id, ending.into(), *outcome, now)
            }
            (Self::Finish { .. }, _) if state.is_over() => Ok(()),
            _ => Err(Refusal::conflict(format!("task {id} is {state}"))),
        }
    }
}
