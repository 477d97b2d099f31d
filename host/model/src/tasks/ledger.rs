//! The life of a task's records, from its place in a machine's queue until it is pruned.

use std::{ops::RangeInclusive, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Job, Operation, OperationId, Outcome, Progress, Target, Task, TaskId, TaskState, Timing,
};
use crate::{MachineId, Model, Refusal, SignedDuration, Timestamp, UnitName, text};

/// Past any of these three, the oldest operations that are over are dropped.
pub(super) const KEPT_RECORDS: usize = 20_000;
const KEPT_BYTES: usize = 32 << 20;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(14 * 24);

/// An operation is kept this long after it ends, whatever its size, for its client to read.
const GRACE: SignedDuration = SignedDuration::from_mins(1);

/// No operation is taken while those that cannot be dropped hold this much.
const MAX_BYTES: usize = 4 * KEPT_BYTES;

/// How many unfinished tasks a machine may have, and how much they may hold.
pub(super) const MAX_QUEUE: usize = 1000;
const MAX_QUEUE_BYTES: usize = 16 << 20;

const MAX_LOG_LINES: u32 = 2000;
const MAX_MESSAGE: usize = 16 << 10;
const MAX_SUMMARY: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// The last number that an operation or a task was given.
    last: u64,
    /// The sum of the tasks' sizes.
    pub(super) bytes: usize,
}

impl Ledger {
    /// Leaves some numbers unused.
    pub(crate) fn skip(&mut self, numbers: u64) {
        self.last += numbers;
    }
}

impl Operation {
    fn task_ids(&self, id: OperationId) -> RangeInclusive<u64> {
        id.0 + 1..=id.0 + self.tasks
    }

    pub fn is_over(&self) -> bool {
        self.unfinished == 0
    }
}

impl Model {
    pub fn task(&self, id: TaskId) -> Result<&Task, Refusal> {
        self.tasks.get(&id).ok_or_else(|| {
            Refusal::not_found(format!("task {id}")).hint(
                match self.operations.contains(&OperationId(id.0)) {
                    true => format!("that is an operation: see `coven show-operation {id}`"),
                    false => "`coven operations` lists the tasks".into(),
                },
            )
        })
    }

    pub fn operation(&self, id: OperationId) -> Result<&Operation, Refusal> {
        self.operations.get(&id).ok_or_else(|| {
            Refusal::not_found(format!("operation {id}")).hint(
                match self.tasks.contains(&TaskId(id.0)) {
                    true => format!("that is a task: see `coven show-task {id}`"),
                    false => "`coven operations` lists the operations".into(),
                },
            )
        })
    }

    pub(super) fn tasks_of(&self, id: OperationId) -> impl Iterator<Item = (TaskId, &Task)> {
        let ids = self.operations.get(&id).into_iter().flat_map(move |found| found.task_ids(id));
        ids.map(TaskId).filter_map(|id| Some((id, self.tasks.get(&id)?)))
    }

    /// The tasks that a machine has yet to finish, oldest first.
    pub fn queue_of(&self, machine: MachineId) -> impl Iterator<Item = (TaskId, &Task)> {
        let queue = self.task_queues.range((machine, TaskId(0))..=(machine, TaskId(u64::MAX)));
        queue.filter_map(|((_, id), ())| Some((*id, self.tasks.get(id)?)))
    }

    pub fn task_log(&self, id: TaskId) -> impl Iterator<Item = (u32, &Progress)> {
        self.task_logs.range((id, 0)..=(id, u32::MAX)).map(|((_, index), line)| (*index, line))
    }

    /// Makes an operation, and gives its tasks.
    pub(crate) fn enqueue(
        &mut self,
        action: &str,
        jobs: Vec<(Target, Arc<Job>)>,
        rejections: &[String],
        now: Timestamp,
    ) -> Result<(OperationId, Vec<(TaskId, Target)>), Refusal> {
        self.prune_operations(now);
        let id = OperationId(self.ledger.last + 1);
        let names: Vec<_> = jobs.iter().map(|(target, _)| target.to_string()).collect();
        let summary = match names.is_empty() {
            true => format!("{action} not run"),
            false => format!("{action} run on {}", names.join(",")),
        };
        let count = jobs.len() as u64;
        let operation = Operation {
            action: action.into(),
            summary: text::shorten(&summary, MAX_SUMMARY).into(),
            rejections: text::shorten(&rejections.join("\n"), MAX_SUMMARY).into(),
            enqueued: now,
            tasks: count,
            unfinished: count,
            touched: now,
        };
        let mut tasks = Vec::new();
        for (number, (target, job)) in operation.task_ids(id).zip(jobs) {
            self.add_task(TaskId(number), id, target.clone(), job, now)?;
            tasks.push((TaskId(number), target));
        }
        self.ledger.last = id.0 + count;
        self.operations.insert(id, operation);
        Ok((id, tasks))
    }

    fn add_task(
        &mut self,
        id: TaskId,
        operation: OperationId,
        target: Target,
        job: Arc<Job>,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let machine = match &target {
            Target::Machine(id) => *id,
            Target::Unit(name) => self.unit(name)?.machine,
        };
        let size = serde_json::to_vec(&job).map_or(0, |json| json.len());
        let sizes: Vec<_> = self.queue_of(machine).map(|(_, task)| task.size).collect();
        let hint = "wait for some to end, or cancel them: see `coven operations --status pending`";
        if sizes.len() >= MAX_QUEUE || sizes.iter().sum::<usize>() + size > MAX_QUEUE_BYTES {
            let limit = format!("{MAX_QUEUE} unfinished tasks, of {} MiB", MAX_QUEUE_BYTES >> 20);
            return Err(Refusal::conflict(format!("machine {machine} may have {limit}")).hint(hint));
        }
        self.ledger.bytes += size;
        if self.ledger.bytes > MAX_BYTES {
            let message =
                format!("the model's recent tasks would hold over {} MiB", MAX_BYTES >> 20);
            return Err(Refusal::conflict(message).hint(hint));
        }
        let (state, outcome) = (TaskState::Pending, Arc::default());
        let timing = Timing { enqueued: now, started: None, completed: None };
        self.tasks
            .insert(id, Task { operation, target, machine, job, state, timing, outcome, size });
        self.task_queues.insert((machine, id), ());
        Ok(())
    }

    fn grow_task(&mut self, id: TaskId, bytes: usize) {
        if let Some(task) = self.tasks.get_mut(&id) {
            task.size += bytes;
            self.ledger.bytes += bytes;
        }
    }

    pub(crate) fn log_progress(&mut self, id: TaskId, index: u32, message: &str, at: Timestamp) {
        if index > MAX_LOG_LINES || self.task_logs.contains(&(id, index)) {
            return;
        }
        let message: String = match index {
            MAX_LOG_LINES => format!("(only the first {MAX_LOG_LINES} messages are kept)"),
            _ => text::shorten(message, MAX_MESSAGE).into(),
        };
        self.grow_task(id, message.len() + size_of::<Progress>());
        self.task_logs.insert((id, index), Progress { at, message });
    }

    /// Ends a task that is not yet over.
    pub(crate) fn finish_task(
        &mut self,
        id: TaskId,
        state: TaskState,
        mut outcome: Outcome,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        outcome.message = text::shorten(&outcome.message, MAX_MESSAGE).into_owned();
        self.grow_task(id, outcome.measure()?);
        self.close_task(id, state, outcome, Some(now));
        self.prune_operations(now);
        Ok(())
    }

    fn close_task(
        &mut self,
        id: TaskId,
        state: TaskState,
        outcome: Outcome,
        at: Option<Timestamp>,
    ) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        (task.state, task.outcome, task.timing.completed) = (state, outcome.into(), at);
        self.task_queues.remove(&(task.machine, id));
        if let Some(operation) = self.operations.get_mut(&task.operation) {
            operation.unfinished = operation.unfinished.saturating_sub(1);
            operation.touched = at.unwrap_or(operation.touched);
        }
    }

    /// Ends the tasks of a unit that has gone from a machine or, with none, all of the machine's.
    pub(crate) fn drop_tasks(&mut self, machine: MachineId, unit: Option<&UnitName>) {
        let orphans: Vec<_> = (self.queue_of(machine))
            .filter(|(_, task)| unit.is_none() || task.target.unit() == unit)
            .map(|(id, task)| (id, task.state, task.target.kind()))
            .collect();
        for (id, state, kind) in orphans {
            let state = match state {
                TaskState::Pending => TaskState::Cancelled,
                _ => TaskState::Failed,
            };
            self.close_task(id, state, Outcome::saying(format!("the {kind} was removed")), None);
        }
    }

    fn prune_operations(&mut self, now: Timestamp) {
        let mut records = self.operations.len() + self.tasks.len();
        let (mut bytes, mut unwanted) = (self.ledger.bytes, Vec::new());
        for (id, operation) in self.operations.iter() {
            let crowded = records > KEPT_RECORDS || bytes > KEPT_BYTES;
            if !crowded && now.duration_since(operation.enqueued) < KEPT_FOR {
                break;
            }
            if operation.is_over() && now.duration_since(operation.touched) >= GRACE {
                let tasks: Vec<_> = self.tasks_of(*id).map(|(id, task)| (id, task.size)).collect();
                records -= 1 + tasks.len();
                bytes = bytes.saturating_sub(tasks.iter().map(|(_, size)| size).sum());
                unwanted.push((*id, tasks));
            }
        }
        self.ledger.bytes = bytes;
        for (id, tasks) in unwanted {
            self.operations.remove(&id);
            for (task, _) in tasks {
                self.tasks.remove(&task);
                for index in self.task_log(task).map(|(index, _)| index).collect::<Vec<_>>() {
                    self.task_logs.remove(&(task, index));
                }
            }
        }
    }
}
