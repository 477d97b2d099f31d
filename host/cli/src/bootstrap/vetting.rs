//! The keys, policy and plugin that a controller starts with.

use std::path::PathBuf;

use clap::Args;
use coven_api::calls::PluginChange;
use coven_controller::FirstPlugin;
use coven_model::{
    Digest, Refusal,
    manifest::Permissions,
    registry::{Release, Standing, Trust},
};

use crate::{
    arguments,
    clouds::local::{self, LocalPlugin},
    commands::plugin::consent,
    error::Result,
    plugin_file::{PluginFile, public_key},
};

#[derive(Args)]
#[command(next_help_heading = "Plugins", about = None, long_about = None)]
pub struct Vetting {
    /// The plugin for the cloud, if it is not built in. Its signatures are read from FILE.sig
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// A public key to trust. May be repeated
    #[arg(long, value_name = "KEY.pub")]
    trust: Vec<PathBuf>,
    /// An option of `controller-config`, as KEY=VALUE or a YAML file. May be repeated
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    controller_config: Vec<String>,
    /// Run that plugin without trusted signatures, if the policy allows that
    #[arg(long, requires = "plugin")]
    allow_unsigned: bool,
    /// Consent to that plugin's reading a secret
    #[arg(long, requires = "plugin")]
    accept_permissions: bool,
}

pub struct Vetted {
    pub trust: Trust,
    pub plugin: Option<FirstPlugin>,
}

impl Vetting {
    /// If there is a plugin and it passes, this client takes it up.
    pub fn read(&self) -> Result<Vetted> {
        let mut trust = Trust::default();
        trust.policy.change(&arguments::settings(&self.controller_config, None)?, &[])?;
        for path in &self.trust {
            let key = public_key(path)?;
            trust.keys.insert(key.fingerprint(), key.comment());
        }
        let Some(path) = &self.plugin else { return Ok(Vetted { trust, plugin: None }) };
        let file = PluginFile::read(path)?;
        let release = trust.admit(file.release(self.allow_unsigned)).map_err(|why| {
            let signed = !file.signers.is_empty() && self.trust.is_empty();
            if signed { why.hint("give its signer's key, with --trust KEY.pub") } else { why }
        })?;
        let permissions =
            Permissions::default().change_to(&Permissions::of(&file.inspection.manifest));
        let change = PluginChange { old: None, new: release.clone(), permissions };
        consent::obtain(&[change], self.accept_permissions)?;
        let plugin = FirstPlugin { release, component: file.component.clone() };
        local::use_plugin(Some(file));
        Ok(Vetted { trust, plugin: Some(plugin) })
    }
}

impl Vetted {
    /// Whether the plugin of the cloud that is being bootstrapped may run.
    pub fn permit(&self, plugin: &LocalPlugin) -> Result<(), Refusal> {
        let kind = &plugin.manifest.cloud_type;
        match &self.plugin {
            Some(own) if own.release.cloud_type == *kind => Ok(()),
            Some(own) => {
                let message = format!("{} is not for clouds of type \"{kind}\"", own.release);
                Err(Refusal::invalid(message).hint("add it afterwards, with `coven plugin add`"))
            }
            None => {
                let digest = Digest::of(plugin.component);
                self.trust.permit(&Release::new(&plugin.manifest, digest, Standing::BuiltIn))
            }
        }
    }
}
