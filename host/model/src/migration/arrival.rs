//! The target's side: making room for a model, holding it inactive, and then taking it or not.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Papers;
use crate::{
    CloudName, ControllerName, CredentialName, Digest, ModelName, ModelUuid, Refusal, RefusalKind,
    Secret,
    cloud::{Cloud, Endpoints},
    records::Table,
    registry::{Claim, CredentialId, Registry, Relay, RelaySite},
};

/// What things are to be called at the target. A cloud or credential that is named here, and
/// that the target has, is used in place of the source's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    pub name: Option<ModelName>,
    pub cloud: Option<CloudName>,
    pub credential: Option<CredentialName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ArrivalStage")]
pub enum Stage {
    Expected,
    /// Its records and its claim are stored, but it is not run.
    Imported,
    Active,
    Discarded,
}

/// The target's record of one migration, under the digest of its ticket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Arrival {
    pub model: ModelUuid,
    pub source: ControllerName,
    pub mapping: Mapping,
    pub stage: Stage,
    /// It is dialled from the first, so that agents can try the target through it.
    pub relay: Option<(CloudName, Relay)>,
    /// Kept for the model until it runs.
    pub blobs: BTreeSet<Digest>,
    /// What came with the model, and goes again if it is discarded.
    added_cloud: Option<CloudName>,
    added_credential: Option<CredentialId>,
}

/// The target's consent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Welcome {
    /// Where the model's machines are to find it.
    pub addresses: Vec<String>,
    /// Whether that is through the relay that they have now.
    pub takes_relay: bool,
}

pub(super) fn version() -> Result<semver::Version, Refusal> {
    semver::Version::parse(env!("CARGO_PKG_VERSION"))
        .map_err(|error| Refusal::unavailable(format!("coven's version is malformed: {error}")))
}

fn unknown_ticket() -> Refusal {
    Refusal::new(RefusalKind::Unauthenticated, "the controller expects no such migration")
}

fn place(cloud: &Cloud, region: Option<&str>) -> Option<Endpoints> {
    cloud.region(region).ok().map(|region| cloud.endpoints_in(region))
}

impl Registry {
    pub fn expect_model(
        &mut self,
        ticket: &Secret,
        model: ModelUuid,
        source: ControllerName,
        mapping: Mapping,
    ) {
        let arrival = Arrival {
            model,
            source,
            mapping,
            stage: Stage::Expected,
            relay: None,
            blobs: BTreeSet::new(),
            added_cloud: None,
            added_credential: None,
        };
        self.arrivals.insert(Digest::of(ticket.expose()), arrival);
    }

    pub fn arrival(&self, ticket: Digest) -> Result<&Arrival, Refusal> {
        self.arrivals.get(&ticket).ok_or_else(unknown_ticket)
    }

    fn arrival_mut(&mut self, ticket: Digest) -> Result<&mut Arrival, Refusal> {
        self.arrivals.get_mut(&ticket).ok_or_else(unknown_ticket)
    }

    /// An arrival for which nothing has been stored or decided.
    pub fn expected(&self, ticket: Digest) -> Result<&Arrival, Refusal> {
        let found = Some(self.arrival(ticket)?).filter(|it| it.stage == Stage::Expected);
        found.ok_or_else(|| Refusal::conflict("the migration has ended at the target"))
    }

    /// The ticket under which a model is stored here without being run.
    pub fn held_inactive(&self, model: ModelUuid) -> Option<Digest> {
        let mut all = self.arrivals.iter();
        all.find(|(_, it)| it.model == model && it.stage == Stage::Imported).map(|(key, _)| *key)
    }

    /// The model's other migrations, which its source has given up if it is busy with this one.
    pub fn superseded_by(&self, ticket: Digest) -> Result<Vec<Digest>, Refusal> {
        let model = self.expected(ticket)?.model;
        let is_open = |it: &Arrival| matches!(it.stage, Stage::Expected | Stage::Imported);
        let all = self.arrivals.iter();
        let others = all.filter(|(key, it)| **key != ticket && it.model == model && is_open(it));
        Ok(others.map(|(key, _)| *key).collect())
    }

    /// Gives the model its claim, and all that the claim names. On a copy, this is the check.
    pub fn import_model(
        &mut self,
        ticket: Digest,
        papers: &Papers,
        blobs: BTreeSet<Digest>,
    ) -> Result<Claim, Refusal> {
        let mut arrival = self.expected(ticket)?.clone();
        if version()? < papers.version {
            let message = format!("it has coven {}, older than {}", version()?, papers.version);
            return Err(Refusal::unsupported(message).hint("run `coven upgrade-controller` on it"));
        }
        let is_leaving = self.migrations.get(&arrival.model).is_some_and(|it| !it.phase.is_over());
        if self.models.contains(&arrival.model) || is_leaving {
            return Err(Refusal::conflict(
                "it has this model already, or is still handing it over",
            ));
        }
        let mut claim = papers.claim.clone();
        claim.name = arrival.mapping.name.clone().unwrap_or(claim.name);
        let keeper = claim.credential.iter().map(|id| &id.owner);
        let others = claim.grants.keys().chain(&papers.offer_users);
        for user in [&claim.owner].into_iter().chain(keeper).chain(others) {
            self.require_user(user).map_err(|why| {
                why.hint(format!("add them with `coven add-user {user} -c {}`", self.info.name))
            })?;
        }
        claim.cloud = self.import_cloud(&mut arrival, papers)?;
        claim.credential = self.import_credential(&mut arrival, &claim.cloud, papers)?;
        arrival.relay = self.relay_to_take(arrival.model, &claim.cloud, papers)?;
        self.add_claim(arrival.model, claim.clone()).map_err(|why| match why.kind {
            RefusalKind::Conflict => why.hint("give it another name there, with --name"),
            _ => why,
        })?;
        self.arrivals.insert(ticket, Arrival { stage: Stage::Imported, blobs, ..arrival });
        Ok(claim)
    }

    fn import_cloud(&mut self, arrival: &mut Arrival, of: &Papers) -> Result<CloudName, Refusal> {
        let name = arrival.mapping.cloud.as_ref().unwrap_or(&of.claim.cloud).clone();
        let Some(own) = self.clouds.get(&name) else {
            self.clouds.insert(name.clone(), of.cloud.clone());
            return Ok(arrival.added_cloud.insert(name).clone());
        };
        let region = of.claim.region.as_deref();
        let is_same =
            arrival.mapping.cloud.is_some() || place(own, region) == place(&of.cloud, region);
        if own.kind == of.cloud.kind && is_same {
            return Ok(name);
        }
        Err(Refusal::conflict(format!("its cloud \"{name}\" is not the one that the model is on"))
            .hint("map it with --cloud NAME: a new name, or the target's own for the same cloud"))
    }

    fn import_credential(
        &mut self,
        arrival: &mut Arrival,
        cloud: &CloudName,
        of: &Papers,
    ) -> Result<Option<CredentialId>, Refusal> {
        let (cloud, mapped) = (cloud.clone(), arrival.mapping.credential.clone());
        let id = match (of.claim.credential.clone(), mapped.clone()) {
            (None, None) => return Ok(None),
            (None, Some(name)) => {
                return Ok(Some(CredentialId { cloud, owner: of.claim.owner.clone(), name }));
            }
            (Some(old), name) => CredentialId { cloud, name: name.unwrap_or(old.name), ..old },
        };
        match self.credentials.get(&id) {
            None => {
                self.credentials.insert(id.clone(), of.credential.clone());
                arrival.added_credential = Some(id.clone());
            }
            Some(own) if mapped.is_some() || *own == of.credential => {}
            Some(_) => {
                return Err(Refusal::conflict(format!("its {id} is not the model's")).hint(
                    "map it with --credential NAME: a new name, or one of the target's to use",
                ));
            }
        }
        Ok(Some(id))
    }

    /// None if the model has no relay, or if its machines are to use the target's own.
    fn relay_to_take(
        &self,
        model: ModelUuid,
        cloud: &CloudName,
        of: &Papers,
    ) -> Result<Option<(CloudName, Relay)>, Refusal> {
        let Some(relay) = &of.relay else { return Ok(None) };
        let same = self.relays.iter().find(|(_, own)| own.keys.authority == relay.keys.authority);
        let taken = match same {
            Some((other, _)) if other != cloud => {
                let message = format!("it has the model's relay already, for cloud \"{other}\"");
                return Err(Refusal::conflict(message).hint(format!("give --cloud {other}")));
            }
            Some((_, own)) if matches!(relay.site, RelaySite::Borrowed(_)) => own,
            None if self.relays.contains(cloud) && relay.model() == Some(model) => {
                let message = format!("it has a relay of its own for cloud \"{cloud}\"");
                return Err(Refusal::conflict(message).hint("leave the relay's model where it is"));
            }
            None if self.relays.contains(cloud) => return Ok(None),
            _ => relay,
        };
        Ok(Some((cloud.clone(), taken.clone())))
    }

    /// Starts dialling the relay that a trial import on `draft` would take, and says what agents need.
    pub fn welcome(&mut self, ticket: Digest, draft: &Self) -> Result<Welcome, Refusal> {
        self.expected(ticket)?;
        let Arrival { model, relay, .. } = draft.arrival(ticket)?;
        self.arrival_mut(ticket)?.relay.clone_from(relay);
        let cloud = &draft.claim(*model)?.cloud;
        let addresses = match relay {
            Some((_, relay)) => [&relay.addresses[..], draft.advertised_to(cloud)].concat(),
            None => draft.addresses_for(cloud),
        };
        Ok(Welcome { addresses, takes_relay: relay.is_some() })
    }

    /// Gives `Active`, or else `Discarded`. Neither ever changes again.
    pub fn activate_model(&mut self, ticket: Digest) -> Result<Stage, Refusal> {
        let arrival = self.arrival_mut(ticket)?;
        match arrival.stage {
            Stage::Expected => return Err(Refusal::conflict("the model has not been imported")),
            Stage::Imported => arrival.stage = Stage::Active,
            decided => return Ok(decided),
        }
        arrival.blobs.clear();
        let (model, relay) = (arrival.model, arrival.relay.take());
        if let Some((cloud, relay)) = relay {
            self.relays.insert(cloud, relay);
        }
        // It may have left here before.
        self.migrations.remove(&model);
        Ok(Stage::Active)
    }

    /// Gives the model, if it has records here that are now to be erased.
    pub fn discard_model(&mut self, ticket: Digest) -> Result<Option<ModelUuid>, Refusal> {
        let arrival = self.arrival_mut(ticket)?;
        let before = arrival.clone();
        (arrival.stage, arrival.relay, arrival.blobs) = (Stage::Discarded, None, BTreeSet::new());
        match before.stage {
            Stage::Active => return Err(Refusal::conflict("the model is active at the target")),
            Stage::Expected | Stage::Discarded => return Ok(None),
            Stage::Imported => drop(self.models.remove(&before.model)),
        }
        // These refuse, and change nothing, if another model has come to use them.
        let _ = before.added_credential.map(|id| self.remove_credential(&id));
        let is_bare = |name: &CloudName| self.credentials.keys().all(|id| id.cloud != *name);
        let _ = before.added_cloud.filter(is_bare).map(|name| self.remove_cloud(&name));
        Ok(Some(before.model))
    }

    /// Its own relays, and those of the models that are on their way.
    pub fn relays_to_dial(&self) -> Table<CloudName, Relay> {
        let mut all = self.relays.clone();
        for (cloud, relay) in self.arrivals.values().filter_map(|it| it.relay.as_ref()) {
            if !all.contains(cloud) {
                all.insert(cloud.clone(), relay.clone());
            }
        }
        all
    }
}
