//! Where the operator wants a unit or a machine.

use std::{fmt, str::FromStr};

use crate::{ContainerType, MachineId, Refusal, wire::as_text};

const MAX_TEXT: usize = 256;

/// One item of `--to`, or the argument of `add-machine`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// A machine or a container that exists.
    Machine(MachineId),
    /// A new container on this machine or, with none, on a new one.
    Container { kind: ContainerType, host: Option<MachineId> },
    /// A new machine in this zone.
    Zone(String),
    /// A new machine, wherever the cloud's plugin takes this to mean.
    Cloud(String),
}

impl Placement {
    fn container(kind: ContainerType, host: Option<&str>) -> Result<Self, Refusal> {
        let parse = |host: &str| match host.parse::<MachineId>() {
            Ok(id) if id.host().is_none() => Ok(id),
            Ok(id) => {
                Err(Refusal::unsupported(format!("cannot put a container in container {id}"))
                    .hint(format!("to use that container itself, give {id} alone")))
            }
            Err(refusal) => Err(refusal.hint(format!(
                "give {kind}:0 for a container on machine 0, or {kind} for one on a new machine"
            ))),
        };
        Ok(Self::Container { kind, host: host.map(parse).transpose()? })
    }
}

fn is_like_machine(text: &str) -> bool {
    text.split('/').next().is_some_and(|first| first.bytes().all(|b| b.is_ascii_digit()))
}

impl FromStr for Placement {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let text = text.trim();
        if text.is_empty() || text.len() > MAX_TEXT || text.contains(char::is_control) {
            let shown = crate::text::shorten(text, 40);
            return Err(Refusal::invalid(format!("{shown:?} is not a valid placement"))
                .hint("give a machine's number, zone=NAME, or a host that the cloud knows"));
        }
        if text.split([':', '/']).any(|part| ["kvm", "lxc"].contains(&part)) {
            return Err(Refusal::unsupported(format!(
                "cannot place on {text:?}: coven has no kvm or lxc containers"
            ))
            .hint("use lxd, as in lxd:0, or a machine itself"));
        }
        let (first, host) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        if let Some(kind) = ContainerType::named(first) {
            return Self::container(kind, host);
        }
        match text.strip_prefix("zone=") {
            Some("") => Err(Refusal::invalid("the placement \"zone=\" names no zone")),
            Some(zone) => Ok(Self::Zone(zone.into())),
            None if is_like_machine(text) => text.parse().map(Self::Machine),
            None => Ok(Self::Cloud(text.into())),
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(id) => id.fmt(f),
            Self::Container { kind, host: None } => kind.fmt(f),
            Self::Container { kind, host: Some(host) } => write!(f, "{kind}:{host}"),
            Self::Zone(zone) => write!(f, "zone={zone}"),
            Self::Cloud(text) => f.write_str(text),
        }
    }
}

as_text!(Placement, "zone=zone-a");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containers_are_told_from_what_a_cloud_reads() {
        let (kind, host) = (ContainerType::Lxd, MachineId::new(3));
        for (text, expected) in [
            ("lxd", Placement::Container { kind, host: None }),
            ("lxd:3", Placement::Container { kind, host: Some(host) }),
            ("3/lxd/1", Placement::Machine(host.container(kind, 1))),
            ("lxd-host", Placement::Cloud("lxd-host".into())),
            ("subnet=10.0.0.0/24", Placement::Cloud("subnet=10.0.0.0/24".into())),
        ] {
            assert_eq!(text.parse::<Placement>().unwrap(), expected);
            assert_eq!(expected.to_string(), text);
        }
        for bad in ["kvm", "kvm:0", "0/kvm/0", "lxc:0", "lxd:", "lxd:db", "lxd:0/lxd/0", "0/lxd"] {
            assert!(bad.parse::<Placement>().is_err(), "{bad}");
        }
    }
}
