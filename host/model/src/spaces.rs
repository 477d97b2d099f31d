//! Network spaces. Every subnet is in the default one, and there is no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use ipnet::IpNet;

use crate::{
    AppName, EndpointName, Model, Refusal, charm::Charm, commands::no_endpoint, state::Machine,
    text, wire::as_text,
};

/// The default space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space;

impl Space {
    pub const NAME: &str = "alpha";
}

impl FromStr for Space {
    type Err = Refusal;

    /// As in Juju, the empty name means the default.
    fn from_str(name: &str) -> Result<Self, Refusal> {
        match name.trim() {
            "" | Self::NAME => Ok(Self),
            other => Err(Refusal::unsupported(format!(
                "cannot use the space {:?}: coven has only the default space",
                text::shorten(other, 80)
            ))
            .hint(format!("use {:?}, or leave the space out", Self::NAME))),
        }
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAME)
    }
}

as_text!(Space, "alpha");

pub type Bindings = BTreeMap<EndpointName, Space>;

/// Reads what `--bind` takes: `SPACE ENDPOINT=SPACE ...`.
pub fn bindings(given: &str) -> Result<Bindings, Refusal> {
    let mut bindings = Bindings::new();
    for word in given.split_whitespace() {
        let (endpoint, space) = word.split_once('=').unwrap_or(("", word));
        let space = space.parse()?;
        if !endpoint.is_empty() {
            bindings.insert(endpoint.parse()?, space);
        }
    }
    Ok(bindings)
}

pub fn check(app: &AppName, charm: &Charm, bindings: &Bindings) -> Result<(), Refusal> {
    let known = charm.bindings();
    match bindings.keys().find(|endpoint| !known.contains(endpoint)) {
        Some(unknown) => Err(no_endpoint(app, unknown, &known)),
        None => Ok(()),
    }
}

pub type Subnets = BTreeSet<IpNet>;

/// The networks that the main addresses of a model's machines are on.
pub fn subnets(model: &Model) -> Subnets {
    let of_machine = model.machines.values().filter_map(Machine::facts).filter_map(|facts| {
        let mut held = facts.interfaces.iter().flat_map(|interface| &interface.addresses);
        held.find(|network| network.addr() == facts.address)
    });
    of_machine.map(IpNet::trunc).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::constraints::Constraints;

    #[test]
    fn exposure_to_the_space_adds_its_subnets_where_it_was_asked_for() {
        let networks = |texts: &[&str]| texts.iter().map(|it| it.parse().unwrap()).collect();
        let db: EndpointName = "db".parse().unwrap();
        let exposure = crate::state::Exposure {
            all: networks(&["192.0.2.0/24"]),
            endpoints: [(db.clone(), Subnets::new())].into(),
            to_space: [Some(db.clone())].into(),
        };
        let plain = exposure.spelled_out(|| networks(&["10.0.0.0/24"]));
        assert_eq!((plain.all, &plain.endpoints[&db]), (exposure.all, &networks(&["10.0.0.0/24"])));
    }

    #[test]
    fn only_the_default_space_is_accepted() {
        let bound = bindings(" alpha db=alpha web= =alpha").unwrap();
        assert_eq!(text::list(bound.keys()), "db, web");
        assert!(bindings("alpha db=dmz").unwrap_err().message.contains("\"dmz\""));
        assert!("spaces=alpha".parse::<Constraints>().unwrap().others().is_empty());
        for (bad, named) in [("spaces=alpha,dmz", "\"dmz\""), ("spaces=^alpha", "\"^alpha\"")] {
            assert!(bad.parse::<Constraints>().unwrap_err().message.contains(named));
        }
    }
}
