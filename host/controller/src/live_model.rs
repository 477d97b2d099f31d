//! A model while the controller runs it.

use std::{path::PathBuf, sync::Arc};

use coven_model::{
    Model, ModelUuid, Refusal, Timestamp, agent::Audience, firewall, observed::Observed,
};
use coven_store::Shelf;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    errands::Errands,
    links::Links,
    model_log::ModelLog,
    owner::{Owner, Source},
};

pub struct LiveModel {
    pub uuid: ModelUuid,
    pub state: Owner<Model>,
    pub observed: watch::Sender<Observed>,
    /// What the cloud's firewall was told, since the controller started.
    pub applied_groups: Mutex<firewall::Groups>,
    pub links: Links,
    pub errands: Errands,
    /// Held while the agents try connections for a consumer.
    pub inquiry: Arc<tokio::sync::Mutex<()>>,
    pub log: Arc<ModelLog>,
    ended: CancellationToken,
    tasks: TaskTracker,
}

impl LiveModel {
    pub fn new(shelf: Shelf, model: Model, logs: PathBuf) -> Self {
        let uuid = model.info.uuid;
        let links = Links::default();
        let agents = links.clone();
        let wake = move |before: &Model, after: &Model| agents.wake(&Audience::of(before, after));
        let state = Owner::spawn(Source::Own(shelf), model, Box::new(wake));
        Self {
            uuid,
            log: Arc::new(ModelLog::open(logs, state.watch())),
            state,
            observed: watch::Sender::new(Observed::new(Timestamp::now())),
            applied_groups: Mutex::default(),
            links,
            errands: Errands::default(),
            inquiry: Arc::default(),
            ended: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Runs a task for as long as the model is run here.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_on(&crate::threads::for_models(), task);
    }

    pub fn spawn_on(&self, threads: &Handle, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(self.ended.clone().run_until_cancelled_owned(task.boxed()), threads);
    }

    pub fn end(&self) {
        self.ended.cancel();
    }

    /// Ends once another node may be running it, with the refusal that leads there.
    pub async fn handed_over(&self) -> Refusal {
        self.ended.cancelled().await;
        match self.state.closed().filter(|why| why.elsewhere.is_some()) {
            Some(why) => why,
            None => std::future::pending().await,
        }
    }

    /// Leaves it fit only to be read. On return nothing acts for it, and its records are final.
    pub async fn freeze(&self, why: Refusal) {
        self.state.close(why);
        self.end();
        self.tasks.close();
        self.tasks.wait().await;
        // This is refused, once whatever came before it has been committed.
        let _ = self.state.record(|_| {}).await;
    }

    /// Changes what was observed in a way that no reconciler need wake for.
    pub fn note(&self, change: impl FnOnce(&mut Observed)) {
        self.observed.send_if_modified(|observed| {
            change(observed);
            false
        });
    }
}
