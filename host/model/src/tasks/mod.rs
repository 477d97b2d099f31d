//! Actions and `exec`. One request is an operation, with a task for each unit or machine.

mod action;
mod ledger;
mod outcome;
mod query;
mod schema;
#[cfg(test)]
mod tests;

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    action::{ActionSpec, MAX_PARAMETERS, set_nested},
    ledger::Ledger,
    outcome::{Ending, MAX_OUTPUT, Outcome, Output, check_results},
    query::{ListOperations, OperationReport, TaskReport},
    schema::TYPES,
};
use crate::{ActionName, MachineId, Refusal, Timestamp, UnitName, wire};

/// An action's parameters, or its results.
pub type Values = serde_json::Map<String, serde_json::Value>;

/// What `exec` is called where an action would be named.
pub const EXEC: &str = "juju-exec";

macro_rules! number {
    ($name:ident, $what:literal) => {
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
        )]
        pub struct $name(pub u64);

        impl FromStr for $name {
            type Err = Refusal;

            fn from_str(text: &str) -> Result<Self, Refusal> {
                text.parse().map(Self).map_err(|_| {
                    Refusal::invalid(format!("{text:?} is not the number of {}", $what))
                        .hint("`coven operations` lists the numbers")
                })
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number!(OperationId, "an operation");
number!(TaskId, "a task");

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "TaskTarget")]
pub enum Target {
    Machine(MachineId),
    Unit(UnitName),
}

impl Target {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Machine(_) => "machine",
            Self::Unit(_) => "unit",
        }
    }

    pub fn unit(&self) -> Option<&UnitName> {
        match self {
            Self::Machine(_) => None,
            Self::Unit(name) => Some(name),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(id) => id.fmt(f),
            Self::Unit(name) => name.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    /// The parameters have been checked, and have their defaults.
    Action {
        name: ActionName,
        parameters: Values,
    },
    Exec {
        command: String,
    },
}

impl Work {
    pub fn name(&self) -> &str {
        match self {
            Self::Action { name, .. } => name.as_str(),
            Self::Exec { .. } => EXEC,
        }
    }

    pub fn parameters(&self) -> Values {
        match self {
            Self::Action { parameters, .. } => parameters.clone(),
            Self::Exec { command } => {
                Values::from_iter([("command".to_owned(), command.as_str().into())])
            }
        }
    }
}

/// What a task keeps from running beside it on its machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Locks {
    /// Whether it goes without the lock that hooks take.
    pub parallel: bool,
    /// Tasks of one group run one at a time.
    pub group: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub work: Work,
    pub locks: Locks,
}

/// An operation is in the first of these states that any of its tasks is in.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum TaskState {
    Running,
    Aborting,
    Pending,
    Failed,
    Aborted,
    Cancelled,
    Completed,
    /// Only of an operation, when no task could be made for it.
    Error,
}

impl TaskState {
    const NAMES: [(Self, &str); 8] = [
        (Self::Pending, "pending"),
        (Self::Running, "running"),
        (Self::Completed, "completed"),
        (Self::Failed, "failed"),
        (Self::Cancelled, "cancelled"),
        (Self::Aborting, "aborting"),
        (Self::Aborted, "aborted"),
        (Self::Error, "error"),
    ];

    pub fn is_over(self) -> bool {
        self > Self::Pending
    }
}

impl FromStr for TaskState {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let found = Self::NAMES.iter().find(|(_, name)| *name == text);
        found.map(|(state, _)| *state).ok_or_else(|| {
            let names = crate::text::list(Self::NAMES.map(|(_, name)| name));
            Refusal::invalid(format!("{text:?} is not a status of a task"))
                .hint(format!("use one of {names}"))
        })
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES.iter().find(|(state, _)| state == self).map_or("", |(_, name)| name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    #[schemars(with = "wire::Time")]
    pub enqueued: Timestamp,
    #[schemars(with = "Option<wire::Time>")]
    pub started: Option<Timestamp>,
    /// Stays none for a task that ended because its unit or machine was removed.
    #[schemars(with = "Option<wire::Time>")]
    pub completed: Option<Timestamp>,
}

/// Its tasks have the numbers that follow its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    pub action: String,
    pub summary: String,
    /// Why some targets got no task.
    pub rejections: String,
    pub enqueued: Timestamp,
    tasks: u64,
    unfinished: u64,
    /// When it was made, or last had a task end.
    touched: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub operation: OperationId,
    pub target: Target,
    pub machine: MachineId,
    pub job: Arc<Job>,
    pub state: TaskState,
    pub timing: Timing,
    pub outcome: Arc<Outcome>,
    /// The bytes of its job, its log and its outcome.
    size: usize,
}

/// A line from `action-log`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    #[schemars(with = "wire::Time")]
    pub at: Timestamp,
    pub message: String,
}
