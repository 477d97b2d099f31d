//! Which jobs are running, and when each may run again.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt,
    mem::discriminant,
    panic::AssertUnwindSafe,
};

use coven_model::{
    AttemptKey, SignedDuration, Timestamp,
    observed::Task,
    provider::{CloudError, ErrorKind},
};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::task::JoinSet;

/// The first pause of a job that is waiting for the cloud, and the least gap between listings.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_millis(400);

/// How many starts may wait their turn between two rounds.
const MAX_WAITING: usize = 2048;

/// At most one job of each name runs at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Adopt,
    Begin,
    Start(AttemptKey),
    List,
    BootLog(AttemptKey),
    Firewall,
    Stop,
    CleanUp,
}

impl Job {
    /// The name under which its failures show in status. The others show on their machines.
    pub fn task(&self) -> Option<Task> {
        match self {
            Self::Adopt => Some(Task::Adopt),
            Self::Begin => Some(Task::Zones),
            Self::List => Some(Task::List),
            Self::Firewall => Some(Task::Firewall),
            Self::Stop => Some(Task::Stop),
            Self::CleanUp => Some(Task::CleanUp),
            Self::Start(_) | Self::BootLog(_) => None,
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Adopt => "re-mark instances",
            Self::Begin => "prepare to start machines",
            Self::Start(_) => "start an instance",
            Self::List => "list instances",
            Self::BootLog(_) => "read a boot log",
            Self::Firewall => "set the firewall",
            Self::Stop => "stop instances",
            Self::CleanUp => "clean up",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// It got further, and can go on at once.
    Advanced,
    /// The cloud is at work: ask again after a pause.
    Waiting,
}

pub trait Work: Future<Output = Result<Outcome, CloudError>> + Send + 'static {}

impl<F: Future<Output = Result<Outcome, CloudError>> + Send + 'static> Work for F {}

struct Pause {
    from: Timestamp,
    length: SignedDuration,
    /// Whether it follows a failure, and so is not cut short for the sake of speed.
    backoff: bool,
}

#[derive(Default)]
pub struct Schedule {
    tasks: JoinSet<(Job, Result<Outcome, CloudError>)>,
    running: BTreeSet<Job>,
    /// The starts of this round that only the limit on parallel calls holds back.
    waiting: VecDeque<(Job, BoxFuture<'static, Result<Outcome, CloudError>>)>,
    /// No listing follows another sooner than this, however it is hurried.
    pub list_gap: SignedDuration,
    pauses: BTreeMap<Job, Pause>,
    /// The length of each job's last pause, which the next one grows from.
    pace: BTreeMap<Job, SignedDuration>,
    /// The jobs offered in this round.
    wanted: BTreeSet<Job>,
    /// Running jobs that are to run again soon, whatever pause they would have had.
    hurried: BTreeSet<Job>,
    wake_at: Option<Timestamp>,
}

impl Schedule {
    pub fn begin_round(&mut self) {
        self.wanted.clear();
        self.waiting.clear();
        self.wake_at = None;
    }

    /// Forgets the jobs that nobody offered, and says when the next pause ends.
    pub fn end_round(&mut self) -> Option<Timestamp> {
        self.pauses.retain(|job, _| self.wanted.contains(job));
        self.pace.retain(|job, _| self.wanted.contains(job));
        self.wake_at
    }

    pub fn is_running(&self, job: &Job) -> bool {
        self.running.contains(job)
    }

    pub fn is_wanted(&self, task: Task) -> bool {
        self.wanted.iter().any(|job| job.task() == Some(task))
    }

    /// Starts a job, unless it is running or pausing.
    pub fn offer(&mut self, job: Job, work: impl Work) {
        self.offer_some(1, [(job, work)]);
    }

    /// Starts jobs of one kind until `limit` of them are running.
    pub fn offer_some(&mut self, limit: usize, jobs: impl IntoIterator<Item = (Job, impl Work)>) {
        let now = Timestamp::now();
        for (job, work) in jobs {
            self.wanted.insert(job.clone());
            let least = if job == Job::List { self.list_gap } else { SignedDuration::ZERO };
            let end = |pause: &Pause| pause.from.checked_add(pause.length.max(least)).ok();
            let alike = |other: &&Job| discriminant(*other) == discriminant(&job);
            if let Some(until) = self.pauses.get(&job).and_then(end).filter(|until| now < *until) {
                self.wake_at = self.wake_at.into_iter().chain([until]).min();
            } else if self.is_running(&job) {
                continue;
            } else if self.running.iter().filter(alike).count() < limit {
                self.launch(job, work);
            } else if matches!(job, Job::Start(_)) && self.waiting.len() < MAX_WAITING {
                self.waiting.push_back((job, work.boxed()));
            }
        }
    }

    fn launch(&mut self, job: Job, work: impl Work) {
        self.pauses.remove(&job);
        self.running.insert(job.clone());
        let broke = |_| Err(CloudError::new(ErrorKind::Faulty, "the controller panicked"));
        let work = AssertUnwindSafe(work).catch_unwind();
        self.tasks.spawn(async move { (job, work.await.unwrap_or_else(broke)) });
    }

    pub async fn next_ended(&mut self) -> (Job, Result<Outcome, CloudError>) {
        let Some(Ok((job, outcome))) = self.tasks.join_next().await else {
            return std::future::pending().await;
        };
        self.running.remove(&job);
        if matches!((&job, &outcome), (Job::Start(_), Ok(_)))
            && let Some((next, work)) = self.waiting.pop_front()
        {
            self.launch(next, work);
        }
        (job, outcome)
    }

    /// Pauses a job for a time, less up to a tenth so that models drift apart.
    pub fn rest(&mut self, job: Job, length: SignedDuration) {
        let length = if self.hurried.remove(&job) { length.min(FIRST_PAUSE) } else { length };
        let length = length.mul_f64(1.0 - fastrand::f64() / 10.0);
        self.pauses.insert(job, Pause { from: Timestamp::now(), length, backoff: false });
    }

    /// Pauses a job for half as long again as last time, up to `longest`.
    pub fn slow_down(&mut self, job: Job, longest: SignedDuration) {
        let length = self.pace.get(&job).map_or(FIRST_PAUSE, |last| last.mul_f64(1.5)).min(longest);
        self.pace.insert(job.clone(), length);
        self.rest(job, length);
    }

    /// Pauses a job that has failed.
    pub fn hold(&mut self, job: Job, until: Timestamp) {
        let from = Timestamp::now();
        self.pauses.insert(job, Pause { from, length: until.duration_since(from), backoff: true });
    }

    /// Takes a job back to its quickest pace.
    pub fn hurry(&mut self, job: &Job) {
        self.pace.remove(job);
        if self.is_running(job) {
            self.hurried.insert(job.clone());
        }
        if let Some(pause) = self.pauses.get_mut(job).filter(|pause| !pause.backoff) {
            pause.length = pause.length.min(FIRST_PAUSE);
        }
    }

    /// Ends every pause.
    pub fn hurry_all(&mut self) {
        self.pauses.clear();
        self.pace.clear();
    }
}
