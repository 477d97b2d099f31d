//! The ports that units open.

pub mod change;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use crate::{EndpointName, Refusal, wire::as_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Icmp,
    Tcp,
    Udp,
}

impl Protocol {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Icmp => "icmp",
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        }
    }
}

/// Written `80/tcp`, `1-9/udp` or `icmp`, whose ports are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortRange {
    pub protocol: Protocol,
    pub from: u16,
    pub to: u16,
}

/// A unit's open ports, each with the endpoints that it is open for. None listed means all.
pub type OpenPorts = BTreeMap<PortRange, BTreeSet<EndpointName>>;

impl PortRange {
    pub const fn tcp(port: u16) -> Self {
        Self { protocol: Protocol::Tcp, from: port, to: port }
    }

    /// Whether two ranges share a port. Any number of units may answer a ping.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.protocol == other.protocol
            && self.protocol != Protocol::Icmp
            && self.from <= other.to
            && other.from <= self.to
    }
}

impl FromStr for PortRange {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let lower = text.to_ascii_lowercase();
        if lower == "icmp" {
            return Ok(Self { protocol: Protocol::Icmp, from: 0, to: 0 });
        }
        let parsed = || {
            let (ports, protocol) = lower.split_once('/').unwrap_or((&lower, "tcp"));
            let protocol =
                [Protocol::Tcp, Protocol::Udp].into_iter().find(|p| p.as_str() == protocol)?;
            let (from, to) = ports.split_once('-').unwrap_or((ports, ports));
            let (from, to) = (from.parse().ok()?, to.parse().ok()?);
            (0 < from && from <= to).then_some(Self { protocol, from, to })
        };
        parsed().ok_or_else(|| {
            Refusal::invalid(format!("{text:?} is not a valid port range"))
                .hint("write it like 80, 80/tcp, 1000-2000/udp or icmp, with ports from 1 to 65535")
        })
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = self.protocol.as_str();
        match self {
            Self { protocol: Protocol::Icmp, .. } => f.write_str(protocol),
            Self { from, to, .. } if from == to => write!(f, "{from}/{protocol}"),
            Self { from, to, .. } => write!(f, "{from}-{to}/{protocol}"),
        }
    }
}

as_text!(PortRange, "8000-8080/tcp");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_read_in_any_case_and_print_one_way() {
        for (given, shown) in [("80", "80/tcp"), ("1-9/UDP", "1-9/udp"), ("ICMP", "icmp")] {
            assert_eq!(given.parse::<PortRange>().unwrap().to_string(), shown);
        }
        for bad in ["0", "65536", "9-1", "80/icmp", "80/", "http"] {
            assert!(bad.parse::<PortRange>().is_err(), "{bad}");
        }
    }
}
