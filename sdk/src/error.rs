use std::fmt;
use std::time::Duration;

/// What every provider call returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Tells the controller what to do next, so that no plugin needs a retry loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The cloud refused the credential: provisioning pauses until it works again.
    Unauthorized,
    /// Nothing free matches: try another zone, then wait.
    NoCapacity,
    /// The account may have no more: wait.
    Quota,
    /// The request can never succeed as it stands: tell the user.
    Invalid,
    /// Throttled or briefly broken, and the request may have taken effect: repeat it later.
    Transient,
    /// No reply came, and the request may have taken effect: repeat it later.
    Unreachable,
    /// The sandbox refused the request.
    Denied,
    /// The cloud or the plugin cannot do this at all.
    Unsupported,
}

impl ErrorKind {
    /// What an HTTP failure means when the cloud says nothing more exact.
    pub fn of_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::Unauthorized,
            501 => Self::Unsupported,
            408 | 409 | 423 | 425 | 429 | 500.. => Self::Transient,
            _ => Self::Invalid,
        }
    }
}

/// A failure, as the operator will read it in `coven status`.
///
/// ```
/// use coven_sdk::{Error, ErrorKind};
///
/// let error = Error::new(ErrorKind::Quota, "You have 20 of 20 servers")
///     .with_code("TooManyServers")
///     .with_hint("remove a machine, or ask for a larger quota");
/// assert!(error.has_code("TooManyServers"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// What the controller should do about it.
    pub kind: ErrorKind,
    /// The cloud's own words, whole.
    pub message: String,
    /// The cloud's own name for the error.
    pub code: Option<String>,
    /// What the operator can do about it.
    pub hint: Option<String>,
    /// How long the cloud asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: None, hint: None, retry_after: None }
    }

    /// An [`ErrorKind::Invalid`] error.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An [`ErrorKind::Transient`] error.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    /// An [`ErrorKind::Unsupported`] error.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// Replaces the kind.
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Replaces the message.
    #[must_use]
    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    /// Adds the cloud's own name for the error.
    #[must_use]
    pub fn with_code(self, code: impl Into<String>) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    /// Adds advice for the operator.
    #[must_use]
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Whether the cloud's name for the error is `code`.
    pub fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
