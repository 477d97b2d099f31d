//! The one writer of a model's or the registry's state: decide, commit, and only then show.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use coven_model::{
    Refusal, RequestId, Timestamp,
    receipts::Receipted,
    records::{Change, RecordError, Records, Stored},
};
use coven_store::{Owner as Key, Shelf, etcd::Version};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep, timeout},
};

use crate::{blocking, cluster::Cluster, metrics};

/// After a failure. Reconcilers retry at once, and a full disk would have them spin.
const PAUSE: Duration = Duration::from_millis(250);

/// The most changes that share one commit.
const BATCH: usize = 256;

/// Answers a caller, given how its commit went.
type Finish = Box<dyn FnOnce(Result<(), Refusal>) + Send>;

/// Makes a change to a draft, and says whether to keep it.
type Job<S> = Box<dyn FnOnce(&mut S) -> (bool, Finish) + Send>;

/// Is told each committed state, after the one before it, and ahead of those who asked for it.
pub type Herald<S> = Box<dyn Fn(&S, &S) + Send + Sync>;

/// Of each record, only the last value in a batch is written.
type Changes = BTreeMap<String, Option<Vec<u8>>>;

/// Where an owner's records are.
pub enum Source {
    Own(Shelf),
    /// The registry of a cluster. Each node has a copy, and borrows the right to commit.
    Borrowed(Arc<Cluster>),
}

enum Message<S> {
    Change(Job<S>),
    CatchUp(Version, Finish),
}

pub struct Owner<S> {
    /// Unbounded, since each caller waits for its answers.
    jobs: mpsc::UnboundedSender<Message<S>>,
    committed: watch::Receiver<Arc<S>>,
    closed: Arc<OnceLock<Refusal>>,
}

fn unreadable(error: RecordError) -> Refusal {
    Refusal::unavailable(format!("the controller's database cannot be used: {error}"))
}

/// Stores a state that is new.
pub async fn create<S: Records>(shelf: &Shelf, mut state: S) -> Result<S, Refusal> {
    shelf.commit(state.take_changes(None).map_err(unreadable)?).await?;
    Ok(state)
}

/// Stores a state in place of whatever the shelf holds, in one commit.
pub async fn replace<S: Records>(shelf: &Shelf, mut state: S) -> Result<S, Refusal> {
    let old = shelf.load().await?.into_keys().map(|key| Change { key, value: None });
    let changes = old.chain(state.take_changes(None).map_err(unreadable)?).collect();
    shelf.commit(changes).await?;
    Ok(state)
}

pub async fn decode<S: Records + Send + 'static>(stored: Stored) -> Result<S, Refusal> {
    blocking(|| S::load(stored).map_err(unreadable)).await
}

impl<S: Records + Send + Sync + 'static> Owner<S> {
    /// `state` is what the source holds.
    pub fn spawn(source: Source, state: S, herald: Herald<S>) -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        let (publish, committed) = watch::channel(Arc::new(state));
        let closed = Arc::<OnceLock<Refusal>>::default();
        let writer = Writer { source, publish, herald, closed: closed.clone(), in_doubt: false };
        crate::threads::for_models().spawn(writer.run(queue));
        Self { jobs, committed, closed }
    }

    /// Ends once [`Self::read`] shows at least this version of borrowed records.
    pub async fn catch_up(&self, version: Version) -> Result<(), Refusal> {
        let (answer, answered) = oneshot::channel();
        let _ = self.jobs.send(Message::CatchUp(version, Box::new(|it| drop(answer.send(it)))));
        answered.await.map_err(|_| Refusal::unavailable("the controller is stopping"))?
    }

    /// Refuses, for good, every change that the writer has not yet taken up.
    pub fn close(&self, why: Refusal) {
        let _ = self.closed.set(why);
    }

    pub fn closed(&self) -> Option<Refusal> {
        self.closed.get().cloned()
    }

    /// The state as last committed.
    pub fn read(&self) -> Arc<S> {
        self.committed.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<S>> {
        self.committed.clone()
    }

    /// Queues a change at once. The answer comes when it is durable and [`Self::read`] shows it.
    /// A change that refuses leaves no trace, whatever it did to its draft.
    pub fn change<R, F>(&self, change: F) -> impl Future<Output = Result<R, Refusal>> + use<S, R, F>
    where
        R: Send + 'static,
        F: FnOnce(&mut S) -> Result<R, Refusal> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let closed = self.closed.clone();
        let job: Job<S> = Box::new(move |draft| {
            let outcome = closed.get().map_or_else(|| change(draft), |why| Err(why.clone()));
            (outcome.is_ok(), Box::new(move |commit| drop(answer.send(commit.and(outcome)))))
        });
        // If the writer has gone, so has `answer`, and the caller hears of that below.
        let _ = self.jobs.send(Message::Change(job));
        async { answered.await.map_err(|_| Refusal::unavailable("the controller is stopping"))? }
    }

    /// Like [`Self::change`], for a change that cannot be refused.
    pub async fn record(
        &self,
        change: impl FnOnce(&mut S) + Send + 'static,
    ) -> Result<(), Refusal> {
        let accepted = |state: &mut S| {
            change(state);
            Ok(())
        };
        self.change(accepted).await
    }

    /// Like [`Self::change`], but a request that was carried out before only gets its reply again.
    pub async fn once<R, F>(&self, id: RequestId, change: F) -> Result<R, Refusal>
    where
        S: Receipted,
        R: Serialize + DeserializeOwned + Send + 'static,
        F: FnOnce(&mut S, Timestamp) -> Result<R, Refusal> + Send + 'static,
    {
        self.change(move |state| {
            let now = Timestamp::now();
            state.once(id, now, |state| change(state, now))
        })
        .await
    }
}

struct Writer<S> {
    source: Source,
    publish: watch::Sender<Arc<S>>,
    herald: Herald<S>,
    closed: Arc<OnceLock<Refusal>>,
    /// Whether a commit has failed, so that only the store knows what it holds.
    in_doubt: bool,
}

impl<S: Records + Send + Sync + 'static> Writer<S> {
    async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Message<S>>) {
        let mut messages = Vec::new();
        loop {
            // In doubt, it loads again without waiting to be asked for a change.
            let patience = if self.in_doubt { PAUSE } else { Duration::MAX };
            if timeout(patience, queue.recv_many(&mut messages, BATCH)).await == Ok(0) {
                return;
            }
            let mut jobs = Vec::new();
            for message in messages.drain(..) {
                match message {
                    Message::Change(job) => jobs.push(job),
                    Message::CatchUp(version, finish) => finish(self.catch_up(version).await),
                }
            }
            if (self.in_doubt || !jobs.is_empty())
                && let Err(error) = self.carry_out(jobs).await
            {
                tracing::error!("{error}");
                sleep(PAUSE).await;
            }
        }
    }

    async fn carry_out(&mut self, jobs: Vec<Job<S>>) -> Result<(), Refusal> {
        let shelf = self.prepare().await;
        let mut state = S::clone(&self.publish.borrow());
        let mut changes = Changes::new();
        let finishes: Vec<Finish> =
            jobs.into_iter().map(|job| decide(job, &mut state, &mut changes)).collect();
        let outcome = match &shelf {
            Ok(shelf) => self.commit(shelf, state, changes).await,
            Err(refusal) => Err(refusal.clone()),
        };
        finishes.into_iter().for_each(|finish| finish(outcome.clone()));
        if let (Source::Borrowed(cluster), Ok(Shelf::Shared(tenure))) = (&self.source, &shelf) {
            cluster.give_back_registry(tenure).await;
        }
        outcome
    }

    /// Afterwards, the published state is what the shelf holds.
    async fn prepare(&mut self) -> Result<Shelf, Refusal> {
        match &self.source {
            Source::Own(shelf) => {
                // Once closed it commits nothing more, and a load would fence off its successor.
                if self.in_doubt && self.closed.get().is_none() {
                    self.show(decode(shelf.load().await?).await?);
                }
                self.in_doubt = false;
                Ok(shelf.clone())
            }
            Source::Borrowed(cluster) => {
                let tenure = cluster.borrow_registry().await?;
                self.catch_up(tenure.version().await.unwrap_or_default()).await?;
                Ok(Shelf::Shared(tenure))
            }
        }
    }

    async fn catch_up(&self, wanted: Version) -> Result<(), Refusal> {
        if let Source::Borrowed(cluster) = &self.source
            && cluster.is_behind(wanted)
        {
            let (stored, version) = cluster.shared.read(Key::Registry, None).await?;
            self.show(decode(stored).await?);
            cluster.note_registry(version);
        }
        Ok(())
    }

    async fn commit(&mut self, shelf: &Shelf, state: S, changes: Changes) -> Result<(), Refusal> {
        if !changes.is_empty() {
            let changes = changes.into_iter().map(|(key, value)| Change { key, value }).collect();
            let (began, outcome) = (Instant::now(), shelf.commit(changes).await);
            metrics::commit(outcome.is_ok(), began.elapsed());
            // A borrower finds out from the next version that it hears of.
            self.in_doubt = outcome.is_err() && matches!(self.source, Source::Own(_));
            outcome?;
            self.show(state);
        }
        Ok(())
    }

    fn show(&self, state: S) {
        let state = Arc::new(state);
        (self.herald)(&self.publish.send_replace(state.clone()), &state);
    }
}

fn decide<S: Records>(job: Job<S>, state: &mut S, changes: &mut Changes) -> Finish {
    let mut draft = state.clone();
    let (keep, finish) = job(&mut draft);
    if keep {
        match draft.take_changes(Some(state)) {
            Ok(made) => changes.extend(made.into_iter().map(|it| (it.key, it.value))),
            Err(error) => return Box::new(move |_| finish(Err(unreadable(error)))),
        }
        *state = draft;
    }
    finish
}
