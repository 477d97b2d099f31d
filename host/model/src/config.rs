//! Typed options and their values, for charms and for models.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Refusal, secrets::SecretUri};

/// The longest value of one option, in bytes.
pub const MAX_VALUE: usize = 1 << 20;

/// Values as the user wrote them. They get their types from the options that they are for.
pub type Settings = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Value {
    Boolean(bool),
    Int(i64),
    /// Always finite.
    Float(f64),
    String(String),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::String(value) => value.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OptionType {
    #[default]
    String,
    Int,
    Float,
    Boolean,
    /// The URI of a secret.
    Secret,
}

impl OptionType {
    /// Reads the text given for the option `key`.
    pub fn parse(self, key: &str, text: &str) -> Result<Value, Refusal> {
        if text.len() > MAX_VALUE {
            return Err(Refusal::invalid(format!("the value of option {key:?} is over 1 MiB")));
        }
        let bare = text.trim();
        let (value, expected) = match self {
            Self::String => return Ok(Value::String(text.into())),
            Self::Int => (bare.parse().ok().map(Value::Int), "a whole number"),
            Self::Float => {
                (bare.parse().ok().filter(|f: &f64| f.is_finite()).map(Value::Float), "a number")
            }
            Self::Boolean => (boolean(bare).map(Value::Boolean), "true or false"),
            Self::Secret => {
                let uri = bare.is_empty()
                    || (bare.starts_with("secret:") && bare.parse::<SecretUri>().is_ok());
                // What was given instead may be the secret itself, so it is not repeated.
                return uri.then(|| Value::String(bare.into())).ok_or_else(|| {
                    Refusal::invalid(format!("option {key:?} takes the URI of a secret"))
                        .hint("`coven add-secret` prints one, and `coven secrets` lists their ids")
                });
            }
        };
        value.ok_or_else(|| {
            let text = crate::text::shorten(text, 80);
            Refusal::invalid(format!("option {key:?} takes {expected}, not {text:?}"))
        })
    }
}

/// Reads any of the spellings that Juju's flags and YAML 1.1 allow.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OptionSpec {
    #[serde(rename = "type")]
    pub kind: OptionType,
    pub default: Option<Value>,
    pub description: String,
}
