//! Calls that replace the programs of a controller, its relays and its models' agents.

pub use coven_model::upgrade::UpgradeModel;
use coven_model::{
    Arch, CloudName, Digest,
    upgrade::{Agents, Version},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { Call:
    "show-program" ShowProgram => Program;
    "upgrade-controller" UpgradeController => Version;
    "upgrade-agents" UpgradeAgents => Vec<RelayUpgrade>;
}

super::calls! { ModelCall:
    "upgrade-model" UpgradeModel => AgentsDue;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowProgram {}

/// What a controller is running.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    pub version: Version,
    pub digest: Digest,
    pub arch: Arch,
    /// Whether it is about to try another.
    pub upgrading: bool,
    /// Why the last one that it tried did not come up.
    pub failure: Option<String>,
}

/// Checks an uploaded `coven`, and gives its version. The controller then restarts as that.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct UpgradeController {
    pub program: Digest,
    /// That of the agents which come with it, if it is known.
    pub version: Option<Version>,
    pub force: bool,
    pub dry_run: bool,
}

/// Makes uploaded agents those of new models, and of the relays.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpgradeAgents {
    pub agents: Agents,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RelayUpgrade {
    pub cloud: CloudName,
    /// False too if it had the right program already.
    pub replaced: bool,
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentsDue {
    /// How many have yet to replace themselves.
    pub due: usize,
}
