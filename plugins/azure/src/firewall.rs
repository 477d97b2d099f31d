//! One network security group guards the model's subnet, and holds the rules of all coven's groups.
//!
//! Azure's default rules admit the network's own machines and deny the rest. A rule of coven's
//! names its group in its description, and its members by their private addresses.

use std::collections::BTreeSet;

use coven_sdk::serde_json::{self, Value};
use coven_sdk::{Error, ErrorKind, MODEL_GROUP, Owner, Progress, Result, Rule, json};
use serde::{Deserialize, Serialize};

use crate::Azure;
use crate::arm::{Call, Kind, Resource};
use crate::network::{Interface, NAME};

/// Azure's range starts at 100. The operator's own rules can go before these.
const PRIORITIES: std::ops::RangeInclusive<u64> = 1000..=4096;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SecurityGroup {
    /// Loose, so that other people's rules go back just as they came.
    #[serde(default)]
    security_rules: Vec<Value>,
}

/// A rule's properties, but for its priority. Azure has two fields for a source or a destination:
/// one for a single value, which alone may be `*`, and one for a list.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Permission {
    description: String,
    direction: String,
    access: String,
    protocol: String,
    source_port_range: String,
    destination_port_range: String,
    source_address_prefixes: BTreeSet<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    destination_address_prefix: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    destination_address_prefixes: BTreeSet<String>,
}

impl Permission {
    /// `None` if it would admit nobody, or to nothing. With no `members`, it is for the subnet.
    fn of(rule: &Rule, description: &str, members: Option<&BTreeSet<String>>) -> Option<Self> {
        let sources = ipv4_without_overlap(&rule.sources);
        if sources.is_empty() || members.is_some_and(BTreeSet::is_empty) {
            return None;
        }
        let (from, to) = (rule.from_port, rule.to_port);
        let ports = if from == to { from.to_string() } else { format!("{from}-{to}") };
        let (protocol, ports) = match rule.protocol.as_str() {
            "tcp" => ("Tcp", ports),
            "udp" => ("Udp", ports),
            "icmp" => ("Icmp", "*".to_owned()),
            _ => return None,
        };
        Some(Self {
            description: description.to_owned(),
            direction: "Inbound".to_owned(),
            access: "Allow".to_owned(),
            protocol: protocol.to_owned(),
            source_port_range: "*".to_owned(),
            destination_port_range: ports,
            source_address_prefixes: sources,
            destination_address_prefix: if members.is_some() { "" } else { "*" }.to_owned(),
            destination_address_prefixes: members.cloned().unwrap_or_default(),
        })
    }
}

/// The network has no IPv6, and Azure refuses a rule whose sources overlap.
fn ipv4_without_overlap(cidrs: &[String]) -> BTreeSet<String> {
    let parse = |cidr: &String| {
        let (address, length) = cidr.split_once('/')?;
        Some((address.parse::<std::net::Ipv4Addr>().ok()?, length.parse::<u32>().ok()?))
    };
    let networks: Vec<_> = cidrs.iter().filter_map(parse).collect();
    (networks.iter())
        .filter(|(address, length)| {
            !networks.iter().any(|(wider, shared)| {
                shared < length && (wider.to_bits() ^ address.to_bits()).leading_zeros() >= *shared
            })
        })
        .map(|(address, length)| format!("{address}/{length}"))
        .collect()
}

impl Azure {
    pub(crate) fn reconcile_rules(
        &self,
        group: &str,
        ids: &[String],
        rules: &[Rule],
    ) -> Result<Progress> {
        if !rules.is_empty()
            && let working @ Progress::Working(_) = self.ensure_network()?
        {
            return Ok(working);
        }
        let request = self.resource("GET", Kind::SECURITY_GROUP, NAME);
        let Some(held): Option<Resource<SecurityGroup>> = request.find()? else {
            return Ok(if rules.is_empty() { Progress::Done } else { updating() });
        };
        if held.is("Updating") {
            return Ok(updating());
        }

        let members = if group == MODEL_GROUP { None } else { Some(self.private_ips(ids)?) };
        let description = format!("coven: {group}");
        let mut missing: Vec<_> = (rules.iter())
            .filter_map(|rule| Permission::of(rule, &description, members.as_ref()))
            .collect();
        let mut kept = held.properties.own.security_rules.clone();
        kept.retain(|rule| {
            let properties = &rule["properties"];
            if properties["description"] != description.as_str() {
                return true;
            }
            let permission = serde_json::from_value::<Permission>(properties.clone()).ok();
            let wanted = missing.iter().position(|each| Some(each) == permission.as_ref());
            wanted.map(|index| missing.remove(index)).is_some()
        });
        let unchanged =
            missing.is_empty() && kept.len() == held.properties.own.security_rules.len();
        if unchanged && !held.is("Failed") {
            return Ok(Progress::Done);
        }

        let taken: BTreeSet<_> =
            kept.iter().filter_map(|rule| rule["properties"]["priority"].as_u64()).collect();
        let mut free = PRIORITIES.filter(|priority| !taken.contains(priority));
        for permission in missing {
            let full = || Error::new(ErrorKind::Quota, "the security group has no free priority");
            let priority = free.next().ok_or_else(full)?;
            let mut properties = json!(permission);
            properties["priority"] = json!(priority);
            kept.push(json!({"name": format!("coven-{priority}"), "properties": properties}));
        }
        let body = json!({
            "location": held.location,
            "tags": held.tags.unwrap_or_default(),
            "properties": {"securityRules": kept},
        });
        let mut request = self.resource("PUT", Kind::SECURITY_GROUP, NAME).json(&body);
        if let Some(etag) = held.etag {
            // Or this could undo another group's change.
            request = request.header("If-Match", etag);
        }
        match request.run() {
            Err(error) if !error.has_code("PreconditionFailed") => Err(error),
            _ => Ok(updating()),
        }
    }

    fn private_ips(&self, ids: &[String]) -> Result<BTreeSet<String>> {
        let interfaces: Vec<Resource<Interface>> = self.list(Kind::INTERFACE, Owner::Model)?;
        let members = interfaces.iter().filter(|interface| ids.contains(&interface.name));
        let ips = members.flat_map(|interface| interface.properties.own.private_ips());
        Ok(ips.map(|ip| ip.to_string()).collect())
    }
}

fn updating() -> Progress {
    Progress::Working("updating the security group".to_owned())
}
