//! The addresses that a unit gives to the other side of a relation.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Networks, networks::is_private};
use crate::{
    MachineId, Model, RelationId, UnitName,
    containers::{HostState, Networking},
    state::{Edits, Facts, Machine},
};

pub(super) const INGRESS: &str = "ingress-address";
pub(super) const EGRESS: &str = "egress-subnets";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addresses {
    /// Where to listen.
    pub bind: IpAddr,
    /// Where the other side connects to.
    pub ingress: IpAddr,
    /// Where the other side sees connections come from.
    pub egress: Networks,
}

impl Addresses {
    /// Within a model, whose `egress-subnets` are `stated`.
    pub fn at_home(address: IpAddr, stated: &Networks) -> Self {
        Self { bind: address, ingress: address, egress: or_only(stated, address) }
    }

    /// Toward another model, for a machine that is reached at `public` and leaves by `exit`.
    fn abroad(facts: &Facts, public: IpAddr, exit: IpAddr, stated: &Networks) -> Self {
        // Traffic that keeps a private source is going through a tunnel, which leads back too.
        let is_tunnel = |net: &&IpNet| is_private(net.network()) && is_private(net.broadcast());
        let in_tunnel = |ip: &IpAddr| stated.iter().filter(is_tunnel).any(|net| net.contains(ip));
        let held = facts.interfaces.iter().flat_map(|nic| &nic.addresses).map(IpNet::addr);
        match std::iter::once(facts.address).chain(held).find(in_tunnel) {
            Some(address) => Self::at_home(address, stated),
            None => Self { bind: facts.address, ingress: public, egress: or_only(stated, exit) },
        }
    }

    /// What a unit's bag starts with.
    pub(crate) fn seeds(&self) -> Edits {
        let egress: Vec<_> = self.egress.iter().map(IpNet::to_string).collect();
        Edits::from([
            (EGRESS.into(), egress.join(",")),
            (INGRESS.into(), self.ingress.to_string()),
            ("private-address".into(), self.ingress.to_string()),
        ])
    }
}

fn or_only(stated: &Networks, address: IpAddr) -> Networks {
    if stated.is_empty() { [address.into()].into() } else { stated.clone() }
}

impl Model {
    /// None until the unit's agent has joined.
    pub(crate) fn addresses_in(&self, id: RelationId, unit: &UnitName) -> Option<Addresses> {
        let on = self.units.get(unit)?.machine;
        let machine = self.machines.get(&on)?;
        let (facts, stated) = (machine.facts()?, self.info.config.egress_subnets());
        let Some(crossing) = self.crossing(id) else {
            return Some(Addresses::at_home(facts.address, &stated));
        };
        let exit = self.translating_host(on).unwrap_or(machine).public_address()?;
        let stated = if crossing.via.is_empty() { &stated } else { crossing.via };
        Some(Addresses::abroad(facts, machine.public_address()?, exit, stated))
    }

    /// The host of a container that is behind NAT.
    fn translating_host(&self, id: MachineId) -> Option<&Machine> {
        let host = id.host()?;
        let HostState::Ready(bridge) = &self.hosts.get(&host)?.state else { return None };
        self.machines.get(&host).filter(|_| bridge.networking == Networking::Local)
    }

    /// Makes a change that may move a machine, and has the bags on it and its containers follow.
    pub(crate) fn moving<R>(&mut self, id: MachineId, change: impl FnOnce(&mut Self) -> R) -> R {
        let machines = self.machines.get(&id).into_iter();
        let machines = machines.chain(self.containers_on(id).map(|(_, machine)| machine));
        let units = machines.flat_map(|machine| &machine.units).cloned().collect();
        self.readdressing(units, change)
    }

    /// Makes a change that may alter these units' addresses, and has their bags follow.
    pub(crate) fn readdressing<R>(
        &mut self,
        units: Vec<UnitName>,
        change: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let mut before = Vec::new();
        for unit in &units {
            let relations = self.relations_of(&unit.app).map(|(id, ..)| id);
            before
                .extend(relations.filter_map(|id| Some((id, unit, self.addresses_in(id, unit)?))));
        }
        let reply = change(self);
        for (id, unit, old) in before {
            let Some(new) = self.addresses_in(id, unit).filter(|new| *new != old) else { continue };
            let (old, mut edits) = (old.seeds(), new.seeds());
            self.members.edit(&(id, unit.clone()), |member| {
                // An address that the charm chose for itself stays.
                edits.retain(|key, _| member.bag.data.get(key) == old.get(key));
                member.bag.edit(&edits);
            });
        }
        reply
    }
}
