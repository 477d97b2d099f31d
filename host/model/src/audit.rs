//! What the audit log says of a request: who made it, and the names of what it was about.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ModelName, RefusalKind, Timestamp, UserName, text};

/// The fields of a request that hold names. What is not listed here is left out.
const NAMES: &str = "access action application applications arch cloud credential disabled ends force \
    machine machines name offer owner region reset revoke secret tasks trust trusted unit \
    units uri user";

/// The fields that map names to values, of which only the names are kept.
const MAPS: &str = "applications config credentials parameters resources set";

/// The fields that hold more fields.
const NESTS: &str = "bundle change of";

const MAX_NAMES: usize = 20;
const MAX_NAME: usize = 120;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Entry {
    pub at: Timestamp,
    pub user: UserName,
    pub call: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelLabel>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub about: About,
    /// Only the kind, since a refusal's message may quote a value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<RefusalKind>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelLabel {
    pub owner: UserName,
    pub name: ModelName,
}

/// The names in a request, by their field.
pub type About = BTreeMap<String, Vec<String>>;

pub fn about(call: &str, request: &Value) -> About {
    let mut about = About::new();
    gather(call, request, &mut about);
    about
}

fn gather(call: &str, request: &Value, about: &mut About) {
    for (field, value) in request.as_object().into_iter().flatten() {
        let is_in = |list: &str| list.split_whitespace().any(|listed| listed == field);
        // Elsewhere, `set` holds the values of options.
        let nests = is_in(NESTS) || (call, field.as_str()) == ("save-credentials", "set");
        let names: Vec<String> = match value {
            Value::Object(_) if nests => {
                gather(call, value, about);
                continue;
            }
            Value::Object(map) if is_in(MAPS) => map.keys().take(MAX_NAMES).cloned().collect(),
            Value::Array(all) if is_in(NAMES) => {
                all.iter().take(MAX_NAMES).filter_map(name).collect()
            }
            _ if is_in(NAMES) => Vec::from_iter(name(value)),
            _ => continue,
        };
        if !names.is_empty() {
            let shortened = names.iter().map(|name| text::shorten(name, MAX_NAME).into_owned());
            about.insert(field.clone(), shortened.collect());
        }
    }
}

fn name(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(true) | Value::Number(_) => Some(value.to_string()),
        // An end of a relation.
        Value::Object(end) => Some(end.get("app")?.as_str()?.into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_are_kept_and_values_are_not() {
        let credentials = json!({"ops": {"auth-type": "userpass", "password": "S"}});
        for (call, request, expected) in [
            (
                "configure",
                json!({"application": "db", "set": {"name": "S", "user": "S"}, "reset": ["port"]}),
                json!({"application": ["db"], "set": ["name", "user"], "reset": ["port"]}),
            ),
            (
                "save-credentials",
                json!({"set": {"cloud": "lab", "credentials": credentials}, "force": false}),
                json!({"cloud": ["lab"], "credentials": ["ops"]}),
            ),
            (
                "add-secret",
                json!({"name": "key", "content": {"name": "S"}}),
                json!({"name": ["key"]}),
            ),
            ("exec", json!({"command": "S", "units": ["db/0"]}), json!({"units": ["db/0"]})),
            (
                "deploy-bundle",
                json!({"bundle": {"applications": {"db": {"options": {"name": "S"}}}}}),
                json!({"applications": ["db"]}),
            ),
            (
                "add-cloud",
                json!({"name": "c", "cloud": {"config": {"k": "S"}}}),
                json!({"name": ["c"]}),
            ),
        ] {
            assert_eq!(json!(about(call, &request)), expected, "{call}");
        }
    }
}
