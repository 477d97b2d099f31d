//! One run: its connections, its patience, and the clearing up after it.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use coven_model::{
    Refusal, Secret,
    cloud::Credential,
    provider::{CloudError, ErrorKind, Progress},
};
use coven_sandbox::{Connection, Level, Plugin, Provider, Scope};

use crate::{
    Recording, Setup,
    secrets::{Redactor, forge},
    setup::Marks,
    wire::{Fault, Tape, Wire},
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// How long a listing may lag, and a cloud may keep failing in a way that might pass.
const LAG: Duration = Duration::from_secs(120);

/// Why a rule ended early.
pub enum Halt {
    /// The plugin returned an error from the function named.
    Failed(&'static str, CloudError),
    Broken(String),
    Skipped(String),
    Interrupted,
}

pub type Step<T = ()> = Result<T, Halt>;

/// Ends a run once the call in flight has returned, so that all which it made can be found.
#[derive(Clone, Default)]
pub struct Interrupter(Arc<AtomicBool>);

impl Interrupter {
    pub fn interrupt(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// One made-up model's way to the cloud.
pub struct Party {
    pub marks: Marks,
    pub provider: Provider,
    /// Whether it may have made anything.
    pub active: Cell<bool>,
}

pub struct Kit {
    pub(crate) setup: Setup,
    pub(crate) own: Party,
    pub(crate) stranger: Party,
    /// The own model with the wrong secrets, if the credential has any.
    pub(crate) impostor: Option<Provider>,
    pub(crate) wire: Arc<Wire>,
    interrupter: Interrupter,
    /// How many keys have been given out.
    pub(crate) keys: Cell<u32>,
}

/// Counts the pauses and not the clock, so that a replay gives up just where the recorded run did.
pub struct Patience {
    left: Duration,
    next: Duration,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { left: limit, next: FIRST_PAUSE }
    }
}

impl Kit {
    /// For a run against the cloud. It sends nothing yet.
    pub fn live(plugin: &Plugin, setup: Setup, record: bool) -> Result<Self, Refusal> {
        Self::new(plugin, setup, if record { Tape::Recording(Vec::new()) } else { Tape::Off })
    }

    /// For a run that sends nothing at all.
    pub fn replaying(plugin: &Plugin, recording: Recording) -> Result<Self, Refusal> {
        let Recording { mut setup, calls, .. } = recording;
        let auth = plugin.manifest().auth_type(&setup.credential.auth_type)?;
        if let Some(forged) = forge(auth, &setup.credential)? {
            setup.credential = forged;
        }
        Self::new(plugin, setup, Tape::Replaying(calls.into()))
    }

    fn new(plugin: &Plugin, setup: Setup, tape: Tape) -> Result<Self, Refusal> {
        let auth = plugin.manifest().auth_type(&setup.credential.auth_type)?;
        if auth.needs_enrolment() {
            return Err(Refusal::invalid(
                "the credential works only once, and a test would spend it",
            )
            .hint("choose one of another auth type with --credential"));
        }
        let wire = Arc::new(Wire::new(tape, Redactor::new(auth, &setup.credential)));
        let connect = |credential: &Credential| -> Result<Connection, Refusal> {
            let connection = plugin.connect(&setup.cloud, setup.region.as_deref(), credential)?;
            Ok(connection.intercepted(wire.clone()))
        };
        let provider = |connection: &Connection, marks: Marks| {
            connection.provider(Scope {
                controller: marks.controller,
                model: marks.model,
                config: setup.config.clone(),
                log: Arc::new(|_: Level, _: &str| {}),
            })
        };
        let connection = connect(&setup.credential)?;
        let [own, stranger] = [setup.cast.own, setup.cast.stranger].map(|marks| Party {
            marks,
            provider: provider(&connection, marks),
            active: Cell::new(false),
        });
        let impostor = match forge(auth, &setup.credential)? {
            Some(forged) => Some(provider(&connect(&forged)?, own.marks)),
            None => None,
        };
        let (interrupter, keys) = (Interrupter::default(), Cell::new(0));
        Ok(Self { setup, own, stranger, impostor, wire, interrupter, keys })
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn interrupter(&self) -> Interrupter {
        self.interrupter.clone()
    }

    /// The exchanges so far, if it is recording.
    pub fn recording(&self) -> Option<Recording> {
        let mut setup = self.setup.clone();
        for value in setup.credential.attributes.values_mut() {
            *value = Secret::new(self.wire.redactor.text(value.expose()));
        }
        Some(Recording::new(setup, self.wire.recorded()?))
    }

    /// Removes all that the run made, however it ended. Only the plugin can do that.
    pub async fn tidy(&self) -> Result<(), Refusal> {
        self.interrupter.0.store(false, Ordering::Relaxed);
        if self.wire.is_replaying() {
            return Ok(());
        }
        let keys: Vec<_> = (0..self.keys.get()).map(|it| self.setup.cast.key(it)).collect();
        let mut troubles = Vec::new();
        for party in [&self.own, &self.stranger].into_iter().filter(|it| it.active.get()) {
            let stopped = self.stop(party, &keys, &[], Fault::None).await;
            let gone = self.await_gone(party, &keys).await;
            let cleaned = self.clean_up(party).await;
            if let Err(halt) = stopped.and(gone).and(cleaned) {
                troubles.push(format!("model {} ({})", party.marks.model, halt.describe()));
            }
        }
        if troubles.is_empty() {
            return Ok(());
        }
        let message = format!("the cloud may still hold parts of {}", troubles.join(" and "));
        Err(Refusal::unavailable(message).hint("remove what bears that mark, by hand"))
    }

    /// Makes one call, and says whether the fault struck in it.
    pub(crate) async fn once<T>(
        &self,
        fault: Fault,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Step<(Result<T, CloudError>, bool)> {
        self.heed()?;
        self.wire.begin_call(fault);
        let outcome = Box::pin(call).await;
        let struck = self.wire.end_call();
        match self.wire.strayed() {
            Some(how) => Err(Halt::Broken(how)),
            None => Ok((outcome, struck)),
        }
    }

    /// Repeats a call while it fails in a way that might pass. Gives none if its reply was lost.
    pub(crate) async fn attempt<T>(
        &self,
        name: &'static str,
        fault: Fault,
        call: impl AsyncFn() -> Result<T, CloudError>,
    ) -> Step<Option<T>> {
        let mut patience = self.short_patience();
        loop {
            let (error, struck) = match self.once(fault, call()).await? {
                (Ok(value), _) => return Ok(Some(value)),
                (Err(error), struck) => (error, struck),
            };
            let may_pass = matches!(error.kind, ErrorKind::Transient | ErrorKind::Unreachable);
            if struck && may_pass {
                return Ok(None);
            }
            if struck {
                let said = Halt::Failed(name, error).describe();
                return Err(Halt::Broken(format!("after a lost reply, {said}")));
            }
            let asked = Duration::from_millis(error.retry_after_ms.unwrap_or(0).into());
            patience.next = patience.next.max(asked);
            if !may_pass || !self.pause(&mut patience).await? {
                return Err(Halt::Failed(name, error));
            }
        }
    }

    pub(crate) async fn insist<T>(
        &self,
        name: &'static str,
        call: impl AsyncFn() -> Result<T, CloudError>,
    ) -> Step<T> {
        let outcome = self.attempt(name, Fault::None, call).await?;
        outcome.ok_or_else(|| Halt::Broken(format!("`{name}` got no reply")))
    }

    /// Repeats a call until it is done.
    pub(crate) async fn finish(
        &self,
        name: &'static str,
        fault: Fault,
        call: impl AsyncFn() -> Result<Progress, CloudError>,
    ) -> Step {
        let mut patience = Patience::new(self.setup.timeout);
        loop {
            match self.attempt(name, fault, &call).await? {
                None => {}
                Some(Progress::Done) => return Ok(()),
                Some(Progress::Working(message)) => {
                    let has_time = self.pause(&mut patience).await?;
                    if !has_time {
                        return Err(self.unfinished(name, &message));
                    }
                }
            }
        }
    }

    pub(crate) fn unfinished(&self, name: &str, message: &str) -> Halt {
        let timeout = self.setup.timeout;
        Halt::Broken(format!("`{name}` was still working after {timeout:?}: {message}"))
    }

    fn heed(&self) -> Step {
        if self.interrupter.0.load(Ordering::Relaxed) { Err(Halt::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn short_patience(&self) -> Patience {
        Patience::new(self.setup.timeout.min(LAG))
    }

    /// False if the patience has run out.
    pub(crate) async fn pause(&self, patience: &mut Patience) -> Step<bool> {
        if patience.left.is_zero() {
            return Ok(false);
        }
        let pause = patience.next.min(patience.left);
        patience.left -= pause;
        patience.next = (pause * 3 / 2).min(LONGEST_PAUSE);
        let mut slept = Duration::ZERO;
        while slept < pause && !self.wire.is_replaying() {
            self.heed()?;
            tokio::time::sleep(FIRST_PAUSE.min(pause - slept)).await;
            slept += FIRST_PAUSE;
        }
        Ok(true)
    }
}

impl Halt {
    pub fn describe(&self) -> String {
        match self {
            Self::Failed(_, error) if error.kind == ErrorKind::Faulty => error.message.clone(),
            Self::Failed(name, error) => {
                let hint = error.hint.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
                format!("`{name}` failed as `{}`: {error}{hint}", kind_name(error.kind))
            }
            Self::Broken(why) | Self::Skipped(why) => why.clone(),
            Self::Interrupted => "interrupted".into(),
        }
    }
}

/// As the contract spells it.
pub fn kind_name(kind: ErrorKind) -> String {
    serde_json::to_string(&kind).unwrap_or_default().replace('"', "")
}
