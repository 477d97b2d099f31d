//! What a hook prints and logs.

use std::{collections::VecDeque, os::fd::OwnedFd, sync::Arc};

use anyhow::Result;
use coven_model::{
    log::{Level, MAX_MESSAGE},
    text::shorten,
};
use parking_lot::Mutex;
use tokio::{io::AsyncReadExt, net::unix::pipe};

use crate::logs::UnitLog;

const LAST_LINES: usize = 10;
const LAST_LINE_BYTES: usize = 300;

const CHUNK: usize = 8 << 10;

/// The most that a pipe holds, by the kernel's default limit.
const PIPE_CAPACITY: usize = 1 << 20;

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

/// A hook's standard output or error.
pub struct Pipe {
    reader: pipe::Receiver,
    level: Level,
    source: String,
    transcript: Arc<Transcript>,
    unfinished: Vec<u8>,
}

impl Pipe {
    pub fn new(fd: OwnedFd, level: Level, source: String, to: Arc<Transcript>) -> Result<Self> {
        let reader = pipe::Receiver::from_owned_fd(fd)?;
        Ok(Self { reader, level, source, transcript: to, unfinished: Vec::new() })
    }

    /// Logs lines until every writer has closed the pipe.
    pub async fn pump(&mut self) {
        let mut chunk = vec![0; CHUNK];
        while let Ok(length @ 1..) = self.reader.read(&mut chunk).await {
            self.take(&chunk[..length]);
            // A flood must not hold up the pings that keep a leader in office.
            tokio::task::yield_now().await;
        }
        self.end_line();
    }

    /// Logs what the hook left in the pipe. A daemon may still hold it, and would die of SIGPIPE
    /// if it were closed, so the rest is read in the background.
    pub fn finish(mut self) {
        let mut chunk = vec![0; CHUNK];
        for _ in 0..PIPE_CAPACITY / CHUNK {
            let Ok(length @ 1..) = rustix::io::read(&self.reader, &mut chunk[..]) else { break };
            self.take(&chunk[..length]);
        }
        self.end_line();
        tokio::spawn(async move { self.pump().await });
    }

    fn take(&mut self, bytes: &[u8]) {
        for byte in bytes {
            if *byte == b'\n' || self.unfinished.len() == MAX_MESSAGE {
                self.end_line();
            }
            self.unfinished.extend(Some(byte).filter(|byte| **byte != b'\n'));
        }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(self.unfinished.trim_ascii_end());
        if !line.is_empty() {
            self.transcript.log.relay(self.level, &self.source, &line);
            self.transcript.keep(&line);
        }
        self.unfinished.clear();
    }
}
