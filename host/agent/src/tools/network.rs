//! The tools for addresses and ports.

use std::collections::BTreeSet;

use coven_model::{
    EndpointName,
    ports::{PortRange, change::PortChange},
    reach::Addresses,
    text::list,
};
use serde_json::{Value, json};

use super::{
    Context,
    args::{Args, Flag},
    call::{Call, Error, RelationArg, Reply, Selector},
    table::{FORMAT, OUTPUT, RELATION, Tool, switch, valued},
};

const ENDPOINTS: Flag = valued(&["endpoints"], "A,B");

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "close-port",
        operands: "PORT[-PORT][/PROTOCOL]|icmp",
        purpose: "Closes ports, if the hook succeeds.",
        flags: &[ENDPOINTS],
        call: |args| port(args, false),
    },
    Tool {
        name: "network-get",
        operands: "BINDING",
        purpose: "Prints the addresses to listen on, and to give to others.",
        flags: &[
            FORMAT,
            OUTPUT,
            RELATION,
            switch(&["bind-address"]),
            switch(&["ingress-address"]),
            switch(&["egress-subnets"]),
            switch(&["primary-address"]),
        ],
        call: |args| {
            let selected = Selector::ALL.into_iter().filter(|part| args.on(part.flag())).collect();
            let (binding, relation) = (args.required("binding")?, args.value("relation"));
            Ok(Call::NetworkGet { binding, relation, selected })
        },
    },
    Tool {
        name: "open-port",
        operands: "PORT[-PORT][/PROTOCOL]|icmp",
        purpose: "Opens ports, if the hook succeeds.",
        flags: &[ENDPOINTS],
        call: |args| port(args, true),
    },
    Tool {
        name: "opened-ports",
        operands: "",
        purpose: "Prints this unit's open ports.",
        flags: &[FORMAT, OUTPUT, switch(&["endpoints"])],
        call: |args| Ok(Call::OpenedPorts { endpoints: args.on("endpoints") }),
    },
    Tool {
        name: "unit-get",
        operands: "private-address|public-address",
        purpose: "Prints an address of this unit's machine.",
        flags: &[FORMAT, OUTPUT],
        call: |args| match args.required("setting")?.as_str() {
            "private-address" => Ok(Call::UnitGet { public: false }),
            "public-address" => Ok(Call::UnitGet { public: true }),
            other => Err(Error::Usage(format!("unknown setting {other:?}"))),
        },
    },
];

fn port(args: &mut Args, open: bool) -> Result<Call, Error> {
    let range = args.required("port or range")?.parse().map_err(Error::usage)?;
    let list = args.value("endpoints").unwrap_or_default();
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    let endpoints = names.map(str::parse).collect::<Result<_, _>>().map_err(Error::usage)?;
    Ok(Call::Port { open, range, endpoints })
}

impl Context<'_> {
    pub(super) fn network_get(
        &self,
        binding: &str,
        relation: RelationArg,
        selected: &[Selector],
    ) -> Reply {
        // A relation's hook stands in for `-r`, even if the relation has gone.
        let relation = match relation {
            Some(_) => Some(self.relation(relation)?.0),
            None => self.relation(None).ok().map(|(id, _)| id),
        };
        if !self.view.bindings.iter().any(|name| name.as_str() == binding) {
            return Err(Error::Failed(format!("no network config found for binding {binding:?}")));
        }
        let (facts, stated) = (&self.shown.facts, &self.shown.view.model.egress_subnets);
        let relation = relation.and_then(|id| self.view.relations.get(&id));
        let Addresses { bind: address, ingress, egress } = relation
            .filter(|relation| relation.endpoint.as_str() == binding)
            .and_then(|relation| relation.addresses.clone())
            .unwrap_or_else(|| Addresses::at_home(facts.address, stated));
        let part = |selector: &Selector| match selector {
            Selector::Egress => json!(egress),
            Selector::Ingress => json!(ingress),
            Selector::Bind | Selector::Primary => json!(address),
        };
        let holder = facts.interfaces.iter().find_map(|nic| {
            let net = nic.addresses.iter().find(|net| net.addr() == address)?;
            Some((nic.name.as_str(), nic.mac.as_str(), net.trunc()))
        });
        let (name, mac, cidr) = holder.unwrap_or(("", "", address.into()));
        Ok(match selected {
            [] => json!({
                "bind-addresses": [{
                    "mac-address": mac,
                    "interface-name": name,
                    "addresses": [{"hostname": "", "value": address, "cidr": cidr}],
                }],
                "egress-subnets": part(&Selector::Egress),
                "ingress-addresses": [ingress],
            }),
            [only] => part(only),
            several => several.iter().map(|selector| (selector.flag(), part(selector))).collect(),
        })
    }

    pub(super) fn change_port(
        &mut self,
        open: bool,
        range: PortRange,
        endpoints: BTreeSet<EndpointName>,
    ) -> Reply {
        let units = self.shown.view.units.iter().map(|(name, view)| (name, &view.ports));
        let change = PortChange { open, range, endpoints };
        change.apply(&mut self.ports, self.unit, &self.view.bindings, units)?;
        Ok(Value::Null)
    }

    pub(super) fn opened_ports(&self, with_endpoints: bool) -> Value {
        let show = |(range, endpoints): (&PortRange, &BTreeSet<_>)| match with_endpoints {
            false => range.to_string(),
            true if endpoints.is_empty() => format!("{range} (*)"),
            true => format!("{range} ({})", list(endpoints)),
        };
        self.ports.iter().map(show).collect()
    }
}

/// Repeats some of `network-get`'s fields under the names that older charms read from its YAML.
pub(super) fn add_old_names(answer: &mut Value) {
    for (parent, name, old) in [
        ("/bind-addresses/0", "mac-address", "macaddress"),
        ("/bind-addresses/0", "interface-name", "interfacename"),
        ("/bind-addresses/0/addresses/0", "value", "address"),
    ] {
        if let Some(Value::Object(fields)) = answer.pointer_mut(parent) {
            fields.extend(fields.get(name).cloned().map(|value| (old.to_owned(), value)));
        }
    }
}
