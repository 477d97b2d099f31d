//! Rewrites a netplan configuration so that a bridge takes an interface's place.

use std::net::IpAddr;

use anyhow::{Context, Result};
use coven_model::{Digest, state::Interface};
use ipnet::IpNet;
use serde_json::{Map, Value, json};

const SECTIONS: [&str; 4] = ["bridges", "bonds", "vlans", "ethernets"];

/// What belongs to whichever device has the address.
const MOVED: [&str; 18] = [
    "accept-ra",
    "addresses",
    "critical",
    "dhcp-identifier",
    "dhcp4",
    "dhcp4-overrides",
    "dhcp6",
    "dhcp6-overrides",
    "gateway4",
    "gateway6",
    "ipv6-address-generation",
    "ipv6-address-token",
    "ipv6-mtu",
    "ipv6-privacy",
    "link-local",
    "nameservers",
    "routes",
    "routing-policy",
];

const PREFIX: &str = "br-";

/// The longest name that Linux gives an interface.
const MAX_NAME: usize = 15;

/// The bridge that has `address`, and the whole new configuration unless it is one already.
pub fn bridge(
    mut config: Value,
    nic: &Interface,
    address: IpAddr,
) -> Result<(String, Option<Value>)> {
    let found = find(&config, nic, address);
    let (section, id) =
        found.with_context(|| format!("netplan does not configure {} ({address})", nic.name))?;
    if section == "bridges" {
        return Ok((id, None));
    }
    let device = config["network"][section][&id].as_object_mut();
    let device = device.with_context(|| format!("netplan's entry for {id} is malformed"))?;
    let moved = MOVED.into_iter().filter_map(|key| device.remove_entry(key));
    let mut bridge: Map<String, Value> = moved.collect();
    bridge.extend(device.get("mtu").map(|mtu| ("mtu".into(), mtu.clone())));
    // The same hardware address gets the same lease, and passes the same filters.
    if nic.mac.contains(|c: char| c.is_ascii_hexdigit() && c != '0') {
        bridge.insert("macaddress".into(), nic.mac.as_str().into());
    }
    // By default a lease is asked for under an id that is made from the interface.
    if bridge.get("dhcp4") == Some(&Value::Bool(true)) {
        bridge.entry("dhcp-identifier").or_insert_with(|| "mac".into());
    }
    bridge.insert("interfaces".into(), json!([id]));
    bridge.insert("parameters".into(), json!({"stp": false, "forward-delay": 0}));
    let name = name_for(&id);
    let bridges = &mut config["network"]["bridges"];
    if !bridges.is_object() {
        *bridges = json!({});
    }
    bridges[&name] = bridge.into();
    Ok((name, Some(config)))
}

/// The bridges in a configuration that are named as [`bridge`] names them.
pub fn own_bridges(config: &Value) -> impl Iterator<Item = &str> {
    let bridges = config["network"]["bridges"].as_object().into_iter().flatten();
    let is_own = |(name, bridge): &(&String, &Value)| {
        bridge["interfaces"][0].as_str().is_some_and(|id| name_for(id) == **name)
    };
    bridges.filter(is_own).map(|(name, _)| name.as_str())
}

fn name_for(id: &str) -> String {
    match PREFIX.len() + id.len() <= MAX_NAME {
        true => format!("{PREFIX}{id}"),
        false => format!("{PREFIX}{:.8}", Digest::of(id)),
    }
}

/// The section and id of the device, by the surest sign that any gives.
fn find(config: &Value, nic: &Interface, address: IpAddr) -> Option<(&'static str, String)> {
    let devices = || {
        SECTIONS.into_iter().flat_map(|section| {
            let devices = config["network"][section].as_object().into_iter().flatten();
            devices.map(move |(id, device)| (section, id, device))
        })
    };
    let has_address = |device: &Value| {
        let listed = device["addresses"].as_array().into_iter().flatten();
        let mut nets = listed.filter_map(|net| net.as_str()?.parse::<IpNet>().ok());
        nets.any(|net| net.addr() == address)
    };
    let has_name = |id: &str, device: &Value| {
        let given = device["set-name"].as_str().or(device["match"]["name"].as_str());
        given.unwrap_or(id) == nic.name
    };
    let has_mac = |device: &Value| {
        device["match"]["macaddress"].as_str().is_some_and(|mac| mac.eq_ignore_ascii_case(&nic.mac))
    };
    let (section, id, _) = (devices().find(|(_, _, device)| has_address(device)))
        .or_else(|| devices().find(|(_, id, device)| has_name(id, device)))
        .or_else(|| devices().find(|(_, _, device)| has_mac(device)))?;
    Some((section, id.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAC: &str = "52:54:00:aa:bb:01";

    fn bridged(network: Value, name: &str) -> Result<(String, Option<Value>)> {
        let nic = Interface { name: name.into(), mac: MAC.into(), addresses: Vec::new() };
        bridge(json!({"network": network}), &nic, "10.0.0.5".parse().unwrap())
    }

    #[test]
    fn the_bridge_takes_the_addresses_and_the_device_keeps_the_rest() {
        let routes = json!([{"to": "default", "via": "10.0.0.1"}]);
        let network = json!({
            "ethernets": {"eno1": {"match": {"macaddress": MAC}}, "eno2": {}},
            "bonds": {"bond0": {
                "interfaces": ["eno1", "eno2"], "mtu": 9000, "parameters": {"mode": "802.3ad"},
                "addresses": ["10.0.0.5/24"], "routes": routes,
            }},
            "vlans": {"bond0.7": {"id": 7, "link": "bond0", "addresses": ["10.7.0.5/24"]}},
        });
        let mut expected = network.clone();
        expected["bonds"]["bond0"] =
            json!({"interfaces": ["eno1", "eno2"], "mtu": 9000, "parameters": {"mode": "802.3ad"}});
        expected["bridges"] = json!({"br-bond0": {
            "interfaces": ["bond0"], "mtu": 9000, "macaddress": MAC, "routes": routes,
            "addresses": ["10.0.0.5/24"], "parameters": {"stp": false, "forward-delay": 0},
        }});
        let (name, config) = bridged(network, "bond0").unwrap();
        let config = config.unwrap();
        assert_eq!((name.as_str(), &config["network"]), ("br-bond0", &expected));
        assert_eq!(own_bridges(&config).collect::<Vec<_>>(), ["br-bond0"]);
        assert_eq!(bridged(expected, "bond0").unwrap(), (name, None));
    }

    #[test]
    fn a_device_with_a_lease_is_found_by_its_name_or_hardware_address() {
        for (id, mut device) in [
            ("enx525400aabb01", json!({})),
            ("main", json!({"set-name": "enx525400aabb01"})),
            ("main", json!({"match": {"macaddress": MAC.to_uppercase()}})),
        ] {
            device["dhcp4"] = true.into();
            let network = json!({"ethernets": {"eno9": {"dhcp4": true}, id: device}});
            let (name, config) = bridged(network, "enx525400aabb01").unwrap();
            let bridge = &config.unwrap()["network"]["bridges"][&name];
            assert!(name.len() <= MAX_NAME, "{name}");
            assert_eq!((&bridge["interfaces"], &bridge["dhcp4"]), (&json!([id]), &json!(true)));
        }
        assert!(bridged(json!({"wifis": {"wlan0": {"dhcp4": true}}}), "wlan0").is_err());
    }
}
