//! How a command fails, and the one place that prints it.

use std::{fmt::Display, io, process::ExitCode};

use coven_api::client;
use coven_model::{Refusal, text::printable};

use crate::ui;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    /// Exit status 1.
    Refused(Refusal),
    /// The command line is wrong in itself. Exit status 2.
    Usage(Refusal),
    /// All has been said: only exit, with this status.
    Exit(u8),
}

impl Error {
    pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Usage(Refusal::invalid(message).hint(hint))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        Self::Refused(error.into())
    }
}

/// For `map_err`: `cannot("read", path.display())` gives "cannot read PATH: why".
pub fn cannot(verb: &str, what: impl Display) -> impl Fn(io::Error) -> Refusal {
    move |error| Refusal::unavailable(format!("cannot {verb} {what}: {error}"))
}

/// Drops each " (os error 2)", which only repeats the words before it.
fn without_error_numbers(message: &str) -> String {
    let mut parts = message.split(" (os error ");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once(')').map_or(part, |(_, after)| after));
    std::iter::once(first).chain(rest).collect()
}

pub fn report(error: Error) -> ExitCode {
    let (refusal, status) = match error {
        Error::Refused(refusal) => (refusal, 1),
        Error::Usage(refusal) => (refusal, 2),
        Error::Exit(status) => return status.into(),
    };
    let label = console::style("ERROR").for_stderr().red().bold();
    let message = without_error_numbers(&refusal.message);
    ui::to_stderr(format_args!("{label} {}", printable(&message)));
    if let Some(hint) = &refusal.hint {
        let label = console::style("hint:").for_stderr().cyan();
        ui::to_stderr(format_args!("{label} {}", printable(hint)));
    }
    status.into()
}
