//! Chooses among Neutron's networks, and reads its ports.

use coven_sdk::{Error, Result, Subnet};
use serde::Deserialize;

use crate::OpenStack;
use crate::api::Call;

#[derive(Deserialize)]
pub struct Network {
    pub id: String,
    name: String,
    #[serde(default, rename = "router:external")]
    external: bool,
    #[serde(default)]
    shared: bool,
    #[serde(default)]
    is_default: bool,
    project_id: Option<String>,
    pub port_security_enabled: Option<bool>,
}

#[derive(Deserialize)]
pub struct Port {
    pub id: String,
    pub device_id: String,
    pub network_id: String,
    #[serde(default)]
    pub security_groups: Vec<String>,
    pub port_security_enabled: Option<bool>,
    pub revision_number: Option<u64>,
}

impl OpenStack {
    pub(crate) fn networks(&self) -> Result<Vec<Network>> {
        self.catalog.network("GET", "networks").list("networks")
    }

    /// Those that the model's config names, or else the only one that it could mean.
    pub(crate) fn model_networks<'a>(&self, all: &'a [Network]) -> Result<Vec<&'a Network>> {
        let names = self.target.config.list("network");
        let named = names.map(|name| named(all, name, "network")).collect::<Result<Vec<_>>>()?;
        if !named.is_empty() {
            return Ok(named);
        }
        let own = |n: &Network| !n.external && n.project_id.as_ref() == Some(&self.catalog.project);
        // Some clouds offer only a shared provider network, which counts as external.
        let kinds: [&dyn Fn(&Network) -> bool; 3] =
            [&own, &|n| n.shared && !n.external, &|n| n.shared];
        only(all, &kinds, "to start machines on", "network").map(|network| vec![network])
    }

    pub(crate) fn external_network<'a>(&self, all: &'a [Network]) -> Result<&'a Network> {
        if let Some(name) = self.target.config.get("external-network") {
            return named(all, name, "external-network");
        }
        let kinds: [&dyn Fn(&Network) -> bool; 2] =
            [&|n| n.external && n.is_default, &|n| n.external];
        only(all, &kinds, "to take floating IPs from", "external-network")
    }

    /// The subnets that the model's machines start in. None, while its network is not settled.
    pub(crate) fn subnets(&self) -> Result<Vec<Subnet>> {
        #[derive(Deserialize)]
        struct Found {
            id: String,
            cidr: String,
        }

        let all = self.networks()?;
        let Ok(networks) = self.model_networks(&all) else { return Ok(Vec::new()) };
        let request = self.catalog.network("GET", "subnets");
        let request = networks.iter().fold(request, |so_far, n| so_far.query("network_id", &n.id));
        let found: Vec<Found> = request.list("subnets")?;
        Ok(found.into_iter().map(|Found { id, cidr }| Subnet::new(id, cidr)).collect())
    }

    /// The project's ports, or one server's.
    pub(crate) fn ports(&self, server: Option<&str>) -> Result<Vec<Port>> {
        let request = self.catalog.network("GET", "ports");
        request
            .query("project_id", &self.catalog.project)
            .query_if("device_id", server)
            .list("ports")
    }
}

fn named<'a>(all: &'a [Network], name: &str, key: &str) -> Result<&'a Network> {
    let found: Vec<_> = all.iter().filter(|n| n.id == name || n.name == name).collect();
    match found[..] {
        [network] => Ok(network),
        [] => Err(choose(format!("there is no network {name:?}"), key, all.iter())),
        _ => Err(choose(format!("several networks are named {name:?}"), key, found.into_iter())),
    }
}

/// The one network of the first kind that there is any of.
fn only<'a>(
    all: &'a [Network],
    kinds: &[&dyn Fn(&Network) -> bool],
    purpose: &str,
    key: &str,
) -> Result<&'a Network> {
    let mut by_kind = kinds.iter().map(|kind| all.iter().filter(|n| kind(n)).collect::<Vec<_>>());
    let found = by_kind.find(|found| !found.is_empty()).unwrap_or_default();
    match found[..] {
        [network] => Ok(network),
        [] => Err(choose(format!("the project has no network {purpose}"), key, all.iter())),
        _ => Err(choose(format!("there are several networks {purpose}"), key, found.into_iter())),
    }
}

fn choose<'a>(problem: String, key: &str, among: impl Iterator<Item = &'a Network>) -> Error {
    let among: Vec<_> = among.map(|network| format!("{} ({})", network.name, network.id)).collect();
    Error::invalid(problem).with_hint(if among.is_empty() {
        "create one with `openstack network create`".to_owned()
    } else {
        format!("run `coven model-config {key}=NAME` with one of: {}", among.join(", "))
    })
}
