//! What the audit log says of a request: who made it, and the names of what it was about.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ModelName, ModelUuid, RefusalKind, Timestamp, UserName,
    offers::OfferUrl,
    registry::{Policy, Registry},
    text, wire,
};

/// The fields of a request that hold names. What is not listed here is left out.
const NAMES: &str = "access action addresses all-machines application applications arch cloud count \
    credential disabled distrust dry-run endpoint endpoints ends force host ids level local machine \
    machines model name names node offer owner preview program region relations reset revision revoke \
    secret source tasks trust trusted unit units uri url user version what";

/// The fields that map names to values, of which only the names are kept.
const MAPS: &str = "agents applications config credentials parameters resources set storage";

/// The fields that hold more fields.
const NESTS: &str = "bundle change mapping of";

/// Names that lie beside what must be left out, such as a ticket's token.
const PATHS: [(&str, &str); 4] = [
    ("charm", "/charm/store/name"),
    ("plugin", "/plugin/blob"),
    ("target", "/target/name"),
    ("url", "/ticket/url"),
];

const MAX_NAMES: usize = 20;
const MAX_NAME: usize = 120;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Entry {
    #[schemars(with = "wire::Time")]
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

impl Entry {
    /// One word for what came of the request.
    pub fn outcome(&self) -> &'static str {
        let has = |field: &str| self.about.contains_key(field);
        match self.refused {
            Some(RefusalKind::Forbidden | RefusalKind::Unauthenticated) => "denied",
            Some(_) => "failed",
            None if has("dry-run") || has("preview") => "dry-run",
            // A migration goes on after its requests, and may yet fail.
            None if matches!(self.call.as_str(), "migrate" | "expect-model") => "started",
            None => "done",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ModelLabel {
    pub owner: UserName,
    pub name: ModelName,
}

impl ModelLabel {
    /// The model in a request's path, or else the one that it names by UUID or by an offer's URL.
    pub fn of(
        registry: &Registry,
        user: &UserName,
        in_path: Option<ModelUuid>,
        about: &About,
    ) -> Option<Self> {
        let named = |field: &str| about.get(field).and_then(|names| names.first());
        if let Some(uuid) = in_path.or_else(|| named("model")?.parse::<ModelUuid>().ok()) {
            let claim = registry.models.get(&uuid)?;
            return Some(Self { owner: claim.owner.clone(), name: claim.name.clone() });
        }
        let url = named("url")?.parse::<OfferUrl>().ok()?;
        Some(Self { owner: url.owner.unwrap_or_else(|| user.clone()), name: url.model })
    }
}

/// The names in a request, by their field.
pub type About = BTreeMap<String, Vec<String>>;

pub fn about(call: &str, request: &Value) -> About {
    let mut about = About::new();
    gather(call, request, &mut about);
    for (field, path) in PATHS {
        if let Some(name) = request.pointer(path).and_then(Value::as_str) {
            about.insert(field.to_owned(), vec![text::shorten(name, MAX_NAME).into_owned()]);
        }
    }
    match (call, &request["index"], &request["set"]) {
        ("import-airgap", Value::String(index), _) => {
            about.insert("index".into(), vec![crate::Digest::of(index).to_string()]);
        }
        // Unlike config, the policy holds no secret, and its values are what an auditor asks for.
        ("change-trust", _, Value::Object(set)) if !set.is_empty() => {
            let each = set.iter().take(MAX_NAMES).flat_map(|(key, value)| policy_items(key, value));
            about.insert("set".into(), each.collect());
        }
        _ => {}
    }
    about
}

/// Only what the policy would take is shown, since a mistaken option may hold a secret.
fn policy_items(key: &str, value: &Value) -> Vec<String> {
    let mut policy = Policy::default();
    match policy.set(key, value.as_str().unwrap_or_default()).and_then(|()| policy.get(key)) {
        Ok(all) => all.split(',').take(MAX_NAMES).map(|item| format!("{key}={item}")).collect(),
        Err(_) => vec![text::shorten(key, MAX_NAME).into_owned()],
    }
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
            Value::Array(all) if field == "keys" => {
                all.iter().take(MAX_NAMES).filter_map(key_name).collect()
            }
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

/// An SSH key's comment or fingerprint. A private key that was given by mistake has several lines.
fn key_name(key: &Value) -> Option<String> {
    let line = key.as_str().map(str::trim).filter(|text| !text.contains('\n'))?;
    line.split_whitespace().next_back().map(str::to_owned)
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
                "migrate",
                json!({"model": "u", "target": {"name": "c"}, "ticket": "S", "dry-run": true}),
                json!({"model": ["u"], "target": ["c"], "dry-run": ["true"]}),
            ),
            (
                "consume",
                json!({"ticket": {"url": "admin/m.db", "token": "S"}, "name": null}),
                json!({"url": ["admin/m.db"]}),
            ),
            (
                "add-ssh-keys",
                json!({"keys": ["ssh-ed25519 AAAA bob@desk\n", "-----BEGIN\nS"]}),
                json!({"keys": ["bob@desk"]}),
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

    #[test]
    fn a_policy_has_its_values_but_a_mistaken_option_does_not() {
        let blocked =
            Vec::from_iter((0..30u8).map(|n| crate::Digest::of([n]).to_string())).join(" ");
        let set =
            json!({"blocked-plugins": blocked, "required-plugin-signers": "2", "s3-key": "x"});
        let set = &about("change-trust", &json!({"set": set}))["set"];
        assert_eq!(set[MAX_NAMES..], ["required-plugin-signers=2", "s3-key"]);
    }
}
