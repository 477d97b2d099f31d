//! Changing the plugins of a running controller.

use std::path::PathBuf;

use clap::Args;
use coven_api::calls::{AddPlugin, RemovePlugin, RollBackPlugin};

use super::consent::Consent;
use crate::{error::Result, plugin_file::PluginFile, session::ControllerFlag, ui};

/// Add a plugin to the controller, or upgrade one
#[derive(Args)]
#[command(after_help = "Examples:
  coven plugin add acme.wasm
  coven plugin add acme.wasm --allow-unsigned")]
pub struct Add {
    /// The plugin. Its signatures are read from FILE.sig
    file: PathBuf,
    /// Run it without trusted signatures, if the controller's policy allows that
    #[arg(long)]
    allow_unsigned: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Add {
    pub async fn run(self) -> Result {
        let file = PluginFile::read(&self.file)?;
        let controller = self.controller.open()?;
        controller.upload(&file.inspection.digest, &self.file, drop).await?;
        let allow_unsigned = self.allow_unsigned;
        let request = |terms| AddPlugin { plugin: file.signed(), allow_unsigned, terms };
        if !self.consent.call(&controller, request).await? {
            ui::note(format!("The controller has {} already", file.release(allow_unsigned)));
        }
        Ok(())
    }
}

/// Go back to the version of a plugin that was in use before
#[derive(Args)]
#[command(after_help = "Example:\n  coven plugin rollback acme")]
pub struct Rollback {
    /// The plugin's name
    name: String,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Rollback {
    pub async fn run(self) -> Result {
        let request = |terms| RollBackPlugin { name: self.name.clone(), terms };
        self.consent.call(&self.controller.open()?, request).await.map(drop)
    }
}

/// Remove a plugin that no cloud uses
#[derive(Args)]
#[command(after_help = "Example:\n  coven plugin remove acme")]
pub struct Remove {
    /// The plugin's name
    name: String,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Remove {
    pub async fn run(self) -> Result {
        self.controller.open()?.call(&RemovePlugin { name: self.name.clone() }).await?;
        ui::note(format!("Removed plugin {:?}", self.name));
        Ok(())
    }
}
