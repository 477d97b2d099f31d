//! Following the tasks that `run` and `exec` make.

pub mod report;

use std::{collections::BTreeMap, time::Duration};

use clap::Args;
use coven_api::{
    ModelCall,
    calls::{Enqueued, QueuedTask, ShowOperation, ShowTask},
};
use coven_model::{
    Refusal, RefusalKind,
    tasks::{TaskId, TaskReport},
    text::{self, printable},
};

use self::report::{Printing, TaskDocument};
use crate::{
    error::{Error, Result},
    session::Model,
    status::Clock,
    ui,
};

/// A duration, where a negative one has no end.
#[derive(Clone, Copy)]
pub struct Patience(pub Duration);

impl std::str::FromStr for Patience {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        match text.strip_prefix('-') {
            Some(rest) => text::duration(rest).map(|_| Self(Duration::MAX)),
            None => crate::arguments::duration(text).map(Self),
        }
    }
}

/// Makes a call that only reads, through any restart of the controller.
pub async fn persist<C: ModelCall>(model: &Model, call: &C) -> Result<C::Reply> {
    loop {
        match model.call(call).await {
            Err(Error::Refused(why)) if why.kind == RefusalKind::Unavailable => {}
            other => return other,
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Waits for a task to be over, and tells of its progress if given a clock.
pub async fn follow(model: &Model, task: TaskId, clock: Option<Clock>) -> Result<TaskReport> {
    let mut told = if clock.is_some() { 0 } else { usize::MAX };
    loop {
        let report = persist(model, &ShowTask { task, wait_past: Some(told) }).await?;
        if let Some(clock) = clock {
            for line in report.log.iter().skip(told) {
                ui::note(format!("{} {}", report::time(clock, line.at, "%T"), line.message));
            }
            told = report.log.len();
        }
        if report.task.state.is_over() {
            return Ok(report);
        }
    }
}

/// The flags that `run` and `exec` share.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Following {
    /// How long to wait for results, or -1s for no limit. The tasks go on after that
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    wait: Option<Patience>,
    /// Print the numbers of the tasks, and do not wait for them
    #[arg(long, conflicts_with = "wait")]
    background: bool,
    #[command(flatten)]
    printing: Printing,
}

/// How `run` and `exec` differ.
pub struct Manner {
    pub default_wait: Duration,
    /// Whether to tell of each task as it is awaited.
    pub chatty: bool,
    pub plain: fn(&[TaskReport]) -> Result<String>,
}

impl Following {
    /// The texts and exit statuses here are those that scripts written for Juju match.
    pub async fn conclude(&self, model: &Model, queued: Enqueued, manner: Manner) -> Result {
        let Enqueued { operation, tasks, rejections } = &queued;
        let why = printable(&rejections.join("\n")).into_owned();
        if tasks.is_empty() {
            ui::to_stderr(format!("Operation {operation} failed to schedule any tasks:\n{why}"));
            return Ok(());
        }
        if !why.is_empty() {
            ui::to_stderr(format!("Some actions could not be scheduled:\n{why}\n"));
        }
        if self.background {
            return self.announce(&queued);
        }
        if manner.chatty {
            let count = ui::count(tasks.len(), "task");
            ui::note(format!("Running operation {operation} with {count}"));
            tasks.iter().for_each(|QueuedTask { id, target }| {
                ui::note(format!("  - task {id} on {target}"))
            });
            ui::note("");
        }
        let reports = self.gather(model, &queued, &manner).await?;
        let clock = self.printing.clock;
        let documents: BTreeMap<_, _> = (reports.iter())
            .map(|report| (report.task.target.to_string(), TaskDocument::new(report, clock)))
            .collect();
        self.printing.show(&documents, || (manner.plain)(&reports))?;
        reports.iter().for_each(report::warn_of_cuts);
        failures(&reports)
    }

    fn announce(&self, Enqueued { operation, tasks, .. }: &Enqueued) -> Result {
        let ids: BTreeMap<_, _> = (tasks.iter())
            .map(|QueuedTask { id, target }| {
                (target.to_string(), BTreeMap::from([("id", id.to_string())]))
            })
            .collect();
        let (what, task) = match &tasks[..] {
            [QueuedTask { id, .. }] => (format!("task {id}"), id.to_string()),
            _ => (ui::count(tasks.len(), "task"), "<id>".into()),
        };
        ui::note(format!("Scheduled operation {operation} with {what}"));
        self.printing.show(&ids, || match tasks.len() {
            1 => Ok(String::new()),
            _ => Ok(coven_formats::yaml::to_string(&ids)?),
        })?;
        ui::note(format!("Check operation status with 'coven show-operation {operation}'"));
        ui::note(format!("Check task status with 'coven show-task {task}'"));
        Ok(())
    }

    async fn gather(
        &self,
        model: &Model,
        queued: &Enqueued,
        manner: &Manner,
    ) -> Result<Vec<TaskReport>> {
        let given = self.wait.map(|wait| wait.0).filter(|wait| !wait.is_zero());
        let clock = Some(self.printing.clock).filter(|_| queued.tasks.len() == 1);
        let mut reports = Vec::new();
        let all = async {
            for QueuedTask { id, .. } in &queued.tasks {
                if manner.chatty {
                    ui::note(format!("Waiting for task {id}..."));
                }
                reports.push(follow(model, *id, clock).await?);
            }
            Ok::<(), Error>(())
        };
        if let Ok(result) = tokio::time::timeout(given.unwrap_or(manner.default_wait), all).await {
            return result.map(|()| reports);
        }
        let operation = queued.operation;
        let latest = model.call(&ShowOperation { operation, wait: false }).await;
        let latest = latest.map(|report| report.tasks).unwrap_or_default();
        let late = queued.tasks.iter().enumerate().skip(reports.len()).filter(|(place, _)| {
            *place == reports.len() || latest.get(*place).is_none_or(|r| !r.task.state.is_over())
        });
        let late = text::list(
            late.map(|(_, QueuedTask { target, .. })| format!("{} {target}", target.kind())),
        );
        let hint = format!("the tasks go on: `coven show-operation {operation} --watch` waits");
        Err(Refusal::unavailable(format!("timed out waiting for results from: {late}"))
            .hint(hint)
            .into())
    }
}

/// As in Juju, `action-fail` alone does not count: the process exited with 0.
fn failures(reports: &[TaskReport]) -> Result {
    let line = |TaskReport { id, task, .. }: &TaskReport| match task.outcome.return_code {
        Some(code @ 1..) => Some(format!(" - id \"{id}\" with return code {code}")),
        Some(0) if !task.outcome.writes_dropped => None,
        _ => Some(format!(" - id \"{id}\": {}", task.outcome.message)),
    };
    let lines: Vec<_> = reports.iter().filter_map(line).collect();
    let noun = match lines.len() {
        0 => return Ok(()),
        1 => "task",
        _ => "tasks",
    };
    let refusal = Refusal::conflict(format!("the following {noun} failed:\n{}", lines.join("\n")));
    Err(refusal.hint("`coven show-task ID` shows a task again").into())
}
