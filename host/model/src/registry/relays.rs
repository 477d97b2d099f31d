//! Relays: the hosts that a controller dials, so that a cloud's machines need not dial it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Registry;
use crate::{
    CloudName, MachineId, ModelName, ModelUuid, Refusal, Secret, Timestamp, address, boot::HostKey,
    state::SshHost, wire,
};

/// Each takes room in a machine's user-data.
const MAX_ADDRESSES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Relay {
    pub site: RelaySite,
    pub port: u16,
    pub keys: RelayKeys,
    /// For machines and the controller alike. There are none until it is installed.
    pub addresses: Vec<String>,
    /// When it got them. A machine that was started earlier was not told of them.
    #[schemars(with = "wire::Time")]
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum RelaySite {
    /// A host that existed already.
    Host(SshHost),
    /// The first machine of a model that was made for it, and that takes the relay along if it goes.
    Machine { model: ModelUuid, host_key: HostKey },
    /// It went to this controller with a model, and serves both. Only that one can uninstall it.
    Borrowed(crate::ControllerName),
}

/// One end's keys for the TLS between a controller and its relay, in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RelayKeys {
    /// It signed the certificates of the two ends, and then its key was thrown away.
    pub authority: String,
    pub certificate: String,
    pub key: Secret,
}

impl Relay {
    /// Which machine of its model a relay runs on.
    pub const MACHINE: MachineId = MachineId::new(0);

    pub fn model(&self) -> Option<ModelUuid> {
        match self.site {
            RelaySite::Host(_) | RelaySite::Borrowed(_) => None,
            RelaySite::Machine { model, .. } => Some(model),
        }
    }

    pub fn model_name(cloud: &CloudName) -> Result<ModelName, Refusal> {
        let plain = cloud.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        format!("relay-{}", plain.to_ascii_lowercase()).parse()
    }
}

impl Registry {
    pub fn relay(&self, cloud: &CloudName) -> Result<&Relay, Refusal> {
        self.relays.get(cloud).ok_or_else(|| {
            Refusal::not_found(format!("a relay for cloud \"{cloud}\""))
                .hint("`coven relays` lists the relays")
        })
    }

    pub fn require_no_relay(&self, cloud: &CloudName) -> Result<(), Refusal> {
        match self.relays.contains(cloud) {
            true => Err(Refusal::conflict(format!("cloud \"{cloud}\" has a relay"))
                .hint(format!("remove that first, with `coven remove-relay {cloud}`"))),
            false => Ok(()),
        }
    }

    pub fn add_relay(&mut self, cloud: CloudName, relay: Relay) -> Result<(), Refusal> {
        self.cloud(&cloud)?;
        self.require_no_relay(&cloud)?;
        if relay.port == 0 {
            return Err(Refusal::invalid("a relay's port must be from 1 to 65535"));
        }
        self.relays.insert(cloud, relay);
        Ok(())
    }

    /// Says where a relay is, now that it is installed, or with no address stops its use.
    pub fn locate_relay(
        &mut self,
        cloud: &CloudName,
        given: &[String],
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if given.len() > MAX_ADDRESSES {
            return Err(Refusal::invalid(format!("a relay may have {MAX_ADDRESSES} addresses")));
        }
        let relay = self.relay(cloud)?.clone();
        let addresses = given.iter().map(|text| address::parse(text, relay.port));
        let addresses = addresses.collect::<Result<_, _>>()?;
        self.relays.insert(cloud.clone(), Relay { addresses, since: now, ..relay });
        Ok(())
    }

    /// Drops a model's claim, and the relay that ran in it.
    pub fn drop_claim(&mut self, model: ModelUuid) {
        self.models.remove(&model);
        self.relays.retain(|_, relay| relay.model() != Some(model));
    }

    /// A relay's machine is given its SSH host key, so that the first login can trust it.
    pub(super) fn host_key_for(&self, of: ModelUuid, machine: MachineId) -> Option<HostKey> {
        self.relays.values().find_map(|relay| match &relay.site {
            RelaySite::Machine { model, host_key } if *model == of && machine == Relay::MACHINE => {
                Some(host_key.clone())
            }
            _ => None,
        })
    }
}
