//! The keys that a controller trusts.

use std::path::{Path, PathBuf};

use clap::Args;
use coven_api::calls::{ChangeTrust, ShowTrust};
use coven_model::registry::Fingerprint;

use crate::{
    error::Result,
    plugin_file::public_key,
    session::ControllerFlag,
    ui::{self, Table},
};

/// Trust a key to sign plugins and air-gap files, or list the keys that are trusted
#[derive(Args)]
#[command(after_help = "Examples:\n  coven plugin trust vendor.pub\n  coven plugin trust")]
pub struct Trust {
    /// An OpenSSH public key
    #[arg(value_name = "KEY.pub")]
    keys: Vec<PathBuf>,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Trust {
    pub async fn run(self) -> Result {
        let keys = self.keys.iter().map(|path| public_key(path)).collect::<Result<Vec<_>, _>>()?;
        let controller = self.controller.open()?;
        if keys.is_empty() {
            let mut table = Table::new(&["Key", "Comment"]);
            for (key, comment) in controller.call(&ShowTrust {}).await?.keys {
                table.row([key.into(), comment.into()]);
            }
            return ui::print_raw(&table.to_string());
        }
        let trust = keys.iter().map(ToString::to_string).collect();
        let effects = controller.call(&ChangeTrust { trust, ..Default::default() }).await?;
        keys.iter().for_each(|key| ui::note(format!("Trusted {}", key.fingerprint())));
        effects.iter().for_each(ui::warn);
        Ok(())
    }
}

/// Stop trusting a key. The plugins that need it stop, and their machines run on
#[derive(Args)]
#[command(after_help = "Example:\n  coven plugin distrust vendor.pub")]
pub struct Distrust {
    /// The key's file, or its fingerprint
    #[arg(value_name = "KEY.pub|SHA256:...")]
    key: String,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Distrust {
    pub async fn run(self) -> Result {
        let key: Fingerprint = match self.key.starts_with("SHA256:") {
            true => self.key.parse()?,
            false => public_key(Path::new(&self.key))?.fingerprint(),
        };
        let request = ChangeTrust { distrust: vec![key.clone()], ..Default::default() };
        let effects = self.controller.open()?.call(&request).await?;
        ui::note(format!("Distrusted {key}"));
        effects.iter().for_each(ui::warn);
        Ok(())
    }
}
