//! Credentials with the wrong secrets, and text with none.

use std::cmp::Reverse;

use coven_model::{
    Refusal, Secret,
    cloud::Credential,
    manifest::{AuthType, Signing},
};
use coven_sandbox::{ClientIdentity, spellings};

/// Only letters, so that it reads the same in a URL, a form and JSON.
const REDACTED: &str = "REDACTED";

/// It is valid base64 too, for a plugin that decodes its key.
const WRONG: &str = "covenPluginTestWrongOnPurpose000";

/// A credential of the same shape that no cloud accepts, or none if there is no secret in it.
pub fn forge(auth: &AuthType, credential: &Credential) -> Result<Option<Credential>, Refusal> {
    let mut forged = credential.clone();
    let mut has_secret = false;
    for (_, value) in forged.attributes.iter_mut().filter(|(name, _)| auth.is_secret(name)) {
        *value = Secret::new(WRONG);
        has_secret = true;
    }
    match &auth.signing {
        Signing::Oauth1 { key } => {
            forged.attributes.insert(key.clone(), Secret::new([WRONG; 3].join(":")));
        }
        Signing::ClientCertificate { certificate, key, .. } => {
            let identity = ClientIdentity::generate("coven-plugin-test")?;
            forged.attributes.insert(certificate.clone(), Secret::new(identity.certificate));
            forged.attributes.insert(key.clone(), identity.key);
        }
        _ => {}
    }
    Ok(has_secret.then_some(forged))
}

/// Removes secrets of any length. The sandbox leaves short ones in replies, and lets a plugin send
/// those that it may read.
pub struct Redactor(Vec<String>);

impl Redactor {
    pub fn new(auth: &AuthType, credential: &Credential) -> Self {
        let mut secrets = vec![WRONG];
        for (_, value) in credential.attributes.iter().filter(|(name, _)| auth.is_secret(name)) {
            let value = value.expose().trim();
            match auth.signing {
                Signing::Oauth1 { .. } => secrets.extend(value.split(':')),
                _ => secrets.push(value),
            }
        }
        Self::of(secrets)
    }

    fn of(secrets: Vec<&str>) -> Self {
        let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
        let mut all: Vec<String> = secrets.flat_map(spellings).collect();
        // One secret may be a part of another.
        all.sort_by_key(|spelling| Reverse(spelling.len()));
        Self(all)
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.0.iter().fold(bytes.to_vec(), |bytes, secret| {
            let (mut clean, mut from) = (Vec::new(), 0);
            for at in memchr::memmem::find_iter(&bytes, secret.as_bytes()) {
                clean.extend_from_slice(&bytes[from..at]);
                clean.extend_from_slice(REDACTED.as_bytes());
                from = at + secret.len();
            }
            clean.extend_from_slice(&bytes[from..]);
            clean
        })
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }
}
