//! A controller of several nodes: who they are, what they share, and which runs each model.

mod spread;
mod survey;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use spread::{Moves, Roll};
pub use survey::{Outline, Presence};
use uuid::Uuid;

use crate::{ModelUuid, Refusal, Secret, Timestamp, address, registry::Registry};

/// More add nothing: etcd, and not their number, keeps the state safe.
pub const MAX_NODES: usize = 7;

const MAX_ENDPOINTS: usize = 9;
const MAX_ADDRESSES: usize = 8;

/// None is used twice in one cluster.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct NodeId(pub u32);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Each `host:port`, for machines, clients and the other nodes. None until it is installed.
    pub addresses: Vec<String>,
    pub since: Timestamp,
}

/// Which node can answer a request that this one cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Seat {
    /// Any, once etcd answers it again. The request may have taken effect.
    Any,
    /// The one that does what only one may: it dials relays and sees migrations through.
    Primary,
    Model(ModelUuid),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct EtcdAccess {
    /// The URL of each member.
    pub endpoints: Vec<String>,
    /// In PEM. With none, the system's authorities are trusted.
    pub ca_certificate: Option<String>,
    pub identity: Option<EtcdIdentity>,
    pub login: Option<EtcdLogin>,
}

/// A client certificate, in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EtcdIdentity {
    pub certificate: String,
    pub key: Secret,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EtcdLogin {
    pub user: String,
    pub password: Secret,
}

impl EtcdAccess {
    pub fn check(&self) -> Result<(), Refusal> {
        if !(1..=MAX_ENDPOINTS).contains(&self.endpoints.len()) {
            return Err(Refusal::invalid(format!("give from 1 to {MAX_ENDPOINTS} URLs of etcd")));
        }
        let needs_tls = self.ca_certificate.is_some() || self.identity.is_some();
        for endpoint in &self.endpoints {
            let (scheme, rest) = endpoint.split_once("://").unwrap_or_default();
            if rest.contains('@') {
                return Err(Refusal::invalid("a URL of etcd may not hold a user or a password")
                    .hint("give the user with --etcd-user"));
            }
            let is_address = address::parse(rest.trim_end_matches('/'), 2379).is_ok();
            if !is_address || !matches!(scheme, "http" | "https") {
                return Err(Refusal::invalid(format!("{endpoint:?} is not a URL of etcd"))
                    .hint("write it like https://10.0.0.5:2379"));
            }
            if needs_tls && scheme == "http" {
                return Err(Refusal::invalid(format!("{endpoint} would use no certificate"))
                    .hint("write it with https://"));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct BucketAccess {
    /// `s3://BUCKET` or `s3://BUCKET/PREFIX`.
    pub url: String,
    /// With none, Amazon's for the region.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub ca_certificate: Option<String>,
    pub access_key: String,
    pub secret_key: Secret,
}

impl BucketAccess {
    /// The bucket, and the prefix within it.
    pub fn place(&self) -> Result<(&str, &str), Refusal> {
        let rest = self.url.strip_prefix("s3://").unwrap_or_default();
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte);
        match !bucket.is_empty() && rest.bytes().all(plain) {
            true => Ok((bucket, prefix.trim_matches('/'))),
            false => Err(Refusal::invalid("the place for blobs is not a URL of S3")
                .hint("write it like s3://BUCKET/PREFIX, in letters, digits, and - . _ /")),
        }
    }
}

/// All that one node needs to take part. Whoever has it can read and change everything.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Membership {
    /// Keeps this cluster's keys and objects apart from any other's.
    pub cluster: Uuid,
    pub node: NodeId,
    pub etcd: EtcdAccess,
    pub blobs: BucketAccess,
    /// Encrypts the records.
    pub data_key: Secret,
    /// Proves one node to another.
    pub node_token: Secret,
    /// With these, a node that cannot read the records can still say so.
    pub ca_certificate: String,
    pub ca_key: Secret,
}

impl Registry {
    pub fn node(&self, id: NodeId) -> Result<&Node, Refusal> {
        self.nodes.get(&id).ok_or_else(|| {
            Refusal::not_found(format!("node {id}")).hint("`coven show-controller` lists the nodes")
        })
    }

    /// Makes this controller node 0 of a new cluster, even if its backup came from another.
    pub fn found_cluster(&mut self, now: Timestamp) {
        *self.next_node = NodeId(1);
        self.nodes.insert(NodeId(0), Node { addresses: self.info.addresses.clone(), since: now });
    }

    pub fn add_node(&mut self, now: Timestamp) -> Result<NodeId, Refusal> {
        if self.nodes.len() >= MAX_NODES {
            return Err(Refusal::conflict(format!("a controller may have {MAX_NODES} nodes"))
                .hint("make room with `coven remove-controller-node`"));
        }
        let id = *self.next_node;
        self.next_node.0 += 1;
        self.nodes.insert(id, Node { addresses: Vec::new(), since: now });
        Ok(id)
    }

    /// Says where a node is. Machines are told to try there too.
    pub fn locate_node(&mut self, id: NodeId, given: &[String]) -> Result<(), Refusal> {
        if !(1..=MAX_ADDRESSES).contains(&given.len()) {
            return Err(Refusal::invalid(format!("a node has 1 to {MAX_ADDRESSES} addresses")));
        }
        let addresses = given.iter().map(|text| address::parse(text, address::DEFAULT_PORT));
        let addresses: Vec<String> = addresses.collect::<Result<_, _>>()?;
        let shares = |node: &Node| node.addresses.iter().any(|it| addresses.contains(it));
        if let Some((other, _)) = self.nodes.iter().find(|(other, it)| **other != id && shares(it))
        {
            return Err(Refusal::conflict(format!("node {other} has that address"))
                .hint(format!("if it has gone, run `coven remove-controller-node {other}`")));
        }
        let old = self.node(id)?.clone();
        self.info.addresses.retain(|it| !old.addresses.contains(it) && !addresses.contains(it));
        self.info.addresses.extend(addresses.iter().cloned());
        self.nodes.insert(id, Node { addresses, ..old });
        Ok(())
    }

    /// `up` is the nodes that are running.
    pub fn remove_node(&mut self, id: NodeId, up: &[NodeId]) -> Result<(), Refusal> {
        let gone = self.node(id)?.addresses.clone();
        if !up.iter().any(|other| *other != id && self.nodes.contains(other)) {
            return Err(Refusal::conflict(format!("node {id} is the only one that is up"))
                .hint("start another first, or add one with `coven join-controller`"));
        }
        self.nodes.remove(&id);
        self.info.addresses.retain(|address| !gone.contains(address));
        if self.info.addresses.is_empty() {
            self.info.addresses = self.node_addresses();
        }
        Ok(())
    }

    pub fn node_addresses(&self) -> Vec<String> {
        self.nodes.values().flat_map(|node| node.addresses.clone()).collect()
    }

    /// The models that some node should be running.
    pub fn models_to_run(&self) -> impl Iterator<Item = ModelUuid> {
        self.models.keys().copied().filter(|uuid| self.held_inactive(*uuid).is_none())
    }
}
