//! Stands between the plugin and the cloud, to spoil exchanges, and to record or replay them.
//!
//! The tape lies under the faults, so a replay meets the same ones as the recorded run did.

use std::collections::{BTreeSet, VecDeque};

use coven_model::{
    Digest,
    provider::{CloudError, ErrorKind},
};
use coven_sandbox::{Exchange, Interceptor, Reply, Response};
use parking_lot::Mutex;

use crate::{
    recording::{Asked, Entry},
    secrets::Redactor,
};

/// For a plugin whose requests never repeat exactly.
const MAX_LOSSES: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    None,
    /// Every request gets a 429, and the cloud sees none.
    Throttle,
    /// Each request that may change something takes effect, and its first reply is lost.
    LoseReplies,
}

pub enum Tape {
    Off,
    Recording(Vec<Vec<Entry>>),
    /// The calls that are yet to be made.
    Replaying(VecDeque<Vec<Entry>>),
}

pub struct Wire {
    pub redactor: Redactor,
    state: Mutex<State>,
}

struct State {
    tape: Tape,
    /// This call's exchanges: those made so far, or in a replay those yet to be made.
    call: Vec<Entry>,
    fault: Fault,
    /// Whether the fault has struck in this call.
    struck: bool,
    lost: BTreeSet<Digest>,
    replayed: BTreeSet<Digest>,
    /// How the plugin has left the recording.
    strayed: Option<String>,
}

impl Wire {
    pub fn new(tape: Tape, redactor: Redactor) -> Self {
        let state = State {
            tape,
            call: Vec::new(),
            fault: Fault::None,
            struck: false,
            lost: BTreeSet::new(),
            replayed: BTreeSet::new(),
            strayed: None,
        };
        Self { redactor, state: Mutex::new(state) }
    }

    pub fn begin_call(&self, fault: Fault) {
        let mut state = self.state.lock();
        let call = match &mut state.tape {
            Tape::Replaying(calls) => calls.pop_front().unwrap_or_default(),
            Tape::Off | Tape::Recording(_) => Vec::new(),
        };
        state.call = call;
        state.fault = fault;
        state.struck = false;
    }

    /// Says whether the fault struck.
    pub fn end_call(&self) -> bool {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let call = std::mem::take(&mut state.call);
        match &mut state.tape {
            Tape::Off => {}
            Tape::Recording(calls) => calls.push(call),
            Tape::Replaying(_) => {
                // A replay is quick, so the plugin may remember what it once had to ask for again.
                let missed = call.iter().find(|it| !state.replayed.contains(&it.request.gist()));
                if let Some(Entry { request, .. }) = missed {
                    let what = request.summary();
                    state.strayed.get_or_insert(format!("it did not send the recorded {what}"));
                }
            }
        }
        state.struck
    }

    pub fn strayed(&self) -> Option<String> {
        self.state.lock().strayed.clone()
    }

    pub fn losses(&self) -> usize {
        self.state.lock().lost.len()
    }

    pub fn is_replaying(&self) -> bool {
        matches!(self.state.lock().tape, Tape::Replaying(_))
    }

    pub fn recorded(&self) -> Option<Vec<Vec<Entry>>> {
        match &self.state.lock().tape {
            Tape::Recording(calls) => Some(calls.clone()),
            Tape::Off | Tape::Replaying(_) => None,
        }
    }
}

impl State {
    fn throttles(&mut self, exchange: Exchange<'_>) -> bool {
        let strikes = self.fault == Fault::Throttle && matches!(exchange, Exchange::Send(_));
        self.struck |= strikes;
        strikes
    }

    fn loses(&mut self, exchange: Exchange<'_>, gist: Digest) -> bool {
        let Exchange::Send(request) = exchange else { return false };
        let strikes = self.fault == Fault::LoseReplies
            && !matches!(request.method.as_str(), "GET" | "HEAD")
            && self.lost.len() < MAX_LOSSES
            && self.lost.insert(gist);
        self.struck |= strikes;
        strikes
    }

    fn replay(&mut self, asked: &Asked) -> Option<Result<Response, CloudError>> {
        if !matches!(self.tape, Tape::Replaying(_)) {
            return None;
        }
        let gist = asked.gist();
        let Some(found) = self.call.iter().position(|it| it.request.gist() == gist) else {
            let near = self.call.iter().find_map(|it| asked.difference_from(&it.request));
            let (what, near) = (asked.summary(), near.unwrap_or_default());
            self.strayed.get_or_insert(format!("the recording has no {what}{near}"));
            return Some(Err(CloudError::new(ErrorKind::Faulty, "left the recording")));
        };
        self.replayed.insert(gist);
        Some(self.call.remove(found).into_answer())
    }

    fn record(&mut self, entry: impl FnOnce() -> Entry) {
        if matches!(self.tape, Tape::Recording(_)) {
            self.call.push(entry());
        }
    }
}

impl Interceptor for Wire {
    fn intercept<'a>(&'a self, exchange: Exchange<'a>, real: Reply<'a>) -> Reply<'a> {
        Box::pin(async move {
            let throttled = self.state.lock().throttles(exchange);
            if throttled {
                let headers = vec![("retry-after".to_owned(), "1".to_owned())];
                return Ok(Response { status: 429, headers, body: b"Too Many Requests".to_vec() });
            }
            let asked = Asked::new(exchange, &self.redactor);
            let gist = asked.gist();
            let replayed = self.state.lock().replay(&asked);
            let answer = match replayed {
                Some(answer) => answer,
                None => real.await,
            };
            let mut state = self.state.lock();
            state.record(|| Entry::new(asked, &answer, &self.redactor));
            if answer.is_ok() && state.loses(exchange, gist) {
                return Err(CloudError::new(ErrorKind::Unreachable, "the reply was lost"));
            }
            answer
        })
    }
}
