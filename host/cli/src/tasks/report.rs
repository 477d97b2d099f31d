//! Tasks and operations, in the forms that Juju prints.

use std::{collections::BTreeMap, path::PathBuf};

use clap::{Args, ValueEnum};
use coven_formats::yaml;
use coven_model::{
    Timestamp,
    tasks::{MAX_OUTPUT, OperationReport, Outcome, Target, TaskReport, TaskState, Timing, Values},
    text::printable,
};
use serde::Serialize;

use crate::{
    error::Result,
    status::Clock,
    ui::{self, Document, Format},
};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Form {
    #[value(alias = "tabular")]
    Plain,
    Yaml,
    Json,
}

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Printing {
    /// How to print the result
    #[arg(long, default_value = "plain")]
    pub format: Form,
    /// Write the result to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pub clock: Clock,
    /// Nothing here is coloured.
    #[arg(long, hide = true)]
    no_color: bool,
}

impl Printing {
    /// Plain text reaches a file or a pipe as it is.
    pub fn show(&self, data: &impl Serialize, plain: impl FnOnce() -> Result<String>) -> Result {
        let format = if self.format == Form::Json { Format::Json } else { Format::Yaml };
        let document = Document { format, output: self.output.clone() };
        match self.format {
            Form::Plain if self.output.is_none() && ui::stdout_is_terminal() => {
                document.write(&printable(&plain()?))
            }
            Form::Plain => document.write(&plain()?),
            Form::Yaml | Form::Json => document.show(data),
        }
    }
}

pub fn time(clock: Clock, at: Timestamp, format: &str) -> String {
    at.to_zoned_datetime(clock.zone()).strftime(format).to_string()
}

fn full_time(clock: Clock, at: Timestamp) -> String {
    time(clock, at, "%F %T %z %Z")
}

fn timing(
    Timing { enqueued, started, completed }: Timing,
    clock: Clock,
) -> BTreeMap<&'static str, String> {
    let times = [("enqueued", Some(enqueued)), ("started", started), ("completed", completed)];
    times.into_iter().filter_map(|(name, at)| Some((name, full_time(clock, at?)))).collect()
}

/// What the action set, with what its process did.
fn results(outcome: &Outcome) -> Values {
    let mut results = outcome.results.clone();
    results.extend(outcome.return_code.map(|code| ("return-code".to_owned(), code.into())));
    for (name, output) in [("stdout", &outcome.stdout), ("stderr", &outcome.stderr)] {
        if !output.text.is_empty() {
            results.insert(name.into(), output.text.as_str().into());
        }
        if output.base64 {
            results.insert(format!("{name}-encoding"), "base64".into());
        }
    }
    results
}

pub fn warn_of_cuts(TaskReport { id, task, .. }: &TaskReport) {
    for (name, output) in [("stdout", &task.outcome.stdout), ("stderr", &task.outcome.stderr)] {
        if output.cut {
            ui::warn(format!("the {name} of task {id} was cut at {} MiB", MAX_OUTPUT >> 20));
        }
    }
}

#[derive(Serialize)]
pub struct TaskDocument {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    log: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    #[serde(skip_serializing_if = "Values::is_empty")]
    results: Values,
    status: TaskState,
    timing: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
}

impl TaskDocument {
    pub fn new(TaskReport { id, task, log }: &TaskReport, clock: Clock) -> Self {
        let log = log.iter().map(|line| format!("{} {}", full_time(clock, line.at), line.message));
        Self {
            id: id.to_string(),
            host: None,
            log: log.collect(),
            machine: matches!(task.target, Target::Machine(_)).then(|| task.target.to_string()),
            message: task.outcome.message.clone(),
            results: results(&task.outcome),
            status: task.state,
            timing: timing(task.timing, clock),
            unit: task.target.unit().map(ToString::to_string),
        }
    }
}

#[derive(Serialize)]
struct ActionDocument {
    name: String,
    parameters: Values,
}

#[derive(Serialize)]
pub struct OperationDocument {
    summary: String,
    status: TaskState,
    #[serde(skip_serializing_if = "String::is_empty")]
    fail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<ActionDocument>,
    timing: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tasks: BTreeMap<String, TaskDocument>,
}

impl OperationDocument {
    pub fn new(report: &OperationReport, clock: Clock) -> Self {
        let task = |report: &TaskReport| {
            let (host, task) = (report.task.target.to_string(), TaskDocument::new(report, clock));
            (task.id.clone(), TaskDocument { host: Some(host), unit: None, machine: None, ..task })
        };
        let work = report.tasks.first().map(|report| &report.task.job.work);
        Self {
            summary: report.summary.clone(),
            status: report.state,
            fail: report.rejections.clone(),
            action: work
                .map(|w| ActionDocument { name: w.name().into(), parameters: w.parameters() }),
            timing: timing(report.timing, clock),
            tasks: report.tasks.iter().map(task).collect(),
        }
    }
}

/// Standard output and then standard error, each ending its last line.
fn streams(TaskReport { id, task, .. }: &TaskReport) -> String {
    let mut text = String::new();
    for (name, output) in [("stdout", &task.outcome.stdout), ("stderr", &task.outcome.stderr)] {
        if output.base64 {
            ui::warn(format!("the {name} of task {id} is not UTF-8, so it is shown in base64"));
        }
        text += &output.text;
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
    }
    text
}

/// One task's text alone, or each under the name of its target.
fn headed(reports: &[TaskReport], text: impl Fn(&TaskReport) -> Result<String>) -> Result<String> {
    match reports {
        [only] => text(only),
        _ => reports
            .iter()
            .map(|one| Ok(format!("{}:\n{}\n", one.task.target, text(one)?)))
            .collect(),
    }
}

pub fn plain_commands(reports: &[TaskReport]) -> Result<String> {
    headed(reports, |report| Ok(streams(report)))
}

pub fn plain_actions(reports: &[TaskReport]) -> Result<String> {
    headed(reports, |report| {
        let (id, outcome) = (report.id, &report.task.outcome);
        let mut text = match report.task.state {
            TaskState::Completed => String::new(),
            TaskState::Failed => format!("Action id {id} failed: {}\n", outcome.message),
            state => format!("Task {id} {state}\n"),
        };
        if !outcome.results.is_empty() {
            text += &yaml::to_string(&outcome.results)?;
        }
        Ok(text + &streams(report))
    })
}
