//! Log lines, on their way to files and to the controller.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::Arc,
};

use coven_model::{
    MachineId, Timestamp, UnitName,
    log::{Level, Line, MAX_MESSAGE},
    text::{printable, shorten},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

const MODULE: &str = "coven.agent";

/// The most that waits for the controller, in bytes.
const MAX_WAITING: usize = 2 << 20;

/// Roughly what a line costs besides its message, in bytes.
const OVERHEAD: usize = 160;

/// The size at which a unit's log is renamed, over the one before it.
const MAX_FILE: u64 = 32 << 20;

pub struct Logs {
    entity: String,
    waiting: Mutex<Waiting>,
    arrived: Notify,
}

#[derive(Default)]
struct Waiting {
    lines: VecDeque<Line>,
    bytes: usize,
    dropped: u64,
}

fn line(entity: &str, level: Level, module: &str, message: &str) -> Line {
    let message = shorten(message, MAX_MESSAGE).into();
    Line { at: Timestamp::now(), entity: entity.into(), level, module: module.into(), message }
}

fn render(Line { at, level, module, message, .. }: &Line) -> String {
    format!("{} {level} {module} {}\n", at.strftime("%F %T"), printable(message))
}

impl Logs {
    pub fn new(machine: MachineId) -> Self {
        let entity = machine.tag();
        Self { entity, waiting: Mutex::default(), arrived: Notify::new() }
    }

    /// Logs something about the machine.
    pub fn say(&self, level: Level, message: impl AsRef<str>) {
        let line = line(&self.entity, level, MODULE, message.as_ref());
        coven_api::own_log::trim();
        let _ = io::stderr().write_all(render(&line).as_bytes());
        self.push(line);
    }

    /// The oldest lines give way, since the last ones say how a hook ended.
    fn push(&self, line: Line) {
        let mut waiting = self.waiting.lock();
        waiting.bytes += line.message.len() + OVERHEAD;
        waiting.lines.push_back(line);
        while waiting.bytes > MAX_WAITING
            && let Some(oldest) = waiting.lines.pop_front()
        {
            waiting.bytes -= oldest.message.len() + OVERHEAD;
            waiting.dropped += 1;
        }
        self.arrived.notify_one();
    }

    /// Returns when there may be lines to [`Self::take`].
    pub async fn arrived(&self) {
        self.arrived.notified().await;
    }

    pub fn take(&self) -> Vec<Line> {
        let Waiting { mut lines, dropped, .. } = std::mem::take(&mut *self.waiting.lock());
        if dropped > 0 {
            let message = format!(
                "dropped {dropped} log lines that came faster than they could be sent; \
                 see /var/log/juju on the machine"
            );
            lines.push_front(line(&self.entity, Level::Warning, MODULE, &message));
        }
        lines.into()
    }
}

/// The log of one unit.
pub struct UnitLog {
    logs: Arc<Logs>,
    unit: UnitName,
    path: PathBuf,
    /// With its size.
    file: Mutex<Option<(File, u64)>>,
}

impl UnitLog {
    pub fn new(logs: Arc<Logs>, unit: UnitName, path: PathBuf) -> Self {
        Self { logs, unit, path, file: Mutex::default() }
    }

    /// Logs what the agent has to say about the unit.
    pub fn say(&self, level: Level, message: impl AsRef<str>) {
        self.write(line(&self.unit.tag(), level, MODULE, message.as_ref()));
    }

    /// Logs what the charm said, through a hook's output or `juju-log`.
    pub fn relay(&self, level: Level, source: &str, message: &str) {
        self.write(line(&self.unit.tag(), level, &format!("unit.{}.{source}", self.unit), message));
    }

    fn write(&self, line: Line) {
        // A full disk must not stop a hook, and the controller still gets the line.
        let _ = self.append(&render(&line));
        self.logs.push(line);
    }

    fn append(&self, text: &str) -> io::Result<()> {
        let mut slot = self.file.lock();
        let (mut file, size) = slot.take().map_or_else(|| self.open(), Ok)?;
        file.write_all(text.as_bytes())?;
        match size + text.len() as u64 {
            size @ ..MAX_FILE => *slot = Some((file, size)),
            _ => fs::rename(&self.path, self.path.with_extension("log.1"))?,
        }
        Ok(())
    }

    fn open(&self) -> io::Result<(File, u64)> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::options().append(true).create(true).mode(0o600).open(&self.path)?;
        let size = file.metadata()?.len();
        Ok((file, size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_drops_the_oldest_lines_and_counts_them() {
        let logs = Logs::new(MachineId::new(0));
        for number in 0..20_000 {
            logs.push(line("unit-a-0", Level::Info, "m", &number.to_string()));
        }
        let lines = logs.take();
        let dropped = 20_000 - (lines.len() - 1);
        assert!(lines[0].message.starts_with(&format!("dropped {dropped} log lines")));
        assert_eq!(lines[1].message, dropped.to_string());
        assert_eq!(logs.take(), []);
    }

    #[test]
    fn a_units_log_keeps_two_files_and_cuts_long_lines() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("unit-a-0.log");
        let logs = Arc::new(Logs::new("0".parse().unwrap()));
        for _ in 0..2 {
            File::create(&path).unwrap().set_len(MAX_FILE).unwrap();
            let log = UnitLog::new(logs.clone(), "a/0".parse().unwrap(), path.clone());
            log.say(Level::Info, "the last of the old file");
            log.relay(Level::Info, "install", &"x".repeat(10 * MAX_MESSAGE));
        }
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
        assert!(path.metadata().unwrap().len() < 2 * MAX_MESSAGE as u64);
    }
}
