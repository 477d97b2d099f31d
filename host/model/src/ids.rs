//! Names and identifiers. Each is checked when it is parsed, and travels as its text.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

use crate::{Refusal, text::all_bytes, wire::as_text};

/// A name's copies share its text. One that arrives by the thousand is `in Box`, which takes over
/// the text that it is made from.
macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $($rest:tt)*) => {
        name!($(#[$doc])* $name in Arc, $($rest)*);
    };
    ($(#[$doc:meta])* $name:ident in $pointer:ident, $what:literal, $max:literal, $valid:expr, $rule:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name($pointer<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Refusal;

            fn from_str(text: &str) -> Result<Self, Refusal> {
                Self::check(text).map(|()| Self(text.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = Refusal;

            fn try_from(text: String) -> Result<Self, Refusal> {
                Self::check(&text).map(|()| Self(text.into()))
            }
        }

        impl $name {
            fn check(text: &str) -> Result<(), Refusal> {
                if text.len() > $max {
                    Err(Refusal::invalid(concat!("the ", $what, " is over ", $max, " bytes long")))
                } else if text.is_empty() || !$valid(text) {
                    Err(Refusal::invalid(format!("{text:?} is not a valid {}", $what)).hint($rule))
                } else {
                    Ok(())
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        as_text!($name, schema: { "description": concat!("Any ", $what, ": ", $rule, "."), "minLength": 1, "maxLength": $max });
    };
}

fn lower_or_digit(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}

fn is_app_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.split('-').all(|part| {
            part.chars().all(lower_or_digit) && part.chars().any(|c| c.is_ascii_lowercase())
        })
}

fn is_endpoint_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.split(['-', '_']).all(|part| !part.is_empty() && part.chars().all(lower_or_digit))
}

fn is_model_name(text: &str) -> bool {
    text.starts_with(lower_or_digit) && text.chars().all(|c| lower_or_digit(c) || c == '-')
}

fn is_label(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+@".contains(c))
}

name!(
    ActionName,
    "action name",
    100,
    |text: &str| is_model_name(text) && !text.ends_with('-'),
    "use lowercase letters, digits and hyphens, with no hyphen at an end"
);
name!(
    AppName,
    "application name",
    100,
    is_app_name,
    "use lowercase letters, digits and single hyphens, with a letter first and in every part"
);
name!(
    OfferName,
    "offer name",
    100,
    is_app_name,
    "use lowercase letters, digits and single hyphens, with a letter first and in every part"
);
name!(
    EndpointName,
    "endpoint name",
    100,
    is_endpoint_name,
    "use lowercase letters, digits, and single hyphens or underscores, with a letter first"
);
name!(
    ModelName,
    "model name",
    100,
    is_model_name,
    "use lowercase letters, digits and hyphens, and do not start with a hyphen"
);
name!(ControllerName, "controller name", 100, is_label, "use letters, digits and any of - _ . + @");
name!(CloudName, "cloud name", 100, is_label, "use letters, digits and any of - _ . + @");
name!(CredentialName, "credential name", 100, is_label, "use letters, digits and any of - _ . + @");
name!(ResourceName, "resource name", 100, is_label, "use letters, digits and any of - _ . + @");
name!(StorageName, "storage name", 100, is_label, "use letters, digits and any of - _ . + @");
name!(UserName, "user name", 100, is_label, "use letters, digits and any of - _ . + @");
name!(
    /// The `type` of a cloud, which selects its plugin.
    CloudType, "cloud type", 40, is_model_name, "use lowercase letters, digits and hyphens");
name!(
    /// A cloud's own identifier for an instance.
    InstanceId in Box, "instance id", 512, |text| all_bytes(text, |b| b.is_ascii_graphic()),
    "use printable ASCII without spaces");
name!(
    /// Names one attempt at starting a machine.
    AttemptKey in Box, "attempt key", 16,
    |text: &str| text.len() == 16 && all_bytes(text, |b| matches!(b, b'0'..=b'9' | b'a'..=b'f')),
    "a key is 16 lowercase hexadecimal digits");

impl AttemptKey {
    pub fn from_random(bits: u64) -> Self {
        Self(format!("{bits:016x}").into())
    }
}

impl EndpointName {
    /// The endpoint that every application provides.
    pub fn juju_info() -> Self {
        Self("juju-info".into())
    }
}

impl From<crate::ContainerType> for CloudType {
    fn from(kind: crate::ContainerType) -> Self {
        Self(kind.as_str().into())
    }
}

impl UserName {
    /// The user that a bootstrap makes.
    pub fn admin() -> Self {
        Self("admin".into())
    }
}

macro_rules! uuid {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub struct $name(pub Uuid);

        impl FromStr for $name {
            type Err = Refusal;

            fn from_str(text: &str) -> Result<Self, Refusal> {
                let uuid = text.parse();
                uuid.map(Self).map_err(|_| Refusal::invalid(format!("{text:?} is not a UUID")))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

uuid!(ControllerUuid);
uuid!(ModelUuid);
uuid!(
    /// Chosen by a client for one change, so that sending it again is harmless.
    RequestId
);

/// A number as people write it: no sign, and no leading zero.
pub(crate) fn plain_number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|number: &u32| number.to_string() == text)
}

/// Units sort by application, then by number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitName {
    pub app: AppName,
    pub number: u32,
}

impl UnitName {
    /// The form used in paths and logs, such as `unit-db-0`.
    pub fn tag(&self) -> String {
        format!("unit-{}-{}", self.app, self.number)
    }
}

impl FromStr for UnitName {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parts = text.split_once('/');
        parts
            .and_then(|(app, n)| Some(Self { app: app.parse().ok()?, number: plain_number(n)? }))
            .ok_or_else(|| {
                Refusal::invalid(format!("{text:?} is not a valid unit name"))
                    .hint("a unit is named like db/0")
            })
    }
}

impl fmt::Display for UnitName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.app, self.number)
    }
}

as_text!(UnitName, "db/0");

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct RelationId(pub u32);

impl fmt::Display for RelationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A SHA-256 digest, written as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

/// Computes a [`Digest`] piece by piece.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl FromStr for Digest {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| {
            Refusal::invalid(format!("{text:?} is not a SHA-256 digest"))
                .hint("a digest is 64 hexadecimal digits")
        })?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

as_text!(Digest, schema: { "pattern": "^[0-9a-fA-F]{64}$", "description": "SHA-256." });

/// Text that must reach no log: it has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares digests, so that the time taken says nothing about the secret.
    pub fn matches(&self, other: &Secret) -> bool {
        Digest::of(&self.0) == Digest::of(&other.0)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn application_names_follow_jujus_rule() {
        for good in ["a", "db", "my-app2", "a-1b"] {
            assert!(good.parse::<AppName>().is_ok(), "{good}");
        }
        for bad in ["", "1a", "a-1", "a--b", "a-", "A", "a_b", "a/0", "../a"] {
            assert!(bad.parse::<AppName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn units_sort_by_number_and_have_one_spelling() {
        let unit = |text: &str| text.parse::<UnitName>();
        assert!(unit("a/2").unwrap() < unit("a/10").unwrap());
        for bad in ["a", "a/", "a/01", "a/+1", "a/-1", "a/1/2"] {
            assert!(unit(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_secret_stays_out_of_debug_output() {
        assert_eq!(format!("{:?}", Some(Secret::new("hunter2"))), "Some(<secret>)");
    }
}
