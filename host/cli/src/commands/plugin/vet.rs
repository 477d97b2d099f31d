//! Reading, signing and verifying a plugin's file. None of these runs it.

use std::{collections::BTreeSet, fs, path::PathBuf};

use clap::Args;
use coven_api::calls::ShowTrust;
use coven_model::{
    CloudType, Digest, Refusal,
    manifest::{Permission, Permissions},
    registry::Fingerprint,
};
use coven_sandbox::trust::PLUGIN_NAMESPACE;
use serde::Serialize;

use crate::{
    error::{Result, cannot},
    plugin_file::{PluginFile, public_key, signature_path, signing_key},
    session::ControllerFlag,
    ui::{self, Document},
};

/// Show what a plugin's file is, who signed it and what it may do, without running it
#[derive(Args)]
#[command(after_help = "Example:\n  coven plugin inspect acme.wasm")]
pub struct Inspect {
    /// The plugin. Its signatures are read from FILE.sig
    file: PathBuf,
    #[command(flatten)]
    document: Document,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Report {
    name: String,
    version: String,
    cloud_type: CloudType,
    description: String,
    digest: Digest,
    size: u64,
    signers: BTreeSet<Fingerprint>,
    imports: Vec<String>,
    exports: Vec<String>,
    hosts: Vec<String>,
    credentials: Vec<String>,
    other_permissions: Vec<String>,
}

impl Inspect {
    pub fn run(self) -> Result {
        let PluginFile { inspection, signers, .. } = PluginFile::read(&self.file)?;
        let manifest = inspection.manifest;
        let mut hosts = vec!["reach the endpoints of each cloud of its type that you add".into()];
        let (mut credentials, mut other_permissions) = (Vec::new(), Vec::new());
        for permission in Permissions::of(&manifest).iter() {
            let list: &mut Vec<String> = match permission {
                Permission::Endpoint { .. } | Permission::ExtraHost { .. } => &mut hosts,
                Permission::Sign { .. } | Permission::Read { .. } | Permission::Reveal { .. } => {
                    &mut credentials
                }
                Permission::BootReport { .. } | Permission::Limit { .. } => &mut other_permissions,
            };
            list.push(permission.to_string());
        }
        self.document.show(&Report {
            name: manifest.name,
            version: manifest.version.to_string(),
            cloud_type: manifest.cloud_type,
            description: manifest.description,
            digest: inspection.digest,
            size: inspection.size,
            signers,
            imports: inspection.imports,
            exports: inspection.exports,
            hosts,
            credentials,
            other_permissions,
        })
    }
}

/// Sign a plugin, as `ssh-keygen -Y sign -n coven-plugin` does
///
/// The signature goes into FILE.sig, after any others of the same file.
#[derive(Args)]
#[command(after_help = "Example:\n  coven plugin sign acme.wasm --key ~/.ssh/id_ed25519")]
pub struct Sign {
    /// The plugin
    file: PathBuf,
    /// An OpenSSH private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

impl Sign {
    pub fn run(self) -> Result {
        let path = signature_path(&self.file);
        let (file, stale) = match PluginFile::read(&self.file) {
            Ok(file) => (file, None),
            Err(why) => (PluginFile::without_signatures(&self.file)?, Some(why)),
        };
        let key = signing_key(&self.key)?;
        let signer = key.public().fingerprint();
        if !file.signers.contains(&signer) {
            let signature = key.sign(PLUGIN_NAMESPACE, &file.component)?;
            let all = format!("{}\n{signature}", file.signatures.trim());
            fs::write(&path, all.trim_start()).map_err(cannot("write", path.display()))?;
        }
        if let Some(why) = stale {
            ui::warn(format!("replaced {why}"));
        }
        ui::note(format!("Signed {} with {signer}, in {}", file.release(false), path.display()));
        Ok(())
    }
}

/// Check a plugin's signatures, against the given keys or else the controller's policy
#[derive(Args)]
#[command(after_help = "Examples:
  coven plugin verify acme.wasm
  coven plugin verify acme.wasm --key vendor.pub --key site.pub")]
pub struct Verify {
    /// The plugin. Its signatures are read from FILE.sig
    file: PathBuf,
    /// A public key that must have signed it. May be repeated
    #[arg(long, value_name = "KEY.pub", conflicts_with = "controller")]
    key: Vec<PathBuf>,
    #[command(flatten)]
    target: ControllerFlag,
}

impl Verify {
    pub async fn run(self) -> Result {
        let file = PluginFile::read(&self.file)?;
        let release = file.release(false);
        let mut good = BTreeSet::new();
        for path in &self.key {
            let key = public_key(path)?.fingerprint();
            if !file.signers.contains(&key) {
                let message = format!("{release} is not signed by {} ({key})", path.display());
                return Err(Refusal::forbidden(message).into());
            }
            good.insert(key);
        }
        if self.key.is_empty() {
            let trust = self.target.open()?.call(&ShowTrust {}).await?;
            trust.permit(&release)?;
            good.extend(file.signers.into_iter().filter(|key| trust.keys.contains_key(key)));
        }
        good.iter().try_for_each(|key| ui::print(format!("Good signature of {release} by {key}")))
    }
}
