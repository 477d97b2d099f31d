//! The hidden commands that run as servers.

use std::path::PathBuf;

use clap::Args;
use coven_model::Refusal;

use crate::error::Result;

/// Leaves the terminal of the command that started this one. A process that a shell or systemd
/// started leads its group, and so stays where it is.
fn detach() {
    let _ = rustix::process::setsid();
}

/// Run the controller whose state is in a directory, until it is told to stop
#[derive(Args)]
#[command(hide = true)]
pub struct Serve {
    dir: PathBuf,
}

impl Serve {
    pub async fn run(self) -> Result {
        detach();
        // By default a line that cannot be written is a panic, in whichever thread met the full disk.
        tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false).init();
        Ok(coven_controller::serve(&self.dir, coven_builtins::ALL).await?)
    }
}

/// Read a controller's records from standard input, and print this program's version if it can
#[derive(Args)]
#[command(hide = true)]
pub struct ReadRecords {}

impl ReadRecords {
    pub async fn run(self) -> Result {
        coven_controller::backup::Contents::read(&mut std::io::stdin().lock()).await?.load()?;
        crate::ui::print(coven_controller::own_version()?)
    }
}

/// Bring up the controller whose state is in a directory, and end before it serves
#[derive(Args)]
#[command(hide = true)]
pub struct TryServing {
    dir: PathBuf,
}

impl TryServing {
    pub async fn run(self) -> Result {
        Ok(coven_controller::try_serving(&self.dir, coven_builtins::ALL).await?)
    }
}

/// Run the dev cloud whose machines are in a directory
#[derive(Args)]
#[command(hide = true)]
pub struct Devcloud {
    dir: PathBuf,
}

impl Devcloud {
    /// It makes its own runtime, with no threads, since every machine runs a copy of it.
    pub fn run(self) -> Result {
        detach();
        coven_devcloud::serve(&self.dir)
            .map_err(|error| Refusal::unavailable(format!("{error:#}")).into())
    }
}
