//! Detached OpenSSH signatures, as `ssh-keygen -Y sign` makes and `-Y verify` reads them.
//!
//! This says who signed a file. Whether they are trusted is for the caller to decide.

use std::{collections::BTreeSet, fmt, str::FromStr};

use coven_model::{Refusal, registry::Fingerprint, text};
use ssh_key::{HashAlg, LineEnding, SshSig};

/// What a plugin's signature is for, so that one made for anything else is no good.
pub const PLUGIN_NAMESPACE: &str = "coven-plugin";

/// The longest key, or file of signatures, in bytes.
pub const MAX_TEXT: usize = 64 << 10;

const SIGNATURE_END: &str = "-----END SSH SIGNATURE-----\n";

fn fingerprint(key: &ssh_key::public::KeyData) -> Fingerprint {
    Fingerprint::from_hash(key.fingerprint(HashAlg::Sha256).as_bytes())
}

/// The line in a `.pub` file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(ssh_key::PublicKey);

impl PublicKey {
    pub fn fingerprint(&self) -> Fingerprint {
        fingerprint(self.0.key_data())
    }

    /// Safe to print.
    pub fn comment(&self) -> String {
        text::printable(&String::from_utf8_lossy(self.0.comment().as_bytes())).into_owned()
    }
}

impl FromStr for PublicKey {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        let line = tidy(given)?;
        let key =
            ssh_key::PublicKey::from_openssh(&line).ok().filter(|_| line.lines().count() == 1);
        key.map(Self).ok_or_else(|| {
            Refusal::invalid("this is not one OpenSSH public key")
                .hint("give the .pub file that `ssh-keygen -t ed25519` makes")
        })
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::printable(&self.0.to_openssh().map_err(|_| fmt::Error)?))
    }
}

/// An OpenSSH private key.
pub struct SigningKey(ssh_key::PrivateKey);

impl FromStr for SigningKey {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        ssh_key::PrivateKey::from_openssh(tidy(given)?).map(Self).map_err(|_| {
            Refusal::invalid("this is not an OpenSSH private key")
                .hint("make one with `ssh-keygen -t ed25519`")
        })
    }
}

impl SigningKey {
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().clone())
    }

    pub fn needs_passphrase(&self) -> bool {
        self.0.is_encrypted()
    }

    pub fn unlock(&self, passphrase: &str) -> Result<Self, Refusal> {
        self.0.decrypt(passphrase).map(Self).map_err(|_| Refusal::invalid("wrong passphrase"))
    }

    /// The text of a `.sig` file.
    pub fn sign(&self, namespace: &str, content: &[u8]) -> Result<String, Refusal> {
        if self.needs_passphrase() {
            return Err(Refusal::invalid("the key needs its passphrase"));
        }
        let signature = self.0.sign(namespace, HashAlg::Sha512, content);
        signature.and_then(|it| it.to_pem(LineEnding::LF)).map_err(|error| {
            Refusal::unsupported(format!("cannot sign with this key: {error}"))
                .hint(format!("sign with `ssh-keygen -Y sign -n {namespace} -f KEY FILE`"))
        })
    }
}

/// Who signed `content`, given any number of `.sig` files joined. One bad signature fails them all.
pub fn signers(
    namespace: &str,
    content: &[u8],
    signatures: &str,
) -> Result<BTreeSet<Fingerprint>, Refusal> {
    let signer = |pem: &str| {
        let signature = SshSig::from_pem(pem).map_err(|_| {
            Refusal::invalid("this is not an OpenSSH signature")
                .hint(format!("make one with `ssh-keygen -Y sign -n {namespace} -f KEY FILE`"))
        })?;
        let signer = fingerprint(signature.public_key());
        if signature.namespace() != namespace {
            let other = text::shorten(signature.namespace(), 80);
            let message = format!("the signature by {signer} is for {other:?}, not {namespace:?}");
            return Err(Refusal::invalid(message).hint(format!("sign with `-n {namespace}`")));
        }
        let key = ssh_key::PublicKey::from(signature.public_key().clone());
        match key.verify(namespace, content, &signature) {
            Ok(()) => Ok(signer),
            Err(_) => Err(Refusal::invalid(format!("the signature by {signer} does not match"))
                .hint("the file changed after it was signed, or the signature is another file's")),
        }
    };
    tidy(signatures)?.split_inclusive(SIGNATURE_END).map(signer).collect()
}

/// Undoes what editors and mail do to text: byte order marks, CRLF, indents and blank lines.
fn tidy(given: &str) -> Result<String, Refusal> {
    if given.len() > MAX_TEXT {
        return Err(Refusal::invalid("a key or signature file may be at most 64 KiB"));
    }
    let lines = given.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
    Ok(lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect())
}
