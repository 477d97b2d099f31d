//! What the agent can find out about its own machine.

use std::{collections::BTreeMap, fs, net::IpAddr};

use anyhow::{Context, Result};
use coven_model::{
    Arch,
    provider::Hardware,
    state::{Facts, Interface},
};
use ipnet::IpNet;

use crate::{VERSION, layout::Layout};

/// `$COVEN_ADDRESS`: the only address of a machine that shares its network with others.
pub fn fixed_address() -> Result<Option<IpAddr>> {
    let text = std::env::var("COVEN_ADDRESS").ok().filter(|text| !text.is_empty());
    let parse = |text: String| {
        text.parse().with_context(|| format!("COVEN_ADDRESS is {text:?}, not an IP address"))
    };
    text.map(parse).transpose()
}

/// `before` is the main address that was last reported, and `local` the one that reaches the
/// controller.
pub fn gather(
    layout: &Layout,
    fixed: Option<IpAddr>,
    before: Option<IpAddr>,
    local: IpAddr,
) -> Facts {
    let mut interfaces = interfaces();
    let address = fixed.unwrap_or_else(|| main_address(&interfaces, before, local));
    if fixed.is_some() || address.is_loopback() {
        interfaces = vec![only(&interfaces, address)];
    }
    let hostname = fs::read_to_string(layout.at("etc/hostname")).ok();
    let hostname = hostname.filter(|_| layout.guest_root().is_some());
    let hostname =
        hostname.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
    Facts {
        hostname: hostname.trim().into(),
        agent_version: VERSION.into(),
        address,
        interfaces,
        hardware: hardware(layout),
        host_keys: host_keys(layout),
    }
}

/// Keeps to the same address while the machine has it, since a change fires `config-changed`.
fn main_address(interfaces: &[Interface], before: Option<IpAddr>, local: IpAddr) -> IpAddr {
    let held = || interfaces.iter().flat_map(|nic| &nic.addresses).map(IpNet::addr);
    before
        .filter(|before| held().any(|address| address == *before))
        .or(Some(local).filter(|local| !local.is_loopback()))
        .or_else(|| held().min_by_key(IpAddr::is_ipv6))
        .unwrap_or(local)
}

fn only(interfaces: &[Interface], address: IpAddr) -> Interface {
    let holder = interfaces.iter().find_map(|nic| {
        let net = nic.addresses.iter().find(|net| net.addr() == address)?;
        Some(Interface { addresses: vec![*net], ..nic.clone() })
    });
    holder.unwrap_or_else(|| Interface {
        name: "lo".into(),
        mac: "00:00:00:00:00:00".into(),
        addresses: vec![address.into()],
    })
}

/// In the kernel's order, which puts a machine's own ports before the bridges that it makes.
fn interfaces() -> Vec<Interface> {
    let mut all = BTreeMap::new();
    for found in if_addrs::get_if_addrs().unwrap_or_default() {
        let prefix = match &found.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        };
        let net = IpNet::new(found.ip(), prefix).ok();
        if let Some(net) = net.filter(|_| !found.is_loopback() && !found.is_link_local()) {
            all.entry((found.index, found.name)).or_insert_with(Vec::new).push(net);
        }
    }
    let interface = |((_, name), addresses)| {
        let mac = fs::read_to_string(format!("/sys/class/net/{name}/address")).unwrap_or_default();
        Interface { name, mac: mac.trim().into(), addresses }
    };
    all.into_iter().map(interface).collect()
}

fn hardware(layout: &Layout) -> Hardware {
    // Unlike the system call, this file gives a container's own share.
    let memory = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let kib = memory.lines().find_map(|line| line.strip_prefix("MemTotal:"));
    let kib = kib.and_then(|text| text.trim_end_matches("kB").trim().parse::<u64>().ok());
    let disk = rustix::fs::statvfs(layout.at("")).ok();
    Hardware {
        arch: Some(Arch::NATIVE),
        cores: std::thread::available_parallelism().ok().and_then(|n| n.get().try_into().ok()),
        memory_mib: kib.map(|kib| kib >> 10),
        root_disk_mib: disk.map(|disk| disk.f_blocks.saturating_mul(disk.f_frsize) >> 20),
    }
}

fn host_keys(layout: &Layout) -> Vec<String> {
    let read = |kind| {
        let text =
            fs::read_to_string(layout.at(format!("etc/ssh/ssh_host_{kind}_key.pub"))).ok()?;
        let mut words = text.split_whitespace();
        Some(format!("{} {}", words.next()?, words.next()?))
    };
    ["ed25519", "ecdsa", "rsa"].into_iter().filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_main_address_moves_only_when_it_must() {
        let addresses = ["fd00::1/64", "10.0.0.1/24", "10.1.0.1/24"].map(|a| a.parse().unwrap());
        let nic =
            [Interface { name: "eth0".into(), mac: String::new(), addresses: addresses.into() }];
        for (before, local, expected) in [
            ("10.0.0.1", "10.1.0.1", "10.0.0.1"),
            ("10.9.9.9", "10.1.0.1", "10.1.0.1"),
            ("", "127.0.0.1", "10.0.0.1"),
        ] {
            let chosen = main_address(&nic, before.parse().ok(), local.parse().unwrap());
            assert_eq!(chosen.to_string(), expected);
        }
    }
}
