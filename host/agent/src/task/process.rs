//! The process of an action or a command, whose output is kept rather than logged.

use std::{
    convert::Infallible, future::pending, io::Write, os::unix::process::ExitStatusExt, path::Path,
    process::ExitStatus, sync::Arc, time::Duration,
};

use anyhow::{Context as _, Result};
use coven_model::tasks::{MAX_OUTPUT, Output, Work};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::NamedTempFile;
use tokio::{process::Command, time::timeout};

use crate::{
    hook::{self, Pipe, Sink, Transcript, environment},
    layout::Layout,
    logs::UnitLog,
    machine::Machine,
    tools::{self, Context},
};

/// How long a process has, from SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

pub struct Ended {
    pub status: ExitStatus,
    pub aborted: bool,
    pub stdout: Output,
    pub stderr: Output,
}

impl Ended {
    /// As a shell gives it.
    pub fn code(&self) -> u8 {
        let code = self.status.code().or(self.status.signal().map(|signal| 128 + signal));
        code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)
    }
}

#[derive(Default)]
struct Capture {
    bytes: Vec<u8>,
    full: bool,
}

impl Sink for Capture {
    fn take(&mut self, bytes: &[u8]) {
        let room = if self.full { 0 } else { MAX_OUTPUT - self.bytes.len() };
        self.full |= bytes.len() > room;
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }
}

impl Capture {
    fn close(&mut self) -> Output {
        Output::new(std::mem::take(&mut self.bytes), std::mem::replace(&mut self.full, true))
    }
}

/// The script is in a file, since anyone can read an argument list. Keep that until it has run.
fn shell(layout: &Layout, script: &str) -> Result<(Command, NamedTempFile)> {
    let write = || {
        let mut file = tempfile::Builder::new().prefix("exec-").tempfile_in(layout.runtime())?;
        writeln!(file, "{script}").map(|()| file)
    };
    let file = write().context("cannot write the command to a file")?;
    let shell = Some(Path::new("/bin/bash")).filter(|bash| bash.exists());
    let mut command = hook::command(layout, shell.unwrap_or(Path::new("/bin/sh")));
    command.arg(file.path());
    Ok((command, file))
}

/// Runs a script with no unit and no hook tools.
pub async fn on_machine(
    machine: &Machine,
    script: &str,
    abort: impl Future<Output = ()>,
) -> Result<Ended> {
    let layout = &machine.layout;
    let (mut command, _script) = shell(layout, script)?;
    command.current_dir(layout.at("")).env("JUJU_MACHINE_ID", machine.id.to_string());
    command.env("PATH", environment::system_path()).env("LANG", "C.UTF-8");
    command.env("HOME", layout.guest_root().unwrap_or(Path::new("/root")));
    command.envs(layout.guest_root().map(|root| ("COVEN_ROOT", root)));
    run(command, pending(), abort).await
}

/// Runs an action or a script as a hook would run.
pub async fn in_context(
    context: &mut Context<'_>,
    work: &Work,
    log: &Arc<UnitLog>,
    abort: impl Future<Output = ()>,
) -> Result<Ended> {
    let (machine, unit) = (context.machine, context.unit);
    let (layout, charm) = (&machine.layout, machine.layout.charm(unit));
    let mut variables = environment::of(context);
    variables.retain(|(name, _)| *name != "JUJU_DISPATCH_PATH");
    let (mut command, _script) = match work {
        Work::Exec { command } => {
            shell(layout, command).map(|(shell, file)| (shell, Some(file)))?
        }
        Work::Action { name, .. } => {
            let path = format!("actions/{name}");
            let program = hook::program(&charm, &path)?
                .with_context(|| format!("action not implemented on unit \"{unit}\""))?;
            let id =
                context.action.as_ref().map(|action| action.id.to_string()).unwrap_or_default();
            variables.extend([
                ("JUJU_DISPATCH_PATH", path.into()),
                ("JUJU_ACTION_NAME", name.as_str().into()),
                ("JUJU_ACTION_TAG", format!("action-{id}").into()),
                ("JUJU_ACTION_UUID", id.into()),
            ]);
            (hook::command(layout, &program), None)
        }
    };
    command.current_dir(&charm).envs(variables).env("JUJU_HOOK_NAME", "");
    let (listener, transcript) =
        (tools::listen(&layout.socket(unit))?, Transcript::new(log.clone()));
    run(command, tools::serve(&listener, context, &transcript), abort).await
}

async fn run(
    mut command: Command,
    serve: impl Future<Output = Infallible>,
    abort: impl Future<Output = ()>,
) -> Result<Ended> {
    let mut child = command.spawn().context("cannot start the process")?;
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    // It fails only if the whole group has gone.
    let signal = |signal| {
        let _ = group.map(|group| kill_process_group(group, signal));
    };
    let mut stdout = Pipe::new(child.stdout.take().map(|o| o.into_owned_fd()), Capture::default())?;
    let mut stderr = Pipe::new(child.stderr.take().map(|e| e.into_owned_fd()), Capture::default())?;
    let attend = async { tokio::join!(stdout.pump(), stderr.pump(), serve).2 };
    let wait = async {
        tokio::select! {
            biased;
            status = child.wait() => return (status, false),
            () = abort => signal(Signal::TERM),
        }
        let _ = timeout(GRACE, child.wait()).await;
        signal(Signal::KILL);
        (child.wait().await, true)
    };
    let (status, aborted) = tokio::select! {
        ended = wait => ended,
        never = attend => match never {},
    };
    let (stdout, stderr) = (stdout.finish(Capture::close), stderr.finish(Capture::close));
    Ok(Ended { status: status?, aborted, stdout, stderr })
}
