//! An offer, as one user may see it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Endpoints, Hold, OfferUrl};
use crate::{
    AppName, EndpointName, Model, ModelUuid, RelationId, Timestamp, UserName,
    charm::CharmUrl,
    registry::Registry,
    wire::{self, named},
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OfferDetails {
    pub url: OfferUrl,
    pub model: ModelUuid,
    pub application: AppName,
    pub charm: CharmUrl,
    pub description: String,
    pub endpoints: Endpoints,
    /// Of the user who asks.
    pub access: Access,
    /// These two have only that user's own, unless they are its admin.
    pub users: BTreeMap<UserName, Access>,
    pub connections: Vec<Connection>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Connection {
    pub relation: RelationId,
    pub user: UserName,
    pub model: ModelUuid,
    /// The stand-in for the consumer's application.
    pub consumer: AppName,
    /// Of the offer.
    pub endpoint: EndpointName,
    pub state: LinkState,
    pub message: String,
    #[schemars(with = "wire::Time")]
    pub since: Timestamp,
}

named! {
    /// How a relation with another model stands.
    LinkState {
        Joining = "joining",
        Joined = "joined",
        Suspended = "suspended",
        Error = "error",
        Broken = "broken",
    }
}

impl Model {
    /// With the reason for it. None for a relation within the model.
    pub(crate) fn link_state(&self, id: RelationId) -> Option<(LinkState, String)> {
        let link = self.links.get(&id)?;
        let has_joined = self.members_of(id, &link.remote).any(|(_, member)| member.in_scope);
        Some(match &link.hold {
            _ if !self.is_alive(id) => (LinkState::Broken, String::new()),
            Some(Hold::Suspended(why)) => (LinkState::Suspended, why.clone()),
            Some(Hold::Refused(why)) => (LinkState::Error, why.clone()),
            None => match self.ingress_refusal(id) {
                Some(why) => (LinkState::Error, why),
                None if has_joined => (LinkState::Joined, String::new()),
                None => (LinkState::Joining, String::new()),
            },
        })
    }

    fn connection(&self, id: RelationId, user: &UserName) -> Option<Connection> {
        let ((own, far), (state, message)) = (self.ends(id)?, self.link_state(id)?);
        Some(Connection {
            relation: id,
            user: user.clone(),
            model: self.remote_of(id)?.model,
            consumer: far.app.clone(),
            endpoint: own.endpoint.clone(),
            state,
            message,
            since: self.links.get(&id)?.since,
        })
    }

    /// Those that `user` may read.
    pub fn describe_offers(&self, registry: &Registry, user: &UserName) -> Vec<OfferDetails> {
        let described = self.offers.iter().filter_map(|(name, offer)| {
            let access = registry.offer_access(self, offer, user)?;
            let is_shown = |other: &UserName| access == Access::Admin || other == user;
            let users = offer.access.keys().chain([&self.info.owner, user]);
            let users = users.filter(|other| is_shown(other)).filter_map(|other| {
                Some((other.clone(), registry.offer_access(self, offer, other)?))
            });
            let connections = self.connections(name).filter(|(_, other)| is_shown(other));
            Some(OfferDetails {
                url: self.offer_url(name),
                model: self.info.uuid,
                application: offer.application.clone(),
                charm: self.applications.get(&offer.application)?.charm.clone(),
                description: self.charm_of(&offer.application).ok()?.summary.clone(),
                endpoints: self.offered_endpoints(offer),
                access,
                users: users.collect(),
                connections: connections.filter_map(|(id, by)| self.connection(id, by)).collect(),
            })
        });
        described.collect()
    }
}
