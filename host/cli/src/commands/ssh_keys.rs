use clap::Args;
use coven_api::calls::{self, AddSshKeys, RemoveSshKeys, ShowSettings};

use crate::{error::Result, session::ModelFlag, ui};

/// Let public keys log in to a model's machines
#[derive(Args)]
#[command(after_help = "Example:\n  coven add-ssh-key \"$(cat ~/.ssh/id_ed25519.pub)\"")]
pub struct AddSshKey {
    /// Each is the text of a .pub file
    #[arg(required = true)]
    keys: Vec<String>,
    #[command(flatten)]
    model: ModelFlag,
}

impl AddSshKey {
    pub async fn run(self) -> Result {
        self.model.open().await?.call(&AddSshKeys { keys: self.keys }).await
    }
}

/// Stop public keys from logging in to a model's machines
#[derive(Args)]
#[command(after_help = "Example:\n  coven remove-ssh-key me@laptop")]
pub struct RemoveSshKey {
    /// Each is a key's fingerprint, its comment, or the whole key
    #[arg(required = true)]
    keys: Vec<String>,
    #[command(flatten)]
    model: ModelFlag,
}

impl RemoveSshKey {
    pub async fn run(self) -> Result {
        self.model.open().await?.call(&RemoveSshKeys { keys: self.keys }).await
    }
}

/// List the public keys that may log in to a model's machines
#[derive(Args)]
#[command(alias = "list-ssh-keys", after_help = "Example:\n  coven ssh-keys --full")]
pub struct SshKeys {
    /// Print whole keys, not fingerprints
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    model: ModelFlag,
}

impl SshKeys {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let keys = model.call(&ShowSettings {}).await?.ssh_keys;
        if keys.is_empty() {
            ui::note("No keys to display.");
            return Ok(());
        }
        let summary = &model.summary;
        ui::print(format!("Keys used in model: {}/{}", summary.owner, summary.name))?;
        for line in keys {
            let key: calls::SshKey = line.parse()?;
            match key.comment.as_str() {
                _ if self.full => ui::print(line)?,
                "" => ui::print(key.fingerprint())?,
                comment => ui::print(format!("{} ({comment})", key.fingerprint()))?,
            }
        }
        Ok(())
    }
}
