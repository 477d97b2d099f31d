//! How the workloads of a relation reach each other: their addresses, whom the firewall lets in,
//! and the check that tries it.

mod addresses;
mod guard;
mod ingress;
mod inquiry;
mod networks;
mod plan;
mod report;
#[cfg(test)]
mod tests;

pub use addresses::Addresses;
pub use guard::Asker;
pub use ingress::Admitted;
pub use inquiry::{Inquiry, Testimony};
pub use networks::{
    Barred, MAX_NETWORKS, Networks, check_destination, network, networks, unwrapped,
};
pub use plan::{Listeners, MAX_TRIALS, Patience, Plan};
pub use report::{Direction, Finding, Outcome, Trial};

use crate::{Model, RelationId, charm::Role, state::RelationEnd};

/// A relation whose far end is in another model.
pub struct Crossing<'a> {
    pub id: RelationId,
    pub near: &'a RelationEnd,
    pub far: &'a RelationEnd,
    /// Whether the near end is the offered one.
    pub offering: bool,
    pub suspended: bool,
    /// What `integrate --via` gave.
    via: &'a Networks,
}

impl Crossing<'_> {
    /// Whether the far side is let in. A consumer that provides is the one that gets connected to.
    fn opens_near(&self) -> bool {
        self.offering || self.near.role == Role::Provider
    }
}

impl Model {
    pub fn crossing(&self, id: RelationId) -> Option<Crossing<'_>> {
        let (link, (near, far)) = (self.links.get(&id)?, self.ends(id)?);
        let offering = self.remote_of(id)?.consumed().is_none();
        Some(Crossing { id, near, far, offering, suspended: self.is_held(id), via: &link.via })
    }
}
