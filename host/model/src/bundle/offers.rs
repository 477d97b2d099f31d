//! The offers that a bundle consumes and makes.

use std::collections::BTreeMap;

use super::{Change, Offer, Placed, deploy::Run};
use crate::{
    AppName, Model, OfferName, Refusal,
    commands::Command,
    offers::{AddOffer, Consume, OfferUrl},
    state::Life,
};

impl Model {
    /// An application's offers, as a bundle lists them.
    pub(super) fn listed_offers(&self, app: &AppName) -> BTreeMap<OfferName, Offer> {
        let listed = self.offers_of(app).map(|(name, offer)| {
            let endpoints = offer.endpoints.iter().cloned().collect();
            (name.clone(), Offer { endpoints, acl: offer.access.clone() })
        });
        listed.collect()
    }

    /// The offers that it consumes and that are to stay, as a bundle lists them.
    pub(super) fn listed_saas(&self) -> impl Iterator<Item = (&AppName, OfferUrl)> {
        let live = self.saas().filter(|(_, remote, it)| remote.life == Life::Alive && !it.gone);
        live.map(|(name, _, it)| (name, it.url_at(self.info.controller)))
    }
}

impl Run<'_> {
    /// False if some offer has no ticket, for a reason that the client knows.
    pub(super) fn consume_offers(&mut self) -> bool {
        let request = self.request;
        for (name, Placed { place, .. }) in &request.bundle.saas {
            let Some(ticket) = request.tickets.get(name) else { continue };
            if self.model.stands_for(name, ticket) {
                continue;
            }
            let consume = Consume { ticket: ticket.clone(), name: Some(name.clone()) };
            let consumed = self.faults.check(place, consume.apply(&mut self.model, self.context));
            let url = ticket.url.clone();
            self.changes.extend(consumed.map(|saas| Change::Consume { name: saas.name, url }));
        }
        request.bundle.saas.keys().all(|name| request.tickets.contains_key(name))
    }

    pub(super) fn make_offers(&mut self) {
        let request = self.request;
        for (app, listed) in &request.bundle.applications {
            for (name, Placed { value, place }) in &listed.offers {
                if self.model.applications.contains(app) {
                    let made = self.make_offer(app, name, value);
                    self.faults.check(place, made);
                }
            }
        }
    }

    /// An offer keeps the endpoints and the grants that it has already.
    fn make_offer(
        &mut self,
        app: &AppName,
        name: &OfferName,
        offer: &Offer,
    ) -> Result<(), Refusal> {
        let old = self.model.offers.get(name).filter(|old| old.application == *app);
        let had = old.map(|old| old.endpoints.clone());
        let endpoints = had.iter().flatten().chain(&offer.endpoints).cloned().collect();
        let add = AddOffer { name: name.clone(), application: app.clone(), endpoints };
        if had.as_ref() != Some(&add.endpoints) {
            add.apply(&mut self.model, self.context)?;
            self.changes.push(Change::Offer { application: app.clone(), name: name.clone() });
        }
        for (user, &level) in &offer.acl {
            if self.model.grant_offer(name, user, level)? {
                self.changes.push(Change::Grant { offer: name.clone(), user: user.clone(), level });
            }
        }
        Ok(())
    }
}
