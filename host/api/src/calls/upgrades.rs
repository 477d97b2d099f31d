//! Calls that replace the programs of a controller, its relays and its models' agents.

pub use coven_model::upgrade::UpgradeModel;
use coven_model::{
    Arch, CloudName, Digest,
    upgrade::{Agents, Version},
};
use serde::{Deserialize, Serialize};

super::calls! { Call:
    "show-program" ShowProgram => Program;
    "upgrade-controller" UpgradeController => Version;
    "upgrade-agents" UpgradeAgents => Vec<(CloudName, Result<bool, String>)>;
}

super::calls! { ModelCall:
    "upgrade-model" UpgradeModel => usize;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShowProgram {}

/// What a controller is running.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct UpgradeController {
    pub program: Digest,
    /// That of the agents which come with it, if it is known.
    pub version: Option<Version>,
    pub force: bool,
    pub dry_run: bool,
}

/// Makes uploaded agents those of new models, and of the relays. The reply says for each relay
/// whether it was replaced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UpgradeAgents {
    pub agents: Agents,
}
