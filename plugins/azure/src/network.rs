//! The model's resource group and network, and each machine's place on it.

use std::collections::HashMap;
use std::net::IpAddr;

use coven_sdk::{Address, Owner, Progress, Result, Spec, json};
use serde::Deserialize;

use crate::Azure;
use crate::arm::{Call, Kind, Reference, Resource};

/// The name of both the virtual network and the security group.
pub const NAME: &str = "coven";
const SUBNET: &str = "machines";
const CIDR: &str = "10.64.0.0/16";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Interface {
    virtual_machine: Option<Reference>,
    #[serde(default)]
    ip_configurations: Vec<Configuration>,
}

#[derive(Deserialize)]
struct Configuration {
    properties: Addressing,
}

#[derive(Deserialize)]
struct Addressing {
    #[serde(rename = "privateIPAddress")]
    private: Option<IpAddr>,
    #[serde(rename = "publicIPAddress")]
    public: Option<Reference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PublicIp {
    ip_address: Option<IpAddr>,
}

impl Interface {
    pub fn private_ips(&self) -> impl Iterator<Item = IpAddr> {
        self.ip_configurations.iter().filter_map(|each| each.properties.private)
    }
}

impl Azure {
    pub(crate) fn ensure_network(&self) -> Result<Progress> {
        let envelope = self.envelope(None);
        if self.in_group("GET").unless_gone()?.is_none() {
            self.in_group("PUT").json(&envelope).run()?;
        }
        if let working @ Progress::Working(_) =
            self.ensure(Kind::SECURITY_GROUP, NAME, &envelope)?
        {
            return Ok(working);
        }
        let mut network = envelope;
        network["properties"] = json!({
            "addressSpace": {"addressPrefixes": [CIDR]},
            "subnets": [{"name": SUBNET, "properties": {
                "addressPrefix": CIDR,
                "networkSecurityGroup": {"id": self.id(Kind::SECURITY_GROUP, NAME)},
                // A machine with no public IP must still reach its controller.
                "defaultOutboundAccess": true,
            }}],
        });
        self.ensure(Kind::NETWORK, NAME, &network)
    }

    pub(crate) fn ensure_interface(&self, spec: &Spec, public: bool) -> Result<Progress> {
        let name = &spec.hostname;
        let mut addressing = json!({
            "subnet": {"id": format!("{}/subnets/{SUBNET}", self.id(Kind::NETWORK, NAME))},
            "privateIPAllocationMethod": "Dynamic",
        });
        if public {
            let mut address = self.envelope(Some(&spec.key));
            address["sku"] = json!({"name": "Standard"});
            address["properties"] = json!({"publicIPAllocationMethod": "Static"});
            if let working @ Progress::Working(_) = self.ensure(Kind::PUBLIC_IP, name, &address)? {
                return Ok(working);
            }
            addressing["publicIPAddress"] = json!({"id": self.id(Kind::PUBLIC_IP, name)});
        }
        let mut interface = self.envelope(Some(&spec.key));
        interface["properties"] =
            json!({"ipConfigurations": [{"name": "primary", "properties": addressing}]});
        self.ensure(Kind::INTERFACE, name, &interface)
    }

    /// By the virtual machine's resource id, in lower case.
    pub(crate) fn addresses(&self, of: Owner) -> Result<HashMap<String, Vec<Address>>> {
        let interfaces: Vec<Resource<Interface>> = self.list(Kind::INTERFACE, of)?;
        let public: Vec<Resource<PublicIp>> = self.list(Kind::PUBLIC_IP, of)?;
        let public: HashMap<String, IpAddr> = (public.iter())
            .filter_map(|ip| Some((ip.id.to_ascii_lowercase(), ip.properties.own.ip_address?)))
            .collect();
        let mut addresses = HashMap::<String, Vec<Address>>::new();
        for interface in interfaces.iter().map(|each| &each.properties.own) {
            let Some(machine) = &interface.virtual_machine else { continue };
            let held = addresses.entry(machine.id.to_ascii_lowercase()).or_default();
            held.extend(interface.private_ips().map(Address::cloud_local));
            held.extend(interface.ip_configurations.iter().filter_map(|each| {
                let id = each.properties.public.as_ref()?.id.to_ascii_lowercase();
                public.get(&id).copied().map(Address::public)
            }));
        }
        Ok(addresses)
    }
}
