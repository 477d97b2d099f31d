//! Replacing this program with another, in the same process.

use std::{
    convert::Infallible,
    fs::{self, File, Permissions},
    io,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use coven_model::{
    Digest, Hasher,
    agent::Request,
    log::Level,
    upgrade::{Report, Wanted, build},
};
use tokio::time::{sleep, timeout};

use crate::{disk, hook, machine::Machine};

/// How long a new program has to answer.
const PATIENCE: Duration = Duration::from_secs(60);

/// The first and the longest wait after a failure.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// How often it looks whether the tasks that run beside hooks have ended.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Of the program that this process runs, whatever has become of its file.
pub async fn own_digest() -> Result<Digest> {
    let measure = || {
        let mut hasher = Hasher::default();
        io::copy(&mut File::open("/proc/self/exe")?, &mut hasher).map(|_| hasher.finish())
    };
    tokio::task::spawn_blocking(measure).await?.context("cannot read the agent's own program")
}

/// A new program beside the present one. Unless it takes that one's place, it is deleted.
pub struct Draft {
    pub path: PathBuf,
    binary: PathBuf,
}

impl Draft {
    pub fn beside(binary: &Path) -> Self {
        Self { path: binary.with_added_extension("next"), binary: binary.into() }
    }

    /// Makes it durable, runs it with one argument, and gives the version that it prints.
    pub async fn vet(&self, argument: &str) -> Result<String> {
        let path = self.path.clone();
        let finish = move || {
            fs::set_permissions(&path, Permissions::from_mode(0o755))?;
            Ok(File::open(&path)?.sync_all()?)
        };
        disk::run(finish).await.context("cannot save the new agent")?;
        let mut command = tokio::process::Command::new(&self.path);
        command.arg(argument).stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(PATIENCE, command.output()).await.context("the new agent hangs")?;
        let output = output.context("the new agent does not run")?;
        let said = String::from_utf8_lossy(&output.stdout);
        match said.trim().strip_prefix("coven-agent ") {
            Some(version) if output.status.success() => Ok(version.into()),
            _ => {
                let why = String::from_utf8_lossy(&output.stderr);
                bail!("the new agent fails its check ({}): {}", output.status, why.trim())
            }
        }
    }

    /// Takes the present program's place, and runs with its arguments.
    pub fn take_over(self) -> Result<Infallible> {
        fs::rename(&self.path, &self.binary).context("cannot put the new agent in place")?;
        let error =
            std::process::Command::new(&self.binary).args(std::env::args_os().skip(1)).exec();
        Err(error).context("cannot start the new agent")
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Keeps the agent the one that its model names.
pub async fn tend(machine: Arc<Machine>) -> Infallible {
    let (mut wanted, mut pause) = (None::<Wanted>, FIRST_PAUSE);
    loop {
        // A failure is tried again after a pause. Otherwise only a change is worth waking for.
        let attempt = async {
            let Some(wanted) = &wanted else { return std::future::pending().await };
            match converge(&machine, wanted).await {
                Ok(()) => std::future::pending().await,
                Err(error) => machine.logs.say(Level::Error, format!("cannot upgrade: {error:#}")),
            }
            sleep(pause).await;
        };
        let changed = tokio::select! {
            () = attempt => None,
            other = other_than(&machine, wanted.as_ref()) => Some(other),
        };
        match changed {
            Some(other) => (wanted, pause) = (other, FIRST_PAUSE),
            None => pause = LONGEST_PAUSE.min(pause * 2),
        }
    }
}

async fn other_than(machine: &Machine, wanted: Option<&Wanted>) -> Option<Wanted> {
    let shown = machine.link.view_where(|view| view.agent.as_ref() != wanted).await;
    shown.view.agent.clone()
}

/// Succeeds only if the agent is the wanted one already.
async fn converge(machine: &Machine, wanted: &Wanted) -> Result<()> {
    let running = own_digest().await?;
    let mut error = None;
    if running != wanted.digest {
        error = replace(machine, wanted).await.err();
    }
    let failure = error.as_ref().map(|error| (wanted.digest, format!("{error:#}")));
    machine.link.request(Request::Program(Report { running, failure })).await?;
    error.map_or(Ok(()), Err)
}

async fn replace(machine: &Machine, wanted: &Wanted) -> Result<Infallible> {
    let draft = Draft::beside(&machine.layout.binary);
    machine.link.download(&wanted.digest, &draft.path).await?;
    let version = draft.vet("check").await?;
    if version != wanted.version.to_string() {
        bail!("the new agent is {version}, not {}", wanted.version);
    }
    machine.logs.say(Level::Info, format!("upgrading to {version} ({})", build(wanted.digest)));
    loop {
        let turn = machine.hook_lock.lock().await;
        // Nothing is awaited from this look on, so nothing can begin.
        if machine.groups.is_idle() {
            hook::hand_over_pipes().context("cannot keep the workloads' output open")?;
            return draft.take_over();
        }
        drop(turn);
        sleep(LOOK_EVERY).await;
    }
}
