//! What a secret holds.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, engine::general_purpose::STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Refusal, text};

/// Keys, and their values in base64. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Content(BTreeMap<String, String>);

fn is_key(key: &str) -> bool {
    let plain = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit();
    key.starts_with(|c: char| c.is_ascii_lowercase())
        && key.split('-').all(|part| !part.is_empty() && part.bytes().all(plain))
        && key.bytes().filter(|b| *b != b'-').count() >= 3
}

fn check_key(key: &str) -> Result<(), Refusal> {
    if is_key(key) {
        return Ok(());
    }
    Err(Refusal::invalid(format!(
        "key {:?} not valid: use three or more lowercase letters and digits, with a letter first, \
         and single hyphens between them",
        text::shorten(key, 40)
    )))
}

fn decode(key: &str, encoded: &str) -> Result<Vec<u8>, Refusal> {
    let invalid = |_| Refusal::invalid(format!("the value of key {key:?} is not base64"));
    STANDARD.decode(encoded).map_err(invalid)
}

impl Content {
    /// The most bytes of keys and base64 in one revision.
    pub const MAX: usize = 1 << 20;

    pub fn insert(&mut self, key: &str, value: &[u8]) -> Result<(), Refusal> {
        check_key(key)?;
        self.0.insert(key.into(), STANDARD.encode(value));
        Ok(())
    }

    /// The value may be wrapped, as the `base64` program wraps it.
    pub fn insert_base64(&mut self, key: &str, encoded: &str) -> Result<(), Refusal> {
        check_key(key)?;
        self.insert(key, &decode(key, &encoded.split_whitespace().collect::<String>())?)
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    /// Whether it may be stored.
    pub fn check(&self) -> Result<(), Refusal> {
        if self.0.is_empty() {
            return Err(Refusal::invalid("the secret has no content").hint("give KEY=VALUE"));
        }
        if self.size() > Self::MAX {
            return Err(Refusal::invalid("the secret's content is over 1 MiB in base64"));
        }
        self.0.iter().try_for_each(|(key, value)| check_key(key).and(decode(key, value).map(drop)))
    }

    pub fn expose_base64(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Bytes that are not UTF-8 come out as replacement characters.
    pub fn expose(&self) -> BTreeMap<String, String> {
        let text = |value: &String| {
            String::from_utf8_lossy(&STANDARD.decode(value).unwrap_or_default()).into_owned()
        };
        self.0.iter().map(|(key, value)| (key.clone(), text(value))).collect()
    }

    /// A guess at the content can be tested against this, so it is as private as the content.
    pub fn checksum(&self) -> Digest {
        Digest::of(serde_json::json!(self.0).to_string())
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
