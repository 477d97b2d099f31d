//! A machine's first process.
//!
//! It is a subreaper: whatever the machine starts stays its descendant, however it daemonises. So
//! it can end them all with no cgroup, namespace or privilege.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, setsid, wait};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

use crate::machine::{RECORD, ROOT, Record};
use crate::{boot, files, process};

/// Tells [`serve`](crate::serve) to be the init of the machine in this directory.
pub const VARIABLE: &str = "COVEN_DEVCLOUD_INIT";

/// A program on the machine reboots it by writing to this named pipe.
const REBOOT_PIPE: &str = "dev/coven-reboot";

/// Boots the machine, and runs until SIGTERM. Standard output is the console.
pub async fn run(dir: &Path) -> Result<()> {
    // This fails only for a process that leads its group already, as under `coven devcloud`.
    let _ = setsid();
    set_child_subreaper(Some(getpid())).context("cannot become a subreaper")?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut child_ended = signal(SignalKind::child())?;

    // The server sends a byte once it has recorded this process. If it died first, nothing could
    // find us.
    if std::io::stdin().read(&mut [0])? == 0 {
        return Ok(());
    }
    let path = dir.join(RECORD);
    let record: Record = files::read_json(&path)?.context("the machine has no record")?;
    let mut removed = std::pin::pin!(crate::removal_of(&path));
    loop {
        let mut switch = reboot_switch(dir).context("cannot make the reboot switch")?;
        let script = boot::start(dir, &record)
            .inspect_err(|error| boot::say(format_args!("cannot boot: {error:#}")))
            .ok();
        let reboots = loop {
            tokio::select! {
                biased;
                _ = terminate.recv() => break false,
                () = &mut removed => break false,
                _ = switch.read_u8() => break true,
                _ = child_ended.recv() => { reap(script); }
            }
        };
        // Killing a child makes its children ours, for the next round.
        while reap(None) {
            process::kill_children();
            let _ = tokio::time::timeout(Duration::from_millis(50), child_ended.recv()).await;
        }
        if !reboots {
            return Ok(());
        }
    }
}

/// It is made anew for each boot, so that nothing is left in it.
fn reboot_switch(dir: &Path) -> Result<pipe::Receiver> {
    let path = files::place(&dir.join(ROOT), Path::new(REBOOT_PIPE))?;
    let _ = std::fs::remove_file(&path);
    mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)?;
    Ok(pipe::OpenOptions::new().read_write(true).open_receiver(path)?)
}

/// Reaps the children that have ended, and says whether any is left.
fn reap(script: Option<Pid>) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if Some(pid) == script => match status.exit_status() {
                Some(code) => boot::say(format_args!("boot finished with status {code}")),
                None => boot::say(format_args!("boot was killed")),
            },
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}
