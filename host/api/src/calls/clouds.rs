//! Calls about clouds, credentials and the defaults of new models.

use std::collections::BTreeMap;

pub use coven_model::registry::{CredentialSet, SetModelDefaults};
use coven_model::{
    CloudName, CredentialName, ModelName, Secret,
    cloud::{Cloud, Credential},
    manifest::Manifest,
    registry::{Layers, Preferred},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { Call:
    "list-cloud-types" ListCloudTypes => Vec<Manifest>;
    "list-clouds" ListClouds => Vec<CloudSummary>;
    "add-cloud" AddCloud => Warnings;
    "update-cloud" UpdateCloud => Warnings;
    "remove-cloud" RemoveCloud => RemovedCloud;
    "advertise" Advertise => Vec<String>;
    "list-credentials" ListCredentials => Vec<CredentialSummary>;
    "save-credentials" SaveCredentials => Warnings;
    "remove-credential" RemoveCredential => ();
    "reset-preference" ResetPreference => ();
    "show-model-defaults" ShowModelDefaults => BTreeMap<String, Layers>;
    "set-model-defaults" SetModelDefaults => ();
}

super::calls! { ModelCall:
    "set-credential" SetCredential => Warnings;
}

/// What the user should know about a change that was made.
pub type Warnings = Vec<String>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListCloudTypes {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListClouds {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct CloudSummary {
    pub name: CloudName,
    pub cloud: Cloud,
    /// Whether only its plugin defines it.
    pub built_in: bool,
    /// For the user who asks.
    pub default_region: Option<String>,
    /// The controller's addresses for this cloud, if they are not its usual ones.
    pub advertised: Vec<String>,
    pub models: Vec<ModelName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddCloud {
    pub name: CloudName,
    pub cloud: Cloud,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateCloud {
    pub name: CloudName,
    pub cloud: Cloud,
    /// Even if a model's instances are not to be found there.
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveCloud {
    pub name: CloudName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RemovedCloud {
    /// How many went with it.
    pub credentials: usize,
}

/// Sets where machines find the controller. The reply is the addresses that then hold.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Advertise {
    /// With none, every cloud that has no addresses of its own.
    pub cloud: Option<CloudName>,
    /// Each `host` or `host:port`. With none, the cloud goes back to the controller's.
    pub addresses: Vec<String>,
}

/// Lists the caller's own credentials.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListCredentials {
    pub cloud: Option<CloudName>,
    pub name: Option<CredentialName>,
    pub secrets: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct CredentialSummary {
    pub cloud: CloudName,
    pub name: CredentialName,
    pub auth_type: String,
    pub attributes: BTreeMap<String, Secret>,
    pub is_default: bool,
    pub models: Vec<ModelName>,
    /// The cloud's words, if it is turning a model away.
    pub rejection: Option<String>,
}

impl ListCredentials {
    pub fn wants(&self, cloud: &CloudName, name: &CredentialName) -> bool {
        self.cloud.as_ref().is_none_or(|it| it == cloud)
            && self.name.as_ref().is_none_or(|it| it == name)
    }

    /// The attributes to show. One that no manifest describes is taken for a secret.
    pub fn shown(&self, of: &Credential, manifest: Option<&Manifest>) -> BTreeMap<String, Secret> {
        let auth = manifest.and_then(|manifest| manifest.auth_type(&of.auth_type).ok());
        let is_plain = |name| auth.and_then(|auth| auth.attribute(name)).is_some_and(|a| !a.secret);
        let shown = of.attributes.iter().filter(|(name, _)| self.secrets || is_plain(name));
        shown.map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SaveCredentials {
    pub set: CredentialSet,
    /// Where to try one that no model uses.
    pub region: Option<String>,
    /// Whatever the cloud says of them.
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResetPreference {
    pub cloud: CloudName,
    pub what: Preferred,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveCredential {
    pub cloud: CloudName,
    pub name: CredentialName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetCredential {
    pub cloud: CloudName,
    pub name: CredentialName,
    /// Whatever the cloud says of it.
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowModelDefaults {
    /// With none, the controller's default cloud.
    pub cloud: Option<CloudName>,
    pub region: Option<String>,
}
