//! The source's side: starting a migration, what it sends ahead, and letting go of the model.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Migration, Outcome, Phase, Welcome};
use crate::{
    CloudType, Model, ModelUuid, Refusal, RequestId, Secret, SignedDuration, Timestamp, UserName,
    Whereabouts,
    cloud::{Cloud, Credential},
    model_config::ModelConfig,
    observed::Observed,
    registry::{Claim, Registry, Relay, RelaySite, Release},
};

/// All that a model needs of its controller, besides its own records and blobs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Papers {
    /// Of coven, at the source.
    pub version: semver::Version,
    pub claim: Claim,
    pub cloud: Cloud,
    pub credential: Credential,
    pub config: ModelConfig,
    /// Who has access to its offers, or consumes one.
    pub offer_users: BTreeSet<UserName>,
    /// How many the cloud is known to list.
    pub instances: usize,
    /// Unless it is built in.
    pub plugin: Option<Release>,
    /// The types of cloud whose plugins run its containers.
    pub containers: BTreeSet<CloudType>,
    pub relay: Option<Relay>,
}

impl Registry {
    pub fn begin_migration(
        &mut self,
        id: RequestId,
        model: ModelUuid,
        (target, ticket): (Whereabouts, Secret),
        dry_run: bool,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let claim = self.claim(model)?.clone();
        let name = &claim.name;
        if target.uuid == self.info.uuid {
            let message = format!("model \"{name}\" is on controller \"{}\" already", target.name);
            return Err(Refusal::invalid(message).hint("`coven controllers` lists the others"));
        }
        if self.probes.contains(&model) {
            return Err(Refusal::conflict(format!("model \"{name}\" is a probe, and soon goes")));
        }
        if let Some(other) = self.migrations.get(&model).filter(|it| !it.phase.is_over()) {
            let to = &other.target.name;
            let message = format!("model \"{name}\" is being migrated to controller \"{to}\"");
            return Err(Refusal::conflict(format!("{message}: {}", other.progress()))
                .hint(format!("wait, or stop that with `coven migrate {name} --abort`")));
        }
        let migration = Migration {
            id,
            claim,
            target,
            ticket,
            dry_run,
            phase: Phase::Checking,
            since: now,
            welcome: Welcome::default(),
            proven: BTreeSet::new(),
            waiting: None,
            failure: None,
        };
        self.migrations.insert(model, migration);
        Ok(())
    }

    pub fn papers(&self, model: &Model, observed: &Observed) -> Result<Papers, Refusal> {
        let claim = self.claim(model.info.uuid)?;
        let cloud = self.cloud(&claim.cloud)?;
        let listed = model.machines_at(None).filter_map(|(_, machine)| machine.instance.as_ref());
        let granted = model.offers.values().flat_map(|offer| offer.access.keys());
        let users = granted.chain(model.passes.values().map(|pass| &pass.user));
        Ok(Papers {
            version: super::arrival::version()?,
            claim: claim.clone(),
            cloud: cloud.clone(),
            credential: self.credential_of(claim)?,
            config: model.info.config.clone(),
            offer_users: users.filter(|user| self.require_user(user).is_ok()).cloned().collect(),
            instances: listed.filter(|it| !observed.absent.contains_key(&it.key)).count(),
            plugin: self.plugins.get(&cloud.kind).and_then(|all| all.last()).cloned(),
            containers: model.hosts.values().map(|host| host.kind.into()).collect(),
            relay: self.relays.get(&claim.cloud).filter(|it| !it.addresses.is_empty()).cloned(),
        })
    }

    /// The model that must move before this one, since the relay that goes along runs in it.
    pub fn must_precede(&self, model: ModelUuid, welcome: &Welcome) -> Option<ModelUuid> {
        let relay = self.relays.get(&self.models.get(&model)?.cloud)?;
        relay.model().filter(|home| welcome.takes_relay && *home != model)
    }

    /// Takes in the outcome of work that was done for `basis`, unless it has been overtaken.
    pub fn advance_migration(
        &mut self,
        model: ModelUuid,
        basis: (RequestId, Phase),
        outcome: Outcome,
        waited: SignedDuration,
        now: Timestamp,
    ) {
        let current = self.migrations.get(&model).filter(|it| (it.id, it.phase) == basis);
        let Some(mut migration) = current.cloned() else { return };
        let first = match &outcome {
            Outcome::Welcomed(welcome) if !migration.dry_run => self.must_precede(model, welcome),
            _ => None,
        };
        let outcome = first.and_then(|home| self.models.get(&home)).map_or(outcome, |home| {
            let message = format!("the cloud's relay runs in model \"{}\"", home.name);
            Outcome::Refused(Refusal::conflict(message).hint("migrate that model first"))
        });
        migration.hear(outcome, waited, now);
        if migration.phase.has_left() && !basis.1.has_left() {
            self.let_go(model, &migration);
        }
        self.migrations.insert(model, migration);
    }

    /// The relay is the target's from now on, and serves the models that stay as well.
    fn let_go(&mut self, model: ModelUuid, migration: &Migration) {
        if migration.welcome.takes_relay
            && let Some(relay) = self.relays.get_mut(&migration.claim.cloud)
            && !matches!(relay.site, RelaySite::Borrowed(_))
        {
            relay.site = RelaySite::Borrowed(migration.target.name.clone());
        }
        self.drop_claim(model);
    }

    /// The migration that took a model away from here.
    pub fn departure(&self, model: ModelUuid) -> Option<&Migration> {
        self.migrations.get(&model).filter(|migration| migration.phase.has_left())
    }

    /// Why nothing may change a model, if it is frozen.
    pub fn freeze_on(&self, model: ModelUuid) -> Option<Refusal> {
        self.migrations.get(&model).filter(|it| it.phase.is_frozen()).map(Migration::frozen)
    }

    /// Why this controller does not run a model. Only one that is gone for good is not found.
    pub fn absence_of(&self, model: ModelUuid) -> Refusal {
        match (self.claim(model), self.departure(model)) {
            (Ok(claim), _) => {
                Refusal::unavailable(format!("model \"{}\" is not active here yet", claim.name))
            }
            (Err(_), Some(migration)) => migration.moved(),
            (Err(unknown), None) => unknown,
        }
    }
}
