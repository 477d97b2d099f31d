//! The one writer of a model's or the registry's state: decide, commit, and only then show.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use coven_model::{
    Refusal, RequestId, Timestamp,
    receipts::Receipted,
    records::{Change, RecordError, Records},
};
use coven_store::{Owner as Key, Store};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{mpsc, oneshot, watch};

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

pub struct Owner<S> {
    /// Unbounded, since each caller waits for its answers.
    jobs: mpsc::UnboundedSender<Job<S>>,
    committed: watch::Receiver<Arc<S>>,
    closed: Arc<OnceLock<Refusal>>,
}

fn unreadable(error: RecordError) -> Refusal {
    Refusal::unavailable(format!("the controller's database cannot be used: {error}"))
}

/// Stores a state that is new.
pub async fn create<S: Records>(store: &Store, key: Key, mut state: S) -> Result<S, Refusal> {
    store.commit(key, state.take_changes(None).map_err(unreadable)?).await?;
    Ok(state)
}

pub async fn load<S: Records>(store: &Store, key: Key) -> Result<S, Refusal> {
    S::load(store.load(key).await?).map_err(unreadable)
}

impl<S: Records + Send + Sync + 'static> Owner<S> {
    /// `state` is what the store holds under `key`.
    pub fn spawn(store: Store, key: Key, state: S, herald: Herald<S>) -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        let (publish, committed) = watch::channel(Arc::new(state));
        tokio::spawn(Writer { store, key, publish, herald, in_doubt: false }.run(queue));
        Self { jobs, committed, closed: Arc::default() }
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
        let _ = self.jobs.send(job);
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
    store: Store,
    key: Key,
    publish: watch::Sender<Arc<S>>,
    herald: Herald<S>,
    /// Whether a commit has failed, so that only the store knows what it holds.
    in_doubt: bool,
}

impl<S: Records> Writer<S> {
    async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Job<S>>) {
        let mut jobs = Vec::new();
        while queue.recv_many(&mut jobs, BATCH).await > 0 {
            let recovered = self.recover().await;
            let mut state = S::clone(&self.publish.borrow());
            let mut changes = Changes::new();
            let finishes: Vec<Finish> =
                jobs.drain(..).map(|job| decide(job, &mut state, &mut changes)).collect();
            let outcome = match recovered {
                Ok(()) => self.commit(state, changes).await,
                failed => failed,
            };
            finishes.into_iter().for_each(|finish| finish(outcome.clone()));
            if let Err(error) = outcome {
                tracing::error!("{error}");
                // Reconcilers retry at once, and a full disk would have them spin.
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }

    async fn recover(&mut self) -> Result<(), Refusal> {
        if self.in_doubt {
            self.show(load(&self.store, self.key).await?);
            self.in_doubt = false;
        }
        Ok(())
    }

    async fn commit(&mut self, state: S, changes: Changes) -> Result<(), Refusal> {
        if !changes.is_empty() {
            let changes = changes.into_iter().map(|(key, value)| Change { key, value }).collect();
            self.store.commit(self.key, changes).await.inspect_err(|_| self.in_doubt = true)?;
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
