//! What a hook prints and logs.

use std::{collections::VecDeque, sync::Arc};

use coven_model::{
    log::{Level, MAX_MESSAGE},
    text::shorten,
};
use parking_lot::Mutex;

use super::Sink;
use crate::logs::UnitLog;

const LAST_LINES: usize = 10;
const LAST_LINE_BYTES: usize = 300;

/// Logs a hook's lines, and keeps the last few in case it fails.
pub struct Transcript {
    log: Arc<UnitLog>,
    last: Mutex<VecDeque<String>>,
}

impl Transcript {
    pub fn new(log: Arc<UnitLog>) -> Self {
        Self { log, last: Mutex::default() }
    }

    /// Takes a message from `juju-log`.
    pub fn logged(&self, level: Level, message: &str) {
        self.log.relay(level, "juju-log", message);
        // A library's debugging would crowd out the cause of a failure.
        if level >= Level::Info {
            self.keep(message);
        }
    }

    fn keep(&self, text: &str) {
        let mut last = self.last.lock();
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            if last.len() == LAST_LINES {
                last.pop_front();
            }
            last.push_back(shorten(line, LAST_LINE_BYTES).into());
        }
    }

    pub fn last_lines(&self) -> Vec<String> {
        self.last.lock().iter().cloned().collect()
    }
}

/// Logs a hook's standard output or error, line by line.
pub struct Lines {
    level: Level,
    source: String,
    transcript: Arc<Transcript>,
    unfinished: Vec<u8>,
}

impl Lines {
    pub fn new(level: Level, source: String, transcript: Arc<Transcript>) -> Self {
        Self { level, source, transcript, unfinished: Vec::new() }
    }
}

impl Sink for Lines {
    fn take(&mut self, bytes: &[u8]) {
        for byte in bytes {
            if *byte == b'\n' || self.unfinished.len() == MAX_MESSAGE {
                self.pause();
            }
            self.unfinished.extend(Some(byte).filter(|byte| **byte != b'\n'));
        }
    }

    fn pause(&mut self) {
        let line = String::from_utf8_lossy(self.unfinished.trim_ascii_end());
        if !line.is_empty() {
            self.transcript.log.relay(self.level, &self.source, &line);
            self.transcript.keep(&line);
        }
        self.unfinished.clear();
    }
}
