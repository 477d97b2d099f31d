//! Calls about backups, and about a controller that was restored from one.

use std::collections::BTreeMap;

pub use coven_model::restore::Restore;
use coven_model::{CloudName, InstanceId, MachineId, ModelName, ModelUuid, state::SshHost};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A `POST` here is answered with a stream of all the controller's records and blobs.
pub const BACKUP_PATH: &str = "/v1/create-backup";

super::calls! { Call:
    "show-restore" ShowRestore => Option<Restore>;
    "activate-controller" ActivateController => ();
    "list-absent-agents" ListAbsentAgents => Vec<AbsentAgent>;
    "list-unknown-models" ListUnknownModels => UnknownModels;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowRestore {}

/// Tells a restored controller that the old one is gone.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActivateController {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListAbsentAgents {}

/// A machine that has been started, and whose agent is not connected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AbsentAgent {
    pub model: ModelName,
    pub machine: MachineId,
    /// Where it should look for the controller.
    pub addresses: Vec<String>,
    pub host: Option<SshHost>,
    /// The host to pass through, for a container that only its host can reach.
    pub through: Option<SshHost>,
}

/// Asks the clouds that the models use for instances with the controller's mark and no model's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListUnknownModels {}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct UnknownModels {
    pub found: Vec<UnknownModel>,
    /// The clouds that could not be listed, and why.
    pub unlisted: BTreeMap<CloudName, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UnknownModel {
    pub cloud: CloudName,
    pub model: ModelUuid,
    pub instances: Vec<InstanceId>,
}
