//! Relations between models.
//!
//! Each model holds such a relation as an ordinary one, whose far end is a [`Remote`]: a stand-in
//! with no charm and no machines. The two models share nothing but what each publishes. The
//! consumer's [`Report`] and the offer's [`Publication`] each carry one [`End`] of each relation,
//! whole, so applying the latest is all that it takes to catch up.
//!
//! No relation waits for the other model before it goes. Only a consumed offer does, so that the
//! offering model is not left with a consumer that will never speak again.

mod access;
mod consume;
mod describe;
mod end;
mod exchange;
mod link;
mod offer;
mod record;
#[cfg(test)]
pub(crate) mod tests;
mod url;

pub use consume::{Consume, Consumption, IntegrateOffer, RemoveSaas, Saas, Ticket};
pub use describe::{Connection, LinkState, OfferDetails};
pub use end::End;
pub use exchange::{Exchange, Publication, Report, Standing, Wish};
pub use offer::{AddOffer, ResumeRelations, SuspendRelations};
pub use record::{Consumed, Endpoints, Hold, Home, Link, Offer, Pass, Remote, Source};
pub use url::{OfferUrl, split_endpoint};

pub use crate::access::OfferAccess as Access;
use crate::text;

/// Makes another model's words fit to store and to show.
pub fn tidy(words: &str) -> String {
    text::excerpt(words, 1024)
}
