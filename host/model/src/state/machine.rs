//! Machines, and the attempts to start them.

use std::{collections::BTreeSet, net::IpAddr};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Life;
use crate::{
    Arch, Base, Digest, InstanceId, MachineId, Secret, Timestamp, UnitName,
    constraints::Constraints,
    provider::{CloudError, Hardware, Instance, Spec},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Machine {
    pub life: Life,
    pub created: Timestamp,
    pub origin: Origin,
    pub base: Base,
    /// What the operator is upgrading it to.
    pub next_base: Option<Base>,
    pub constraints: Constraints,
    /// For the plugin to read, such as `subnet=s` or a host name.
    pub placement: Option<String>,
    /// The zone that the operator placed it in.
    pub zone: Option<String>,
    pub units: BTreeSet<UnitName>,
    /// Units removed by force, which its agent has yet to delete.
    pub evicted: BTreeSet<UnitName>,
    pub attempt: Option<Attempt>,
    /// Why it has not started, so far.
    pub setback: Option<Setback>,
    /// As the cloud last listed it.
    pub instance: Option<Instance>,
    /// When the cloud first listed it as running.
    pub running_since: Option<Timestamp>,
    pub agent: Option<Joined>,
}

impl Machine {
    pub fn facts(&self) -> Option<&Facts> {
        self.agent.as_ref().map(|agent| &agent.facts)
    }

    /// What its agent found or, until one has joined, what was asked for.
    pub(crate) fn arch(&self) -> Option<Arch> {
        self.facts().map_or(self.constraints.hardware(), |facts| facts.hardware).arch
    }

    /// Where other machines of the model reach it. It comes from the agent alone, so that it
    /// does not change under a charm when the cloud's listing catches up.
    pub fn private_address(&self) -> Option<IpAddr> {
        self.facts().map(|facts| facts.address)
    }

    /// Where an operator best reaches it.
    pub fn public_address(&self) -> Option<IpAddr> {
        let listed = || self.instance.iter().flat_map(|instance| &instance.addresses);
        let public = listed().filter(|address| address.public).min_by_key(|a| a.ip.is_ipv6());
        public.map(|a| a.ip).or(self.private_address()).or_else(|| listed().next().map(|a| a.ip))
    }

    /// The zone that it is in, or is being started in.
    pub fn actual_zone(&self) -> Option<&str> {
        let listed = self.instance.as_ref().and_then(|instance| instance.zone.as_deref());
        listed.or_else(|| self.attempt.as_ref()?.spec.zone.as_deref())
    }

    /// The instance of its present attempt, once the plugin has finished starting it.
    pub(crate) fn started_instance(&self) -> Option<&InstanceId> {
        self.attempt.as_ref()?.started.as_ref()
    }

    /// The token that an agent may join with.
    pub fn join_token(&self) -> Option<&Secret> {
        match &self.origin {
            Origin::Cloud => self.attempt.as_ref().map(|attempt| &attempt.token),
            Origin::Manual { token, .. } => Some(token),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// A plugin starts and stops it: on the model's cloud or, for a container, on its host.
    Cloud,
    /// It existed already, and was enrolled over SSH.
    Manual { host: SshHost, token: Secret },
}

/// Written `[user@]host[:port]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SshHost {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

/// One try at starting a machine. It is stored before the cloud hears of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Attempt {
    pub spec: Spec,
    pub token: Secret,
    pub began: Timestamp,
    /// The plugin's notes from its last step.
    pub memo: Vec<u8>,
    /// What the plugin said that it is doing.
    pub message: String,
    /// Set once the plugin has finished starting it.
    pub started: Option<InstanceId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Setback {
    pub error: CloudError,
    /// How many tries in a row have failed.
    pub count: u32,
    pub since: Timestamp,
    /// With none, it waits for `retry-provisioning`.
    pub retry_at: Option<Timestamp>,
    /// The zones that had no room in this round of tries.
    pub full_zones: BTreeSet<String>,
    /// Whether any round has found every zone full.
    pub all_were_full: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abandoned {
    pub machine: MachineId,
    /// Whether the cloud has confirmed that nothing of it is left.
    pub stopped: bool,
}

/// The agent that a machine belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Joined {
    /// Of its TLS certificate.
    pub key: Digest,
    pub at: Timestamp,
    pub facts: Facts,
}

/// What an agent knows of its own machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Facts {
    pub hostname: String,
    pub agent_version: String,
    /// Its main address.
    pub address: IpAddr,
    pub interfaces: Vec<Interface>,
    pub hardware: Hardware,
    /// Its public SSH host keys, as in a `known_hosts` file.
    pub host_keys: Vec<String>,
}

impl Facts {
    pub fn has_address(&self, ip: IpAddr) -> bool {
        self.address == ip
            || self.interfaces.iter().flat_map(|nic| &nic.addresses).any(|net| net.addr() == ip)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Interface {
    pub name: String,
    pub mac: String,
    /// Each address with the length of its network's prefix.
    pub addresses: Vec<IpNet>,
}
