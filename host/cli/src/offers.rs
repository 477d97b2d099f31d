//! Finds the controller of an offer, and takes from it what a consumer needs.

use coven_api::calls::TakeOffer;
use coven_model::offers::{OfferUrl, Ticket};

use crate::{error::Result, session::Controller};

/// `near` is the consumer's controller, which is the offer's too unless the URL names another.
pub async fn ticket(near: &Controller, url: &OfferUrl, preview: bool) -> Result<Ticket> {
    let home = match &url.controller {
        Some(name) => Controller::open(Some(name))?,
        None => near.clone(),
    };
    let mut ticket = home.call(&TakeOffer { url: url.clone(), preview }).await?;
    ticket.url.controller = (home.account.uuid != near.account.uuid).then_some(home.name);
    // This client may know it by an address that it does not know itself, as behind NAT.
    ticket.home.addresses.extend(home.account.endpoint.addresses);
    Ok(ticket)
}

/// A URL as a model of `near` writes it: with its owner, and with a controller only if that is
/// another. It asks no controller, and leaves alone the URL of one that this client does not know.
pub fn in_full(near: &Controller, url: &OfferUrl) -> OfferUrl {
    let home = match &url.controller {
        Some(name) => Controller::open(Some(name)).ok(),
        None => Some(near.clone()),
    };
    let Some(home) = home else { return url.clone() };
    OfferUrl {
        controller: (home.account.uuid != near.account.uuid).then_some(home.name),
        owner: url.owner.clone().or(Some(home.account.user)),
        ..url.clone()
    }
}
