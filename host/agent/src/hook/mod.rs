//! Runs one hook, serving its tools and logging its output.

pub mod environment;
mod output;
mod pipe;

use std::{
    ffi::OsString,
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{ExitCode, ExitStatus, Stdio},
    sync::Arc,
};

use anyhow::{Context as _, Result, bail};
use coven_model::{agent::Writes, log::Level, uniter::Hook};
use rustix::process::{Signal, getppid, set_parent_process_death_signal};

use self::output::Lines;
pub use self::{
    output::Transcript,
    pipe::{Pipe, Sink, hand_over_pipes},
};
use crate::{
    disk::if_found,
    layout::Layout,
    logs::UnitLog,
    tools::{self, Context},
};

/// The agent's own command that becomes a hook.
pub const LAUNCH: &str = "launch-hook";

pub struct Failed {
    pub reason: String,
    pub output: Vec<String>,
}

impl Failed {
    pub fn silently(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), output: Vec::new() }
    }
}

/// Gives the writes of a hook that succeeded. Dropping the future kills the hook.
pub async fn run(
    hook: &Hook,
    mut context: Context<'_>,
    log: &Arc<UnitLog>,
) -> Result<Writes, Failed> {
    let transcript = Arc::new(Transcript::new(log.clone()));
    let reason = match execute(hook, &mut context, &transcript).await {
        Ok(None) => return Ok(Writes::default()),
        Ok(Some(status)) if status.success() => {
            log.say(Level::Info, format!("ran the {hook} hook"));
            return Ok(context.into_writes());
        }
        Ok(Some(status)) => status.to_string().replace(':', ""),
        Err(error) => format!("{error:#}"),
    };
    Err(Failed { reason, output: transcript.last_lines() })
}

/// Gives no status if the charm has no such hook.
async fn execute(
    hook: &Hook,
    context: &mut Context<'_>,
    transcript: &Arc<Transcript>,
) -> Result<Option<ExitStatus>> {
    let layout = &context.machine.layout;
    let charm = layout.charm(context.unit);
    let Some(program) = program(&charm, &format!("hooks/{hook}"))? else { return Ok(None) };
    let listener = tools::listen(&layout.socket(context.unit))?;
    let mut child = command(layout, &program)
        .current_dir(&charm)
        .envs(environment::of(context))
        .spawn()
        .context("cannot start the hook")?;
    let source = hook.to_string();
    let pipe =
        |fd: Option<_>, level| Pipe::new(fd, Lines::new(level, source.clone(), transcript.clone()));
    let mut stdout = pipe(child.stdout.take().map(|out| out.into_owned_fd()), Level::Debug)?;
    let mut stderr = pipe(child.stderr.take().map(|err| err.into_owned_fd()), Level::Warning)?;
    let attend = async {
        let (.., never) = tokio::join!(
            stdout.pump(),
            stderr.pump(),
            tools::serve(&listener, context, transcript)
        );
        never
    };
    let status = tokio::select! {
        status = child.wait() => status?,
        never = attend => match never {},
    };
    stdout.finish(Sink::pause);
    stderr.finish(Sink::pause);
    Ok(Some(status))
}

/// Starts a program through [`launch`], in a process group of its own, with no variables yet.
pub fn command(layout: &Layout, program: &Path) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(&layout.binary);
    command
        .args([LAUNCH, &std::process::id().to_string()])
        .arg(program)
        .env_clear()
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    command
}

/// What handles a path such as `hooks/install`, if anything does.
pub fn program(charm: &Path, dispatch_path: &str) -> Result<Option<PathBuf>> {
    if !charm.is_dir() {
        bail!("the charm's directory, {}, is missing", charm.display());
    }
    for path in [charm.join("dispatch"), charm.join(dispatch_path)] {
        let unusable = || format!("cannot run {}", path.display());
        if let Some(found) = if_found(path.metadata()).with_context(unusable)? {
            // Some tools that make archives lose the modes.
            let mode = found.permissions().mode();
            if mode & 0o100 == 0 {
                fs::set_permissions(&path, fs::Permissions::from_mode(mode | 0o100))
                    .with_context(unusable)?;
            }
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Becomes the hook, which the kernel then kills if the agent dies. A hook never runs beside its
/// own retry, and the daemons that it started, which do not inherit this, live on.
pub fn launch(agent: &str, program: &Path, arguments: &[OsString]) -> ExitCode {
    let tied = set_parent_process_death_signal(Some(Signal::KILL)).is_ok();
    if !tied || getppid().is_none_or(|parent| parent.as_raw_nonzero().to_string() != agent) {
        return crate::fail(126, "only a running agent can start a hook");
    }
    let error = std::process::Command::new(program).args(arguments).exec();
    let hint = match error.kind() {
        std::io::ErrorKind::NotFound => "; check the interpreter, and the ending, of its #! line",
        _ => "",
    };
    crate::fail(126, format!("cannot run {}: {error}{hint}", program.display()))
}
