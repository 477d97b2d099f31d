//! Calls that make and change a cluster, and those that its nodes make of each other.

use std::collections::BTreeMap;

pub use coven_model::cluster::{BucketAccess, EtcdAccess, Membership, NodeId};
use coven_model::{
    ModelUuid,
    audit::Entry,
    cluster::{Outline, Presence},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { Call:
    "enable-ha" EnableHa => ();
    "add-node" AddNode => Membership;
    "locate-node" LocateNode => ();
    "remove-node" RemoveNode => ();
    "dissolve-cluster" DissolveCluster => ();
    "show-peer-outlines" ShowPeerOutlines => BTreeMap<ModelUuid, Outline>;
    "show-peer-presence" ShowPeerPresence => Presence;
    "read-peer-audit-log" ReadPeerAuditLog => Vec<Entry>;
    "keep-peer-agents" KeepPeerAgents => Vec<ModelUuid>;
}

/// Moves the controller's state. After its answer, the controller restarts as node 0.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnableHa {
    pub etcd: EtcdAccess,
    pub blobs: BucketAccess,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddNode {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocateNode {
    pub node: NodeId,
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveNode {
    pub node: NodeId,
}

/// Stops every node of a controller that has no model, and deletes what it has in etcd and S3.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DissolveCluster {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct NodeDetails {
    pub id: NodeId,
    pub addresses: Vec<String>,
    /// Whether it holds a lease.
    pub up: bool,
    pub primary: bool,
    /// Those that it runs, and that the caller may see.
    pub models: Vec<ModelUuid>,
}

/// Of the models that a node runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShowPeerOutlines {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShowPeerPresence {
    pub model: ModelUuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReadPeerAuditLog(pub super::ReadAuditLog);

/// Has the models that a node runs keep the agents that they have, and says which those are.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeepPeerAgents {}
