use std::{collections::BTreeMap, time::Duration};

use clap::Args;
use coven_api::calls::{self, CancelTasks, ListOperations};
use coven_model::{
    ActionName, AppName, MachineId, Refusal, Timestamp, UnitName,
    tasks::{OperationId, OperationReport, TaskId, TaskState},
};
use tokio::time::timeout;

use crate::{
    error::{Error, Result},
    session::ModelFlag,
    status::Clock,
    tasks::{
        self, Patience,
        report::{self, Form, OperationDocument, Printing, TaskDocument},
    },
    ui::{self, Document, Table},
};

/// How many of an operation's tasks the table names.
const LISTED_TASKS: usize = 5;

/// List what `run` and `exec` have been asked to do
#[derive(Args)]
#[command(
    alias = "list-operations",
    after_help = "Examples:\n  coven operations\n  coven operations --apps db --status pending,running"
)]
pub struct Operations {
    /// Only those on units of these applications
    #[arg(long, alias = "applications", value_name = "NAME,...", value_delimiter = ',')]
    apps: Vec<AppName>,
    /// Only those on these units
    #[arg(long, value_name = "UNIT,...", value_delimiter = ',')]
    units: Vec<UnitName>,
    /// Only those on these machines
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    machines: Vec<MachineId>,
    /// Only those of these actions, where juju-exec stands for `coven exec`
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    actions: Vec<ActionName>,
    /// Only those that are pending, running, completed, failed, cancelled, aborting, aborted or error
    #[arg(long, value_name = "STATUS,...", value_delimiter = ',')]
    status: Vec<TaskState>,
    /// How many to list, or 0 for all
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Pass over this many of the newest
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    model: ModelFlag,
}

impl Operations {
    pub async fn run(self) -> Result {
        let limit = Some(self.limit).filter(|limit| *limit > 0);
        let call = ListOperations {
            applications: self.apps,
            units: self.units,
            machines: self.machines,
            actions: self.actions,
            states: self.status,
            offset: self.offset,
            // One more shows whether the list goes on.
            limit: limit.map(|limit| limit.saturating_add(1)),
            details: self.printing.format != Form::Plain,
        };
        let mut found = self.model.open().await?.call(&call).await?;
        if let Some(limit) = limit.filter(|limit| found.len() > *limit) {
            found.truncate(limit);
            ui::note(format!("There are older operations: add --offset {}", self.offset + limit));
        }
        if found.is_empty() {
            ui::note("no matching operations");
        }
        found.reverse();
        let clock = self.printing.clock;
        let documents: BTreeMap<_, _> = (found.iter())
            .map(|report| (report.id.to_string(), OperationDocument::new(report, clock)))
            .collect();
        self.printing.show(&documents, || Ok(table(&found, clock)))
    }
}

fn table(operations: &[OperationReport], clock: Clock) -> String {
    if operations.is_empty() {
        return String::new();
    }
    let time =
        |at: Option<Timestamp>| at.map(|at| report::time(clock, at, "%FT%T")).unwrap_or_default();
    let mut table = Table::new(&[">ID", "Status", "Started", "Finished", "Task IDs", "Summary"]);
    for OperationReport { id, state, timing, task_ids, summary, .. } in operations {
        let ids: Vec<_> = task_ids.iter().take(LISTED_TASKS).map(ToString::to_string).collect();
        let more = if task_ids.len() > LISTED_TASKS { "..." } else { "" };
        table.row([
            id.into(),
            state.into(),
            time(timing.started).into(),
            time(timing.completed).into(),
            (ids.join(",") + more).into(),
            summary.into(),
        ]);
    }
    table.to_string()
}

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Waiting {
    /// Wait this long for it to be over
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    wait: Option<Patience>,
    /// Wait for as long as it takes
    #[arg(long, conflicts_with = "wait")]
    watch: bool,
}

impl Waiting {
    async fn until(&self, over: impl Future<Output = Result>) -> Result {
        let limit = if self.watch { Some(Duration::MAX) } else { self.wait.map(|wait| wait.0) };
        match limit.filter(|limit| !limit.is_zero()) {
            Some(limit) => timeout(limit, over).await.unwrap_or(Ok(())),
            None => Ok(()),
        }
    }

    /// What was waited for in vain is shown, and then this is the error.
    fn check(&self, state: TaskState) -> Result {
        match self.wait.is_some_and(|wait| !wait.0.is_zero()) && !state.is_over() {
            true => Err(Refusal::unavailable(format!("timed out: it is still {state}")).into()),
            false => Ok(()),
        }
    }
}

/// Show an operation, with the results of its tasks
#[derive(Args)]
#[command(after_help = "Examples:\n  coven show-operation 1\n  coven show-operation 1 --wait 5m")]
pub struct ShowOperation {
    /// The operation's number
    operation: OperationId,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    document: Document,
    #[command(flatten)]
    model: ModelFlag,
}

impl ShowOperation {
    pub async fn run(self) -> Result {
        let (model, operation) = (self.model.open().await?, self.operation);
        let over = async {
            let call = calls::ShowOperation { operation, wait: true };
            while !tasks::persist(&model, &call).await?.state.is_over() {}
            Ok::<(), Error>(())
        };
        self.waiting.until(over).await?;
        let report = model.call(&calls::ShowOperation { operation, wait: false }).await?;
        self.document.show(&OperationDocument::new(&report, self.clock))?;
        report.tasks.iter().for_each(report::warn_of_cuts);
        self.waiting.check(report.state)
    }
}

/// Show a task and its results
#[derive(Args)]
#[command(after_help = "Examples:\n  coven show-task 2\n  coven show-task 2 --watch --format json")]
pub struct ShowTask {
    /// The task's number
    task: TaskId,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    model: ModelFlag,
}

impl ShowTask {
    pub async fn run(self) -> Result {
        let (model, task, clock) = (self.model.open().await?, self.task, self.printing.clock);
        let over = async { tasks::follow(&model, task, Some(clock)).await.map(drop) };
        self.waiting.until(over).await?;
        let shown = model.call(&calls::ShowTask { task, wait_past: None }).await?;
        let plain = || report::plain_actions(std::slice::from_ref(&shown));
        self.printing.show(&TaskDocument::new(&shown, clock), plain)?;
        report::warn_of_cuts(&shown);
        self.waiting.check(shown.task.state)
    }
}

/// Cancel tasks that are pending, and abort those that are running
///
/// A running task's processes get SIGTERM, and SIGKILL five seconds later. Its writes are dropped.
#[derive(Args)]
#[command(after_help = "Example:\n  coven cancel-task 2 3")]
pub struct CancelTask {
    /// The tasks' numbers
    #[arg(required = true)]
    tasks: Vec<TaskId>,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    document: Document,
    #[command(flatten)]
    model: ModelFlag,
}

impl CancelTask {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        model.call(&CancelTasks { tasks: self.tasks.clone() }).await?;
        let mut shown = Vec::new();
        for task in self.tasks {
            let report = model.call(&calls::ShowTask { task, wait_past: None }).await?;
            shown.push(TaskDocument::new(&report, self.clock));
        }
        self.document.show(&BTreeMap::from([("actions", shown)]))
    }
}
