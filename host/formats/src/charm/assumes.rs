//! What a charm needs of its controller, and whether coven has it.

use coven_model::{JUJU_VERSION, Refusal, text};

use crate::yaml::{Map, Node};

const KUBERNETES: &str = "it is for Kubernetes, and coven runs charms on machines";

/// Why coven can never run the charm, if that is so.
pub fn unmet(metadata: &Map) -> Result<Option<String>, Refusal> {
    let series = metadata.list("series")?;
    if !metadata.entries("containers")?.is_empty()
        || metadata.get("deployment").is_some()
        || series.iter().any(|series| series.text() == Ok("kubernetes"))
    {
        return Ok(Some(KUBERNETES.into()));
    }
    let mut reasons = each_unmet(&metadata.list("assumes")?)?;
    if let Some(node) = metadata.get("min-juju-version") {
        reasons.push(feature(node, &format!("juju >= {}", node.text()?))?);
    }
    Ok(reasons.into_iter().flatten().next())
}

fn each_unmet(nodes: &[Node]) -> Result<Vec<Option<String>>, Refusal> {
    nodes.iter().map(expression).collect()
}

fn expression(node: &Node) -> Result<Option<String>, Refusal> {
    if !node.is_map() {
        return feature(node, node.text()?);
    }
    let map = node.map()?;
    map.allow_only(&["any-of", "all-of"])?;
    let (all, any) = (each_unmet(&map.list("all-of")?)?, each_unmet(&map.list("any-of")?)?);
    let any = if any.contains(&None) { Vec::new() } else { any };
    Ok(all.into_iter().chain(any).flatten().next())
}

/// Judges a feature such as `juju >= 3.1` or `k8s-api`.
fn feature(node: &Node, written: &str) -> Result<Option<String>, Refusal> {
    let written = written.trim();
    let (name, bound) =
        written.split_at(written.find([' ', '<', '>', '=']).unwrap_or(written.len()));
    let shown = text::shorten(written, 80);
    match name {
        "juju" => {}
        "k8s-api" => return Ok(Some(KUBERNETES.into())),
        _ => return Ok(Some(format!("it assumes {shown:?}, which coven does not have"))),
    }
    let met = match bound.trim() {
        "" => Some(true),
        bound => match (bound.strip_prefix(">="), bound.strip_prefix('<')) {
            (Some(least), _) => version(least).map(|least| version(JUJU_VERSION) >= Some(least)),
            (_, Some(end)) => version(end).map(|end| version(JUJU_VERSION) < Some(end)),
            _ => None,
        },
    };
    let met = met.ok_or_else(|| {
        node.refuse("this is not a range of versions").hint("write it like juju >= 3.1 or juju < 4")
    })?;
    Ok((!met).then(|| format!("it assumes {shown:?}, and coven acts as Juju {JUJU_VERSION}")))
}

/// A tag such as `-beta1` is dropped.
fn version(text: &str) -> Option<[u32; 3]> {
    let mut numbers = [0; 3];
    for (number, part) in numbers.iter_mut().zip(text.trim().split('-').next()?.split('.')) {
        *number = part.parse().ok()?;
    }
    Some(numbers)
}
