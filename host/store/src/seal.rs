//! Encrypts values, each bound to the place where it is kept.

use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey},
    error::Unspecified,
    hmac,
    rand::{SecureRandom, SystemRandom},
};

pub const KEY_LEN: usize = 32;
const SALT_LEN: usize = 24;

/// A sealed value is its ciphertext, its tag, and a random salt.
///
/// A busy controller writes more values than random 96-bit nonces are safe for. So each value has
/// a key of its own, derived from its salt, and the nonce is fixed.
#[derive(Clone)]
pub struct Key(hmac::Key);

impl Key {
    pub fn new(secret: &[u8; KEY_LEN]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    /// The text is random, and no passphrase.
    pub fn from_text(secret: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
    }

    pub fn seal(&self, table: &str, key: &str, value: &[u8]) -> std::io::Result<Vec<u8>> {
        let salt: [u8; SALT_LEN] = random()?;
        let mut sealed = Vec::with_capacity(value.len() + CHACHA20_POLY1305.tag_len() + SALT_LEN);
        sealed.extend(value);
        self.cipher(&salt)
            .and_then(|cipher| {
                cipher.seal_in_place_append_tag(nonce(), at(table, key), &mut sealed)
            })
            .map_err(|Unspecified| std::io::Error::other("a value could not be encrypted"))?;
        sealed.extend(salt);
        Ok(sealed)
    }

    /// None if the value was altered, moved, or sealed with another key.
    pub fn open(&self, table: &str, key: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (sealed, salt) = sealed.split_last_chunk()?;
        let mut value = sealed.to_vec();
        let len =
            self.cipher(salt).ok()?.open_in_place(nonce(), at(table, key), &mut value).ok()?.len();
        value.truncate(len);
        Some(value)
    }

    fn cipher(&self, salt: &[u8; SALT_LEN]) -> Result<LessSafeKey, Unspecified> {
        UnboundKey::new(&CHACHA20_POLY1305, hmac::sign(&self.0, salt).as_ref())
            .map(LessSafeKey::new)
    }
}

fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

fn at(table: &str, key: &str) -> Aad<String> {
    Aad::from([table, key].join("\0"))
}

pub fn random<const N: usize>() -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|Unspecified| std::io::Error::other("the system gave no random numbers"))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_unaltered_in_its_place_with_its_key() {
        let key = Key::new(&[1; KEY_LEN]);
        let sealed = key.seal("a", "b", b"value").unwrap();
        assert_eq!(key.open("a", "b", &sealed).unwrap(), b"value");
        assert_ne!(key.seal("a", "b", b"value").unwrap()[..5], sealed[..5]);

        assert_eq!(Key::new(&[2; KEY_LEN]).open("a", "b", &sealed), None);
        for (table, name) in [("a", "c"), ("c", "b"), ("ab", "")] {
            assert_eq!(key.open(table, name, &sealed), None);
        }
        for at in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered[at] ^= 1;
            assert_eq!(key.open("a", "b", &altered), None);
            assert_eq!(key.open("a", "b", &sealed[..at]), None);
        }
    }
}
