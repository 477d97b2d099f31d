//! The firewall groups that a model needs on its cloud.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, Ipv6Addr},
};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::{
    AppName, EndpointName, InstanceId, Model,
    ports::PortRange,
    provider::{MODEL_GROUP, Rule},
    reach::Admitted,
    state::{Exposure, Origin},
};

pub const ANYWHERE: [IpNet; 2] = [
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0)),
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::UNSPECIFIED, 0)),
];

pub const SSH: PortRange = PortRange::tcp(22);

/// A group with no rules is one to remove.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    pub instances: Vec<InstanceId>,
    pub rules: Vec<Rule>,
}

pub type Groups = BTreeMap<String, Group>;

/// The rules of the group that holds every machine: SSH, and any other port of coven's own.
pub fn base_rules(ports: impl IntoIterator<Item = PortRange>) -> Vec<Rule> {
    let ports: BTreeSet<PortRange> = ports.into_iter().chain([SSH]).collect();
    ports.into_iter().map(|ports| Rule { ports, sources: ANYWHERE.into() }).collect()
}

/// Every group that should exist, and an empty one for each that should not but may.
pub fn wanted(model: &Model) -> Groups {
    let mut groups: Groups =
        model.groups.keys().map(|name| (name.clone(), Group::default())).collect();
    // Once made, the model's own group stays until the model is cleaned up.
    if groups.contains_key(MODEL_GROUP)
        || model.machines_at(None).any(|(_, m)| m.origin == Origin::Cloud)
    {
        let rules = base_rules(model.own_ports.keys().map(|port| PortRange::tcp(*port)));
        groups.insert(MODEL_GROUP.into(), Group { instances: Vec::new(), rules });
    }
    let mut admitted = model.admitted();
    for (name, app) in model.applications.iter() {
        let admitted = admitted.remove(name).unwrap_or_default();
        if admitted.is_empty() && !app.exposure.is_exposed() {
            continue;
        }
        let exposure = app.exposure.spelled_out(|| crate::spaces::subnets(model));
        let group = opened(model, name, &exposure, &admitted);
        if !group.rules.is_empty() {
            groups.insert(format!("app-{name}"), group);
        }
    }
    groups
}

/// The groups that differ from what the cloud was last told.
pub fn outstanding(model: &Model, applied: &Groups) -> Groups {
    let mut groups = wanted(model);
    groups.retain(|name, group| applied.get(name) != Some(group));
    groups
}

fn opened(model: &Model, app: &AppName, exposure: &Exposure, admitted: &Admitted) -> Group {
    let mut instances = BTreeSet::new();
    let mut rules = BTreeMap::<PortRange, BTreeSet<IpNet>>::new();
    for (_, unit) in model.units_of(app) {
        let machine = model.machines.get(&unit.machine).filter(|_| unit.machine.host().is_none());
        let Some(instance) = machine.and_then(|machine| machine.instance.as_ref()) else {
            continue;
        };
        for (ports, endpoints) in &unit.ports {
            let mut sources = sources(exposure, endpoints);
            let related =
                admitted.iter().filter(|(e, _)| endpoints.is_empty() || endpoints.contains(*e));
            sources.extend(related.flat_map(|(_, networks)| networks));
            if !sources.is_empty() {
                instances.insert(instance.id.clone());
                rules.entry(*ports).or_default().extend(sources);
            }
        }
    }
    let rule = |(ports, sources)| Rule { ports, sources: Vec::from_iter(sources) };
    Group { instances: Vec::from_iter(instances), rules: rules.into_iter().map(rule).collect() }
}

/// Who may reach a port that is open for these endpoints.
fn sources(exposure: &Exposure, endpoints: &BTreeSet<EndpointName>) -> Vec<IpNet> {
    if endpoints.is_empty() {
        return exposure.endpoints.values().flatten().chain(&exposure.all).copied().collect();
    }
    let of = |endpoint| exposure.endpoints.get(endpoint).unwrap_or(&exposure.all);
    endpoints.iter().flat_map(of).copied().collect()
}
