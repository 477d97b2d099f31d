//! Carries out a model's provisioning plan on its cloud.
//!
//! One loop for each model plans, starts the jobs that are due, and sleeps until the model
//! changes, a job ends or a time comes. Jobs run side by side, so a slow call holds up no other.
//! Each host of containers has such a loop too.

mod carrier;
mod hosts;
mod jobs;
mod schedule;

use std::{collections::BTreeMap, sync::Arc};

use coven_model::{
    MachineId, Model, Refusal, SignedDuration, Timestamp, firewall,
    log::Level,
    migration::Remnant,
    observed::{Observed, Task, Trouble},
    provider::{CloudError, ErrorKind, MODEL_GROUP},
    provision::{self, Plan},
    records::Table,
    state::Life,
};
use tokio::time::Instant;

use self::{
    jobs::{Removal, Worker},
    schedule::{Job, Outcome, Schedule},
};
use crate::{clouds::Access, controller::Controller, live_model::LiveModel, pace, sleep_until};

const MODULE: &str = "coven.provisioner";

/// The longest gap between listings while some machine is on its way.
const WATCH_AT_LEAST: SignedDuration = SignedDuration::from_secs(15);

/// For each machine of a model, the least gap between its listings.
const LIST_GAP: SignedDuration = SignedDuration::from_micros(300);

/// How many boot logs are read at once.
const BOOT_LOGS: usize = 2;

struct Provisioner {
    controller: Arc<Controller>,
    live: Arc<LiveModel>,
    /// The machine whose containers it provisions. With none, it provisions on the cloud.
    host: Option<MachineId>,
    schedule: Schedule,
    /// The plugin, cloud and credential that were last used.
    access: Option<Access>,
    /// Whether the plugin could not run, when it was last wanted.
    stopped: bool,
    /// The machines that were on their way when the listings last sped up.
    watching: Vec<MachineId>,
    /// A listing from before this says nothing about what is left to remove.
    last_stop: Timestamp,
}

pub async fn run(controller: Arc<Controller>, live: Arc<LiveModel>) {
    tokio::join!(provision(controller.clone(), live.clone(), None), follow_hosts(controller, live));
}

/// Starts a loop for each new host.
async fn follow_hosts(controller: Arc<Controller>, live: Arc<LiveModel>) {
    let (mut state, mut known) = (live.state.watch(), Table::default());
    loop {
        let hosts = state.borrow_and_update().hosts.clone();
        for &host in hosts.keys_changed_from(&known).filter(|host| !known.contains(host)) {
            live.spawn(provision(controller.clone(), live.clone(), Some(host)));
        }
        known = hosts;
        if state.changed().await.is_err() {
            return;
        }
    }
}

/// Runs for as long as `host`, if there is one, is in the model.
async fn provision(controller: Arc<Controller>, live: Arc<LiveModel>, host: Option<MachineId>) {
    let (mut state, mut observed) = (live.state.watch(), live.observed.subscribe());
    let mut registry = controller.registry.watch();
    let mut provisioner = Provisioner {
        controller,
        live,
        host,
        schedule: Schedule::default(),
        access: None,
        stopped: false,
        watching: Vec::new(),
        last_stop: Timestamp::now(),
    };
    loop {
        let began = Instant::now();
        let model = state.borrow_and_update().clone();
        if let Some(host) = host.filter(|host| !model.hosts.contains(host)) {
            return provisioner.live.note(|seen| drop(seen.hosts.remove(&host)));
        }
        let seen = observed.borrow_and_update().clone();
        let wake_at = provisioner.act(&model, &seen).await;
        let next_round = pace::next_round(began);
        drop((model, seen));
        tokio::select! {
            (job, outcome) = provisioner.schedule.next_ended() => provisioner.ended(job, outcome),
            Ok(()) = state.changed() => {}
            Ok(()) = observed.changed() => {}
            Ok(()) = registry.changed() => {}
            () = sleep_until(wake_at) => {}
        }
        // Meanwhile, each job that ends makes way for one that the last round left waiting.
        while Instant::now() < next_round {
            tokio::select! {
                (job, outcome) = provisioner.schedule.next_ended() => provisioner.ended(job, outcome),
                () = tokio::time::sleep_until(next_round) => {}
            }
        }
    }
}

impl Provisioner {
    /// Starts what is due, and says when more will be.
    async fn act(&mut self, model: &Arc<Model>, observed: &Observed) -> Option<Timestamp> {
        if self.controller.registry.read().is_held() {
            return None;
        }
        let plan = provision::plan(model, observed, self.host, Timestamp::now());
        let is_undecided = |id: &_| model.hosts.get(id).is_some_and(|it| it.may_bridge.is_none());
        self.schedule.begin_round();
        if let Some(host) = self.host.filter(is_undecided) {
            let (controller, live) = (self.controller.clone(), self.live.clone());
            self.schedule.offer(Job::Begin, async move {
                let decided = controller.decide_bridging(&live, host).await;
                decided.map(|()| Outcome::Done).map_err(jobs::own_fault)
            });
        } else if model.remnants.contains(&Remnant::Marks(self.host)) {
            // Until this is done, a listing would show nothing of the model's.
            if self.host.is_none_or(|host| observed.is_connected(host)) {
                let worker = self.worker().await;
                self.schedule.offer(Job::Adopt, async { worker?.adopt().await });
            }
        } else if plan.emptied && !plan.list && model.groups.is_empty() {
            // It never touched its cloud, so it can go even if that cloud is dead.
            let drop = jobs::drop_model(self.controller.clone(), self.live.clone());
            self.schedule.offer(Job::CleanUp, drop);
        } else if plan.list || (self.host.is_none() && !model.groups.is_empty()) {
            match self.worker().await {
                Ok(worker) => self.offer_jobs(&worker, model, observed, &plan),
                Err(error) => self.schedule.offer(Job::List, async { Err(error) }),
            }
        }
        // What is no longer needed is no longer in trouble.
        self.live.note(|seen| {
            seen.at_mut(self.host).troubles.retain(|task, _| self.schedule.is_wanted(*task));
        });
        self.schedule.end_round().into_iter().chain(plan.wake_at).min()
    }

    /// With a new credential, cloud definition or plugin, whatever was waiting is tried at once.
    async fn worker(&mut self) -> Result<Worker, CloudError> {
        let failed = |kind| {
            move |why: Refusal| CloudError { hint: why.hint, ..CloudError::new(kind, why.message) }
        };
        let (controller, live, host) = (self.controller.clone(), self.live.clone(), self.host);
        let plugin = match host {
            Some(host) => hosts::cloud_type(&live, host).and_then(|it| controller.plugins.get(&it)),
            None => controller.plugin_for(&live.state.read().info.cloud),
        };
        if std::mem::replace(&mut self.stopped, plugin.is_err()) != plugin.is_err() {
            self.schedule.hurry_all();
            self.schedule.hurry(&Job::List);
        }
        plugin.map_err(failed(ErrorKind::Stopped))?;
        let access = match host {
            Some(host) => controller.host_access(&live, host, self.access.as_ref()),
            None => controller.access(&live),
        };
        let access = access.map_err(failed(ErrorKind::Unsupported))?;
        let earlier = self.access.replace(access.clone());
        if earlier.is_some_and(|earlier| !Arc::ptr_eq(&earlier.basis, &access.basis)) {
            self.schedule.hurry_all();
            self.live.state.record(provision::retry_unauthorized).await.map_err(jobs::own_fault)?;
        }
        Ok(Worker { controller, live, host, access })
    }

    fn offer_jobs(
        &mut self,
        worker: &Worker,
        model: &Arc<Model>,
        observed: &Observed,
        plan: &Plan,
    ) {
        let mut grouped = true;
        let has_firewall = self.host.is_none() && worker.access.provider.has_firewall();
        if has_firewall && model.info.life == Life::Alive {
            let applied = self.live.applied_groups.lock();
            grouped = applied.contains_key(MODEL_GROUP);
            if !firewall::outstanding(model, &applied).is_empty() {
                self.schedule.offer(Job::Firewall, worker.clone().set_firewall());
            }
        }
        if grouped && !plan.begin.is_empty() {
            self.schedule.offer(Job::Begin, worker.clone().begin(plan.begin.clone()));
        }
        let parallel = worker.access.plugin.manifest().limits.parallel_calls as usize;
        let attempts = plan.start.iter().filter_map(|id| {
            let key = model.machines.get(id)?.attempt.as_ref()?.spec.key.clone();
            Some((Job::Start(key.clone()), worker.clone().start(*id, key)))
        });
        self.schedule.offer_some(parallel, attempts);
        let boot_logs = plan.boot_logs.iter().map(|(key, instance)| {
            (Job::BootLog(key.clone()), worker.clone().read_boot_log(key.clone(), instance.clone()))
        });
        self.schedule.offer_some(BOOT_LOGS, boot_logs);

        if self.watching != plan.watching {
            self.watching.clone_from(&plan.watching);
            self.schedule.hurry(&Job::List);
        }
        self.schedule.list_gap = LIST_GAP.mul_f64(model.machines.len() as f64);
        self.schedule.offer(Job::List, worker.clone().list());
        self.offer_removal(worker, observed, plan);
    }

    fn offer_removal(&mut self, worker: &Worker, observed: &Observed, plan: &Plan) {
        let fresh =
            observed.at(self.host).listing.as_ref().filter(|listing| listing.at > self.last_stop);
        let mut removal = Removal::default();
        removal.abandoned.extend(plan.stop.iter().cloned());
        match fresh {
            // The operator has asked for all that bears the model's mark to go, known or not.
            Some(all) if plan.emptied => removal.listed.extend(all.instances.keys().cloned()),
            Some(_) => {
                removal.listed.extend(plan.reap.iter().cloned());
                removal.keep.clone_from(&plan.keep);
            }
            None => {}
        }
        if plan.emptied && fresh.is_some() && plan.stop.is_empty() && removal.listed.is_empty() {
            self.schedule.offer(Job::CleanUp, worker.clone().clean_up());
        }
        // A start that is under way could undo the stop.
        removal.abandoned.retain(|key| !self.schedule.is_running(&Job::Start(key.clone())));
        if !removal.abandoned.is_empty() || !removal.listed.is_empty() {
            self.schedule.offer(Job::Stop, worker.clone().stop(removal));
        }
    }

    /// Notes how a job went, and sets when it may next run.
    fn ended(&mut self, job: Job, outcome: Result<Outcome, CloudError>) {
        let (model, now) = (self.live.state.read(), Timestamp::now());
        let poll = model.info.config.poll_interval();
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => return self.failed(job, error, &model),
        };
        if let Some(task) = job.task() {
            self.live.note(|observed| drop(observed.at_mut(self.host).troubles.remove(&task)));
        }
        if matches!((&job, outcome), (Job::Stop | Job::Start(_), Outcome::Done)) {
            self.schedule.hurry(&Job::List);
        }
        match (&job, outcome) {
            (Job::List, _) if self.watching.is_empty() && model.info.life == Life::Alive => {
                self.schedule.rest(job, poll);
            }
            (Job::List, _) => self.schedule.slow_down(job, poll.min(WATCH_AT_LEAST)),
            (Job::BootLog(_), _) => self.schedule.rest(job, poll),
            (_, Outcome::Waiting) => self.schedule.slow_down(job, poll.min(WATCH_AT_LEAST / 3)),
            (Job::Stop, _) => self.last_stop = now,
            _ => {}
        }
    }

    fn failed(&mut self, job: Job, error: CloudError, model: &Model) {
        let now = Timestamp::now();
        let troubles: BTreeMap<Task, Trouble> =
            self.live.observed.borrow().at(self.host).troubles.clone();
        let earlier = job.task().and_then(|task| troubles.get(&task));
        let (count, since) = earlier.map_or((1, now), |t| (t.count.saturating_add(1), t.since));
        let retry_at = provision::retry_time(model, &error, count, fastrand::f64(), now);
        if earlier.is_none_or(|earlier| earlier.error != error) {
            let place = self.host.map(|host| format!(" on machine {host}")).unwrap_or_default();
            self.live.log.note(Level::Warning, MODULE, format!("cannot {job}{place}: {error}"));
        }
        if let Some(task) = job.task() {
            let trouble = Trouble { error, count, since, retry_at };
            self.live
                .note(|observed| drop(observed.at_mut(self.host).troubles.insert(task, trouble)));
        }
        self.schedule.hold(job, retry_at);
    }
}
