//! What each of the two models keeps.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, OfferUrl};
use crate::{
    AppName, ControllerUuid, Digest, EndpointName, ModelUuid, OfferName, Refusal, RelationId,
    Revision, Secret, Timestamp, UserName,
    charm::Endpoint,
    reach::{self, Barred},
    state::{Life, Workload},
};

const MAX_ADDRESSES: usize = 64;
const MAX_CERTIFICATE: usize = 64 << 10;

pub type Endpoints = BTreeMap<EndpointName, Endpoint>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub application: AppName,
    pub endpoints: BTreeSet<EndpointName>,
    /// What was granted. The model's admins need no grant.
    pub access: BTreeMap<UserName, Access>,
}

/// Lets one model consume one offer in one user's name. Its key is the digest of its token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    pub offer: OfferName,
    pub user: UserName,
    pub issued: Timestamp,
    /// The first model to use it, by that model's own word.
    pub consumer: Option<ModelUuid>,
    /// Of the consumer when it last reported, so that a report which was delayed undoes nothing.
    pub revision: Revision,
    /// Of the last report that was applied in full.
    pub heard: Option<Digest>,
    /// For each relation that the consumer reports, by its number there: the one made for it here,
    /// or why none was. An entry outlives that relation, which is thus never made again.
    pub relations: BTreeMap<RelationId, Result<RelationId, String>>,
}

/// Stands in for an application of another model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    pub life: Life,
    pub created: Timestamp,
    pub model: ModelUuid,
    pub endpoints: Endpoints,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// An offer that this model consumes.
    Offer(Box<Consumed>),
    /// A consumer of one of this model's offers. It goes with its last relation.
    Consumer { offer: OfferName, user: UserName },
}

impl Remote {
    pub fn consumed(&self) -> Option<&Consumed> {
        match &self.source {
            Source::Offer(consumed) => Some(consumed),
            Source::Consumer { .. } => None,
        }
    }

    pub(super) fn consumed_mut(&mut self) -> Option<&mut Consumed> {
        match &mut self.source {
            Source::Offer(consumed) => Some(consumed),
            Source::Consumer { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consumed {
    /// With the controller as the client named it, if it did.
    pub url: OfferUrl,
    pub home: Home,
    /// Of its [`Pass`].
    pub token: Secret,
    /// Of the offered application.
    pub status: Workload,
    /// Of the last publication that was applied.
    pub known: Option<Digest>,
    /// Of the report that this publication answered.
    pub heard: Option<Digest>,
    /// Whether its controller has said that the offer is no more.
    pub gone: bool,
}

impl Consumed {
    /// Its URL, which names a controller only if that is not `own`.
    pub fn url_at(&self, own: ControllerUuid) -> OfferUrl {
        let name = self.url.controller.as_ref().unwrap_or(&self.home.name);
        OfferUrl { controller: (self.home.uuid != own).then(|| name.clone()), ..self.url.clone() }
    }
}

/// The controller of an offer. It is kept even when that is the consumer's own, since either model
/// may move.
pub type Home = crate::Whereabouts;

impl Home {
    /// Leaves out the link-local addresses, and the others where a cloud's metadata service is.
    pub fn vetted(mut self) -> Result<Self, Refusal> {
        let is_link_local =
            |at: SocketAddr| matches!(reach::check_destination(at.ip()), Err(Barred::LinkLocal(_)));
        let mut seen = BTreeSet::new();
        self.addresses.retain(|at| !at.parse().is_ok_and(is_link_local) && seen.insert(at.clone()));
        let is_plain = |at: &String| at.len() <= 300 && at.bytes().all(|b| b.is_ascii_graphic());
        if !(1..=MAX_ADDRESSES).contains(&self.addresses.len())
            || !self.addresses.iter().all(is_plain)
            || self.ca_certificate.len() > MAX_CERTIFICATE
        {
            return Err(Refusal::invalid(format!(
                "controller \"{}\" needs a CA certificate, and from 1 to {MAX_ADDRESSES} addresses \
                 that are not link-local",
                self.name
            )));
        }
        Ok(self)
    }

    /// None if it has every address of `current`. Its own are kept behind those, since a client may
    /// have given one that the controller does not know of, as behind NAT.
    pub(super) fn updated(&self, mut current: Self) -> Option<Self> {
        if current.addresses.iter().all(|at| self.addresses.contains(at)) {
            return None;
        }
        let mut others = self.addresses.clone();
        others.retain(|at| !current.addresses.contains(at));
        current.addresses.append(&mut others);
        current.addresses.truncate(MAX_ADDRESSES);
        Some(current)
    }
}

/// What a relation with another model has besides its ordinary records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// Which of its ends is the stand-in.
    pub remote: AppName,
    /// Where the consumer's operator says that its traffic comes from.
    pub via: BTreeSet<IpNet>,
    pub hold: Option<Hold>,
    /// When it was made, or its hold last changed.
    pub since: Timestamp,
}

/// Why nothing passes over a relation. Its units see it broken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Hold {
    Suspended(String),
    /// The offering model would not make its side of it.
    Refused(String),
}
