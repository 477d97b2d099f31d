//! What the operator of an offering model can do.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoints, Hold, Offer, OfferUrl, Source, access::barred, tidy};
use crate::{
    AppName, EndpointName, Model, OfferName, Refusal, RelationId, Timestamp, UserName,
    charm::{Charm, Role, Scope},
    commands::{Command, Context, no_endpoint},
    registry::Registry,
    state::{Life, RelationEnd},
};

/// Offers some of an application's endpoints, or changes which an offer has.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddOffer {
    pub name: OfferName,
    pub application: AppName,
    pub endpoints: BTreeSet<EndpointName>,
}

fn check_offerable(app: &AppName, charm: &Charm, name: &EndpointName) -> Result<(), Refusal> {
    let known = charm.all_endpoints();
    let why = match known.get(name) {
        None => return Err(no_endpoint(app, name, known.keys())),
        Some(spec) if spec.role == Role::Peer => "it is for peers",
        Some(spec) if spec.scope == Scope::Container => "it has container scope",
        Some(_) => return Ok(()),
    };
    Err(Refusal::invalid(format!("cannot offer {app}:{name}: {why}")))
}

impl Command for AddOffer {
    type Reply = OfferUrl;

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<OfferUrl, Refusal> {
        let Self { name, application, endpoints } = self;
        model.live_application(&application)?;
        if endpoints.is_empty() {
            return Err(Refusal::invalid(format!("offer \"{name}\" has no endpoints"))
                .hint("name at least one"));
        }
        let charm = model.charm_of(&application)?;
        endpoints.iter().try_for_each(|endpoint| check_offerable(&application, charm, endpoint))?;
        let old = model.offers.get(&name);
        if let Some(old) = old.filter(|old| old.application != application) {
            let message = format!("offer \"{name}\" already exists, for \"{}\"", old.application);
            return Err(Refusal::conflict(message).hint("give this offer another name"));
        }
        let is_dropped = |(own, _): &(&RelationEnd, _)| !endpoints.contains(&own.endpoint);
        let dropped =
            model.live_connections(&name).filter_map(|id| model.ends(id)).find(is_dropped);
        if let Some((own, _)) = dropped {
            let message = format!("cannot take {own} out of offer \"{name}\": it has consumers");
            return Err(Refusal::conflict(message).hint("`coven offers` lists them"));
        }
        let access = old.map(|old| old.access.clone()).unwrap_or_default();
        model.offers.insert(name.clone(), Offer { application, endpoints, access });
        Ok(model.offer_url(&name))
    }
}

/// Breaks relations with an offer's consumers until they are resumed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SuspendRelations {
    pub relations: Vec<RelationId>,
    /// For the consumer's operator.
    #[serde(default)]
    pub message: String,
}

impl Command for SuspendRelations {
    type Reply = ();

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<(), Refusal> {
        for id in self.relations {
            model.consumer_of(id)?;
            model.set_hold(id, Some(Hold::Suspended(tidy(&self.message))), context.now);
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeRelations {
    pub relations: Vec<RelationId>,
}

impl ResumeRelations {
    pub fn apply(
        self,
        model: &mut Model,
        registry: &Registry,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        for id in self.relations {
            let (offer, user) = model.consumer_of(id)?;
            if !registry.may_consume(model, offer, user) {
                let url = model.offer_url(offer);
                let cure = match registry.users.get(user) {
                    Some(it) if it.disabled => format!("enable-user {user}"),
                    Some(it) if it.access.is_none() => format!("grant {user} login"),
                    _ => format!("grant {user} consume {url}"),
                };
                return Err(Refusal::conflict(barred(user))
                    .at(format!("cannot resume relation {id}"))
                    .hint(format!("run `coven {cure}` first")));
            }
            model.set_hold(id, None, now);
            // What the consumer said meanwhile was not applied, so it must say it again.
            let owner =
                model.passes.iter().find(|(_, it)| it.relations.values().any(|r| *r == Ok(id)));
            if let Some(pass) = owner.map(|(key, _)| *key).and_then(|it| model.passes.get_mut(&it))
            {
                pass.heard = None;
            }
        }
        Ok(())
    }
}

impl Model {
    pub fn offer_url(&self, name: &OfferName) -> OfferUrl {
        let (owner, model) = (Some(self.info.owner.clone()), self.info.name.clone());
        OfferUrl { controller: None, owner, model, offer: name.clone() }
    }

    pub fn offer(&self, name: &OfferName) -> Result<&Offer, Refusal> {
        self.offers.get(name).ok_or_else(|| self.offer_url(name).missing())
    }

    pub(super) fn offer_mut(&mut self, name: &OfferName) -> Result<&mut Offer, Refusal> {
        let url = self.offer_url(name);
        self.offers.get_mut(name).ok_or_else(|| url.missing())
    }

    pub(crate) fn offers_of(&self, app: &AppName) -> impl Iterator<Item = (&OfferName, &Offer)> {
        self.offers.iter().filter(move |(_, offer)| offer.application == *app)
    }

    pub(crate) fn offered_endpoints(&self, offer: &Offer) -> Endpoints {
        let mut all = self.endpoints_of(&offer.application).unwrap_or_default();
        all.retain(|name, _| offer.endpoints.contains(name));
        all
    }

    /// The relations that consumers have made with an offer, each with its user.
    pub(crate) fn connections(
        &self,
        name: &OfferName,
    ) -> impl Iterator<Item = (RelationId, &UserName)> {
        self.links.iter().filter_map(move |(id, link)| {
            match &self.remotes.get(&link.remote)?.source {
                Source::Consumer { offer, user } if offer == name => Some((*id, user)),
                _ => None,
            }
        })
    }

    fn live_connections(&self, name: &OfferName) -> impl Iterator<Item = RelationId> {
        self.connections(name).map(|(id, _)| id).filter(|id| self.is_alive(*id))
    }

    /// The offer and the user of a live relation that a consumer has made.
    fn consumer_of(&self, id: RelationId) -> Result<(&OfferName, &UserName), Refusal> {
        let remote = self.links.get(&id).and_then(|link| self.remotes.get(&link.remote));
        let refusal = match (self.relations.get(&id), remote.map(|remote| &remote.source)) {
            (None, _) => Refusal::not_found(format!("relation {id}")),
            (Some(relation), _) if relation.life == Life::Dying => {
                Refusal::conflict(format!("relation {id} is being removed"))
            }
            (_, Some(Source::Consumer { offer, user })) => return Ok((offer, user)),
            _ => Refusal::invalid(format!("relation {id} is not with a consumer of an offer")),
        };
        Err(refusal.hint("`coven offers`, in the offering model, lists the relations by number"))
    }

    fn require_unconsumed(&self, name: &OfferName) -> Result<(), Refusal> {
        let relations = match self.live_connections(name).count() {
            0 => return Ok(()),
            1 => "1 relation".into(),
            count => format!("{count} relations"),
        };
        Err(Refusal::conflict(format!("offer \"{name}\" has {relations} with consumers"))
            .hint("`coven offers` lists them; remove them first, or give --force to break them"))
    }

    /// For an application that is to be removed without force.
    pub(crate) fn require_no_consumers(&self, app: &AppName) -> Result<(), Refusal> {
        let unconsumed = self.offers_of(app).try_for_each(|(it, _)| self.require_unconsumed(it));
        unconsumed.map_err(|refusal| refusal.at(format!("cannot remove application \"{app}\"")))
    }

    /// For an application that is to have a new charm.
    pub(crate) fn check_offers_fit(&self, app: &AppName, new: &Charm) -> Result<(), Refusal> {
        self.offers_of(app).try_for_each(|(name, offer)| {
            let fit = offer.endpoints.iter().try_for_each(|it| check_offerable(app, new, it));
            fit.map_err(|refusal| {
                let hint = "offer it again without that endpoint, or run `coven remove-offer`";
                refusal.at(format!("the new charm would break offer \"{name}\"")).hint(hint)
            })
        })
    }

    /// With force, its consumers' relations are broken. Their hooks still run.
    pub fn remove_offer(&mut self, name: &OfferName, force: bool) -> Result<(), Refusal> {
        self.offer(name)?;
        if !force {
            self.require_unconsumed(name)?;
        }
        self.withdraw_offer(name);
        Ok(())
    }

    fn withdraw_offer(&mut self, name: &OfferName) {
        self.offers.remove(name);
        self.passes.retain(|_, pass| pass.offer != *name);
        for id in self.live_connections(name).collect::<Vec<_>>() {
            self.remove_relation(id, false);
        }
    }

    pub(crate) fn withdraw_offers_of(&mut self, app: &AppName) {
        for name in self.offers_of(app).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.withdraw_offer(&name);
        }
    }
}
