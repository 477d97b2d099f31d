//! How to log in to a machine.

use std::{fmt, net::Ipv6Addr, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    MachineId, Model, Refusal, address,
    commands::{SshKey, UnitRef},
    state::{Origin, SshHost},
    wire::as_text,
};

/// The account that clouds' Ubuntu images give SSH keys to.
pub const CLOUD_USER: &str = "ubuntu";

impl FromStr for SshHost {
    type Err = Refusal;

    /// Reads `[user@]host[:port]`. Neither name can be taken for an option of `ssh`.
    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parsed = || {
            let (user, place) = text.split_once('@').map_or((None, text), |(u, p)| (Some(u), p));
            let plain = |user: &str| {
                !user.is_empty()
                    && !user.starts_with('-')
                    && user.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            };
            user.is_none_or(plain).then_some(())?;
            // No port is left to the user's own SSH configuration.
            let [one, other] = [1, 2].map(|default| address::parse(place, default).ok());
            let (host, port) = one.as_ref()?.rsplit_once(':')?;
            let port = port.parse().ok().filter(|_| one == other);
            let host = host.trim_matches(['[', ']']).into();
            Some(Self { user: user.map(String::from), host, port })
        };
        parsed().ok_or_else(|| {
            Refusal::invalid(format!("{text:?} is not a host to log in to"))
                .hint("write it like ubuntu@10.0.0.7 or root@host.example:2222")
        })
    }
}

impl fmt::Display for SshHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.user.iter().try_for_each(|user| write!(f, "{user}@"))?;
        match self.host.parse::<Ipv6Addr>() {
            Ok(ip) => write!(f, "[{ip}]")?,
            Err(_) => f.write_str(&self.host)?,
        }
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

as_text!(SshHost, "ubuntu@192.0.2.7");

/// A machine, by its own name or by that of a unit on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Machine(MachineId),
    Unit(UnitRef),
}

impl FromStr for Target {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        text.parse().map(Self::Machine).or_else(|_| text.parse().map(Self::Unit)).map_err(|_| {
            Refusal::invalid(format!("{text:?} is neither a machine nor a unit"))
                .hint("write it like 0, db/0 or db/leader")
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(id) => id.fmt(f),
            Self::Unit(unit) => unit.fmt(f),
        }
    }
}

as_text!(Target as LoginTarget, "db/0");

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct LoginDetails {
    pub host: SshHost,
    /// As its agent reported them.
    pub host_keys: Vec<String>,
    /// Whether it has an agent.
    pub joined: bool,
    /// The host to pass through, for a container that only its host can reach.
    pub through: Option<MachineId>,
}

impl Target {
    pub fn login(&self, model: &Model) -> Result<LoginDetails, Refusal> {
        let id = match self {
            Self::Machine(id) => *id,
            Self::Unit(unit) => model.unit(&unit.resolve(model)?)?.machine,
        };
        let machine = model.machine(id)?;
        let host = match (&machine.origin, machine.public_address()) {
            (Origin::Manual { host, .. }, _) => host.clone(),
            (_, Some(ip)) => {
                SshHost { user: Some(CLOUD_USER.into()), host: ip.to_string(), port: None }
            }
            (_, None) => {
                return Err(Refusal::conflict(format!("machine {id} has no address yet"))
                    .hint(format!("`coven why {id}` says how far it has got")));
            }
        };
        // They go into a file that `ssh` reads, so only what really is one key is passed on.
        let reported = machine.facts().into_iter().flat_map(|facts| &facts.host_keys);
        let host_keys = reported.filter_map(|key| Some(key.parse::<SshKey>().ok()?.to_string()));
        Ok(LoginDetails {
            host,
            host_keys: host_keys.collect(),
            joined: machine.agent.is_some(),
            through: id.host().filter(|_| model.is_behind_nat(id)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_reads_back_and_is_never_an_option() {
        for good in ["h", "u@h.example:2222", "u@10.0.0.1", "[fd00::1]:22"] {
            assert_eq!(good.parse::<SshHost>().unwrap().to_string(), good);
        }
        for bad in ["", "-oProxyCommand=x", "-u@h", "u@-h", "u@", "@h", "u@h;x", "u@h:0"] {
            assert!(bad.parse::<SshHost>().is_err(), "{bad}");
        }
    }
}
