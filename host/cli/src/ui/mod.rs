//! The terminal: results go to stdout, and all else to stderr.

mod output;
mod progress;
pub mod prompt;
mod table;

use std::{
    fmt::Display,
    io::{self, IsTerminal, Read, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use coven_model::text::printable;
pub use output::{Document, Format, Listing, create_private, json, write_private};
pub use progress::Progress;
pub use table::{Cell, Table};

use crate::error::{Error, Result, cannot};

static QUIET: AtomicBool = AtomicBool::new(false);

pub fn set_quiet(quiet: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed)
}

/// Left to itself, `console` lets `CLICOLOR_FORCE` win over `NO_COLOR`.
pub fn obey_no_color() {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
}

pub fn stdout_is_terminal() -> bool {
    io::stdout().is_terminal()
}

/// Writes text to stdout as it is.
pub fn print_raw(text: &str) -> Result {
    print_bytes(text.as_bytes())
}

/// A reader that has gone ends the command, without an error.
pub fn print_bytes(mut bytes: impl Read) -> Result {
    let mut stdout = io::stdout().lock();
    match io::copy(&mut bytes, &mut stdout).and_then(|_| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Error::Exit(0)),
        result => Ok(result.map_err(cannot("write to", "standard output"))?),
    }
}

/// Writes a line of results, made printable.
pub fn print(line: impl Display) -> Result {
    print_raw(&format!("{}\n", printable(&line.to_string())))
}

/// Tells the user what was done, unless `--quiet` was given.
pub fn note(line: impl Display) {
    if !is_quiet() {
        to_stderr(printable(&line.to_string()));
    }
}

pub fn warn(line: impl Display) {
    let label = console::style("WARNING").for_stderr().yellow().bold();
    to_stderr(format_args!("{label} {}", printable(&line.to_string())));
}

/// If stderr is closed, there is nowhere left to say so.
pub fn to_stderr(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Such as `1 unit` or `2 units`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
