//! The `resources` of `metadata.yaml`.

use std::collections::BTreeMap;

use coven_model::{
    Refusal, ResourceName,
    resource::{ResourceKind, ResourceSpec},
};

use super::layout::MAX_NAME;
use crate::yaml::{Map, Node};

pub fn read(metadata: &Map) -> Result<BTreeMap<ResourceName, ResourceSpec>, Refusal> {
    let entries = metadata.entries("resources")?;
    entries.iter().map(|(name, node)| Ok((node.parse_key(name)?, spec(name, node)?))).collect()
}

fn spec(name: &str, node: &Node) -> Result<ResourceSpec, Refusal> {
    let map = node.map()?;
    Ok(ResourceSpec {
        kind: map.get("type").map_or(Ok(ResourceKind::File), Node::deserialize)?,
        filename: map.get("filename").map_or_else(|| Ok(name.into()), filename)?,
        description: map.text("description")?.unwrap_or_default().trim().into(),
    })
}

fn filename(node: &Node) -> Result<String, Refusal> {
    let name = node.text()?.trim();
    if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) || name.len() > MAX_NAME {
        return Err(node.refuse("this is not the name of a file").hint("leave out any directory"));
    }
    Ok(name.into())
}
