//! The public keys that may log in to a model's machines.

use std::{fmt, str::FromStr};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Command, Context};
use crate::{Model, Refusal};

/// The keys travel in each machine's user-data, which some clouds keep under 16 KiB.
const MAX_TOTAL: usize = 6 << 10;

/// One line of an `authorized_keys` file, without options.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SshKey {
    algorithm: String,
    blob: Vec<u8>,
    pub comment: String,
}

impl SshKey {
    /// As `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(&self.blob)))
    }

    fn is_named(&self, name: &str) -> bool {
        (!name.is_empty() && self.comment == name)
            || self.fingerprint() == name
            || name.parse::<Self>().is_ok_and(|other| other.blob == self.blob)
    }
}

impl FromStr for SshKey {
    type Err = Refusal;

    fn from_str(line: &str) -> Result<Self, Refusal> {
        let parsed = || {
            let line =
                Some(line.trim()).filter(|line| !line.contains(['\n', '\r', '\0', '\x1b']))?;
            let mut words = line.split_whitespace();
            let (algorithm, blob) = (words.next()?, STANDARD.decode(words.next()?).ok()?);
            // A key begins with the length and the name of its algorithm.
            let length = u32::try_from(algorithm.len()).ok()?.to_be_bytes();
            blob.strip_prefix(&length)?.strip_prefix(algorithm.as_bytes())?.first()?;
            let comment = words.collect::<Vec<_>>().join(" ");
            Some(Self { algorithm: algorithm.into(), blob, comment })
        };
        // The text is not repeated, in case it is a private key.
        parsed().ok_or_else(|| {
            Refusal::invalid("that is not an SSH public key")
                .hint("give the one line of a file such as ~/.ssh/id_ed25519.pub")
        })
    }
}

impl fmt::Display for SshKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!("{} {} {}", self.algorithm, STANDARD.encode(&self.blob), self.comment);
        f.write_str(line.trim_end())
    }
}

fn position(keys: &[String], name: &str) -> Option<usize> {
    keys.iter().position(|line| line.parse::<SshKey>().is_ok_and(|key| key.is_named(name)))
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddSshKeys {
    pub keys: Vec<String>,
}

impl Command for AddSshKeys {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        let keys = &mut model.info.ssh_keys;
        for line in &self.keys {
            let key: SshKey = line.parse()?;
            if position(keys, &key.fingerprint()).is_some() {
                return Err(Refusal::conflict(format!(
                    "the model has {} already",
                    key.fingerprint()
                )));
            }
            keys.push(key.to_string());
            if keys.iter().map(String::len).sum::<usize>() > MAX_TOTAL {
                return Err(Refusal::invalid("the model's SSH keys would be over 6 KiB")
                    .hint("remove some with `coven remove-ssh-key`, or use shorter Ed25519 keys"));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSshKeys {
    /// Each a fingerprint, a comment or a whole key.
    pub keys: Vec<String>,
}

impl Command for RemoveSshKeys {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        let keys = &mut model.info.ssh_keys;
        for name in &self.keys {
            let index = position(keys, name).ok_or_else(|| {
                Refusal::not_found(format!("SSH key {:?}", crate::text::shorten(name, 60)))
                    .hint("`coven ssh-keys` lists the keys")
            })?;
            keys.remove(index);
        }
        Ok(())
    }
}
