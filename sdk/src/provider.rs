use std::ops::RangeInclusive;

use crate::{Attributes, Fleet, Memo, Owner, Progress, Result, Spec, Started, Target, Zone};

/// What every plugin does. Any call may be repeated, and calls for different machines run at once.
pub trait Provider: Sized {
    /// Runs before every call.
    fn new(target: Target) -> Result<Self>;

    /// Proves the endpoint and the credential cheaply, and changes nothing.
    fn check(&self) -> Result<()>;

    /// The region's zones. A cloud without zones returns none.
    fn zones(&self) -> Result<Vec<Zone>>;

    /// Takes one step toward an instance that bears [`Target::marks`].
    /// Repeating it with the same [`Spec::key`] should make nothing new.
    fn start(&self, spec: &Spec, memo: &Memo) -> Result<Started>;

    /// Every instance with the target model's mark, or its controller's. All or an error.
    fn instances(&self, of: Owner) -> Result<Vec<Fleet>>;

    /// Removes all that was made for these keys, finished or not, except the instances whose ids
    /// are in `keep`. Succeeds when there is nothing.
    fn stop(&self, keys: &[String], keep: &[String]) -> Result<Progress>;

    /// The tail of whatever the cloud knows about a boot: console, cloud-init log or events.
    fn boot_log(&self, id: &str) -> Result<String>;

    /// Marks the model's resources as this controller's, after a migration.
    fn adopt(&self) -> Result<Progress>;

    /// Removes what the model still has besides instances, such as security groups.
    fn clean_up(&self) -> Result<Progress> {
        Ok(Progress::Done)
    }
}

/// The firewall group that all of a model's instances are in.
pub const MODEL_GROUP: &str = "model";

/// Lets traffic in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rule {
    /// `tcp`, `udp` or `icmp`, whose ports are 0.
    pub protocol: String,
    /// The first port.
    pub from_port: u16,
    /// The last port.
    pub to_port: u16,
    /// CIDRs.
    pub sources: Vec<String>,
}

impl Rule {
    /// A rule as the controller would pass it, for a test.
    pub fn new(protocol: &str, ports: RangeInclusive<u16>, sources: &[&str]) -> Self {
        let (from_port, to_port) = ports.into_inner();
        let sources = sources.iter().map(|&source| source.to_owned()).collect();
        Self { protocol: protocol.to_owned(), from_port, to_port, sources }
    }
}

/// For a cloud that filters traffic. Name it in [`export!`](crate::export).
pub trait Firewall: Provider {
    /// Makes a group hold exactly these rules and instances; with neither, it is removed.
    ///
    /// [`MODEL_GROUP`] admits its own members, and instances are in it from their start, so its
    /// `ids` are empty. Each exposed application has one more.
    fn set_ingress(&self, group: &str, ids: &[String], rules: &[Rule]) -> Result<Progress>;
}

/// How to reach the cloud from now on. The host adds the key, which the plugin never sees.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// The URL of the cloud's API.
    pub endpoint: String,
    /// One of the manifest's kinds of credential.
    pub auth_type: String,
    /// The rest of that credential, such as the server's certificate.
    pub credential: Attributes,
}

impl Access {
    /// Access at `endpoint`, with a credential of the kind `auth_type`.
    pub fn new(
        endpoint: impl Into<String>,
        auth_type: impl Into<String>,
        credential: Attributes,
    ) -> Self {
        Self { endpoint: endpoint.into(), auth_type: auth_type.into(), credential }
    }
}

/// For a cloud that trusts clients by their TLS certificate. Name it in [`export!`](crate::export).
pub trait Enrolment: Provider {
    /// Has the cloud trust a certificate (PEM), on the strength of the target's credential.
    /// With `remote`, the endpoint returned must be one that the cloud's own machines can reach.
    fn enrol(&self, certificate: &str, remote: bool) -> Result<Access>;

    /// Ends that trust. Succeeds when there is none.
    fn withdraw(&self, certificate: &str) -> Result<()>;
}
