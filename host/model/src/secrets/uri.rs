//! What names a secret.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use uuid::Uuid;

use crate::{ModelUuid, Refusal, wire::as_text};

const DIGITS: usize = 20;

/// 100 bits, written as 20 digits of base 32. Knowing one gives no access to its secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretId(u128);

impl SecretId {
    const MAX: Self = Self((1 << (5 * DIGITS)) - 1);

    pub fn from_random(bits: u128) -> Self {
        Self(bits & Self::MAX.0)
    }

    fn read(text: &str) -> Option<Self> {
        let digits = text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'v'));
        u128::from_str_radix(text, 32).ok().filter(|_| digits && text.len() == DIGITS).map(Self)
    }
}

impl fmt::Display for SecretId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digit = |place| char::from_digit((self.0 >> (5 * place)) as u32 & 31, 32);
        f.pad(&(0..DIGITS).rev().filter_map(digit).collect::<String>())
    }
}

/// `secret:ID`, or `secret://MODEL-UUID/ID`. A bare id is read too.
///
/// Records and views hold it as [`Self::seen_from`] their model, so that it has one spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretUri {
    /// The model that it was made in. None means this one.
    pub source: Option<ModelUuid>,
    pub id: SecretId,
}

impl SecretUri {
    pub fn local(id: SecretId) -> Self {
        Self { source: None, id }
    }

    /// Without its source, if that is `model`.
    pub fn seen_from(self, model: ModelUuid) -> Self {
        Self { source: self.source.filter(|source| *source != model), ..self }
    }

    /// With its source, so that it means the same outside `model`.
    pub fn leaving(self, model: ModelUuid) -> Self {
        Self { source: self.source.or(Some(model)), ..self }
    }

    /// Every key that pairs a URI with something from `first` to `last`.
    pub(super) fn under<K>(first: K, last: K) -> RangeInclusive<(K, Self)> {
        let greatest = Self { source: Some(ModelUuid(Uuid::max())), id: SecretId::MAX };
        (first, Self::local(SecretId(0)))..=(last, greatest)
    }
}

impl FromStr for SecretUri {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let read = |text: &str| {
            let Some(rest) = text.strip_prefix("secret://") else {
                return SecretId::read(text.strip_prefix("secret:").unwrap_or(text))
                    .map(Self::local);
            };
            let (source, id) = rest.split_once('/')?;
            Some(Self { source: Some(source.parse().ok()?), id: SecretId::read(id)? })
        };
        // What was given instead may be the secret itself, so it is not repeated.
        read(text.trim()).ok_or_else(|| {
            Refusal::invalid("the secret's URI is not valid")
                .hint("a URI is like secret:9m4e2mr0ui3e8a215n4g")
        })
    }
}

impl fmt::Display for SecretUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source {
            Some(source) => write!(f, "secret://{source}/{}", self.id),
            None => write!(f, "secret:{}", self.id),
        }
    }
}

as_text!(SecretUri, "secret:d1m4s0k8a2r6v9e3t5h0");
