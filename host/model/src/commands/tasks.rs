//! Asking for actions and commands to be run, and calling them off.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Context, UnitRef};
use crate::{
    ActionName, AppName, MachineId, Model, Refusal, Timestamp,
    tasks::{
        EXEC, Job, Locks, MAX_PARAMETERS, OperationId, Outcome, Target, TaskId, TaskState, Values,
        Work,
    },
    text,
};

/// As in Juju, a target that cannot have its task does not keep the others from theirs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Enqueued {
    pub operation: OperationId,
    pub tasks: Vec<QueuedTask>,
    pub rejections: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct QueuedTask {
    pub id: TaskId,
    pub target: Target,
}

fn enqueue(
    model: &mut Model,
    action: &str,
    wanted: Vec<Result<(Target, Arc<Job>), Refusal>>,
    now: Timestamp,
) -> Result<Enqueued, Refusal> {
    let (mut jobs, mut rejections) = (BTreeMap::new(), Vec::new());
    for one in wanted {
        match one {
            Ok((target, job)) => drop(jobs.insert(target, job)),
            Err(Refusal { message, hint: None, .. }) => rejections.push(message),
            Err(Refusal { message, hint: Some(hint), .. }) => {
                rejections.push(format!("{message}\nhint: {hint}"));
            }
        }
    }
    if jobs.is_empty() && rejections.is_empty() {
        return Err(Refusal::invalid("there is no unit or machine to run it on"));
    }
    rejections.dedup();
    let (operation, tasks) = model.enqueue(action, jobs.into_iter().collect(), &rejections, now)?;
    let tasks = tasks.into_iter().map(|(id, target)| QueuedTask { id, target }).collect();
    Ok(Enqueued { operation, tasks, rejections })
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunAction {
    pub units: Vec<UnitRef>,
    pub action: ActionName,
    #[serde(default)]
    pub parameters: Values,
}

impl RunAction {
    fn job(&self, model: &Model, app: &AppName) -> Result<Arc<Job>, Refusal> {
        let (actions, name) = (&model.charm_of(app)?.actions, self.action.clone());
        let spec = actions.get(&name).ok_or_else(|| {
            Refusal::invalid(format!("action \"{name}\" not defined for application \"{app}\""))
                .hint(format!("`coven actions {app}` lists its actions"))
                .suggest(name.as_str(), actions.keys())
        })?;
        let parameters = spec.admit(&self.parameters).map_err(|refusal| {
            refusal.hint(format!("`coven show-action {app} {name}` describes the parameters"))
        })?;
        Ok(Arc::new(Job { work: Work::Action { name, parameters }, locks: spec.locks.clone() }))
    }
}

impl Command for RunAction {
    type Reply = Enqueued;

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<Enqueued, Refusal> {
        let mut jobs = BTreeMap::new();
        let wanted = self.units.iter().map(|unit| -> Result<_, Refusal> {
            let unit = unit.resolve(model)?;
            let job = jobs.entry(unit.app.clone()).or_insert_with(|| self.job(model, &unit.app));
            Ok((Target::Unit(unit), job.clone()?))
        });
        let wanted = wanted.collect();
        enqueue(model, self.action.as_str(), wanted, context.now)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Exec {
    /// A script for the shell.
    pub command: String,
    pub units: Vec<UnitRef>,
    pub applications: Vec<AppName>,
    pub machines: Vec<MachineId>,
    pub all_machines: bool,
    pub locks: Locks,
}

impl Command for Exec {
    type Reply = Enqueued;

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<Enqueued, Refusal> {
        if self.command.trim().is_empty() {
            return Err(Refusal::invalid("the command is empty"));
        }
        if self.command.len() > MAX_PARAMETERS {
            return Err(Refusal::invalid(format!(
                "the command is over {} MiB",
                MAX_PARAMETERS >> 20
            )));
        }
        let mut targets = Vec::new();
        if self.all_machines {
            targets.extend(model.machines.keys().map(|id| Ok(Target::Machine(*id))));
        }
        targets.extend(
            self.machines.iter().map(|id| model.machine(*id).map(|_| Target::Machine(*id))),
        );
        targets.extend(self.units.iter().map(|unit| unit.resolve(model).map(Target::Unit)));
        for app in &self.applications {
            if model.units_of(app).next().is_none() {
                let empty = Refusal::conflict(format!("application \"{app}\" has no units"));
                targets.push(model.application(app).and(Err(empty)));
            }
            targets.extend(model.units_of(app).map(|(name, _)| Ok(Target::Unit(name.clone()))));
        }
        let job = Arc::new(Job { work: Work::Exec { command: self.command }, locks: self.locks });
        let wanted = targets.into_iter().map(|target| target.map(|target| (target, job.clone())));
        enqueue(model, EXEC, wanted.collect(), context.now)
    }
}

/// A pending task is cancelled at once. A running one is aborting until its agent has ended it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelTasks {
    pub tasks: Vec<TaskId>,
}

impl Command for CancelTasks {
    type Reply = ();

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<(), Refusal> {
        let mut over = Vec::new();
        for id in &self.tasks {
            match model.task(*id)?.state {
                TaskState::Pending => {
                    let outcome = Outcome::saying("the task was cancelled");
                    model.finish_task(*id, TaskState::Cancelled, outcome, context.now)?;
                }
                TaskState::Running => {
                    if let Some(task) = model.tasks.get_mut(id) {
                        task.state = TaskState::Aborting;
                    }
                }
                TaskState::Aborting | TaskState::Aborted | TaskState::Cancelled => {}
                state => over.push(format!("task {id} has {state} already")),
            }
        }
        match over.len() == self.tasks.len() {
            true => Err(Refusal::conflict(format!("nothing to cancel: {}", text::list(over)))),
            false => Ok(()),
        }
    }
}
