mod query;
mod scope;

use std::time::{Duration, Instant};

use clap::{ArgAction, Args, Subcommand};
use coven_api::calls::ShowStatus;
use coven_model::{
    AppName, MachineId, Refusal, RefusalKind, SignedDuration, UnitName, status::Status, text,
};
use serde_json::{Value, json};

use self::query::{Query, Scope};
use super::wait::PAUSES;
use crate::{
    error::{Error, Result},
    session::{Model, ModelFlag, ModelRef},
    ui,
};

/// Wait until a query holds of a model, application, unit or machine
///
/// A query compares properties with == != < <= > >=, and joins conditions with && and ||. It may
/// call len(LIST), startsWith(TEXT, TEXT), endsWith(TEXT, TEXT) and forEach(LIST, NAME => CONDITION),
/// which is false of an empty list. The lists are `applications`, `units` and `machines`, and the
/// summary names the other properties. Once the thing has been removed, its life is "dead".
///
/// To wait until no hook is left to run, use `coven wait`.
#[derive(Args)]
#[command(after_help = r#"Examples:
  coven wait-for application db
  coven wait-for unit db/0 --query 'agent-status=="idle"'
  coven wait-for model demo --query 'forEach(units, u => u.workload-status=="active")'"#)]
pub struct WaitFor {
    #[command(subcommand)]
    subject: Subject,
    /// What must hold [default: it is alive, and active, started or available]
    #[arg(long, global = true)]
    query: Option<Query>,
    /// How long to wait
    #[arg(long, global = true, default_value = "10m", value_parser = text::duration)]
    timeout: SignedDuration,
    /// Whether to print its properties at the end
    #[arg(long, global = true, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1,
        require_equals = true, default_value = "true", default_missing_value = "true")]
    summary: bool,
    /// The model that it is in [default: the current one]
    #[arg(short, long, global = true)]
    model: Option<ModelRef>,
}

#[derive(Subcommand)]
enum Subject {
    /// Wait for an application, which need not exist yet
    #[command(after_help = "Examples:
  coven wait-for application db
  coven wait-for application db --query 'len(units) >= 3'")]
    Application {
        /// The application
        name: AppName,
    },
    /// Wait for a machine, which need not exist yet
    #[command(after_help = r#"Examples:
  coven wait-for machine 0
  coven wait-for machine 0 --query 'life=="dead"'"#)]
    Machine {
        /// The machine's number
        id: MachineId,
    },
    /// Wait for a model
    #[command(after_help = r#"Examples:
  coven wait-for model demo
  coven wait-for model demo --query 'forEach(applications, a => a.status=="active")'"#)]
    Model {
        /// The model, as [CONTROLLER:][OWNER/]NAME or a UUID
        name: ModelRef,
    },
    /// Wait for a unit, which need not exist yet
    #[command(after_help = r#"Examples:
  coven wait-for unit db/0
  coven wait-for unit db/0 --query 'agent-status=="idle"'"#)]
    Unit {
        /// The unit, such as db/0
        name: UnitName,
    },
}

impl Subject {
    fn usual_query(&self) -> &'static str {
        match self {
            Self::Application { .. } => r#"life=="alive" && status=="active""#,
            Self::Machine { .. } => r#"life=="alive" && status=="started""#,
            Self::Model { .. } => r#"life=="alive" && status=="available""#,
            Self::Unit { .. } => r#"life=="alive" && workload-status=="active""#,
        }
    }

    /// What to call it, and the pattern that narrows the status to it.
    fn names(&self, model: &Model) -> (String, Option<String>) {
        match self {
            Self::Application { name } => {
                (format!("application \"{name}\""), Some(name.to_string()))
            }
            Self::Machine { id } => (format!("machine {id}"), Some(id.to_string())),
            Self::Model { .. } => (format!("model \"{}\"", model.summary.name), None),
            Self::Unit { name } => (format!("unit \"{name}\""), Some(name.to_string())),
        }
    }

    fn find(&self, status: &Status) -> Option<Scope> {
        let found = match self {
            Self::Application { name } => {
                scope::application(status, name, status.applications.get(name)?)
            }
            Self::Machine { id } => scope::machine(*id, status.machines.get(id)?),
            Self::Model { .. } => scope::model(status),
            Self::Unit { name } => scope::unit(status, name, status.unit(name)?),
        };
        if let Value::Object(scope) = found { Some(scope) } else { None }
    }
}

impl WaitFor {
    pub async fn run(self) -> Result {
        let began = Instant::now();
        let query = self.query.map_or_else(|| self.subject.usual_query().parse(), Ok)?;
        let model = match (&self.subject, self.model) {
            (Subject::Model { .. }, Some(_)) => {
                return Err(Error::usage("the model is named twice", "leave out --model"));
            }
            (Subject::Model { name }, None) => Model::open(Some(name)).await?,
            (_, model) => ModelFlag { model }.open().await?,
        };
        let (subject, pattern) = self.subject.names(&model);
        let call = ShowStatus { patterns: Vec::from_iter(pattern) };
        let mut last: Option<Scope> = None;
        let outcome = loop {
            let asked = Instant::now();
            let found = match model.call(&call).await {
                Ok(status) => self.subject.find(&status),
                Err(Error::Refused(why)) if why.kind == RefusalKind::Unavailable => last.clone(),
                Err(Error::Refused(why)) if why.kind == RefusalKind::NotFound => None,
                Err(error) => return Err(error),
            };
            let gone = found.is_none();
            last = found.or(last);
            if let Some(scope) = &mut last {
                scope.extend(gone.then(|| ("life".to_owned(), json!("dead"))));
                if query.holds(scope).map_err(Error::Usage)? {
                    break Ok(());
                } else if gone {
                    break Err(format!("{subject} has been removed"));
                }
            }
            let left = self.timeout.unsigned_abs().saturating_sub(began.elapsed());
            if left == Duration::ZERO {
                let state = if last.is_some() { "reach its goal state" } else { "exist" };
                break Err(format!(
                    "timed out after {:#} waiting for {subject} to {state}",
                    self.timeout
                ));
            }
            let pause = (began.elapsed() / 20).max(asked.elapsed()).clamp(PAUSES.0, PAUSES.1);
            tokio::time::sleep(pause.min(left)).await;
        };
        if let Some(mut properties) = last.filter(|_| self.summary) {
            properties.retain(|_, value| !value.is_array());
            ui::print_raw(&coven_formats::yaml::to_string(&json!({"properties": properties}))?)?;
        }
        Ok(outcome.map_err(|why| Refusal::conflict(why).hint("`coven status` shows the model"))?)
    }
}
