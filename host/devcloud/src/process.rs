//! Processes, as `/proc` shows them.

use std::fs;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

/// How long a killed process may take to go.
pub const PATIENCE: Duration = Duration::from_secs(60);

static BOOT: LazyLock<String> = LazyLock::new(|| {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
});

/// One process. Unlike a bare pid, it never comes to mean another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Clock ticks after `boot`.
    started: u64,
    boot: String,
}

impl Process {
    /// The process with this pid, unless it has ended.
    pub fn find(pid: u32) -> Option<Self> {
        let stat = Stat::read(pid).filter(|stat| !stat.ended)?;
        Some(Self { pid, started: stat.started, boot: BOOT.clone() })
    }

    pub fn is_running(&self) -> bool {
        Self::find(self.pid).as_ref() == Some(self)
    }

    /// Sends a signal if the process is still running, and says whether it was.
    pub fn signal(&self, signal: Signal) -> bool {
        let running = self.is_running();
        if running {
            send(self.pid, signal);
        }
        running
    }
}

/// Kills this process's children. Their pids cannot be reused until it reaps them.
pub fn kill_children() {
    let me = std::process::id();
    pids()
        .filter(|&pid| Stat::read(pid).is_some_and(|stat| stat.parent == me))
        .for_each(|pid| send(pid, Signal::KILL));
}

/// The processes that were started with `entry` (`NAME=value`) in their environment.
pub fn with_environment(entry: &[u8]) -> impl Iterator<Item = Process> {
    pids().filter_map(Process::find).filter(move |process| {
        let environment = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|other| other == entry)
    })
}

/// Repeats `attempt` until it gives something, for up to [`PATIENCE`].
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        ensure!(start.elapsed() < PATIENCE, "waited {} s for {what}", PATIENCE.as_secs());
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn send(pid: u32, signal: Signal) {
    if let Some(pid) = pid.try_into().ok().and_then(Pid::from_raw) {
        // Callers wait for the process to end, and report one that does not.
        let _ = kill_process(pid, signal);
    }
}

fn pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

struct Stat {
    ended: bool,
    parent: u32,
    started: u64,
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The command's name comes before these fields, in brackets, and may hold any byte.
        let after_name = str::from_utf8(bytes.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut fields = after_name.split_whitespace();
        let ended = matches!(fields.next()?, "Z" | "X");
        Some(Self {
            ended,
            parent: fields.next()?.parse().ok()?,
            started: fields.nth(17)?.parse().ok()?,
        })
    }
}
