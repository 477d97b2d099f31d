//! Calls about the controller and its list of models.

pub use coven_model::registry::NewModel;
use coven_model::{
    CloudName, CloudType, ControllerName, ControllerUuid, CredentialName, MachineId, ModelName,
    ModelUuid, Timestamp, UserName, access::ModelAccess, state::Life, wire,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { Call:
    "show-controller" ShowController => ControllerDetails;
    "list-models" ListModels => Vec<ModelSummary>;
    "add-model" NewModel => ModelSummary;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowController {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ControllerDetails {
    pub uuid: ControllerUuid,
    pub name: ControllerName,
    /// Of coven.
    pub version: String,
    pub pid: u32,
    pub addresses: Vec<String>,
    pub default_cloud: CloudName,
    pub default_region: Option<String>,
    /// Who is asking.
    pub user: UserName,
    /// Empty unless it is a cluster.
    #[serde(default)]
    pub nodes: Vec<super::NodeDetails>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListModels {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ModelSummary {
    pub uuid: ModelUuid,
    pub name: ModelName,
    pub owner: UserName,
    pub life: Life,
    #[schemars(with = "wire::Time")]
    pub created: Timestamp,
    pub cloud: CloudName,
    pub cloud_type: CloudType,
    pub region: Option<String>,
    pub credential: Option<CredentialName>,
    pub credential_owner: Option<UserName>,
    /// Its owner and those who were granted access. All but an admin see only themselves.
    pub users: std::collections::BTreeMap<UserName, ModelUser>,
    /// Each with its number of cores, or 0 while that is unknown.
    pub machines: std::collections::BTreeMap<MachineId, u32>,
    pub applications: usize,
    pub units: usize,
    /// How many offers it consumes that have to be told before it can go.
    pub saas: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ModelUser {
    pub access: ModelAccess,
    pub display_name: String,
    #[schemars(with = "Option<wire::Time>")]
    pub last_login: Option<Timestamp>,
}
