//! `lxd-profile.yaml`. LXD takes every value as text, so `true` stays as it was written.

use std::collections::BTreeMap;

use coven_model::{
    Refusal,
    containers::{LxdProfile, MAX_PROFILE},
};

use crate::yaml::{Map, Node};

pub fn read(root: &Node) -> Result<LxdProfile, Refusal> {
    let map = root.map()?;
    let mut profile = LxdProfile::default();
    if let Some(config) = map.get("config") {
        profile.config = texts(&config.map()?)?;
    }
    for (name, device) in map.entries("devices")? {
        profile.devices.insert(name.into(), texts(&device.map()?)?);
    }
    if profile.size() > MAX_PROFILE {
        return Err(root.refuse(format!("the profile is over {} KiB", MAX_PROFILE >> 10)));
    }
    Ok(profile)
}

fn texts(map: &Map) -> Result<BTreeMap<String, String>, Refusal> {
    let text = |node: &Node| {
        if node.is_null() { Ok(String::new()) } else { node.text().map(String::from) }
    };
    map.iter().map(|(key, node)| Ok((key.into(), text(node)?))).collect()
}
