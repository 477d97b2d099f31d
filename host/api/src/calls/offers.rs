//! Calls about offers, and the one that a consuming controller makes.

pub use coven_model::offers::{
    AddOffer, Consume, IntegrateOffer, RemoveSaas, ResumeRelations, SuspendRelations,
};
use coven_model::{
    UserName,
    offers::{Access, Exchange, OfferDetails, OfferUrl, Publication, Saas, Ticket},
    state::Relation,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// An offer's users may have no access to its model, so these name it by its URL.
super::calls! { Call:
    "list-offers" ListOffers => Vec<OfferDetails>;
    "show-offer" ShowOffer => OfferDetails;

    "take-offer" TakeOffer => Ticket;
    "change-offer-access" ChangeOfferAccess => ();
    "remove-offer" RemoveOffer => ();
}

super::calls! { ModelCall:
    "add-offer" AddOffer => OfferUrl;
    "suspend-relations" SuspendRelations => ();
    "resume-relations" ResumeRelations => ();
    "consume" Consume => Saas;
    "integrate-offer" IntegrateOffer => Relation;
    "remove-saas" RemoveSaas => ();
}

// Its bearer token is a ticket's, and never a user's.
super::calls! { ModelCall:
    "exchange-offer" Exchange => Option<Publication>;
}

/// Asks for those that the user may read.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListOffers {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowOffer {
    pub url: OfferUrl,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TakeOffer {
    pub url: OfferUrl,
    /// Records nothing, and gives a ticket whose token opens nothing.
    #[serde(default)]
    pub preview: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeOfferAccess {
    pub url: OfferUrl,
    pub user: UserName,
    pub level: Access,
    #[serde(default)]
    pub revoke: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveOffer {
    pub url: OfferUrl,
    /// Breaks its consumers' relations.
    #[serde(default)]
    pub force: bool,
}
