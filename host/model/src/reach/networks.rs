//! Lists of networks, and what kind of place an address is.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;

use crate::{Refusal, text};

pub type Networks = BTreeSet<IpNet>;

/// The most networks in one list.
pub const MAX_NETWORKS: usize = 64;

/// Where some clouds serve a machine its own credentials, outside the link-local ranges.
const METADATA: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

pub fn network(given: &str) -> Result<IpNet, Refusal> {
    given.trim().parse().map_err(|_| {
        Refusal::invalid(format!("{:?} is not a network", text::shorten(given, 80)))
            .hint("write it like 10.0.0.0/8, or 10.1.2.3/32 for one address")
    })
}

/// Reads networks with commas between them.
pub fn networks(given: &str) -> Result<Networks, Refusal> {
    let words = given.split(',').map(str::trim).filter(|word| !word.is_empty());
    let all: Vec<_> = words.take(MAX_NETWORKS + 1).map(network).collect::<Result<_, _>>()?;
    match all.len() > MAX_NETWORKS {
        true => Err(Refusal::invalid(format!("a list may have {MAX_NETWORKS} networks"))),
        false => Ok(all.iter().map(IpNet::trunc).collect()),
    }
}

/// The IPv4 address inside a mapped or NAT64 one.
pub fn unwrapped(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        _ => ip.to_canonical(),
    }
}

/// Whether no route on the internet leads to it.
pub(super) fn is_private(ip: IpAddr) -> bool {
    match unwrapped(ip) {
        IpAddr::V4(ip) => {
            let is_carriers = matches!(ip.octets(), [100, 64..=127, ..]);
            ip.is_private() || ip.is_loopback() || is_carriers
        }
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_loopback(),
    }
}

/// An address that coven connects to on nobody's word.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Barred {
    #[error("{0} is a link-local or metadata address")]
    LinkLocal(IpAddr),
    #[error("{0} is not the address of one host")]
    NoHost(IpAddr),
}

pub fn check_destination(ip: IpAddr) -> Result<(), Barred> {
    let ip = unwrapped(ip);
    let link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    if link_local || METADATA.contains(&ip) {
        Err(Barred::LinkLocal(ip))
    } else if ip.is_unspecified() || ip.is_multicast() || ip == Ipv4Addr::BROADCAST {
        Err(Barred::NoHost(ip))
    } else {
        Ok(())
    }
}
