//! A cloud whose machines are local processes. `docs/dev-cloud.md` describes it and its API.
//!
//! The functions here block, so call them outside an async runtime.

mod api;
mod boot;
mod cloud;
mod files;
mod init;
mod machine;
mod process;
mod socket;

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use cloud::Cloud;
use process::{PATIENCE, Process};
use rustix::process::Signal;
pub use socket::socket;

/// Locked by whoever may change the directory.
const LOCK: &str = "server.lock";
/// Names the server's process.
const SERVER: &str = "server.json";

/// Serves the cloud in `dir` until it is shut down. Returns at once if it already has a server.
///
/// Each machine's init is this process's command line run again, so that must lead straight back
/// here.
pub fn serve(dir: &Path) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if let Some(machine_dir) = std::env::var_os(init::VARIABLE) {
        return runtime.block_on(init::run(machine_dir.as_ref()));
    }

    let dir = std::path::absolute(dir)?;
    // Whoever can reach the socket can run programs as this user.
    fs::create_dir_all(&dir)
        .and_then(|()| fs::set_permissions(&dir, Permissions::from_mode(0o700)))
        .with_context(|| format!("cannot make the dev cloud's directory {}", dir.display()))?;
    let Some(_lock) = lock(&dir)? else { return Ok(()) };
    files::write_json(
        &dir.join(SERVER),
        &Process::find(std::process::id()).context("cannot read /proc")?,
    )?;

    let served = runtime.block_on(async {
        let cloud = Arc::new(Cloud::load(&dir)?);
        cloud.resume();
        let listener = socket::listen(&dir)?;
        let lock = dir.join(LOCK);
        tokio::select! {
            served = api::serve(listener, cloud) => served,
            () = removal_of(&lock) => Ok(()),
        }
    });
    socket::remove(&dir);
    served
}

/// Deletes every machine, ends the server, and waits until none of their processes is left.
pub fn shut_down(dir: &Path) -> Result<()> {
    let dir = &std::path::absolute(dir)?;
    if dir.exists() {
        // The server is asked first because it can reap its children. Whatever it leaves is swept
        // up below.
        let _ = ask_to_shut_down(dir);
        let _lock = process::wait_for("the dev cloud's server to end", || {
            if let Ok(Some(server)) = files::read_json::<Process>(&dir.join(SERVER))
                && server.signal(Signal::KILL)
            {
                return Ok(None);
            }
            lock(dir)
        })?;
        Cloud::load(dir)?.close()?;
    }
    socket::remove(dir);
    Ok(())
}

fn ask_to_shut_down(dir: &Path) -> std::io::Result<usize> {
    let mut stream = UnixStream::connect(socket(dir))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream
        .write_all(b"DELETE /v1/cloud HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")?;
    stream.read_to_end(&mut Vec::new())
}

fn lock(dir: &Path) -> Result<Option<File>> {
    let path = dir.join(LOCK);
    let failed = || format!("cannot lock {}", path.display());
    let file = File::create(&path).with_context(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_context(failed),
    }
}

/// Once someone has removed the cloud's files, nothing could find its processes, so they end
/// themselves.
async fn removal_of(path: &Path) {
    while path.try_exists().unwrap_or(true) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
