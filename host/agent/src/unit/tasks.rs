//! What a unit runs between its hooks: its tasks, and the errands of `juju-exec`.

use anyhow::{Context as _, Result, bail};
use coven_model::{
    RelationId,
    agent::{TaskView, UnitView, Update, Writes},
    tasks::{Locks, TaskId, Work},
    uniter::{Hook, RelationEvent, Seen},
};
use tokio::sync::oneshot;

use super::{Record, Unit};
use crate::{
    link::Shown,
    task::{
        self,
        local::{Errand, Request},
        process::{self, Ended},
    },
    tools::{Action, Context},
};

impl Unit {
    /// Runs one task or errand, and says whether there was one.
    pub(super) async fn attend(
        &mut self,
        record: &mut Record,
        shown: &Shown,
        view: &UnitView,
    ) -> Result<bool> {
        if let Some(Errand { request, mut answer }) = self.inbox.take() {
            let ran = self.run_errand(record, view, request, &mut answer).await;
            let _ = answer.send(ran);
            return Ok(true);
        }
        let own = shown.view.tasks.iter().find(|(_, task)| task.unit.as_ref() == Some(&self.name));
        let Some((id, task)) = own else { return Ok(false) };
        self.get_ready(record, view).await?;
        self.reported = false;
        self.run_task(record, *id, task).await.map(|()| true)
    }

    async fn get_ready(&mut self, record: &Record, view: &UnitView) -> Result<()> {
        self.prepare(view).await?;
        if self.unsaved {
            self.save(record).await?;
        }
        Ok(())
    }

    /// Gives writes a number that no hook will use again, unless they change nothing.
    async fn number(
        &mut self,
        record: &mut Record,
        writes: Writes,
        view: &UnitView,
    ) -> Result<Option<Writes>> {
        let Some(writes) = record.seen.number(writes, view) else { return Ok(None) };
        self.save(record).await.map(|()| Some(writes))
    }

    async fn run_task(&mut self, record: &mut Record, id: TaskId, task: &TaskView) -> Result<()> {
        let (machine, work) = (self.machine.clone(), &task.job.work);
        let Some(_turn) = task::claim(&machine, id, task).await? else { return Ok(()) };
        let shown = machine.link.view(0).await;
        let Some(view) = shown.view.units.get(&self.name) else { return Ok(()) };
        let mut context = Context::new(&machine, &self.name, None, &record.seen, &shown, view);
        context.action = Some(Action::new(id, task.job.clone()));
        let abort = task::withdrawn(&machine, id);
        let ran = process::in_context(&mut context, work, &self.log, abort).await;
        let (ending, outcome) = task::conclude(work, ran, context.action.take());
        let commits = outcome.return_code.is_some() && !outcome.writes_dropped;
        let writes = context.into_writes();
        let writes = if commits { self.number(record, writes, view).await? } else { None };
        task::finish(&machine, id, ending, outcome, writes).await
    }

    async fn run_errand(
        &mut self,
        record: &mut Record,
        view: &UnitView,
        request: Request,
        caller: &mut oneshot::Sender<Result<Ended>>,
    ) -> Result<Ended> {
        self.get_ready(record, view).await?;
        let (machine, locks) = (self.machine.clone(), Locks::default());
        let _turn = tokio::select! {
            biased;
            () = caller.closed() => bail!("the caller has gone"),
            turn = task::turn(&machine, &locks) => turn,
        };
        let shown = machine.link.view(0).await;
        let view = shown.view.units.get(&self.name).context("the unit has been removed")?;
        let hook = pretended_hook(&request, &record.seen)?;
        let mut context =
            Context::new(&machine, &self.name, hook.as_ref(), &record.seen, &shown, view);
        context.pretending = hook.is_some();
        let work = Work::Exec { command: request.command };
        let ended = process::in_context(&mut context, &work, &self.log, caller.closed()).await?;
        let writes = context.into_writes();
        if !ended.aborted
            && let Some(writes) = self.number(record, writes, view).await?
        {
            self.send(vec![Update::Commit(writes)]).await?;
        }
        Ok(ended)
    }
}

/// The hook whose relation and remote unit the tools should take as their defaults.
fn pretended_hook(request: &Request, seen: &Seen) -> Result<Option<Hook>> {
    let Some(given) = &request.relation else { return Ok(None) };
    let id = given.rsplit(':').next().and_then(|number| number.parse().ok()).map(RelationId);
    let found = id.and_then(|id| seen.known_relations().remove_entry(&id));
    let (id, known) = found.with_context(|| format!("relation {given:?} not found"))?;
    let remote = match &request.remote_unit {
        Some(unit) if !request.force_remote_unit && !known.members.contains_key(unit) => {
            bail!("unit \"{unit}\" is not in relation {given:?}")
        }
        None if known.members.len() == 1 => known.members.keys().next().cloned(),
        given => given.clone(),
    };
    let event = remote.map_or(RelationEvent::AppChanged, RelationEvent::Changed);
    Ok(Some(Hook::Relation { id, endpoint: known.endpoint, event }))
}
