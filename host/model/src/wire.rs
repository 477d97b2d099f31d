//! How types travel as text, and how the API's document describes them.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// Describes a [`crate::Timestamp`], which schemars does not know.
pub enum Time {}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

/// The same for a [`crate::SignedDuration`].
pub enum Duration {}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "description": "In ISO 8601.", "examples": ["PT90S"]})
    }
}

/// Serializes a type through its `Display` and `FromStr`. The example is for the API's document,
/// where `as` gives it a name that no other type has.
macro_rules! as_text {
    ($name:ident $(as $called:ident)?, $example:literal) => {
        $crate::wire::as_text!($name $(as $called)?, schema: { "examples": [$example] });
    };
    ($name:ident, schema: $schema:tt) => {
        $crate::wire::as_text!($name as $name, schema: $schema);
    };
    ($name:ident as $called:ident, schema: { $($schema:tt)* }) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(from)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($called).into()
            }

            fn schema_id() -> std::borrow::Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", $($schema)* })
            }
        }
    };
}
pub(crate) use as_text;

/// An enum that is shown, and travels, as fixed words.
macro_rules! named {
    ($(#[$attribute:meta])* $name:ident { $($case:ident = $word:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$attribute])*
        pub enum $name {
            $(#[serde(rename = $word)] $case),*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$case),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$case => $word),*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use named;
