//! Who may do what with an offer.

use super::{Access, Hold, Home, Offer, Pass, Source, Ticket};
use crate::{
    Digest, Model, OfferName, Refusal, RefusalKind, RelationId, Revision, Secret, Timestamp,
    UserName,
    access::{Level, ModelAccess},
    registry::Registry,
};

/// The most passes that one user may hold for one offer, and of those the most that no model has
/// used. A bundle takes one each time that it is deployed.
const MAX_PASSES: usize = 1000;
const MAX_UNUSED: usize = 50;

pub(super) fn barred(user: &UserName) -> String {
    format!("user \"{user}\" may not consume the offer")
}

impl Registry {
    /// The one place that decides a user's access to an offer.
    pub fn offer_access(&self, model: &Model, offer: &Offer, user: &UserName) -> Option<Access> {
        self.users.get(user).filter(|user| !user.disabled && user.access.is_some())?;
        match self.model_access(user, model.info.uuid) {
            Some(ModelAccess::Admin) => Some(Access::Admin),
            _ => offer.access.get(user).copied(),
        }
    }

    /// An offer that the user may not read is answered like one that does not exist.
    pub fn require_offer_access(
        &self,
        model: &Model,
        name: &OfferName,
        user: &UserName,
        needed: Access,
    ) -> Result<(), Refusal> {
        let url = model.offer_url(name);
        match model.offers.get(name).and_then(|offer| self.offer_access(model, offer, user)) {
            None => Err(url.missing()),
            Some(held) if held >= needed => Ok(()),
            Some(_) => Err(Refusal::forbidden(format!(
                "permission denied: this needs {needed} access to offer \"{url}\""
            ))
            .hint(format!("its admin can run `coven grant {user} {needed} {url}`"))),
        }
    }

    pub(super) fn may_consume(&self, model: &Model, offer: &OfferName, user: &UserName) -> bool {
        self.require_offer_access(model, offer, user, Access::Consume).is_ok()
    }

    /// This controller, as consumers are to find it.
    pub fn home(&self) -> Home {
        Home {
            uuid: self.info.uuid,
            name: self.info.name.clone(),
            addresses: self.info.addresses.clone(),
            ca_certificate: self.info.ca_certificate.clone(),
        }
    }
}

impl super::OfferUrl {
    pub fn missing(&self) -> Refusal {
        Refusal::not_found(format!("offer \"{self}\""))
            .hint("`coven find-offers` lists the offers that you may see")
    }
}

impl Pass {
    /// For a token that opens nothing. A consumer takes it to mean that its offer is gone.
    pub fn unknown() -> Refusal {
        Refusal::new(RefusalKind::Unauthenticated, "no offer here knows this token")
    }
}

impl Model {
    /// Says whether that raised the user's access.
    pub fn grant_offer(
        &mut self,
        name: &OfferName,
        user: &UserName,
        level: Access,
    ) -> Result<bool, Refusal> {
        let access = &mut self.offer_mut(name)?.access;
        let raises = access.get(user) < Some(&level);
        if raises {
            access.insert(user.clone(), level);
        }
        Ok(raises)
    }

    /// Leaves the level below. A user who can then no longer consume has their relations suspended.
    pub fn revoke_offer(
        &mut self,
        registry: &Registry,
        name: &OfferName,
        (user, level): (&UserName, Access),
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let url = self.offer_url(name);
        let access = &mut self.offer_mut(name)?.access;
        if access.get(user) < Some(&level) {
            let message = format!("user \"{user}\" has no grant of {level} access to \"{url}\"");
            return Err(Refusal::conflict(message).hint(format!(
                "`coven show-offer {url}` lists its users; its model's admins need no grant"
            )));
        }
        match level.below() {
            Some(left) => access.insert(user.clone(), left),
            None => access.remove(user),
        };
        self.suspend_unentitled(registry, now);
        Ok(())
    }

    /// The relations that still run in the name of a user who may no longer consume their offer.
    pub fn unentitled(&self, registry: &Registry) -> Vec<(RelationId, UserName)> {
        let running = self.links.iter().filter(|(id, _)| self.is_flowing(**id));
        let found =
            running.filter_map(|(id, link)| match &self.remotes.get(&link.remote)?.source {
                Source::Consumer { offer, user } if !registry.may_consume(self, offer, user) => {
                    Some((*id, user.clone()))
                }
                _ => None,
            });
        found.collect()
    }

    pub fn suspend_unentitled(&mut self, registry: &Registry, now: Timestamp) {
        for (id, user) in self.unentitled(registry) {
            self.set_hold(id, Some(Hold::Suspended(barred(&user))), now);
        }
    }

    /// What another model needs to consume an offer. `token` works once it has been given a pass.
    pub fn ticket(
        &self,
        registry: &Registry,
        name: &OfferName,
        user: &UserName,
        token: Secret,
    ) -> Result<Ticket, Refusal> {
        registry.require_offer_access(self, name, user, Access::Consume)?;
        Ok(Ticket {
            url: self.offer_url(name),
            home: registry.home(),
            model: self.info.uuid,
            endpoints: self.offered_endpoints(self.offer(name)?),
            token,
        })
    }

    pub fn issue_pass(
        &mut self,
        ticket: &Ticket,
        user: &UserName,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let offer = ticket.url.offer.clone();
        let held = || self.passes.iter().filter(|(_, it)| it.offer == offer && it.user == *user);
        if held().count() >= MAX_PASSES {
            let message = format!("\"{user}\" consumes this offer {MAX_PASSES} times already");
            return Err(Refusal::conflict(message).hint("`coven remove-saas` frees one"));
        }
        let unused: Vec<_> = held().filter(|(_, pass)| pass.consumer.is_none()).collect();
        let oldest = unused.iter().min_by_key(|(_, pass)| pass.issued).map(|(key, _)| **key);
        if let Some(oldest) = oldest.filter(|_| unused.len() >= MAX_UNUSED) {
            self.passes.remove(&oldest);
        }
        let pass = Pass {
            offer,
            user: user.clone(),
            issued: now,
            consumer: None,
            revision: Revision::default(),
            heard: None,
            relations: [].into(),
        };
        self.passes.insert(Digest::of(ticket.token.expose()), pass);
        Ok(())
    }

    pub fn pass(&self, key: Digest) -> Result<&Pass, Refusal> {
        self.passes.get(&key).ok_or_else(Pass::unknown)
    }
}
