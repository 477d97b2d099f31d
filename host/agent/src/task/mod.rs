//! Actions and `exec`. A unit runs its own between its hooks; the machine's are run from here.

pub mod local;
pub mod process;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::{Arc, Weak},
};

use anyhow::{Context, Result};
use coven_model::{
    agent::{MachineView, Request, TaskEvent, TaskView, Writes},
    log::Level,
    tasks::{Ending, Locks, Outcome, TaskId, TaskState, Work},
};
use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard};

use self::process::Ended;
use crate::{machine::Machine, tools::Action};

/// The lock of each execution group that is in use.
#[derive(Default)]
pub struct Groups {
    locks: parking_lot::Mutex<BTreeMap<String, Weak<Mutex<()>>>>,
    /// Each [`Turn`] holds a clone.
    turns: Arc<()>,
}

impl Groups {
    /// Whether no task has its turn, not even one that runs beside hooks.
    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.turns) == 1
    }

    fn get(&self, name: &str) -> Arc<Mutex<()>> {
        let mut groups = self.locks.lock();
        groups.retain(|_, lock| lock.strong_count() > 0);
        let lock = groups.get(name).and_then(Weak::upgrade).unwrap_or_default();
        groups.insert(name.into(), Arc::downgrade(&lock));
        lock
    }
}

pub struct Turn<'a> {
    _group: Option<OwnedMutexGuard<()>>,
    _machine: Option<MutexGuard<'a, ()>>,
    _counted: Arc<()>,
}

/// The group's lock is always taken first, so two tasks cannot wait for each other.
pub async fn turn<'a>(machine: &'a Machine, locks: &Locks) -> Turn<'a> {
    let group = match &locks.group {
        Some(name) => Some(machine.groups.get(name).lock_owned().await),
        None => None,
    };
    let whole = if locks.parallel { None } else { Some(machine.hook_lock.lock().await) };
    Turn { _group: group, _machine: whole, _counted: machine.groups.turns.clone() }
}

/// Returns once a task is no longer wanted.
pub async fn withdrawn(machine: &Machine, id: TaskId) {
    let is_withdrawn = |view: &MachineView| {
        view.tasks.get(&id).is_none_or(|task| task.state == TaskState::Aborting)
    };
    machine.link.view_where(is_withdrawn).await;
}

/// Takes up a task that this agent is not running. With a turn, the caller must run it.
pub async fn claim<'a>(
    machine: &'a Machine,
    id: TaskId,
    task: &TaskView,
) -> Result<Option<Turn<'a>>> {
    if task.state != TaskState::Pending {
        let outcome = Outcome::saying("the agent stopped while the task was running");
        return finish(machine, id, Ending::Failed, outcome, None).await.map(|()| None);
    }
    let turn = tokio::select! {
        turn = turn(machine, &task.job.locks) => turn,
        () = withdrawn(machine, id) => return Ok(None),
    };
    // A refusal means that it has just been cancelled.
    Ok(machine.link.request(Request::Task(id, TaskEvent::Begin)).await.ok().map(|_| turn))
}

pub fn conclude(work: &Work, ran: Result<Ended>, action: Option<Action>) -> (Ending, Outcome) {
    let ended = match ran {
        Ok(ended) => ended,
        Err(error) => return (Ending::Failed, Outcome::saying(format!("{error:#}"))),
    };
    let (results, failure) = action.map(|a| (a.results, a.failure)).unwrap_or_default();
    let crashed = !ended.status.success() && matches!(work, Work::Action { .. });
    let (ending, message) = match failure {
        _ if ended.aborted => (Ending::Aborted, "the task was aborted".into()),
        _ if crashed => (Ending::Failed, ended.status.to_string().replace(':', "")),
        Some(message) => (Ending::Failed, message),
        None => (Ending::Completed, String::new()),
    };
    let (return_code, writes_dropped) = (Some(ended.code()), ended.aborted || crashed);
    let Ended { stdout, stderr, .. } = ended;
    (ending, Outcome { message, return_code, writes_dropped, results, stdout, stderr })
}

/// Reports a task's end. If its writes are refused, it has failed.
pub async fn finish(
    machine: &Machine,
    id: TaskId,
    ending: Ending,
    outcome: Outcome,
    writes: Option<Writes>,
) -> Result<()> {
    let send = |ending, outcome, writes: Option<Writes>| {
        let (outcome, writes) = (Box::new(outcome), writes.map(Box::new));
        machine.link.request(Request::Task(id, TaskEvent::Finish { ending, outcome, writes }))
    };
    let Err(refusal) = send(ending, outcome.clone(), writes).await else { return Ok(()) };
    let message = format!("its writes were refused: {refusal}");
    let sent =
        send(Ending::Failed, Outcome { message, writes_dropped: true, ..outcome }, None).await;
    sent.map(drop).with_context(|| format!("the controller refused the end of task {id}"))
}

/// Runs the tasks that are for the machine itself, side by side as far as their locks allow.
pub async fn tend(machine: Arc<Machine>) -> Infallible {
    let (mut taken, mut number) = (BTreeSet::new(), 0);
    loop {
        let shown = machine.link.view(number).await;
        number = shown.number;
        taken.retain(|id| shown.view.tasks.contains_key(id));
        for (id, task) in shown.view.tasks.iter().filter(|(_, task)| task.unit.is_none()) {
            if taken.insert(*id) {
                let (machine, id, task) = (machine.clone(), *id, task.clone());
                tokio::spawn(async move {
                    if let Err(error) = run(&machine, id, &task).await {
                        machine.logs.say(Level::Error, format!("{error:#}"));
                    }
                });
            }
        }
    }
}

async fn run(machine: &Machine, id: TaskId, task: &TaskView) -> Result<()> {
    let Some(_turn) = claim(machine, id, task).await? else { return Ok(()) };
    let ran = match &task.job.work {
        Work::Exec { command } => {
            process::on_machine(machine, command, withdrawn(machine, id)).await
        }
        Work::Action { .. } => Err(anyhow::anyhow!("an action needs a unit")),
    };
    let (ending, outcome) = conclude(&task.job.work, ran, None);
    finish(machine, id, ending, outcome, None).await
}
