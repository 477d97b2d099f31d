//! What a long command is doing: a spinner on a terminal, and plain lines in a pipe.

use std::{fmt::Display, time::Duration};

use coven_model::text::printable;
use indicatif::{ProgressBar, ProgressStyle};

/// On a terminal, it is wiped when dropped.
pub struct Progress {
    bar: ProgressBar,
    last: String,
}

impl Progress {
    pub fn new() -> Self {
        let bar = match super::is_quiet() {
            true => ProgressBar::hidden(),
            false => ProgressBar::new_spinner(),
        };
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, last: String::new() }
    }

    /// Says what is happening now. Saying the same again prints nothing.
    pub fn step(&mut self, what: impl Display) {
        let what = what.to_string();
        if what == self.last {
            return;
        }
        if self.bar.is_hidden() {
            super::note(&what);
        } else {
            self.style("{spinner} {wide_msg} {elapsed}");
            self.bar.set_message(printable(&what).into_owned());
        }
        self.last = what;
    }

    /// Starts a step that moves bytes, and gives the function to tell how many have moved.
    pub fn transfer(&mut self, what: impl Display, size: u64) -> impl Fn(u64) + Send + 'static {
        self.step(what);
        self.style("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
        self.bar.set_length(size);
        let bar = self.bar.clone();
        move |moved| bar.set_position(moved)
    }

    /// Prints a line that stays.
    pub fn note(&self, line: impl Display) {
        self.bar.suspend(|| super::note(line));
    }

    fn style(&self, template: &str) {
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.bar.set_style(style);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
