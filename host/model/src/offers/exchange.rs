//! What a consumer and an offer say to each other, and what each makes of it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    End, Endpoints, Hold, Link, Pass, Remote, Source, access::barred, consume::check_endpoints,
    tidy,
};
use crate::{
    AppName, Digest, EndpointName, Model, ModelUuid, Refusal, RelationId, Revision, Timestamp,
    charm::{Endpoint, Role, Scope},
    records::Records,
    registry::Registry,
    state::{Life, RelationEnd, Workload, WorkloadState},
};

/// The most relations that one model may have with one offer.
const MAX_RELATIONS: usize = 1000;

/// A consumer's request. The reply is the offer's [`Publication`], if there is one to give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Exchange {
    Tell {
        revision: Revision,
        report: Report,
    },
    /// Waits a while for a publication with another digest.
    Ask {
        known: Option<Digest>,
    },
    /// Gives up the pass.
    Leave,
}

/// All that a consumer has with one offer. A relation that is not here has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub model: ModelUuid,
    pub relations: BTreeMap<RelationId, Wish>,
    /// Of the rest, as its sender has it.
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wish {
    /// The consumer's application, and its endpoint.
    pub app: AppName,
    pub endpoint: EndpointName,
    /// The offer's endpoint.
    pub offered: EndpointName,
    /// None while the relation is held.
    pub end: Option<End>,
}

/// All that an offer shows one consumer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Publication {
    pub endpoints: Endpoints,
    pub status: Workload,
    /// Of the report that it answers.
    pub heard: Option<Digest>,
    /// By the consumer's numbers. One that is not here has not been heard of.
    pub relations: BTreeMap<RelationId, Standing>,
    /// Of the rest, as its sender has it.
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "RelationStanding")]
pub enum Standing {
    Joined(End),
    Held(Hold),
    Ended,
}

/// Only a sender works one out, since a controller of another release may know other fields.
fn digest(of: &impl Serialize) -> Digest {
    Digest::of(serde_json::to_vec(of).unwrap_or_default())
}

/// The consumer's side.
impl Model {
    /// None once there is nothing more to say to the offer.
    pub fn next_exchange(&self, name: &AppName) -> Option<Exchange> {
        let remote = self.remotes.get(name)?;
        let consumed = remote.consumed().filter(|consumed| !consumed.gone)?;
        if remote.life == Life::Dying {
            return Some(Exchange::Leave);
        }
        let wishes = self.relations_of(name).filter(|(id, ..)| self.is_alive(*id));
        let wishes = wishes.map(|(id, relation, offered)| {
            let RelationEnd { app, endpoint, .. } = relation.far_end(name).clone();
            let offered = offered.endpoint.clone();
            (id, Wish { app, endpoint, offered, end: self.publish_end(id) })
        });
        let (model, relations) = (self.info.uuid, wishes.collect());
        let report = Report { digest: digest(&(model, &relations)), model, relations };
        Some(match consumed.heard == Some(report.digest) {
            true => Exchange::Ask { known: consumed.known },
            false => Exchange::Tell { revision: self.revision(), report },
        })
    }

    pub fn hear_offer(
        &mut self,
        name: &AppName,
        publication: Publication,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let Publication { endpoints, status, heard, relations, digest: known } = publication;
        check_endpoints(&endpoints)?;
        let Some(remote) = self.remotes.get_mut(name) else { return Ok(()) };
        remote.endpoints = endpoints;
        if let Some(consumed) = remote.consumed_mut() {
            consumed.status = Workload { message: tidy(&status.message), ..status };
            (consumed.known, consumed.heard) = (Some(known), heard);
        }
        for (id, standing) in relations {
            if self.links.get(&id).is_none_or(|link| link.remote != *name) {
                continue;
            }
            match standing {
                Standing::Joined(end) => {
                    self.set_hold(id, None, now);
                    self.apply_end(id, end, now)?;
                }
                Standing::Held(mut hold) => {
                    let (Hold::Suspended(why) | Hold::Refused(why)) = &mut hold;
                    *why = tidy(why);
                    self.set_hold(id, Some(hold), now);
                }
                Standing::Ended => self.remove_relation(id, false),
            }
        }
        Ok(())
    }
}

/// What the offering charm calls an application that comes with a pass.
fn stand_in(pass: Digest, app: &AppName) -> Result<AppName, Refusal> {
    // A name needs a letter in each part.
    format!("remote-{:.31}a", Digest::of(format!("{pass} {app}"))).parse()
}

/// The offer's side.
impl Model {
    pub fn publication(&self, key: Digest, registry: &Registry) -> Result<Publication, Refusal> {
        let pass = self.pass(key)?;
        let offer = self.offer(&pass.offer)?;
        let entitled = registry.may_consume(self, &pass.offer, &pass.user);
        let standing = |made: &Result<RelationId, String>| match made {
            Err(why) => Standing::Held(Hold::Refused(why.clone())),
            Ok(id) => match self.links.get(id).and_then(|link| link.hold.clone()) {
                _ if !self.is_alive(*id) => Standing::Ended,
                Some(hold) => Standing::Held(hold),
                None if !entitled => Standing::Held(Hold::Suspended(barred(&pass.user))),
                None => self.publish_end(*id).map_or(Standing::Ended, Standing::Joined),
            },
        };
        let status = match entitled {
            true => self.overall_status(&offer.application)?,
            false => {
                let (message, since) = (barred(&pass.user), pass.issued);
                Workload { state: WorkloadState::Unknown, message, since }
            }
        };
        let (endpoints, heard) = (self.offered_endpoints(offer), pass.heard);
        let relations = pass.relations.iter().map(|(id, made)| (*id, standing(made))).collect();
        let digest = digest(&(&endpoints, &status, heard, &relations));
        Ok(Publication { endpoints, status, heard, relations, digest })
    }

    pub fn hear_consumer(
        &mut self,
        key: Digest,
        (revision, report): (Revision, Report),
        registry: &Registry,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let mut pass = self.pass(key)?.clone();
        if report.model == self.info.uuid || pass.consumer.is_some_and(|it| it != report.model) {
            return Err(Refusal::forbidden("this token belongs to another model"));
        }
        if revision < pass.revision {
            return Err(Refusal::conflict("the offer has heard from a later state of this model")
                .hint("a second copy of the model may be running"));
        }
        if report.relations.len() > MAX_RELATIONS {
            let message = format!("a model may have {MAX_RELATIONS} relations with one offer");
            return Err(Refusal::invalid(message));
        }
        (pass.consumer, pass.revision) = (Some(report.model), revision);
        pass.heard = Some(report.digest);
        self.suspend_unentitled(registry, now);
        for (theirs, made) in std::mem::take(&mut pass.relations) {
            let wish = report.relations.get(&theirs);
            if wish.is_some_and(|wish| !made.as_ref().is_ok_and(|id| self.belies(*id, key, wish))) {
                pass.relations.insert(theirs, made);
            } else if let Ok(id) = made {
                self.remove_relation(id, false);
            }
        }
        for (theirs, wish) in report.relations {
            if !pass.relations.contains_key(&theirs) {
                let made = match registry.may_consume(self, &pass.offer, &pass.user) {
                    true => self.admit_relation((key, &pass), report.model, &wish, now),
                    false => Err(Refusal::forbidden(barred(&pass.user))),
                };
                pass.relations.insert(theirs, made.map_err(|refusal| refusal.message));
            }
            if let (Some(Ok(id)), Some(end)) = (pass.relations.get(&theirs), wish.end) {
                self.apply_end(*id, end, now)?;
            }
        }
        self.passes.insert(key, pass);
        Ok(())
    }

    /// A consumer that was restored from a backup may give an old number to a new relation.
    fn belies(&self, id: RelationId, key: Digest, wish: &Wish) -> bool {
        self.ends(id).is_some_and(|(own, far)| {
            (&own.endpoint, &far.endpoint) != (&wish.offered, &wish.endpoint)
                || stand_in(key, &wish.app).as_ref() != Ok(&far.app)
        })
    }

    /// Changes nothing if it refuses.
    fn admit_relation(
        &mut self,
        (key, pass): (Digest, &Pass),
        consumer: ModelUuid,
        wish: &Wish,
        now: Timestamp,
    ) -> Result<RelationId, Refusal> {
        let offer = self.offer(&pass.offer)?;
        let Some(spec) = self.offered_endpoints(offer).remove(&wish.offered) else {
            return Err(Refusal::invalid(format!(
                "the offer has no endpoint \"{}\"",
                wish.offered
            )));
        };
        let (app, endpoint) = (offer.application.clone(), wish.offered.clone());
        let own = RelationEnd { app, endpoint, role: spec.role };
        let used =
            self.relations_of(&own.app).filter(|(id, _, it)| **it == own && self.is_alive(*id));
        let used = used.count();
        if let Some(limit) = spec.limit.filter(|&limit| limit > 0 && used >= limit as usize) {
            let message = format!("\"{}\" is at its limit of relations, {limit}", own.endpoint);
            return Err(Refusal::conflict(message));
        }
        let name = stand_in(key, &wish.app)?;
        if self.applications.contains(&name) || self.saas().any(|(taken, ..)| *taken == name) {
            return Err(Refusal::conflict(format!("the name \"{name}\" is taken")));
        }
        let role = if spec.role == Role::Provider { Role::Requirer } else { Role::Provider };
        let mut remote = self.remotes.get(&name).cloned().unwrap_or_else(|| Remote {
            life: Life::Alive,
            created: now,
            model: consumer,
            endpoints: Endpoints::new(),
            source: Source::Consumer { offer: pass.offer.clone(), user: pass.user.clone() },
        });
        remote
            .endpoints
            .insert(wish.endpoint.clone(), Endpoint { role, limit: None, ..spec.clone() });
        self.remotes.insert(name.clone(), remote);
        let far = RelationEnd { app: name.clone(), endpoint: wish.endpoint.clone(), role };
        let (provider, requirer) = if role == Role::Provider { (far, own) } else { (own, far) };
        let id = self.add_relation(provider, requirer, spec.interface, Scope::Global);
        self.links.insert(id, Link { remote: name, via: [].into(), hold: None, since: now });
        Ok(id)
    }

    /// For a consumer that gives up its pass.
    pub fn end_pass(&mut self, key: Digest) {
        let Some(pass) = self.passes.remove(&key) else { return };
        pass.relations.values().flatten().for_each(|id| self.remove_relation(*id, false));
    }
}
