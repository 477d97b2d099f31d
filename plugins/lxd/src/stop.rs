//! Stopping instances, then deleting them.

use coven_sdk::{Error, ErrorKind, Owner, Progress, Request, Result, json};

use crate::api::{self, Operation, Outcome};
use crate::instance::key_in_name;
use crate::{BATCH, Lxd};

impl Lxd {
    pub fn remove(&self, keys: &[String], keep: &[String]) -> Result<Progress> {
        let model = &self.target.model_uuid;
        let unwanted = |name: &str, key: Option<&str>| {
            keys.iter().any(|it| Some(it.as_str()) == key) && !keep.iter().any(|it| it == name)
        };
        // An instance has no record until its image has arrived. Reading the operations first
        // leaves no moment at which it is in neither list.
        let operations = self.running_operations()?;
        let busy = operations.iter().flat_map(Operation::instances);
        let busy: Vec<_> = busy.filter(|name| unwanted(name, key_in_name(name, model))).collect();
        let mut records = self.list(Owner::Model, 1)?;
        records.retain(|record| unwanted(&record.name, record.key_in(model)));
        let unborn = busy.iter().filter(|name| !records.iter().any(|it| it.name == **name)).count();

        let batch = records.iter().filter(|record| !record.is_unreachable()).take(BATCH);
        let (stopped, running): (Vec<_>, Vec<_>) = batch.partition(|record| record.is_stopped());
        let mut failure = None;
        let force = json!({"action": "stop", "force": true, "timeout": -1});
        let running = running.iter().map(|record| record.name.as_str());
        let mut ready = self.each(running, &mut failure, |name| {
            self.instance("PUT", name).path("state").json(&force)
        })?;
        ready.extend(stopped.iter().map(|record| record.name.as_str()));
        let deleted = self.each(ready, &mut failure, |name| self.instance("DELETE", name))?;

        let unreachable = || Some(records.iter().find(|it| it.is_unreachable())?.unreachable());
        match (failure.or_else(unreachable), unborn + records.len() - deleted.len()) {
            (Some(error), _) => Err(error),
            (None, 0) => Ok(Progress::Done),
            (None, left) => Ok(Progress::Working(format!("removing instances, {left} to go"))),
        }
    }

    /// Begins an operation on each instance, then waits on them all, and returns the names of those
    /// that are through. One that LXD refuses goes in `failure`, and holds up no other.
    fn each<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        failure: &mut Option<Error>,
        request: impl Fn(&str) -> Request,
    ) -> Result<Vec<&'a str>> {
        let (mut begun, mut through) = (Vec::new(), Vec::new());
        for name in names {
            match api::find::<Operation>(request(name)) {
                Ok(Some(operation)) => begun.push((name, operation.id)),
                Ok(None) => through.push(name),
                // A start that landed late. The next call stops it again.
                Err(error) if error.message.contains("is running") => {}
                Err(error) if error.kind == ErrorKind::Invalid => *failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        for (name, operation) in begun {
            match self.outcome(&operation)? {
                Outcome::Succeeded => through.push(name),
                Outcome::Failed(error) if !lost_a_race(&error) => *failure = Some(error),
                Outcome::Failed(_) | Outcome::Running(_) | Outcome::Forgotten => {}
            }
        }
        Ok(through)
    }
}

fn lost_a_race(error: &Error) -> bool {
    ["already stopped", "is busy", "not found"].iter().any(|words| error.message.contains(words))
}
