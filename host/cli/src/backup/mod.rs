//! What the client does for backups: it holds the passphrase, and has the SSH access.

pub mod host;
pub mod point;

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use clap::Args;
use coven_api::calls::ShowRestore;
use coven_controller::backup::{Contents, Opener};
use coven_model::{Refusal, Secret};

use crate::{
    error::{Error, Result, cannot},
    session::Controller,
};

const SHORTEST: usize = 8;
const LONGEST: u64 = 4096;

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Passphrase {
    /// Read the passphrase from the first line of a file, instead of asking for it
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

impl Passphrase {
    /// For a new backup. At a terminal it is asked for twice.
    pub fn choose(&self) -> Result<Secret> {
        let chosen = self.read(true)?;
        if chosen.expose().chars().count() < SHORTEST {
            let message = format!("the passphrase must have at least {SHORTEST} characters");
            let hint = "it guards every credential and secret of the controller's";
            return Err(Refusal::invalid(message).hint(hint).into());
        }
        Ok(chosen)
    }

    pub fn recall(&self) -> Result<Secret> {
        self.read(false)
    }

    fn read(&self, confirm: bool) -> Result<Secret> {
        if let Some(path) = &self.passphrase_file {
            let text = File::open(path).and_then(|file| io::read_to_string(file.take(LONGEST)));
            let text = text.map_err(cannot("read", path.display()))?;
            let line = text.trim_start_matches('\u{feff}').lines().next();
            return Ok(Secret::new(line.unwrap_or_default().trim()));
        }
        if !io::stdin().is_terminal() {
            let message = "there is no terminal to ask for the passphrase at";
            return Err(Error::usage(message, "give --passphrase-file FILE"));
        }
        let mut prompt = dialoguer::Password::new().with_prompt("Passphrase").report(false);
        if confirm {
            prompt = prompt.with_confirmation("Again", "They differ");
        }
        let typed = prompt.interact();
        let typed = typed.map_err(|why| Refusal::invalid(format!("no passphrase: {why}")))?;
        Ok(Secret::new(typed.trim()))
    }
}

pub fn open(path: &Path, passphrase: &Secret) -> Result<Opener<File>, Refusal> {
    Opener::new(File::open(path).map_err(cannot("open", "it"))?, passphrase)
}

/// Reads a backup from end to end. Its errors speak of "it".
pub async fn read(path: &Path, passphrase: &Secret) -> Result<Contents, Refusal> {
    Contents::read(&mut open(path, passphrase)?).await
}

/// Whether a controller was restored, and has not been activated.
pub async fn is_held(controller: &Controller) -> Result<bool> {
    Ok(controller.call(&ShowRestore {}).await?.is_some_and(|restore| restore.held))
}
