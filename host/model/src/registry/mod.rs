//! The records that belong to the controller as a whole: users, plugins, clouds, credentials, and
//! each model's claim on them.

mod cautions;
mod charms;
mod clouds;
mod credentials;
mod defaults;
mod grants;
mod models;
mod plugins;
mod relays;
mod trust;
mod uploads;
mod users;
#[cfg(test)]
mod users_tests;
mod vouching;

use std::fmt;

pub use charms::Imported;
pub use credentials::{Candidate, CredentialSet, Preference, Preferred};
pub use defaults::{Layers, RegionValue, SetModelDefaults};
pub use grants::AccessChange;
pub use models::{Claim, NewModel};
pub use plugins::{Release, Standing};
pub use relays::{Relay, RelayKeys, RelaySite};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use trust::{Fingerprint, Policy, Trust};
pub use users::{INVITATION_LIFE, PasswordHash, Session, User, wrong_login};

use crate::{
    AppName, Arch, CloudName, CloudType, ControllerName, ControllerUuid, CredentialName, Digest,
    ModelUuid, Refusal, Secret, Timestamp, UserName,
    access::CloudAccess,
    cloud::{Cloud, Credential},
    cluster::{Node, NodeId},
    config::Settings,
    preflight::probe::Probe,
    receipts::Receipts,
    records::{One, Table, records},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ControllerInfo {
    pub uuid: ControllerUuid,
    pub name: ControllerName,
    /// Where a model goes when no cloud is named: the cloud that was bootstrapped.
    pub default_cloud: CloudName,
    pub default_region: Option<String>,
    /// Every `host:port` that machines are told to try.
    pub addresses: Vec<String>,
    /// In PEM.
    pub ca_certificate: String,
    pub ca_key: Secret,
    /// Defaults for the config of every new model.
    pub model_defaults: Settings,
    /// The public keys that every new model starts with.
    pub ssh_keys: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct CredentialId {
    pub cloud: CloudName,
    pub owner: UserName,
    pub name: CredentialName,
}

impl fmt::Display for CredentialId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "credential \"{}\" for cloud \"{}\"", self.name, self.cloud)
    }
}

records! {
    pub struct Registry {
        pub info: One<ControllerInfo>,
        pub users: Table<UserName, User>,
        /// Their names are not given out again, so no grant that outlives a user finds another.
        pub former_users: Table<UserName, ()>,
        pub sessions: Table<Digest, Session>,
        pub cloud_grants: Table<(CloudName, UserName), CloudAccess>,
        pub clouds: Table<CloudName, Cloud>,
        pub credentials: Table<CredentialId, Credential>,
        pub enrolling: Table<CredentialId, Candidate>,
        pub preferences: Table<(CloudName, UserName), Preference>,
        /// Model defaults for a cloud or a region, which outlast an update of its definition.
        pub defaults: Table<(CloudName, Option<String>), Settings>,
        /// For the clouds whose machines know the controller by other addresses than its own.
        pub advertised: Table<CloudName, Vec<String>>,
        pub relays: Table<CloudName, Relay>,
        pub probes: Table<ModelUuid, Probe>,
        pub models: Table<ModelUuid, Claim>,
        pub migrations: Table<ModelUuid, crate::migration::Migration>,
        pub arrivals: Table<Digest, crate::migration::Arrival>,
        /// The blob of the agent for each architecture.
        pub agents: Table<Arch, Digest>,
        pub restore: One<Option<crate::restore::Restore>>,
        pub trust: One<Trust>,
        /// The releases that were added for each type of cloud. The last is in use.
        pub plugins: Table<CloudType, Vec<Release>>,
        /// What was imported, to be deployed by name.
        pub charms: Table<AppName, Imported>,
        /// What each user but a superuser has lately uploaded, or had fetched from a store.
        pub uploads: Table<(UserName, Digest), Timestamp>,
        /// Empty unless the records are in etcd.
        pub nodes: Table<NodeId, Node>,
        pub next_node: One<NodeId>,
        pub receipts: Receipts,
    }
}

impl Registry {
    pub fn new(info: ControllerInfo) -> Self {
        Self {
            revision: One::default(),
            info: One::new(info),
            users: Table::default(),
            former_users: Table::default(),
            sessions: Table::default(),
            cloud_grants: Table::default(),
            clouds: Table::default(),
            credentials: Table::default(),
            enrolling: Table::default(),
            preferences: Table::default(),
            defaults: Table::default(),
            advertised: Table::default(),
            relays: Table::default(),
            probes: Table::default(),
            models: Table::default(),
            migrations: Table::default(),
            arrivals: Table::default(),
            agents: Table::default(),
            restore: One::default(),
            trust: One::default(),
            plugins: Table::default(),
            charms: Table::default(),
            uploads: Table::default(),
            nodes: Table::default(),
            next_node: One::default(),
            receipts: Receipts::default(),
        }
    }

    pub fn cloud(&self, name: &CloudName) -> Result<&Cloud, Refusal> {
        self.clouds.get(name).ok_or_else(|| {
            Refusal::not_found(format!("cloud \"{name}\""))
                .hint(
                    "`coven clouds` lists the controller's clouds, and `coven add-cloud` adds one",
                )
                .suggest(name.as_str(), self.clouds.keys())
        })
    }

    pub fn credential(&self, id: &CredentialId) -> Result<&Credential, Refusal> {
        self.credentials.get(id).ok_or_else(|| {
            Refusal::not_found(id).hint(format!("add it with `coven add-credential {}`", id.cloud))
        })
    }

    /// Where the machines of a cloud are told to find the controller. Its relay comes first,
    /// since first boot tries them in turn.
    pub fn addresses_for(&self, cloud: &CloudName) -> Vec<String> {
        let relay = self.relays.get(cloud).into_iter().flat_map(|relay| &relay.addresses);
        relay.chain(self.advertised_to(cloud)).cloned().collect()
    }
}
