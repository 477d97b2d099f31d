//! What is wrong with one entity, before like findings are grouped.

use std::collections::BTreeMap;

use super::{Code, Retry, containers::HostTrouble, offers::OfferTrouble, upkeep::Upkeep};
use crate::{AppName, Timestamp, boot::Verdict, provider::ErrorKind, state::Entity};

#[derive(Clone, Debug)]
pub struct Finding {
    /// None for the model as a whole.
    pub entity: Option<Entity>,
    pub cause: Cause,
    pub since: Timestamp,
    pub evidence: Vec<String>,
    pub retry: Option<Retry>,
    /// The plugin's own advice.
    pub hint: Option<String>,
}

impl Finding {
    pub fn new(entity: Option<Entity>, cause: Cause, since: Timestamp) -> Self {
        Self { entity, cause, since, evidence: Vec::new(), retry: None, hint: None }
    }

    pub fn seen(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }
}

/// Findings with equal causes make one problem, and problems are shown in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// Calls to the cloud fail.
    Cloud {
        kind: ErrorKind,
        gave_up: bool,
    },
    DeploymentFailed,
    InstanceGone,
    /// The cloud does not list the instance, and yet its agent is connected.
    Unlisted,
    InstanceStopped,
    /// The cloud has yet to call the instance running.
    SlowToStart,
    /// First boot got this from each address that it tried.
    CutOff(BTreeMap<String, Verdict>),
    /// First boot began, and has not said that it failed.
    SlowToFetch,
    AgentNotFetched,
    AgentNotStarted,
    /// The agent is overdue, and nothing says why.
    NoContact,
    AgentLost,
    OnHost(HostTrouble),
    Duplicates,
    UnknownInstances,
    Upkeep(Upkeep),
    HookFailed {
        app: AppName,
        hook: String,
    },
    HookSlow {
        app: AppName,
        hook: String,
    },
    UnitStalled,
    StorageFailed,
    Offer(OfferTrouble),
    RemovalBlocked(Removal),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Removal {
    Unit,
    /// By its endpoints, as `remove-relation` takes them.
    Relation(String),
    /// An enrolled machine, whose agent must uninstall itself.
    Agent,
    /// A machine that the cloud must delete.
    Instance,
}

impl Cause {
    pub fn code(&self) -> Code {
        match self {
            Self::Cloud { kind, .. } => match kind {
                ErrorKind::Unauthorized => Code::BadCredential,
                ErrorKind::NoCapacity => Code::NoCapacity,
                ErrorKind::Quota => Code::Quota,
                ErrorKind::Unreachable => Code::CloudUnreachable,
                ErrorKind::Transient => Code::CloudError,
                ErrorKind::Stopped => Code::PluginStopped,
                ErrorKind::Faulty => Code::PluginFault,
                ErrorKind::Invalid | ErrorKind::Denied | ErrorKind::Unsupported => {
                    Code::CloudRefused
                }
            },
            Self::DeploymentFailed => Code::DeploymentFailed,
            Self::InstanceGone | Self::Unlisted => Code::InstanceGone,
            Self::InstanceStopped => Code::InstanceStopped,
            Self::SlowToStart | Self::SlowToFetch => Code::StillBooting,
            Self::CutOff(verdicts) => match nearest_miss(verdicts).map(|(_, verdict)| verdict) {
                Some(Verdict::NoRoute) => Code::NoRoute,
                Some(Verdict::Refused) => Code::ConnectionRefused,
                Some(Verdict::TimedOut) => Code::ConnectionTimedOut,
                Some(Verdict::CutOff) => Code::ConnectionCutOff,
                Some(Verdict::Dns) => Code::DnsFailed,
                Some(Verdict::Tls) => Code::TlsFailed,
                Some(Verdict::Clock) => Code::ClockSkew,
                Some(Verdict::Rejected(_)) => Code::TokenRejected,
                Some(Verdict::Reached) | None => Code::NoContact,
            },
            Self::AgentNotFetched => Code::AgentNotFetched,
            Self::AgentNotStarted => Code::AgentNotStarted,
            Self::NoContact => Code::NoContact,
            Self::AgentLost => Code::AgentLost,
            Self::OnHost(trouble) => trouble.code(),
            Self::Duplicates => Code::DuplicateInstances,
            Self::UnknownInstances => Code::UnknownInstances,
            Self::Upkeep(upkeep) => upkeep.code(),
            Self::HookFailed { .. } => Code::HookFailed,
            Self::HookSlow { .. } => Code::HookSlow,
            Self::UnitStalled | Self::StorageFailed => Code::UnitStalled,
            Self::Offer(trouble) => trouble.code(),
            Self::RemovalBlocked(_) => Code::RemovalBlocked,
        }
    }

    pub fn is_fatal(&self) -> bool {
        match self {
            Self::Cloud { gave_up, .. } => *gave_up,
            Self::OnHost(trouble) => trouble.is_fatal(),
            Self::Upkeep(upkeep) => upkeep.is_fatal(),
            Self::DeploymentFailed
            | Self::InstanceGone
            | Self::HookFailed { .. }
            | Self::Offer(OfferTrouble::Refused(_)) => true,
            _ => false,
        }
    }

    /// A few words, for a table's cell.
    pub fn brief(&self) -> &'static str {
        match self.code() {
            Code::BadCredential => "the cloud rejects the credential",
            Code::CloudUnreachable => "cannot reach the cloud",
            Code::CloudError => "the cloud keeps failing",
            Code::CloudRefused => "the cloud refuses the request",
            Code::PluginFault => "the cloud's plugin fails",
            Code::PluginStopped => "the cloud's plugin is stopped",
            Code::NoCapacity => "no capacity",
            Code::Quota => "over quota",
            Code::DeploymentFailed => "deployment failed",
            Code::InstanceGone if *self == Self::Unlisted => "the cloud does not list its instance",
            Code::InstanceGone => "its instance is gone",
            Code::InstanceStopped => "its instance is stopped",
            Code::StillBooting => "still booting",
            Code::NoRoute
            | Code::ConnectionRefused
            | Code::ConnectionTimedOut
            | Code::ConnectionCutOff
            | Code::DnsFailed
            | Code::TlsFailed => "cannot reach the controller",
            Code::ClockSkew => "its clock is wrong",
            Code::TokenRejected => "the controller turns it away",
            Code::AgentNotFetched => "cannot fetch its agent",
            Code::AgentNotStarted => "its agent does not start",
            Code::NoContact => "its agent has never connected",
            Code::AgentLost => "agent lost",
            Code::HostDown => "its host is not up",
            Code::LxdFailed => "LXD fails",
            Code::DuplicateInstances => "it has more than one instance",
            Code::UnknownInstances => "unknown instances",
            Code::Restored => "the controller is not active",
            Code::UnknownUnits => "unknown units",
            Code::CharmAhead => "its charm is later than the controller's",
            Code::AgentNotUpgraded => "cannot upgrade its agent",
            Code::HookFailed => "a hook failed",
            Code::HookSlow => "a hook is taking very long",
            Code::UnitStalled if *self == Self::StorageFailed => "its storage fails",
            Code::UnitStalled => "its agent cannot go on",
            Code::OfferUnreachable => "no contact with the offer",
            Code::OfferRefused => "the offer refuses a relation",
            Code::OfferGone => "the offer has been removed",
            Code::RemovalBlocked => "its removal is blocked",
        }
    }
}

/// The address that came closest to working, which is the one worth mending. A machine that
/// dials a loopback address has only tried itself.
pub fn nearest_miss(verdicts: &BTreeMap<String, Verdict>) -> Option<(&str, Verdict)> {
    let distance = |verdict| match verdict {
        Verdict::Reached => 0,
        Verdict::Rejected(_) => 1,
        Verdict::Clock => 2,
        Verdict::Tls => 3,
        Verdict::CutOff => 4,
        Verdict::Refused => 5,
        Verdict::TimedOut => 6,
        Verdict::NoRoute => 7,
        Verdict::Dns => 8,
    };
    let tried = verdicts.iter().map(|(address, verdict)| (address.as_str(), *verdict));
    tried.min_by_key(|(address, verdict)| (is_loopback(address), distance(*verdict)))
}

pub fn is_loopback(address: &str) -> bool {
    address.starts_with("localhost:")
        || address.parse::<std::net::SocketAddr>().is_ok_and(|socket| socket.ip().is_loopback())
}
