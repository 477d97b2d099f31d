//! The `action-*` tools.

use std::sync::Arc;

use coven_model::{
    ActionName,
    agent::{Request, TaskEvent},
    tasks::{Job, TaskId, Values, check_results, set_nested},
    text::shorten,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Context,
    args::Args,
    call::{Call, Error, Reply},
    table::{FORMAT, OUTPUT, Tool},
};

/// The results that come from the process itself.
const RESERVED: [&str; 4] = ["stdout", "stdout-encoding", "stderr", "stderr-encoding"];

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "action-fail",
        operands: "[MESSAGE]",
        purpose: "Makes the action fail when it ends. Its results and writes are kept.",
        flags: &[],
        call: |args| {
            let message =
                args.optional().unwrap_or_else(|| "action failed without a reason".into());
            Ok(Call::Action(ActionCall::Fail(message)))
        },
    },
    Tool {
        name: "action-get",
        operands: "[KEY[.KEY...]]",
        purpose: "Prints the action's parameters, or one of them.",
        flags: &[FORMAT, OUTPUT],
        call: |args| Ok(Call::Action(ActionCall::Get(args.optional()))),
    },
    Tool {
        name: "action-log",
        operands: "MESSAGE...",
        purpose: "Tells whoever waits for the action how it is going.",
        flags: &[],
        call: |args| {
            let words = [vec![args.required("message")?], args.rest()].concat();
            Ok(Call::Action(ActionCall::Log(words.join(" "))))
        },
    },
    Tool {
        name: "action-set",
        operands: "KEY[.KEY...]=VALUE...",
        purpose: "Adds to the action's results.",
        flags: &[],
        call: results,
    },
];

fn results(args: &mut Args) -> Result<Call, Error> {
    let pair = |word: &String| {
        let (key, value) = word.split_once('=').ok_or_else(|| {
            Error::Usage(format!("argument {:?} must be of the form key=value", shorten(word, 80)))
        })?;
        if let Some(part) = key.split('.').find(|part| part.parse::<ActionName>().is_err()) {
            return Err(Error::Usage(format!(
                "key {:?} must be lowercase letters, digits and hyphens, with no hyphen at an end",
                shorten(part, 80)
            )));
        }
        match key.split('.').next().filter(|first| RESERVED.contains(first)) {
            Some(first) => Err(Error::Usage(format!("cannot set reserved action key {first:?}"))),
            None => Ok((key.to_owned(), value.to_owned())),
        }
    };
    Ok(Call::Action(ActionCall::Set(args.rest().iter().map(pair).collect::<Result<_, _>>()?)))
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ActionCall {
    Get(Option<String>),
    Set(Vec<(String, String)>),
    Log(String),
    Fail(String),
}

/// The task that a context belongs to, and what its tools have said.
pub struct Action {
    pub id: TaskId,
    job: Arc<Job>,
    pub results: Values,
    pub failure: Option<String>,
    logged: u32,
}

impl Action {
    pub fn new(id: TaskId, job: Arc<Job>) -> Self {
        Self { id, job, results: Values::new(), failure: None, logged: 0 }
    }
}

impl Context<'_> {
    pub(super) async fn action(&mut self, call: ActionCall) -> Reply {
        let action = self.action.as_mut().ok_or_else(|| Error::failed("not running an action"))?;
        match call {
            ActionCall::Get(key) => {
                let all = Value::Object(action.job.work.parameters());
                let mut parts = key.iter().flat_map(|key| key.split('.')).filter(|p| !p.is_empty());
                let found = parts.try_fold(&all, |value, part| value.get(part));
                return Ok(found.cloned().unwrap_or_default());
            }
            ActionCall::Set(pairs) => {
                let mut results = action.results.clone();
                for (key, value) in pairs {
                    set_nested(&mut results, &key, value.into())?;
                }
                check_results(&results)?;
                action.results = results;
            }
            ActionCall::Log(message) => {
                let event = TaskEvent::Log { index: action.logged, message };
                action.logged = action.logged.saturating_add(1);
                self.machine.link.request(Request::Task(action.id, event)).await?;
            }
            ActionCall::Fail(message) => action.failure = Some(message),
        }
        Ok(Value::Null)
    }
}
