//! Starts a controller or a dev cloud in the background, and says why if it does not come up.

use std::{
    fs::{self, File, OpenOptions},
    io::{Read, Seek, SeekFrom},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use coven_model::{Refusal, text};
use tokio::time::{sleep, timeout};

use super::{PATIENCE, POLL};
use crate::error::cannot;

/// A log that is larger than this when its process starts is set aside.
const LARGE_LOG: u64 = 16 << 20;

/// A hidden command of this program, which serves a directory.
pub fn command(name: &str, dir: &Path) -> std::io::Result<Command> {
    let mut server = Command::new(std::env::current_exe()?);
    if let Some(cache) = std::env::var_os("COVEN_CACHE").filter(|dir| !dir.is_empty()) {
        server.env("COVEN_CACHE", std::path::absolute(cache)?);
    }
    // Its errors are read back from the log.
    server.env_remove("CLICOLOR_FORCE");
    server.arg(name).arg(dir).current_dir("/").stdin(Stdio::null());
    Ok(server)
}

/// A hidden command of this program that is starting up. Dropped before it is ready, it is killed.
pub struct Server {
    what: &'static str,
    child: Option<Child>,
    log: PathBuf,
    log_start: u64,
}

impl Server {
    pub fn spawn(
        what: &'static str,
        command: &str,
        dir: &Path,
        log: PathBuf,
    ) -> Result<Self, Refusal> {
        let spawn = || {
            if log.metadata().is_ok_and(|found| found.len() > LARGE_LOG) {
                fs::rename(&log, log.with_extension("log.old"))?;
            }
            let output = OpenOptions::new().create(true).append(true).mode(0o600).open(&log)?;
            let log_start = output.metadata()?.len();
            let mut server = self::command(command, dir)?;
            Ok((server.stdout(output.try_clone()?).stderr(output).spawn()?, log_start))
        };
        let (child, log_start) = spawn().map_err(cannot("start", what))?;
        Ok(Self { what, child: Some(child), log, log_start })
    }

    pub async fn until(mut self, ready: impl AsyncFn() -> bool) -> Result<(), Refusal> {
        let answering = timeout(PATIENCE, async {
            while !ready().await {
                sleep(POLL).await;
            }
        });
        // One that ends with success has found its work being done already.
        let failing = async {
            let failed = |it: &mut Child| matches!(it.try_wait(), Ok(Some(end)) if !end.success());
            while !self.child.as_mut().is_some_and(failed) {
                sleep(POLL).await;
            }
        };
        tokio::select! {
            answered = answering => answered.map_err(|_| self.failure(true))?,
            () = failing => return Err(self.failure(false)),
        }
        self.child = None;
        Ok(())
    }

    fn failure(&self, running: bool) -> Refusal {
        let mut bytes = Vec::new();
        // Without the log there is only less to say.
        let _ = File::open(&self.log).and_then(|mut log| {
            log.seek(SeekFrom::Start(self.log_start))?;
            log.take(1 << 20).read_to_end(&mut bytes)
        });
        let said = String::from_utf8_lossy(&bytes);
        let last = |prefix| said.lines().rev().find_map(|line| line.strip_prefix(prefix));
        let why = match running {
            true => "it does not answer",
            false => last("ERROR ").or(last("")).unwrap_or("it ended without a word"),
        };
        Refusal::unavailable(format!("cannot start {}: {}", self.what, text::shorten(why, 1000)))
            .hint(last("hint: ").map_or(format!("see {}", self.log.display()), Into::into))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
