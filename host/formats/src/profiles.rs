//! Other tools' files of named settings, in which credentials can be found.

use std::collections::BTreeMap;

use coven_model::{Refusal, Secret};

use crate::{
    encoding,
    yaml::{Document, Node},
};

pub type Profile = BTreeMap<String, Secret>;
pub type Profiles = BTreeMap<String, Profile>;

/// Reads an INI file, such as `~/.aws/credentials`, with a profile for each section.
///
/// Keys are lowercased, and `[profile x]` is named `x`. Keys that are indented under one with no
/// value are named `outer.inner`.
pub fn from_ini(file: &str, bytes: &[u8]) -> Result<Profiles, Refusal> {
    let mut profiles = Profiles::new();
    let mut section = None;
    let mut outer: Option<(usize, String)> = None;
    for (index, raw) in encoding::decode(file, bytes)?.lines().enumerate() {
        // The line is not repeated, since it may hold a secret.
        let refuse = |what| Refusal::invalid(format!("{file}: line {}: {what}", index + 1));
        let line = raw.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = line.strip_prefix('[') {
            let (name, _) = header.split_once(']').ok_or_else(|| refuse("\"]\" is missing"))?;
            let name = name.trim().strip_prefix("profile ").unwrap_or(name).trim();
            section = Some(profiles.entry(name.trim_matches('"').into()).or_default());
            outer = None;
            continue;
        }
        let (key, value) =
            line.split_once(['=', ':']).ok_or_else(|| refuse("expected key = value"))?;
        let profile = section.as_mut().ok_or_else(|| refuse("expected a [section] first"))?;
        let (key, value) = (key.trim().to_lowercase(), value.trim());
        let indent = raw.len() - raw.trim_start().len();
        outer.take_if(|(outer_indent, _)| indent <= *outer_indent);
        match &outer {
            Some((_, outer)) => drop(profile.insert(format!("{outer}.{key}"), Secret::new(value))),
            None if value.is_empty() => outer = Some((indent, key)),
            None => drop(profile.insert(key, Secret::new(value))),
        }
    }
    Ok(profiles)
}

/// Reads a YAML file, with a profile for each entry under the top-level key `under`.
///
/// Nested values are named by their path, as in `auth.username` and `regions.0`.
pub fn from_yaml(file: &str, bytes: &[u8], under: &str) -> Result<Profiles, Refusal> {
    let document = Document::parse_published(file, bytes)?;
    let mut profiles = Profiles::new();
    for (name, node) in document.root().map()?.entries(under)? {
        let profile = profiles.entry(name.into()).or_default();
        for (key, value) in node.map()? {
            flatten(profile, key.into(), &value)?;
        }
    }
    Ok(profiles)
}

fn flatten(profile: &mut Profile, path: String, node: &Node) -> Result<(), Refusal> {
    if node.is_map() {
        for (key, value) in node.map()? {
            flatten(profile, format!("{path}.{key}"), &value)?;
        }
    } else if node.is_list() {
        for (index, item) in node.list()?.iter().enumerate() {
            flatten(profile, format!("{path}.{index}"), item)?;
        }
    } else if !node.is_null() {
        profile.insert(path, Secret::new(node.text()?));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ini_sections_become_profiles() {
        let file = "\u{feff}# keys\r\n[default]\r\n Key_ID = a \r\n secret=b#/c==\r\n\r\n\
                    [ profile dev ] ; mine\ns3 =\n  region = far\nregion: near\n";
        assert_eq!(
            json!(from_ini("f", file.as_bytes()).unwrap()),
            json!({
                "default": {"key_id": "a", "secret": "b#/c=="},
                "dev": {"s3.region": "far", "region": "near"},
            })
        );
        let refusal = from_ini("f", b"[a]\nhunter2").unwrap_err();
        assert_eq!(refusal.message, "f: line 2: expected key = value");
    }

    #[test]
    fn yaml_entries_become_flat_profiles() {
        let file = b"cache: 1\nclouds:\n  lab: {auth: {password: 007, x: ~}, regions: [a, b]}";
        assert_eq!(
            json!(from_yaml("f", file, "clouds").unwrap()),
            json!({"lab": {"auth.password": "007", "regions.0": "a", "regions.1": "b"}})
        );
    }
}
