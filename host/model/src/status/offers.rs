//! Offers in status: those that the model makes, those that it consumes, and their problems.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Code, Condition, Inputs, Retry, Status, Unsettled,
    diagnose::BLIP,
    finding::{Cause, Finding},
    words::sentence,
};
use crate::{
    AppName, Digest, OfferName,
    charm::CharmUrl,
    offers::{Consumed, Endpoints, Exchange, Hold, LinkState, OfferUrl},
    state::{Entity, Life, WorkloadState},
};

/// An offer that the model consumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SaasStatus {
    pub life: Life,
    pub url: OfferUrl,
    /// Of the offered application.
    pub status: Condition<WorkloadState>,
    pub endpoints: Endpoints,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OfferStatus {
    pub application: AppName,
    pub charm: CharmUrl,
    pub endpoints: Endpoints,
    /// How many relations consumers have made, and how many of those have joined.
    pub connected: usize,
    pub active: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OfferTrouble {
    Unreachable {
        removing: bool,
    },
    Gone,
    /// By its endpoints, as `remove-relation` takes them.
    Refused(String),
}

impl OfferTrouble {
    pub(super) fn code(&self) -> Code {
        match self {
            Self::Unreachable { .. } => Code::OfferUnreachable,
            Self::Gone => Code::OfferGone,
            Self::Refused(_) => Code::OfferRefused,
        }
    }

    pub(super) fn cause(&self) -> String {
        match self {
            Self::Unreachable { removing: false } => {
                "cannot exchange with the offer, so no change passes either way.".into()
            }
            Self::Unreachable { removing: true } => {
                "cannot be removed until the offer's controller has been told.".into()
            }
            Self::Gone => "the offer has been removed, and its relations with it.".into(),
            Self::Refused(relation) => format!("the offer refused relation \"{relation}\"."),
        }
    }

    pub(super) fn next(&self, names: &str) -> String {
        match self {
            Self::Unreachable { removing: false } => format!(
                "check that the offer's controller is running, and that this controller can reach \
                 it. If it has a new address, run `coven consume URL NAME` again, as `coven \
                 status` lists them. If it is gone for good, run `coven remove-saas --force \
                 {names}`."
            ),
            Self::Unreachable { removing: true } => format!(
                "check that the offer's controller is running, and that this controller can reach \
                 it. If it is gone for good, run `coven remove-saas --force {names}`."
            ),
            Self::Gone => format!("run `coven remove-saas {names}`."),
            Self::Refused(relation) => format!(
                "mend that in the offering model, run `coven remove-relation {relation}`, and \
                 integrate again."
            ),
        }
    }
}

impl Inputs<'_> {
    /// Why exchanges with an offer fail, once they have for long enough to say so.
    fn outage(&self, name: &AppName, consumed: &Consumed) -> Option<Finding> {
        let outage = self.observed.outages.get(&Digest::of(consumed.token.expose()))?;
        let removing = self.model.remotes.get(name)?.life == Life::Dying;
        let cause = Cause::Offer(OfferTrouble::Unreachable { removing });
        let mut found = Finding::new(Some(Entity::Application(name.clone())), cause, outage.since);
        found.retry = Some(Retry { failures: outage.count, next: Some(outage.retry_at) });
        found.hint.clone_from(&outage.error.hint);
        let seen = sentence(format_args!("Controller {}: {}", consumed.home.name, outage.error));
        self.has_lasted(outage.since, BLIP).then(|| found.seen([seen]))
    }

    pub(super) fn offer_findings(&self) -> Vec<Finding> {
        let finding = |name: &AppName, trouble, since| {
            Finding::new(Some(Entity::Application(name.clone())), Cause::Offer(trouble), since)
        };
        let mut found = Vec::new();
        for (name, remote, consumed) in self.model.saas() {
            if !consumed.gone {
                found.extend(self.outage(name, consumed));
            } else if remote.life == Life::Alive {
                found.push(finding(name, OfferTrouble::Gone, consumed.status.since));
            }
        }
        for (id, link) in self.model.links.iter() {
            let relation = self.model.relations.get(id).filter(|it| it.life == Life::Alive);
            if let (Some(Hold::Refused(why)), Some(relation)) = (&link.hold, relation) {
                let trouble = OfferTrouble::Refused(relation.to_string());
                let seen = sentence(format_args!("Its model says: {why}"));
                found.push(finding(&link.remote, trouble, link.since).seen([seen]));
            }
        }
        found
    }

    pub(super) fn saas_rows(&self) -> BTreeMap<AppName, SaasStatus> {
        let rows = self.model.saas().map(|(name, remote, consumed)| {
            let told = &consumed.status;
            let status = match self.outage(name, consumed).filter(|_| !consumed.gone) {
                Some(it) => Condition::new(WorkloadState::Unknown, it.cause.brief(), it.since),
                None => Condition::new(told.state, &told.message, told.since),
            };
            let (url, endpoints) =
                (consumed.url_at(self.model.info.controller), remote.endpoints.clone());
            (name.clone(), SaasStatus { life: remote.life, url, status, endpoints })
        });
        rows.collect()
    }

    pub(super) fn offer_rows(&self) -> BTreeMap<OfferName, OfferStatus> {
        let model = self.model;
        let rows = model.offers.iter().filter_map(|(name, offer)| {
            let states = || model.connections(name).filter_map(|(id, _)| model.link_state(id));
            let row = OfferStatus {
                application: offer.application.clone(),
                charm: model.applications.get(&offer.application)?.charm.clone(),
                endpoints: model.offered_endpoints(offer),
                connected: states().count(),
                active: states().filter(|(state, _)| *state == LinkState::Joined).count(),
            };
            Some((name.clone(), row))
        });
        rows.collect()
    }

    pub(super) fn unsettled_saas(&self, status: &Status) -> Vec<Unsettled> {
        let unsettled = status.saas.iter().filter_map(|(name, saas)| {
            let reason = match self.model.next_exchange(name) {
                _ if saas.life == Life::Dying => "being removed",
                Some(Exchange::Tell { .. }) => "the offer has yet to hear of changes",
                _ => return None,
            };
            let entity = Some(Entity::Application(name.clone()));
            Some(Unsettled { entity, reason: reason.into() })
        });
        unsettled.collect()
    }
}
