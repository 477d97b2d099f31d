//! Calls for reaching machines over SSH, and for the agents that go on them.

pub use coven_model::ssh::{LoginDetails, Target};
use coven_model::{Arch, Base, Digest, MachineId, Secret, state::SshHost};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { Call:
    "set-agent" SetAgent => Vec<Arch>;
}

super::calls! { ModelCall:
    "enrol-machine" EnrolMachine => Enrolled;
    "show-login" ShowLogin => LoginDetails;
}

/// Makes an uploaded blob the agent for new machines. The reply lists every architecture with one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetAgent {
    pub arch: Arch,
    pub blob: Digest,
}

/// Adds a machine for a host that exists. The caller then runs the reply's script on it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnrolMachine {
    pub host: SshHost,
    pub base: Base,
    pub arch: Arch,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Enrolled {
    pub machine: MachineId,
    pub script: Secret,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowLogin {
    pub target: Target,
}
