//! Calls about relays.

use coven_model::{
    CloudName, CredentialName, MachineId, ModelName, ModelUuid, Timestamp, boot::HostKey,
    config::Settings, constraints::Constraints, provider::Address, registry::RelayKeys,
    state::SshHost, wire,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { Call:
    "add-relay" AddRelay => ();
    "locate-relay" LocateRelay => ();
    "list-relays" ListRelays => Vec<RelaySummary>;
    "list-stranded" ListStranded => Vec<Stranded>;
    "remove-relay" RemoveRelay => RelayRemoved;
}

/// Records a relay, and starts its machine if it needs one. The caller then installs it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddRelay {
    pub cloud: CloudName,
    pub port: u16,
    /// The controller's.
    pub keys: RelayKeys,
    pub on: RelayHost,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RelayHost {
    Existing(SshHost),
    New(Box<RelayMachine>),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RelayMachine {
    pub region: Option<String>,
    pub credential: Option<CredentialName>,
    pub config: Settings,
    pub constraints: Constraints,
    pub host_key: HostKey,
    /// The public key that the caller will log in with.
    pub ssh_key: String,
}

/// Has the controller dial an installed relay, and tell the cloud's machines of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocateRelay {
    pub cloud: CloudName,
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRelays {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct RelaySummary {
    pub cloud: CloudName,
    pub addresses: Vec<String>,
    pub connected: bool,
    /// When it connected, or stopped being connected.
    #[schemars(with = "wire::Time")]
    pub since: Timestamp,
    /// Why it is not connected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<String>,
    /// How many machines' agents are connected through it.
    pub machines: usize,
    /// The host that it was installed on, if that existed already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<SshHost>,
    /// The model that was made for it, if not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<RelayModel>,
    /// The other controller that it belongs to, since a migration.
    pub borrowed_from: Option<coven_model::ControllerName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct RelayModel {
    pub uuid: ModelUuid,
    pub name: ModelName,
    /// Those of the relay's machine, while the cloud has it running.
    pub machine_addresses: Vec<Address>,
}

/// Finds the machines of a cloud that have an instance or a host, and no connected agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListStranded {
    pub cloud: CloudName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stranded {
    pub model: ModelName,
    pub machine: MachineId,
    /// None while it has no address.
    pub host: Option<SshHost>,
    /// Whether it ever had an agent.
    pub joined: bool,
}

/// Has a relay uninstall itself, or begins to destroy the model that was made for it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveRelay {
    pub cloud: CloudName,
    /// Forgets one that does not answer, and destroys whatever else is in its model.
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RelayRemoved {
    Wholly,
    /// It is gone once this model is.
    WithModel(ModelUuid),
    /// It may still be installed on this host.
    Forgotten(SshHost),
    /// It goes on serving the controller that it belongs to.
    LeftTo(coven_model::ControllerName),
}
