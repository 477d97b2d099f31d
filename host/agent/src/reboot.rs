//! Rebooting the machine when a hook asks for it.

use std::{
    convert::Infallible,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use coven_model::{UnitName, agent::Update, log::Level, state::Activity};
use tokio::{io::AsyncWriteExt, net::unix::pipe, process::Command, sync::watch};

use crate::{layout::Layout, machine::Machine};

/// Where the init of a dev machine listens, below that machine's root.
const REBOOT_PIPE: &str = "dev/coven-reboot";

/// How long a machine may take to go down before it is asked again.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wish {
    #[default]
    None,
    AfterHook,
    Now,
    /// The machine has been told, so no hook is running and none will.
    UnderWay,
}

/// What the one hook that is running on the machine has asked for.
#[derive(Default)]
pub struct Reboot(watch::Sender<Wish>);

impl Reboot {
    pub fn wish(&self, wish: Wish) {
        self.0.send_replace(wish);
    }

    pub fn is_under_way(&self) -> bool {
        *self.0.borrow() == Wish::UnderWay
    }

    /// Runs a hook. Gives its outcome, or none if it asked to be cut short, and whether it asked
    /// for a reboot.
    pub async fn watch<T>(&self, hook: impl Future<Output = T>) -> (Option<T>, bool) {
        self.wish(Wish::None);
        let mut wishes = self.0.subscribe();
        let outcome = tokio::select! {
            outcome = hook => Some(outcome),
            _ = wishes.wait_for(|wish| *wish == Wish::Now) => None,
        };
        (outcome, self.0.send_replace(Wish::None) != Wish::None)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Switch {
    /// The init of a dev machine listens here, and restarts that machine's processes.
    Pipe(PathBuf),
    Shutdown,
}

impl Switch {
    pub fn of(layout: &Layout) -> Result<Self> {
        Self::choose(layout.guest_root())
    }

    /// A guest never gets [`Self::Shutdown`], which would take its host down.
    fn choose(guest_root: Option<&Path>) -> Result<Self> {
        let Some(root) = guest_root else { return Ok(Self::Shutdown) };
        let pipe = root.join(REBOOT_PIPE);
        if !pipe.symlink_metadata().is_ok_and(|found| found.file_type().is_fifo()) {
            bail!("cannot reboot: this machine is only a directory, {}", root.display());
        }
        Ok(Self::Pipe(pipe))
    }

    async fn press(self) -> Result<()> {
        match self {
            Self::Pipe(path) => {
                pipe::OpenOptions::new().open_sender(path)?.write_all(b"\n").await?
            }
            Self::Shutdown => {
                let ended = Command::new("shutdown").args(["-r", "now"]).output().await?;
                if !ended.status.success() {
                    bail!("`shutdown` says: {}", String::from_utf8_lossy(&ended.stderr).trim());
                }
            }
        }
        Ok(())
    }
}

/// Waits for any other unit's hook to end, and returns only if the machine does not go down.
pub async fn carry_out(machine: &Machine, unit: &UnitName) -> Result<Infallible> {
    let switch = Switch::of(&machine.layout)?;
    let _turn = machine.hook_lock.lock().await;
    machine.logs.say(Level::Info, format!("rebooting, as unit {unit} asked"));
    machine
        .link
        .update(unit, vec![Update::Failure(None), Update::Activity(Activity::Rebooting)])
        .await?;
    machine.reboot.wish(Wish::UnderWay);
    let pressed = switch.press().await;
    if pressed.is_ok() {
        tokio::time::sleep(PATIENCE).await;
    }
    machine.reboot.wish(Wish::None);
    pressed.context("cannot reboot")?;
    bail!("the machine was told to reboot, and has not")
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, Mode, mkfifoat};

    use super::*;

    #[test]
    fn a_guest_never_gets_the_switch_of_its_host() {
        assert_eq!(Switch::choose(None).unwrap(), Switch::Shutdown);
        let root = tempfile::tempdir().unwrap();
        let (root, pipe) = (Some(root.path()), root.path().join(REBOOT_PIPE));
        assert!(Switch::choose(root).is_err());
        std::fs::create_dir_all(pipe.parent().unwrap()).unwrap();
        mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        assert_eq!(Switch::choose(root).unwrap(), Switch::Pipe(pipe));
    }
}
