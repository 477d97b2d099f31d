//! One machine: its directory, its record and its power switch.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::cloud::Refusal;
use crate::process::{self, Process};
use crate::{files, init};

pub const RECORD: &str = "machine.json";
pub const ROOT: &str = "root";
pub const USER_DATA: &str = "user-data";
const CONSOLE: &str = "console.log";
const CONSOLE_TAIL: u64 = 64 * 1024;

pub type Marks = BTreeMap<String, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub key: String,
    pub name: Option<String>,
    pub zone: String,
    pub address: IpAddr,
    pub netns: Option<String>,
    pub marks: Marks,
    pub hardware: Hardware,
    /// What was last asked for. A server that restarts finishes the job.
    pub wanted: State,
    pub init: Option<Process>,
}

/// Reported as it was asked for. All machines share this computer, and nothing enforces their
/// sizes.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hardware {
    pub arch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_disk_mib: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Stopped,
    Deleting,
}

/// A machine as the API shows it.
#[derive(Serialize)]
pub struct View {
    id: String,
    key: String,
    name: Option<String>,
    state: State,
    zone: String,
    address: IpAddr,
    marks: Marks,
    hardware: Hardware,
    root: String,
    pid: Option<u32>,
}

pub struct Machine {
    dir: PathBuf,
    /// Held only briefly, so that a slow delete delays no listing.
    record: Mutex<Record>,
    /// Held for the whole of a change of state.
    switch: Mutex<()>,
}

impl Machine {
    /// The record is written last: a directory without one is a create that never finished.
    pub fn create(
        dir: PathBuf,
        record: Record,
        user_data: &[u8],
        seed: &BTreeMap<PathBuf, String>,
    ) -> Result<Self> {
        let root = dir.join(ROOT);
        fs::create_dir_all(&root).with_context(|| format!("cannot make {}", root.display()))?;
        fs::write(dir.join(USER_DATA), user_data).context("cannot save the user-data")?;
        for (path, text) in seed {
            fs::write(files::place(&root, path)?, text)
                .with_context(|| format!("cannot write {path:?}"))?;
        }
        files::write_json(&dir.join(RECORD), &record)?;
        Ok(Self { dir, record: Mutex::new(record), switch: Mutex::new(()) })
    }

    pub fn load(dir: &Path) -> Result<Option<Self>> {
        let record = files::read_json(&dir.join(RECORD))?;
        Ok(record.map(|record| Self {
            dir: dir.to_owned(),
            record: Mutex::new(record),
            switch: Mutex::new(()),
        }))
    }

    pub fn read<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&self.record.lock())
    }

    pub fn view(&self) -> View {
        let Record { id, key, name, zone, address, marks, hardware, wanted, init, .. } =
            self.read(Record::clone);
        let pid = init.filter(Process::is_running).map(|init| init.pid);
        let state = match (wanted, pid) {
            (State::Deleting, _) => State::Deleting,
            (_, Some(_)) => State::Running,
            (_, None) => State::Stopped,
        };
        let root = self.dir.join(ROOT).to_string_lossy().into_owned();
        View { id, key, name, state, zone, address, marks, hardware, root, pid }
    }

    pub fn console(&self) -> Result<Vec<u8>> {
        files::tail(&self.dir.join(CONSOLE), CONSOLE_TAIL).context("cannot read the console")
    }

    pub fn mark(&self, marks: Marks) -> Result<()> {
        let _switch = self.switch.lock();
        self.update(|record| record.marks.extend(marks))
    }

    /// Brings the machine to a state, and returns when it is there.
    pub fn switch(&self, wanted: State) -> Result<()> {
        let _switch = self.switch.lock();
        if wanted != State::Deleting || self.read(|record| record.wanted) != State::Deleting {
            match self.update(|record| record.wanted = wanted) {
                // Deleting is how to get out of a full disk, so it goes on without the record.
                Err(_) if wanted == State::Deleting => self.record.lock().wanted = wanted,
                updated => updated?,
            }
        }
        match wanted {
            State::Running
                if self.read(|record| record.init.as_ref().is_some_and(Process::is_running)) =>
            {
                Ok(())
            }
            State::Running => self.power_off().and_then(|()| self.power_on()),
            State::Stopped => self.power_off(),
            State::Deleting => self.power_off().and_then(|()| files::remove_tree(&self.dir)),
        }
    }

    fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.read(Record::clone);
        if record.wanted == State::Deleting {
            return Err(Refusal::NotFound(record.id).into());
        }
        change(&mut record);
        files::write_json(&self.dir.join(RECORD), &record)?;
        *self.record.lock() = record;
        Ok(())
    }

    fn power_on(&self) -> Result<()> {
        let console = File::options().create(true).append(true).open(self.dir.join(CONSOLE))?;
        let (input, mut go) = std::io::pipe()?;
        // After an upgrade the program's path is gone, or is another program's.
        let program = std::env::current_exe().ok().filter(|path| path.exists());
        let mut child =
            tokio::process::Command::new(program.unwrap_or_else(|| "/proc/self/exe".into()))
                .arg0(self.read(|record| format!("coven-init-{}", record.id)))
                .args(std::env::args_os().skip(1))
                .env(init::VARIABLE, &self.dir)
                .stdin(Stdio::from(input))
                .stdout(console.try_clone()?)
                .stderr(console)
                .spawn()
                .context("cannot start the machine's init")?;
        let init = child.id().and_then(Process::find);
        tokio::spawn(async move { child.wait().await });
        self.update(|record| record.init = init)?;
        go.write_all(b"\n").context("the machine's init ended at once")
    }

    /// Ends every process of the machine, as a power cut would.
    fn power_off(&self) -> Result<()> {
        let Some(init) = self.read(|record| record.init.clone()) else { return Ok(()) };
        // An init that was killed leaves its processes behind, with only their environment to find
        // them by.
        let entry = [b"COVEN_ROOT=", self.dir.join(ROOT).as_os_str().as_bytes()].concat();
        let orphaned = !init.is_running();
        process::wait_for(
            &format!("the processes of {} to end", self.read(|record| record.id.clone())),
            || {
                let mut left = init.signal(Signal::TERM) && init.signal(Signal::CONT);
                if orphaned {
                    process::with_environment(&entry)
                        .for_each(|orphan| left |= orphan.signal(Signal::KILL));
                }
                Ok((!left).then_some(()))
            },
        )
    }
}
