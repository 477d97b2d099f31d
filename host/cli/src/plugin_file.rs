//! A plugin's file, its signatures, and the keys that make them.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use coven_api::calls::SignedPlugin;
use coven_model::{
    Refusal,
    registry::{Fingerprint, Release},
};
use coven_sandbox::{
    Inspection, MAX_SIZE,
    trust::{self, MAX_TEXT, PLUGIN_NAMESPACE, PublicKey, SigningKey},
};

use crate::{
    error::{Result, cannot},
    ui::prompt,
};

/// A plugin that is well formed, and whose signatures match. None of it has been run.
pub struct PluginFile {
    pub component: Vec<u8>,
    pub inspection: Inspection,
    pub signatures: String,
    pub signers: BTreeSet<Fingerprint>,
}

impl PluginFile {
    /// Reads `FILE`, and `FILE.sig` if that is there.
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let mut file = Self::without_signatures(path)?;
        let beside = signature_path(path);
        if beside.exists() {
            file.signatures = read_text(&beside)?;
            file.signers = trust::signers(PLUGIN_NAMESPACE, &file.component, &file.signatures)
                .map_err(|why| why.at(beside.display()))?;
        }
        Ok(file)
    }

    pub fn without_signatures(path: &Path) -> Result<Self, Refusal> {
        let component = read_over(path, MAX_SIZE)?;
        let inspection =
            coven_sandbox::inspect(&component).map_err(|why| why.at(path.display()))?;
        Ok(Self { component, inspection, signatures: String::new(), signers: BTreeSet::new() })
    }

    pub fn release(&self, allow_unsigned: bool) -> Release {
        let Inspection { manifest, digest, .. } = &self.inspection;
        Release::offered(manifest, *digest, self.signers.clone(), &self.signatures, allow_unsigned)
    }

    pub fn signed(&self) -> SignedPlugin {
        SignedPlugin { blob: self.inspection.digest, signatures: self.signatures.clone() }
    }
}

pub fn signature_path(file: &Path) -> PathBuf {
    file.with_added_extension("sig")
}

/// Stops one byte past `limit`, which is enough for the file to be refused.
pub fn read_over(path: &Path, limit: usize) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.map_err(cannot("read", path.display()))?;
    Ok(bytes)
}

fn read_text(path: &Path) -> Result<String, Refusal> {
    Ok(String::from_utf8_lossy(&read_over(path, MAX_TEXT)?).into_owned())
}

pub fn public_key(path: &Path) -> Result<PublicKey, Refusal> {
    read_text(path)?.parse().map_err(|why: Refusal| why.at(path.display()))
}

/// Asks for the key's passphrase, if it has one.
pub fn signing_key(path: &Path) -> Result<SigningKey> {
    let at = |why: Refusal| why.at(path.display());
    let key: SigningKey = read_text(path)?.parse().map_err(at)?;
    if !key.needs_passphrase() {
        return Ok(key);
    }
    let passphrase = if io::stdin().is_terminal() {
        let typed = dialoguer::Password::new().with_prompt("Passphrase").report(false).interact();
        typed.map_err(|error| cannot("read", "the terminal")(error.into()))?
    } else {
        prompt::line("Passphrase: ")?.unwrap_or_default()
    };
    Ok(key.unlock(&passphrase).map_err(at)?)
}
