//! What can be said of a cloud before anything is deployed on it, and no more than that.

pub mod probe;
#[cfg(test)]
mod tests;

use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CloudName, CredentialName, Refusal,
    provider::{CloudError, ErrorKind},
    text,
};

/// From here on, a round trip is worth a warning.
pub const SLOW: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "CheckSubject")]
pub enum Subject {
    Endpoint,
    Credential,
    RoundTrip,
    Addresses,
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Ok,
    Unknown,
    Warning,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Check {
    pub check: Subject,
    pub verdict: Verdict,
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round_trip_ms: Option<u64>,
}

impl Check {
    fn new(check: Subject, verdict: Verdict, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self { check, verdict, detail, evidence: Vec::new(), next: None, round_trip_ms: None }
    }

    fn next(self, next: impl Into<Option<String>>) -> Self {
        Self { next: next.into(), ..self }
    }

    fn timed(self, round_trip: Duration) -> Self {
        Self { round_trip_ms: round_trip.as_millis().try_into().ok(), ..self }
    }
}

fn millis(span: Duration) -> String {
    match span.as_millis() {
        0 => "under 1 ms".into(),
        millis => format!("{millis} ms"),
    }
}

/// A URL or `host:port`, with what its host resolves to from the controller.
#[derive(Clone, Debug, Default)]
pub struct Resolved {
    pub text: String,
    pub ips: Vec<IpAddr>,
}

/// What the controller found out in the time that it had.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub cloud: CloudName,
    pub patience: Duration,
    /// None for a unix socket.
    pub endpoint: Option<Resolved>,
    /// How long each unsigned request took. The first includes connecting.
    pub round_trips: Vec<Duration>,
    pub unreachable: Option<CloudError>,
    /// The one that a model would use, none if the cloud asks for none, or why there is none.
    pub credential: Result<Option<CredentialName>, Refusal>,
    /// What the cloud said to it, if it answered in time.
    pub answer: Option<Result<(), CloudError>>,
    pub networks: Vec<IpNet>,
    /// Where the cloud's machines are told to find the controller.
    pub addresses: Vec<Resolved>,
}

/// From how far away an address can be dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Loopback,
    Private,
    Public,
}

fn reach(ip: &IpAddr) -> Reach {
    match ip.to_canonical() {
        ip if ip.is_loopback() => Reach::Loopback,
        IpAddr::V4(ip) => {
            // Carriers and overlay networks share 100.64.0.0/10.
            let shared = matches!(ip.octets(), [100, 64..=127, ..]);
            let private = ip.is_private() || ip.is_link_local() || shared;
            if private { Reach::Private } else { Reach::Public }
        }
        IpAddr::V6(ip) if ip.is_unique_local() || ip.is_unicast_link_local() => Reach::Private,
        IpAddr::V6(_) => Reach::Public,
    }
}

impl Evidence {
    pub fn checks(&self) -> Vec<Check> {
        vec![self.endpoint(), self.credential(), self.round_trip(), self.addresses()]
    }

    fn endpoint(&self) -> Check {
        let check = |verdict, detail: String| Check::new(Subject::Endpoint, verdict, detail);
        let name = self.endpoint.as_ref().map_or("the cloud's socket", |it| &it.text);
        let answered = !self.round_trips.is_empty() || self.answer == Some(Ok(()));
        let mend = format!("check the endpoint with `coven show-cloud {}`", self.cloud);
        match &self.unreachable {
            _ if answered => check(Verdict::Ok, format!("{name} answers")),
            Some(error) => check(Verdict::Failed, error.message.clone())
                .next(error.hint.clone().unwrap_or(mend)),
            None => {
                let silent = format!("{name} did not answer within {} s", self.patience.as_secs());
                match self.endpoint {
                    Some(_) => check(Verdict::Warning, silent).next(mend),
                    // A socket that is slow says only that this computer is busy.
                    None => check(Verdict::Unknown, silent),
                }
            }
        }
    }

    fn credential(&self) -> Check {
        let check = |verdict, detail: String| Check::new(Subject::Credential, verdict, detail);
        let name = match &self.credential {
            Ok(name) => name,
            Err(why) => return check(Verdict::Unknown, why.message.clone()).next(why.hint.clone()),
        };
        let what = match name {
            Some(name) => format!("credential \"{name}\""),
            None => "requests with no credential".into(),
        };
        match &self.answer {
            Some(Ok(())) => check(Verdict::Ok, format!("the cloud accepts {what}")),
            Some(Err(error)) if error.kind == ErrorKind::Unauthorized => {
                let cloud = &self.cloud;
                let next = match name {
                    Some(name) => format!("run `coven update-credential {cloud} {name}`"),
                    None => format!("run `coven add-credential {cloud}`"),
                };
                check(Verdict::Failed, format!("the cloud rejects {what}: {error}")).next(next)
            }
            Some(Err(error)) if self.unreachable.is_none() => {
                check(Verdict::Failed, format!("trying {what} failed: {error}"))
                    .next(error.hint.clone())
            }
            _ => check(Verdict::Unknown, format!("the cloud gave no answer to {what}")),
        }
    }

    fn round_trip(&self) -> Check {
        let check = |verdict, detail: String| Check::new(Subject::RoundTrip, verdict, detail);
        let Some(&best) = self.round_trips.iter().min() else {
            return check(Verdict::Unknown, "there was no answer to time".into());
        };
        let (cloud, took) = (&self.cloud, millis(best));
        let measured = format!("the round trip from the controller to cloud \"{cloud}\" is {took}");
        if best < SLOW || self.endpoint.is_none() {
            check(Verdict::Ok, measured).timed(best)
        } else if self.round_trips.len() == 1 {
            check(Verdict::Unknown, format!("only one answer came, after {took}"))
        } else {
            let next = format!(
                "expect slower hooks and downloads; `coven add-relay {cloud}` keeps charms nearer"
            );
            check(Verdict::Warning, measured).timed(best).next(next)
        }
    }

    fn addresses(&self) -> Check {
        let check = |verdict, detail: String| Check::new(Subject::Addresses, verdict, detail);
        let cloud = &self.cloud;
        for address in &self.addresses {
            let holds = |network: &&IpNet| address.ips.iter().any(|ip| network.contains(ip));
            if let Some(network) = self.networks.iter().find(holds) {
                let detail = format!("{} is on the cloud's network {network}", address.text);
                return check(Verdict::Ok, detail);
            }
        }
        let listed = text::list(self.addresses.iter().map(|address| &address.text));
        let probe = format!("`coven check-cloud {cloud} --probe` finds out, with one instance");
        let unknown = |why: &str| {
            check(Verdict::Unknown, format!("machines will dial {listed}, {why}"))
                .next(probe.clone())
        };
        // A name may resolve on the cloud though it does not here.
        let widest = self.addresses.iter().map(|address| address.ips.iter().map(reach).max());
        let Some(ours) = widest.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max())
        else {
            return unknown("and not every name resolves on the controller");
        };
        let theirs = match &self.endpoint {
            Some(endpoint) => endpoint.ips.iter().map(reach).max(),
            None => Some(Reach::Loopback),
        };
        let has_networks = self.networks.iter().any(|it| reach(&it.addr()) > Reach::Loopback);
        let warning = |detail| {
            check(Verdict::Warning, detail).next(format!(
                "give its machines an address with `coven advertise --cloud {cloud} ADDRESS`, or \
                 run `coven add-relay {cloud}`"
            ))
        };
        match (ours, theirs) {
            (Reach::Loopback, Some(Reach::Loopback)) if !has_networks => {
                unknown("which only processes on the controller's computer can reach")
            }
            (Reach::Loopback, _) => warning(format!(
                "the controller's address is loopback ({listed}), which machines of cloud \
                 \"{cloud}\" cannot reach"
            )),
            (Reach::Private, Some(Reach::Public)) => warning(format!(
                "the controller's address is private ({listed}) and cloud \"{cloud}\" is public, \
                 so its machines may not reach the controller"
            )),
            (Reach::Private, _) if has_networks => unknown("which is on none of their networks"),
            (Reach::Private, _) => unknown("and the cloud does not say what networks they are on"),
            (Reach::Public, _) => unknown("which a firewall may or may not let through"),
        }
    }
}
