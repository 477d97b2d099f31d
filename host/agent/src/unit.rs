//! Takes one unit through the steps that [`next_step`] names.

mod tasks;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use coven_api::agent::{backoff, on_the_second};
use coven_model::{
    Timestamp, UnitName,
    agent::{Request, UnitView, Update},
    log::Level,
    state::Activity,
    uniter::{Circumstances, Fault, Hook, Seen, Step, next_step},
};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    charm::CharmFiles,
    disk,
    hook::{self, Failed},
    layout::Layout,
    link::Shown,
    logs::UnitLog,
    machine::Machine,
    task::local::Inbox,
    tools,
};

/// How many tries in a row must fail before status shows a unit as stalled.
const QUIET_TRIES: u32 = 4;

/// All that is saved about a unit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    seen: Seen,
    /// The machine's boot mark when this was saved.
    boot: String,
}

/// What a unit has been told, if it has a record.
pub fn seen_by(layout: &Layout, unit: &UnitName) -> Result<Option<Seen>> {
    Ok(disk::load::<Record>(&layout.record(unit))?.map(|record| record.seen))
}

struct Unit {
    machine: Arc<Machine>,
    name: UnitName,
    log: Arc<UnitLog>,
    inbox: Arc<Inbox>,
    /// Whether the charm's files are known to be whole.
    has_charm: bool,
    has_tools: bool,
    /// Whether the controller has heard all that [`Seen::at_rest`] says.
    reported: bool,
    /// Whether the record has changed since it was saved.
    unsaved: bool,
    /// When the wait for `update-status` began, and its length as a share of the interval.
    status_timer: (Instant, f64),
}

enum Next {
    Continue,
    Gone,
}

fn status_timer() -> (Instant, f64) {
    (Instant::now(), 0.8 + 0.4 * fastrand::f64())
}

/// Returns the unit's name once the controller has forgotten it.
pub async fn run(machine: Arc<Machine>, name: UnitName) -> UnitName {
    let log = Arc::new(UnitLog::new(machine.logs.clone(), name.clone(), machine.layout.log(&name)));
    let mut unit = Unit {
        machine: machine.clone(),
        name: name.clone(),
        log,
        inbox: machine.inboxes.open(&name),
        has_charm: false,
        has_tools: false,
        reported: false,
        unsaved: false,
        status_timer: status_timer(),
    };
    let evicted = machine.link.view_where(|view| view.evicted.contains(&name));
    // Eviction drops the other future, which kills any hook that it is running.
    tokio::select! {
        biased;
        _ = evicted => machine.note_rest(&name, 0),
        () = unit.live() => {}
    }
    let mut failures = 0;
    while let Err(error) = unit.leave().await {
        unit.stall(&mut failures, &error).await;
    }
    name
}

impl Unit {
    async fn live(&mut self) {
        let mut failures = 0;
        let mut record = loop {
            match disk::load::<Record>(&self.machine.layout.record(&self.name)) {
                Ok(record) => break record.unwrap_or_default(),
                Err(error) => self.stall(&mut failures, &error).await,
            }
        };
        if record.boot != self.machine.boot {
            record.boot.clone_from(&self.machine.boot);
            record.seen.reboot();
        }
        if record.seen.is_running() {
            let failed = Failed::silently("the agent stopped while the hook was running");
            self.fail(&mut record.seen, failed, &self.machine.link.view(0).await);
        }
        loop {
            match self.step(&mut record).await {
                Ok(Next::Continue) => failures = 0,
                Ok(Next::Gone) => return,
                Err(error) => self.stall(&mut failures, &error).await,
            }
        }
    }

    async fn stall(&mut self, failures: &mut u32, error: &anyhow::Error) {
        *failures = failures.saturating_add(1);
        let why = format!("{error:#}");
        if *failures == QUIET_TRIES {
            self.log.say(Level::Error, &why);
        }
        if *failures >= QUIET_TRIES {
            self.reported = false;
            // If this is refused too, the log has said all that can be said.
            let _ = self.send(vec![Update::Activity(Activity::Stalled(why))]).await;
        }
        sleep(backoff(*failures)).await;
    }

    async fn send(&self, updates: Vec<Update>) -> Result<()> {
        let sent = self.machine.link.update(&self.name, updates).await;
        sent.context("the controller refused an update")
    }

    async fn save(&mut self, record: &Record) -> Result<()> {
        disk::save(&self.machine.layout.record(&self.name), record).await?;
        self.unsaved = false;
        Ok(())
    }

    fn until_update_status(&self, shown: &Shown) -> Duration {
        let (since, share) = self.status_timer;
        let interval = shown.view.model.update_status_interval.unsigned_abs();
        interval.mul_f64(share).saturating_sub(since.elapsed())
    }

    fn plan<'a>(&self, seen: &Seen, shown: &'a Shown) -> Option<(&'a UnitView, Step)> {
        let view = shown.view.units.get(&self.name)?;
        let circumstances = Circumstances {
            now: Timestamp::now(),
            address: shown.facts.address,
            retry_hooks: shown.view.model.retry_hooks,
            update_status_due: self.until_update_status(shown).is_zero(),
        };
        Some((view, next_step(&self.name, seen, view, circumstances)))
    }

    async fn step(&mut self, record: &mut Record) -> Result<Next> {
        let shown = self.machine.link.view(0).await;
        let Some((view, step)) = self.plan(&record.seen, &shown) else {
            // Absence destroys nothing: the controller may have been restored from a backup.
            self.rest(&shown, Duration::MAX).await;
            return Ok(Next::Continue);
        };
        if step.yields_to_tasks() && self.attend(record, &shown, view).await? {
            return Ok(Next::Continue);
        }
        // Running a hook saves the record anyway.
        if self.unsaved && !matches!(step, Step::Run(_)) {
            self.save(record).await?;
        }
        match step {
            Step::Run(_) => {
                self.prepare(view).await?;
                self.take_turn(record).await?;
            }
            Step::Send(update) => self.send(vec![update]).await?,
            Step::Commit(writes) => {
                match self.machine.link.update(&self.name, vec![Update::Commit(writes)]).await {
                    Ok(()) => record.seen.committed(),
                    Err(refusal) => {
                        let failed =
                            Failed::silently(format!("its writes were refused: {refusal}"));
                        self.fail(&mut record.seen, failed, &shown);
                    }
                }
                (self.unsaved, self.reported) = (true, false);
            }
            Step::Swap => {
                self.has_charm = false;
                CharmFiles::of(&self.machine, &self.name).replace(view).await?;
                record.seen.swapped(view);
                (self.has_charm, self.unsaved) = (true, true);
                self.save(record).await?;
            }
            Step::Skip => {
                record.seen.skip(view);
                self.reported = false;
                self.unsaved = true;
                self.save(record).await?;
            }
            Step::Gone => return Ok(Next::Gone),
            Step::AwaitLeader => drop(self.machine.link.view(shown.number).await),
            Step::AwaitStorage { error: None } => drop(self.machine.link.view(shown.number).await),
            Step::AwaitStorage { error: Some(why) } => anyhow::bail!("no storage: {why}"),
            Step::Reboot => match crate::reboot::carry_out(&self.machine, &self.name).await? {},
            Step::Rest { .. } if !self.reported => {
                self.send(record.seen.at_rest()).await?;
                self.reported = true;
            }
            Step::Rest { retry_at } => {
                let until = |time| Timestamp::now().duration_until(time).try_into();
                let mut wait =
                    retry_at.map_or(Duration::MAX, |time| until(time).unwrap_or_default());
                if record.seen.failure().is_none() && view.is_in_service() {
                    wait = wait.min(on_the_second(self.until_update_status(&shown)));
                }
                self.rest(&shown, wait).await;
            }
        }
        Ok(Next::Continue)
    }

    async fn rest(&self, shown: &Shown, at_most: Duration) {
        self.machine.note_rest(&self.name, shown.number);
        tokio::select! {
            _ = timeout(at_most, self.machine.link.view(shown.number)) => {}
            () = self.inbox.bell.notified() => {}
        }
        self.machine.note_rest(&self.name, 0);
    }

    /// Puts the charm and the hook tools in place, if they are not yet.
    async fn prepare(&mut self, view: &UnitView) -> Result<()> {
        let layout = &self.machine.layout;
        let files = CharmFiles::of(&self.machine, &self.name);
        if !self.has_charm && !files.are_whole()? {
            files.replace(view).await?;
        }
        self.has_charm = true;
        if !self.has_tools {
            disk::link_all(&layout.tools(&self.name), tools::names(), &layout.binary)?;
            self.has_tools = true;
        }
        Ok(())
    }

    /// Waits for the machine's lock, and runs whichever hook is due by then.
    async fn take_turn(&mut self, record: &mut Record) -> Result<()> {
        let machine = self.machine.clone();
        let _turn = match machine.hook_lock.try_lock() {
            Ok(turn) => turn,
            Err(_) => {
                // The wait may be long, and the last hook must not run again if it ends in a crash.
                if self.unsaved {
                    self.save(record).await?;
                }
                machine.hook_lock.lock().await
            }
        };
        let shown = machine.link.view(0).await;
        let Some((view, Step::Run(hook))) = self.plan(&record.seen, &shown) else { return Ok(()) };

        let mut begun = record.clone();
        self.reported = false;
        self.send(begun.seen.begin(hook.clone(), view, shown.facts.address)).await?;
        self.save(&begun).await?;
        *record = begun;

        let context =
            tools::Context::new(&machine, &self.name, Some(&hook), &record.seen, &shown, view);
        let (outcome, reboot) = machine.reboot.watch(hook::run(&hook, context, &self.log)).await;
        if reboot {
            record.seen.ask_for_reboot();
        }
        match outcome {
            Some(Ok(writes)) => record.seen.succeeded(writes, view),
            Some(Err(failed)) => self.fail(&mut record.seen, failed, &machine.link.view(0).await),
            None => record.seen.cut_short(),
        }
        if hook == Hook::UpdateStatus || hook == Hook::Start {
            self.status_timer = status_timer();
        }
        self.unsaved = true;
        self.save(record).await
    }

    fn fail(&mut self, seen: &mut Seen, Failed { reason, output }: Failed, shown: &Shown) {
        let (at, retry) = (Timestamp::now(), shown.view.model.retry_hooks);
        seen.failed(Fault { reason, output, at, retry, jitter: fastrand::f64() });
        if let Some(failure) = seen.failure() {
            self.log
                .say(Level::Error, format!("hook {:?} failed: {}", failure.hook, failure.reason));
        }
        self.unsaved = true;
    }

    /// The record goes last. Without it a dying unit has no hook to run, so this can be repeated.
    async fn leave(&self) -> Result<()> {
        let (layout, name) = (&self.machine.layout, &self.name);
        let paths =
            [layout.home(name), layout.tools(name), layout.socket(name), layout.record(name)];
        disk::run(move || paths.iter().try_for_each(|path| disk::remove(path))).await?;
        let gone = self.machine.link.request(Request::Gone(name.clone())).await;
        gone.map(drop).context("the controller would not forget the unit")
    }
}
