//! Which of the addresses in relation data an agent may be sent to try.

use std::{collections::BTreeSet, net::IpAddr};

use super::{
    Networks, check_destination,
    networks::{is_private, unwrapped},
};
use crate::{
    Model,
    state::{Facts, Machine},
};

/// Who wants to know.
#[derive(Clone, Debug)]
pub enum Asker {
    /// A user who may write to the model, and so could run anything on its machines.
    Operator,
    /// A consumer, which also wrote the addresses. `vouched` are those that this controller's
    /// own clouds list for its units.
    Consumer { vouched: BTreeSet<IpAddr> },
}

pub(super) struct Guard<'a> {
    asker: &'a Asker,
    allowed: Networks,
    own: BTreeSet<IpAddr>,
}

impl<'a> Guard<'a> {
    pub(super) fn new(model: &Model, asker: &'a Asker) -> Self {
        let both = |machine: &Machine| [machine.private_address(), machine.public_address()];
        let own = model.machines.values().flat_map(both).flatten().collect();
        Self { asker, allowed: model.info.config.saas_ingress_allow(), own }
    }

    /// The address for the machine with these facts to try, or why it must not.
    pub(super) fn permit(&self, given: &str, from: &Facts) -> Result<IpAddr, String> {
        // A name could resolve to anything by the time that it is dialled.
        let given: IpAddr =
            given.parse().map_err(|_| "its ingress-address is not an IP address")?;
        check_destination(given).map_err(|barred| barred.to_string())?;
        let ip = unwrapped(given);
        if ip.is_loopback() && !from.address.is_loopback() {
            return Err(format!("{ip} is a loopback address"));
        }
        let Asker::Consumer { vouched } = self.asker else { return Ok(given) };
        if self.own.contains(&ip) {
            return Err(format!("{ip} is one of the offering model's own machines"));
        }
        let mut attached = from.interfaces.iter().flat_map(|nic| &nic.addresses);
        let is_inside = is_private(ip) || attached.any(|net| net.contains(&ip));
        let narrowest = self.allowed.iter().filter(|net| net.contains(&ip));
        match narrowest.map(|net| net.prefix_len()).max() {
            None => Err(format!("{ip} is outside the offering model's saas-ingress-allow")),
            Some(0) if is_inside && !vouched.contains(&ip) => Err(format!(
                "{ip} is internal, and the offering model's saas-ingress-allow does not name it"
            )),
            Some(_) => Ok(given),
        }
    }
}
