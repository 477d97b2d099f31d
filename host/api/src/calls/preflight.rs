//! Calls that find out whether a cloud will work, before anything is deployed on it.

use coven_model::{
    CloudName, CredentialName, ModelName, ModelUuid, SignedDuration, config::Settings,
    constraints::Constraints, preflight::Check, wire,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { Call:
    "show-preflight" ShowPreflight => Preflight;
    "start-probe" StartProbe => ProbeModel;
    "show-probe" ShowProbe => ProbeProgress;
}

/// Where a model would go, and with what.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prospect {
    pub cloud: CloudName,
    pub region: Option<String>,
    pub credential: Option<CredentialName>,
    pub config: Settings,
}

/// Runs the checks that cost nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowPreflight {
    pub of: Prospect,
    /// Whether to stop after two seconds.
    pub quick: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Preflight {
    pub cloud: CloudName,
    pub region: Option<String>,
    pub checks: Vec<Check>,
}

/// Boots one instance. The controller removes it, whether or not anyone asks again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartProbe {
    pub of: Prospect,
    pub constraints: Constraints,
    #[schemars(with = "wire::Duration")]
    pub timeout: SignedDuration,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProbeModel {
    pub uuid: ModelUuid,
    pub name: ModelName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowProbe {
    pub model: ModelUuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProbeProgress {
    /// Whether the cloud has its instance running.
    pub running: bool,
    pub outcome: Option<Check>,
    /// Whether nothing of it is left on the cloud.
    pub removed: bool,
}
