//! The one thread that touches the database. Edits that wait together share a transaction.

use std::{
    collections::BTreeMap,
    sync::mpsc,
    thread::{self, JoinHandle},
};

use coven_model::records::{Change, Stored};
use tokio::sync::oneshot;

use crate::{Error, Owner, records::Records};

/// Bounds how long the first edit of a group waits for the others to be written.
const MAX_GROUP: usize = 4096;

pub enum Edit {
    Change(Vec<Change>),
    Erase,
}

type Reply<T> = oneshot::Sender<Result<T, Error>>;

struct Pending {
    owner: Owner,
    edit: Edit,
    reply: Reply<()>,
}

enum Job {
    Edit(Pending),
    Load(Owner, Reply<Stored>),
    /// The thread goes on when the other end of the channel is dropped.
    Freeze(Reply<BTreeMap<Owner, Stored>>, mpsc::Receiver<()>),
    Stop,
}

/// While this lives, the store does nothing.
pub struct Frozen {
    _thaw: mpsc::Sender<()>,
}

pub struct Writer {
    jobs: mpsc::Sender<Job>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// `open` is called now, and again after each failure: redb takes no more until it is reopened.
    pub fn start(
        open: impl Fn() -> Result<Records, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let state = State { records: Some(open()?), open, fenced: BTreeMap::new() };
        let (jobs, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("store".into()).spawn(move || state.run(&queue));
        Ok(Self { jobs, thread: Some(thread.map_err(|_| Error::Stopped)?) })
    }

    pub fn load(&self, owner: Owner) -> impl Future<Output = Result<Stored, Error>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.submit(Job::Load(owner, reply), answer)
    }

    pub fn edit(
        &self,
        owner: Owner,
        edit: Edit,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.submit(Job::Edit(Pending { owner, edit, reply }), answer)
    }

    pub async fn freeze(&self) -> Result<(BTreeMap<Owner, Stored>, Frozen), Error> {
        let ((reply, answer), (thaw, thawed)) = (oneshot::channel(), mpsc::channel());
        Ok((self.submit(Job::Freeze(reply, thawed), answer).await?, Frozen { _thaw: thaw }))
    }

    fn submit<T>(
        &self,
        job: Job,
        answer: oneshot::Receiver<Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> + use<T> {
        // If the thread has gone, the job's reply is dropped, which is an answer too.
        let _ = self.jobs.send(job);
        async { answer.await.unwrap_or(Err(Error::Stopped)) }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct State<F> {
    /// None after a failure. Comes before `open`, which holds the lock, to be dropped before it.
    records: Option<Records>,
    open: F,
    /// Owners that have not loaded since an edit of theirs failed, and how it failed.
    fenced: BTreeMap<Owner, Error>,
}

impl<F: Fn() -> Result<Records, Error>> State<F> {
    fn run(mut self, queue: &mpsc::Receiver<Job>) {
        let mut group = Vec::new();
        while let Ok(first) = queue.recv() {
            for job in [first].into_iter().chain(queue.try_iter()).take(MAX_GROUP) {
                match job {
                    Job::Edit(pending) => self.admit(pending, &mut group),
                    Job::Load(owner, reply) => {
                        self.commit(&mut group);
                        let _ = reply.send(self.load(owner));
                    }
                    Job::Freeze(reply, thawed) => {
                        self.commit(&mut group);
                        let _ = reply.send(self.with_records(Records::load_all));
                        let _ = thawed.recv();
                    }
                    Job::Stop => return self.commit(&mut group),
                }
            }
            self.commit(&mut group);
        }
    }

    fn admit(&self, pending: Pending, group: &mut Vec<Pending>) {
        match (self.fenced.get(&pending.owner), &pending.edit) {
            (Some(error), Edit::Change(_)) => drop(pending.reply.send(Err(error.clone()))),
            _ => group.push(pending),
        }
    }

    fn commit(&mut self, group: &mut Vec<Pending>) {
        if group.is_empty() {
            return;
        }
        let edits = group.iter().map(|pending| (pending.owner, &pending.edit));
        let outcome = self.with_records(|records| records.apply(edits));
        for Pending { owner, reply, .. } in group.drain(..) {
            match &outcome {
                Ok(()) => self.fenced.remove(&owner),
                Err(error) => self.fenced.insert(owner, error.clone()),
            };
            let _ = reply.send(outcome.clone());
        }
    }

    fn load(&mut self, owner: Owner) -> Result<Stored, Error> {
        let stored = self.with_records(|records| records.load(owner))?;
        self.fenced.remove(&owner);
        Ok(stored)
    }

    fn with_records<T>(
        &mut self,
        run: impl FnOnce(&Records) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let records = self.records.take().map_or_else(&self.open, Ok)?;
        let outcome = run(&records);
        match &outcome {
            Ok(_) => self.records = Some(records),
            Err(error) => tracing::error!("{error}"),
        }
        outcome
    }
}
