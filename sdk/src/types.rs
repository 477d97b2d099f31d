use std::net::IpAddr;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Attributes, Error, Hardware, Result, mark};

/// The one cloud region and model that a call acts on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// The value of [`mark::CONTROLLER`].
    pub controller_uuid: String,
    /// The value of [`mark::MODEL`].
    pub model_uuid: String,
    /// The URL of the cloud's API in this region.
    pub endpoint: String,
    /// The region's name, if the cloud has regions.
    pub region: Option<String>,
    /// The model config keys that the manifest declares.
    pub config: Attributes,
    /// Which of the manifest's kinds of credential is in use.
    pub auth_type: String,
    /// Only the attributes that the manifest does not mark secret.
    pub credential: Attributes,
    /// Later additions to the contract.
    pub extra: Attributes,
}

impl Target {
    /// The three marks to put on whatever is made for the attempt `key`.
    pub fn marks<'a>(&'a self, key: &'a str) -> [(&'static str, &'a str); 3] {
        [
            (mark::CONTROLLER, &self.controller_uuid),
            (mark::MODEL, &self.model_uuid),
            (mark::KEY, key),
        ]
    }

    /// A name for one of the model's firewall groups that no other model's has.
    pub fn group_name(&self, group: &str) -> String {
        format!("coven-{}-{group}", self.model_uuid)
    }
}

/// No call waits for slow work: the controller shows the text and calls again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// Says what is being waited for.
    Working(String),
    /// Nothing is left to do.
    Done,
}

impl Progress {
    /// Where work on `total` things stands when a call has done at most `batch` of them.
    /// Long work goes in batches because the host limits a call's requests and its time.
    ///
    /// ```
    /// use coven_sdk::Progress;
    ///
    /// assert_eq!(Progress::after_batch("deleting", 50, 50), Progress::Done);
    /// let working = Progress::Working("deleting, 2 to go".into());
    /// assert_eq!(Progress::after_batch("deleting", 52, 50), working);
    /// ```
    pub fn after_batch(doing: &str, total: usize, batch: usize) -> Self {
        match total.saturating_sub(batch) {
            0 => Self::Done,
            left => Self::Working(format!("{doing}, {left} to go")),
        }
    }
}

/// A network in a zone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subnet {
    /// The cloud's name for it.
    pub id: String,
    /// Such as `10.0.0.0/24`.
    pub cidr: String,
}

impl Subnet {
    /// A subnet with this id and range.
    pub fn new(id: impl Into<String>, cidr: impl Into<String>) -> Self {
        Self { id: id.into(), cidr: cidr.into() }
    }
}

/// A part of a region that fails on its own. The controller spreads units over zones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Zone {
    /// The cloud's name for it.
    pub name: String,
    /// Whether it takes new instances now.
    pub available: bool,
    /// Empty if the cloud does not say.
    pub subnets: Vec<Subnet>,
    /// Later additions to the contract.
    pub extra: Attributes,
}

impl Zone {
    /// An available zone.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), available: true, ..Self::default() }
    }
}

/// From where an address can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// From outside the cloud.
    Public,
    /// From the cloud's other machines.
    CloudLocal,
}

/// One of an instance's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Address {
    pub ip: IpAddr,
    pub scope: Scope,
}

impl Address {
    /// An address that is reachable from outside the cloud.
    pub fn public(ip: IpAddr) -> Self {
        Self { ip, scope: Scope::Public }
    }

    /// An address that the cloud's other machines can reach.
    pub fn cloud_local(ip: IpAddr) -> Self {
        Self { ip, scope: Scope::CloudLocal }
    }

    /// Takes the scope from the address's range, for a cloud that does not say.
    pub fn by_range(ip: IpAddr) -> Self {
        let local = match ip {
            IpAddr::V4(ip) => {
                let carrier_nat = matches!(ip.octets(), [100, 64..=127, ..]);
                ip.is_private() || ip.is_loopback() || ip.is_link_local() || carrier_nat
            }
            IpAddr::V6(ip) => {
                ip.is_unique_local() || ip.is_loopback() || ip.is_unicast_link_local()
            }
        };
        if local { Self::cloud_local(ip) } else { Self::public(ip) }
    }
}

/// An instance's state, in the controller's terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// Being built or booted.
    Pending,
    /// Switched on.
    Running,
    /// Switched off, and able to start again.
    Stopped,
    /// It will never run. Say why in [`Instance::detail`].
    Failed,
    /// Being removed.
    Terminating,
    /// The cloud cannot tell, as when the instance's host is offline.
    #[default]
    Unknown,
}

/// The machine to start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spec {
    /// Names one attempt at a machine, in 16 lowercase hexadecimal digits.
    /// Repeating a start with it should make nothing new.
    pub key: String,
    /// Unique to the attempt, and ends in its key.
    pub hostname: String,
    /// Such as `ubuntu@24.04`. [`Base`](crate::Base) reads it.
    pub base: String,
    /// The `arch`, `cores`, `mem` and `root-disk` constraints.
    pub at_least: Hardware,
    /// The other constraints, by their CLI names: `instance-type`, `tags`, `image-id` and so on.
    pub constraints: Attributes,
    /// The zone that the controller chose.
    pub zone: Option<String>,
    /// The user's placement directive, such as a host name.
    pub placement: Option<String>,
    /// The firewall groups to start in, which [`set_ingress`](crate::Firewall::set_ingress) has
    /// made.
    pub groups: Vec<String>,
    /// Public keys that the user-data installs too, for a cloud that insists on having one.
    pub ssh_keys: Vec<String>,
    /// What cloud-init runs at first boot. It holds a token, so never log it.
    pub user_data: Vec<u8>,
    /// Later additions to the contract.
    pub extra: Attributes,
}

/// A machine as the cloud reports it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instance {
    /// The cloud's id for it.
    pub id: String,
    /// The [`Spec::key`] that it was started with.
    pub key: String,
    /// The name that the cloud shows, if that is not the id.
    pub name: Option<String>,
    /// What the controller acts on.
    pub state: State,
    /// The cloud's own word for the state, such as `Deployed`.
    pub status: String,
    /// The cloud's reason for a failure, or what it is doing now.
    pub detail: Option<String>,
    /// Empty until it has some.
    pub addresses: Vec<Address>,
    /// As much as the listing tells.
    pub hardware: Hardware,
    /// The zone that it is in.
    pub zone: Option<String>,
}

impl Instance {
    /// What every listing must tell. Set the other fields afterwards, as far as the cloud says.
    pub fn new(
        id: impl Into<String>,
        key: impl Into<String>,
        state: State,
        status: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), key: key.into(), state, status: status.into(), ..Self::default() }
    }
}

/// What one step of a start leaves for the next. The controller stores it durably.
///
/// Return your choices (image, type) in one before creating anything, so that a repeat sends the
/// same request.
///
/// ```
/// use coven_sdk::Memo;
///
/// assert_eq!(Memo::default().read::<String>()?, None);
/// assert_eq!(Memo::of(&"image-7")?.read::<String>()?.as_deref(), Some("image-7"));
/// # Ok::<(), coven_sdk::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(clippy::exhaustive_structs, reason = "the controller stores only bytes")]
pub struct Memo(pub Vec<u8>);

impl Memo {
    /// Holds `value` as JSON. A later version of the plugin may be the one that reads it.
    pub fn of(value: &impl Serialize) -> Result<Self> {
        serde_json::to_vec(value)
            .map(Self)
            .map_err(|error| Error::invalid(format!("cannot write the memo: {error}")))
    }

    /// What the last step left, or `None` at the first.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        // An earlier step may have made the instance, so this must not count as a definite refusal.
        serde_json::from_slice(&self.0).map(Some).map_err(|error| {
            Error::transient(format!("cannot read the memo of an earlier step: {error}"))
                .with_hint("if the plugin was just upgraded, go back with `coven plugin rollback`")
        })
    }
}

/// How far a start has got.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Started {
    /// The controller will call again.
    Working {
        /// Shown in status meanwhile.
        message: String,
        /// Passed to the next call.
        memo: Memo,
    },
    /// The cloud has the instance with this id, which need not be running yet.
    Done(String),
}

impl Started {
    /// Asks to be called again with `memo`.
    pub fn working(message: impl Into<String>, memo: &impl Serialize) -> Result<Self> {
        Ok(Self::Working { message: message.into(), memo: Memo::of(memo)? })
    }
}
