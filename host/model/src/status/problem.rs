//! Something that needs a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words;
use crate::wire::named;
use crate::{Timestamp, state::Entity, wire};

named! {
    /// Scripts depend on these, so none is ever renamed. `docs/troubleshooting.md` has each.
    Code {
        BadCredential = "bad-credential",
        CloudUnreachable = "cloud-unreachable",
        CloudError = "cloud-error",
        CloudRefused = "cloud-refused",
        PluginFault = "plugin-fault",
        PluginStopped = "plugin-stopped",
        NoCapacity = "no-capacity",
        Quota = "quota",
        DeploymentFailed = "deployment-failed",
        InstanceGone = "instance-gone",
        InstanceStopped = "instance-stopped",
        StillBooting = "still-booting",
        NoRoute = "no-route",
        ConnectionRefused = "connection-refused",
        ConnectionTimedOut = "connection-timed-out",
        ConnectionCutOff = "connection-cut-off",
        DnsFailed = "dns-failed",
        TlsFailed = "tls-failed",
        ClockSkew = "clock-skew",
        TokenRejected = "token-rejected",
        AgentNotFetched = "agent-not-fetched",
        AgentNotStarted = "agent-not-started",
        NoContact = "no-contact",
        AgentLost = "agent-lost",
        HostDown = "host-down",
        LxdFailed = "lxd-failed",
        DuplicateInstances = "duplicate-instances",
        UnknownInstances = "unknown-instances",
        Restored = "restored",
        UnknownUnits = "unknown-units",
        CharmAhead = "charm-ahead",
        AgentNotUpgraded = "agent-not-upgraded",
        HookFailed = "hook-failed",
        HookSlow = "hook-slow",
        UnitStalled = "unit-stalled",
        OfferUnreachable = "offer-unreachable",
        OfferRefused = "offer-refused",
        OfferGone = "offer-gone",
        RemovalBlocked = "removal-blocked",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Problem {
    pub code: Code,
    /// All of one kind. With none, the problem is the model's.
    pub entities: Vec<Entity>,
    pub cause: String,
    /// What was seen, a line each.
    pub evidence: Vec<String>,
    /// What to do about it.
    pub next: String,
    #[schemars(with = "wire::Time")]
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Whether it is an error, which `wait` does not wait out.
    pub fatal: bool,
}

impl Problem {
    /// Such as `machines 1, 3`.
    pub fn subject(&self) -> String {
        words::subject(&self.entities)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Retry {
    /// How many tries in a row have failed.
    pub failures: u32,
    /// None when there will be no more without a command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<wire::Time>")]
    pub next: Option<Timestamp>,
}

impl Retry {
    /// Such as `failed 4 times, next try in 40s`.
    pub(super) fn describe(self, now: Timestamp) -> String {
        let failed = match self.failures {
            ..=1 => "failed once".into(),
            times => format!("failed {times} times"),
        };
        match self.next.map(|at| at.duration_since(now)) {
            None => format!("{failed}, and is not retried"),
            Some(wait) if wait.as_secs() < 1 => format!("{failed}, trying again now"),
            Some(wait) => format!("{failed}, next try in {}", words::span(wait)),
        }
    }

    /// The most failures, and the soonest try, of the two.
    pub(super) fn merge(self, other: Self) -> Self {
        let next = self.next.into_iter().chain(other.next).min();
        Self { failures: self.failures.max(other.failures), next }
    }
}
