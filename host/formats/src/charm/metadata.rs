//! `metadata.yaml`, `manifest.yaml` and `config.yaml`. As in Juju, unknown keys are ignored.

use std::collections::{BTreeMap, BTreeSet};

use coven_model::{
    Arch, Base, EndpointName, Refusal,
    charm::{Charm, Endpoint, Role, Scope},
    config::{OptionSpec, OptionType, Value},
};

use super::{assumes, resources};
use crate::yaml::{Map, Node};

pub fn read(metadata: &Node, manifest: &Node, config: &Node) -> Result<Charm, Refusal> {
    let map = metadata.map()?;
    let subordinate = map.get("subordinate").map_or(Ok(false), Node::boolean)?;
    let Platforms { bases, architectures, unmet } = platforms(&map, &manifest.map()?)?;
    let extra_bindings = map.entries("extra-bindings")?.into_iter();
    Ok(Charm {
        name: map.require("name")?.parse()?,
        summary: map.text("summary")?.unwrap_or_default().trim().into(),
        subordinate,
        endpoints: endpoints(&map, subordinate)?,
        extra_bindings: extra_bindings
            .map(|(name, node)| node.parse_key(name))
            .collect::<Result<_, _>>()?,
        options: each(&config.map()?, "options", option)?,
        actions: BTreeMap::new(),
        bases,
        architectures,
        storage: super::storage::read(&map)?,
        resources: resources::read(&map)?,
        lxd_profile: Default::default(),
        unmet_assumption: assumes::unmet(&map)?.or(unmet),
    })
}

fn each<T>(
    map: &Map,
    key: &str,
    read: fn(&Node) -> Result<T, Refusal>,
) -> Result<BTreeMap<String, T>, Refusal> {
    map.entries(key)?.iter().map(|(name, node)| Ok(((*name).into(), read(node)?))).collect()
}

fn endpoints(map: &Map, subordinate: bool) -> Result<BTreeMap<EndpointName, Endpoint>, Refusal> {
    let mut endpoints = BTreeMap::new();
    let mut can_attach = false;
    for (key, role) in
        [("provides", Role::Provider), ("requires", Role::Requirer), ("peers", Role::Peer)]
    {
        for (name, node) in map.entries(key)? {
            let endpoint = endpoint(&node, role)?;
            let attaches = subordinate && role == Role::Requirer;
            can_attach |= attaches && endpoint.scope == Scope::Container;
            if (name == "juju" || name.starts_with("juju-")) && !(attaches && name == "juju-info") {
                return Err(node.refuse("this name is reserved").hint("rename the endpoint"));
            }
            if endpoints.insert(node.parse_key(name)?, endpoint).is_some() {
                return Err(node.refuse("another endpoint has this name").hint("rename one"));
            }
        }
    }
    if subordinate && !can_attach {
        return Err(map.require("subordinate")?.refuse(
            "a subordinate needs an endpoint under \"requires\" with \"scope: container\"",
        ));
    }
    Ok(endpoints)
}

fn endpoint(node: &Node, role: Role) -> Result<Endpoint, Refusal> {
    if !node.is_map() && !node.is_null() {
        let interface = node.text()?.trim().into();
        return Ok(Endpoint { role, interface, scope: Scope::Global, limit: None });
    }
    let map = node.map()?;
    Ok(Endpoint {
        role,
        interface: map.require("interface")?.text()?.trim().into(),
        scope: map.get("scope").map_or(Ok(Scope::Global), Node::deserialize)?,
        // Juju takes 0 for no limit.
        limit: map.get("limit").map(Node::integer).transpose()?.filter(|limit| *limit > 0),
    })
}

fn option(node: &Node) -> Result<OptionSpec, Refusal> {
    let map = node.map()?;
    let kind = map.get("type").map_or(Ok(OptionType::String), Node::deserialize)?;
    // Only for a string is the empty text a value.
    let given =
        map.get("default").filter(|node| kind == OptionType::String || node.text() != Ok(""));
    let default = given.map(|node| match kind {
        OptionType::Int => node.integer().map(Value::Int),
        OptionType::Float => node.float().map(Value::Float),
        OptionType::Boolean => node.boolean().map(Value::Boolean),
        OptionType::String | OptionType::Secret => {
            node.text().map(|text| Value::String(text.into()))
        }
    });
    let description = map.text("description")?.unwrap_or_default().into();
    Ok(OptionSpec { kind, default: default.transpose()?, description })
}

struct Platforms {
    bases: Vec<Base>,
    architectures: BTreeSet<Arch>,
    /// Set if the charm names only what coven does not know, which is not the same as naming none.
    unmet: Option<String>,
}

fn platforms(metadata: &Map, manifest: &Map) -> Result<Platforms, Refusal> {
    let (mut named_bases, mut named_architectures) = (Vec::new(), Vec::new());
    for node in manifest.list("bases")? {
        let map = node.map()?;
        let base = format!("{}@{}", map.require("name")?.text()?, map.require("channel")?.text()?);
        named_bases.push(Some(base.parse().map_err(|refusal| node.locate(refusal))?));
        for architecture in map.list("architectures")? {
            named_architectures.push(architecture.text()?);
        }
    }
    if named_bases.is_empty() {
        for series in metadata.list("series")? {
            named_bases.push(Base::from_series(series.text()?));
        }
    }
    if named_architectures.contains(&"all") {
        named_architectures.clear();
    }
    let mut seen = BTreeSet::new();
    let bases: Vec<_> = named_bases.iter().flatten().filter(|b| seen.insert(*b)).cloned().collect();
    let architectures: BTreeSet<_> =
        named_architectures.iter().flat_map(|name| name.parse()).collect();
    let unknown = if bases.is_empty() && !named_bases.is_empty() {
        Some("series")
    } else {
        (architectures.is_empty() && !named_architectures.is_empty()).then_some("architectures")
    };
    let unmet = unknown.map(|what| format!("coven supports none of its {what}"));
    Ok(Platforms { bases, architectures, unmet })
}
