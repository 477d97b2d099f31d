//! The `storage` section of `metadata.yaml`.

use std::collections::BTreeMap;

use coven_model::{
    Refusal, StorageName,
    storage::{Kind, Location, Spec, size_mib},
};

use crate::yaml::{Map, Node};

pub fn read(metadata: &Map) -> Result<BTreeMap<StorageName, Spec>, Refusal> {
    let entries = metadata.entries("storage")?;
    entries.iter().map(|(name, node)| Ok((node.parse_key(name)?, spec(node)?))).collect()
}

fn spec(node: &Node) -> Result<Spec, Refusal> {
    let map = node.map()?;
    let (least, most) = match map.get("multiple") {
        Some(multiple) => range(multiple.map()?.require("range")?)?,
        None => (1, Some(1)),
    };
    let size = |node: &Node| size_mib(node.text()?.trim()).map_err(|why| node.locate(why));
    let location =
        |node: &Node| node.parse::<Location>()?.unreserved().map_err(|why| node.locate(why));
    let kind: Kind = map.require("type")?.deserialize()?;
    Ok(Spec {
        kind,
        shared: map.get("shared").map_or(Ok(false), Node::boolean)?,
        location: map.get("location").filter(|it| it.text() != Ok("")).map(location).transpose()?,
        minimum_mib: map.get("minimum-size").map_or(Ok(0), size)?,
        least,
        most,
    })
}

fn range(node: &Node) -> Result<(u32, Option<u32>), Refusal> {
    let text = node.text()?.trim();
    let parsed = || {
        let (least, most) = text.split_once(['-', '+']).unwrap_or((text, text));
        let least: u32 = least.trim().parse().ok()?;
        match most.trim() {
            "" => Some((least, None)),
            most => most.parse().ok().filter(|most| least <= *most).map(|most| (least, Some(most))),
        }
    };
    parsed().ok_or_else(|| node.refuse("this is not a range").hint("write it like 2, 1-10 or 0+"))
}
