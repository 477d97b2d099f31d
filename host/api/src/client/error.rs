//! Why a request to a controller failed.

use std::fmt;

use coven_model::{Refusal, text::root_cause};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing was changed. There is one failure for each address.
    #[error("cannot reach the controller{}", Failures(.0))]
    Unreachable(Vec<Failure>),
    /// A change was sent, and no answer came.
    #[error("the outcome is unknown: the request was sent, then we lost the controller{}", Failures(.0))]
    Unanswered(Vec<Failure>),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal,
            other => Refusal::unavailable(other.to_string()),
        }
    }
}

/// The steps of a request, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Resolve,
    Connect,
    Tls,
    Reply,
}

/// How far a request to one address got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub address: String,
    pub step: Step,
    pub reason: String,
}

impl Failure {
    pub(crate) fn new(
        address: &str,
        step: Step,
        error: &(dyn std::error::Error + 'static),
    ) -> Self {
        let text = root_cause(error).to_string();
        let reason = text.split(" (os error").next().unwrap_or_default();
        // rustls follows this with a link to its manual.
        let reason = reason.split(" without sending TLS close_notify").next().unwrap_or_default();
        Self { address: address.into(), step, reason: reason.into() }
    }

    pub(super) fn timed_out(address: &str, step: Step) -> Self {
        Self { address: address.into(), step, reason: "timed out".into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = match self.step {
            Step::Resolve => "cannot resolve",
            Step::Connect => "cannot connect",
            Step::Tls => "TLS handshake failed",
            Step::Reply => "no reply",
        };
        write!(f, "{}: {step}: {}", self.address, self.reason)
    }
}

struct Failures<'a>(&'a [Failure]);

impl fmt::Display for Failures<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [only] => write!(f, " at {only}"),
            all => all.iter().try_for_each(|failure| write!(f, "\n  at {failure}")),
        }
    }
}
