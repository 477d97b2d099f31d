//! What the operator of a consuming model can do.

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Consumed, Endpoints, Home, OfferUrl, Remote, Source};
use crate::{
    AppName, EndpointName, Model, ModelUuid, Refusal, Secret, Timestamp,
    charm::{Role, Scope},
    commands::{Command, Context, EndpointRef, Integrate},
    registry::Registry,
    state::{Life, Relation, Workload, WorkloadState},
};

const MAX_ENDPOINTS: usize = 1000;

/// What a user takes from an offer's controller to the model that is to consume it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ticket {
    pub url: OfferUrl,
    pub home: Home,
    pub model: ModelUuid,
    pub endpoints: Endpoints,
    /// Good for this offer alone.
    pub token: Secret,
}

pub(super) fn check_endpoints(endpoints: &Endpoints) -> Result<(), Refusal> {
    let fit = endpoints.values().all(|spec| {
        spec.role != Role::Peer
            && spec.scope == Scope::Global
            && spec.interface.len() <= 256
            && !spec.interface.contains(char::is_control)
    });
    match fit && endpoints.len() <= MAX_ENDPOINTS {
        true => Ok(()),
        false => Err(Refusal::invalid("the offer has endpoints that no offer may have")),
    }
}

/// Gives an offer a name in this model, under which applications can be related to it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Consume {
    pub ticket: Ticket,
    /// With none, the offer's own.
    pub name: Option<AppName>,
}

/// What [`Consume`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Consumption {
    Added,
    /// The model had the offer already, and now knows where its controller has gone.
    Updated,
    Unchanged,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Saas {
    pub name: AppName,
    pub change: Consumption,
}

impl Command for Consume {
    type Reply = Saas;

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<Self::Reply, Refusal> {
        model.require_alive()?;
        let name = self.name.map_or_else(|| self.ticket.url.offer.as_str().parse(), Ok)?;
        if model.stands_for(&name, &self.ticket) {
            // The old token stays, since the offer knows the relations by it.
            let home = self.ticket.home.vetted()?;
            let Some(consumed) = model.consumed_mut(&name).filter(|it| it.home != home) else {
                return Ok(Saas { name, change: Consumption::Unchanged });
            };
            consumed.home = home;
            return Ok(Saas { name, change: Consumption::Updated });
        }
        let Ticket { url, home, model: offering, endpoints, token } = self.ticket;
        if offering == model.info.uuid {
            return Err(Refusal::invalid(format!("offer \"{url}\" is in this same model"))
                .hint("relate to its application directly, or choose another model with -m"));
        }
        if model.applications.contains(&name) || model.remotes.contains(&name) {
            let kind = if model.remotes.contains(&name) { "SAAS" } else { "application" };
            return Err(Refusal::conflict(format!("{kind} \"{name}\" already exists"))
                .hint(format!("give the offer another name with `coven consume {url} NAME`")));
        }
        check_endpoints(&endpoints)?;
        let (created, home) = (context.now, home.vetted()?);
        let status =
            Workload { state: WorkloadState::Unknown, message: String::new(), since: created };
        let consumed = Consumed { url, home, token, status, known: None, heard: None, gone: false };
        let source = Source::Offer(Box::new(consumed));
        let remote = Remote { life: Life::Alive, created, model: offering, endpoints, source };
        model.remotes.insert(name.clone(), remote);
        Ok(Saas { name, change: Consumption::Added })
    }
}

/// Relates an application to an offer, which is consumed first unless it is already.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IntegrateOffer {
    pub local: EndpointRef,
    pub ticket: Ticket,
    /// Of the offer.
    pub endpoint: Option<EndpointName>,
    #[serde(default)]
    pub via: Vec<IpNet>,
}

impl Command for IntegrateOffer {
    type Reply = Relation;

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<Relation, Refusal> {
        let name = model.remotes.keys().find(|name| model.stands_for(name, &self.ticket)).cloned();
        let app = Consume { ticket: self.ticket, name }.apply(model, context)?.name;
        let ends = [self.local, EndpointRef { app, endpoint: self.endpoint }];
        Integrate { ends, via: self.via }.apply(model, context)
    }
}

/// Stops consuming offers, and removes the relations with them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSaas {
    pub names: Vec<AppName>,
    /// Waits for no unit, nor for the offer's controller.
    #[serde(default)]
    pub force: bool,
}

impl Command for RemoveSaas {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        if let Some(name) = self.names.iter().find(|name| !model.remotes.contains(name)) {
            let missing = Refusal::not_found(format!("SAAS \"{name}\""));
            return Err(match model.applications.contains(name) {
                true => missing.hint("it is an application, for `coven remove-application`"),
                false => missing
                    .hint("`coven status` lists the offers that the model consumes")
                    .suggest(name.as_str(), model.remotes.keys()),
            });
        }
        self.names.iter().for_each(|name| model.remove_remote(name, self.force));
        Ok(())
    }
}

impl Model {
    /// The offers that this model consumes.
    pub fn saas(&self) -> impl Iterator<Item = (&AppName, &Remote, &Consumed)> {
        self.remotes.iter().filter_map(|(name, remote)| Some((name, remote, remote.consumed()?)))
    }

    /// A controller can claim any model, so it is told by its CA, which it has had to prove.
    pub(crate) fn stands_for(&self, name: &AppName, ticket: &Ticket) -> bool {
        self.remotes.get(name).is_some_and(|remote| {
            (remote.life, remote.model) == (Life::Alive, ticket.model)
                && remote.consumed().filter(|it| !it.gone).is_some_and(|it| {
                    it.url.offer == ticket.url.offer
                        && it.home.ca_certificate == ticket.home.ca_certificate
                })
        })
    }

    pub(super) fn consumed_mut(&mut self, name: &AppName) -> Option<&mut Consumed> {
        self.remotes.get_mut(name)?.consumed_mut()
    }

    /// For an offer whose model is now at another controller.
    pub fn follow_offer(&mut self, name: &AppName, home: Home) -> Result<(), Refusal> {
        let home = home.vetted()?;
        if let Some(consumed) = self.consumed_mut(name) {
            consumed.url.controller = None;
            consumed.home = home;
        }
        Ok(())
    }

    /// The offers consumed within this controller whose records lack one of its addresses, each
    /// with what to record. They need those once this model migrates.
    pub fn outdated_homes(&self, registry: &Registry) -> Vec<(AppName, Home)> {
        let local = self.saas().filter(|(_, _, it)| it.home.uuid == registry.info.uuid);
        let outdated = local.filter_map(|(name, _, it)| {
            Some((name.clone(), it.home.updated(registry.home().vetted().ok()?)?))
        });
        outdated.collect()
    }

    pub fn update_homes(&mut self, registry: &Registry) {
        for (name, home) in self.outdated_homes(registry) {
            if let Some(consumed) = self.consumed_mut(&name) {
                consumed.home = home;
            }
        }
    }

    /// For an offer that its controller no longer has, or that has been told of our leaving.
    pub fn lose_offer(&mut self, name: &AppName, now: Timestamp) {
        let Some(consumed) = self.consumed_mut(name) else { return };
        let message = "the offer has been removed".into();
        consumed.status = Workload { state: WorkloadState::Terminated, message, since: now };
        consumed.gone = true;
        self.end_relations_of(name, false);
    }

    pub(crate) fn remove_remote(&mut self, name: &AppName, force: bool) {
        let Some(remote) = self.remotes.get_mut(name) else { return };
        remote.life = Life::Dying;
        if let Some(consumed) = remote.consumed_mut() {
            consumed.gone |= force;
        }
        self.end_relations_of(name, force);
    }

    fn end_relations_of(&mut self, name: &AppName, force: bool) {
        for id in self.relations_of(name).map(|(id, ..)| id).collect::<Vec<_>>() {
            self.remove_relation(id, force);
        }
        self.release_remote(name);
    }

    pub(crate) fn release_remote(&mut self, name: &AppName) {
        let is_done = |it: &Remote| it.consumed().is_none_or(|c| it.life == Life::Dying && c.gone);
        if self.remotes.get(name).is_some_and(is_done) && self.relations_of(name).next().is_none() {
            self.remotes.remove(name);
            self.forget_far_pins(name);
        }
    }
}
