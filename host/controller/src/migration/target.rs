//! The target's answers to a source.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use coven_api::calls::{
    ActivateArrival, CheckArrival, DiscardArrival, ImportArrival, ListMissingBlobs, PluginOutcome,
    ShowArrival, SignedPlugin, Terms,
};
use coven_model::{
    CloudName, Digest, Model, Refusal,
    migration::{Papers, Phase, Stage, Welcome},
    records::Records,
    registry::{Registry, Release},
};
use coven_sandbox::Plugin;
use tokio::time::{Instant, sleep};

use crate::{blocking, controller::Controller, halt_at, trial::Trial, upgrade};

/// How long the target tries to reach a relay that is new to it.
const RELAY_PATIENCE: Duration = Duration::from_secs(20);

/// A request that came with the ticket of a migration.
pub struct Source {
    pub controller: Arc<Controller>,
    pub ticket: Digest,
}

pub async fn check(source: Source, call: CheckArrival) -> Result<Welcome, Refusal> {
    let (controller, ticket, papers) = (&source.controller, source.ticket, &call.papers);
    controller.require_primary()?;
    let earlier = controller.registry.read().superseded_by(ticket)?;
    for other in earlier {
        controller.discard(other).await?;
    }
    let (draft, plugin, _) = source.rehearse(papers).await?;
    let model = draft.arrival(ticket)?.model;
    let claim = draft.claim(model)?;
    let credential = &draft.credential_of(claim)?;
    let trial = Trial { registry: &draft, plugin: &plugin, name: &claim.cloud, credential };
    if let Some(objection) = trial.for_arrival(model, papers).await? {
        let target = &draft.info.name;
        return Err(objection.into_refusal().at(format_args!("cloud \"{}\"", claim.cloud)).hint(
            format!(
                "give {target} an endpoint and a credential that work from there, with `coven \
                 add-cloud` and `coven add-credential`; then name them with --cloud and --credential"
            ),
        ));
    }
    let cloud = claim.cloud.clone();
    let welcome = controller.registry.change(move |registry| registry.welcome(ticket, &draft));
    let welcome = welcome.await?;
    if welcome.takes_relay {
        reach_relay(controller, &cloud).await?;
    }
    halt_at(Phase::Checking).await;
    Ok(welcome)
}

async fn reach_relay(controller: &Controller, cloud: &CloudName) -> Result<(), Refusal> {
    let deadline = Instant::now() + RELAY_PATIENCE;
    loop {
        let why = match controller.relays.contact(cloud).map(|contact| contact.trouble) {
            Some(None) => return Ok(()),
            Some(Some(why)) => why,
            None => "timed out".into(),
        };
        if Instant::now() >= deadline {
            return Err(Refusal::unavailable(format!("it cannot reach the cloud's relay: {why}"))
                .hint("let it through to the relay, or give it its own with `coven add-relay`"));
        }
        sleep(Duration::from_millis(50)).await;
    }
}

impl Source {
    /// The registry as an import would leave it, the model's plugin, and its release if that is new.
    async fn rehearse(
        &self,
        papers: &Papers,
    ) -> Result<(Registry, Plugin, Option<Release>), Refusal> {
        let controller = &self.controller;
        let mut draft = Registry::clone(&controller.registry.read());
        let kind = &papers.cloud.kind;
        let has_one = draft.releases(&controller.plugins.built_in).contains_key(kind);
        let (plugin, release) = match papers.plugin.clone().filter(|_| !has_one) {
            Some(offered) => {
                let hint = format!(
                    "trust its signer with `coven plugin trust`, or add it to {} with `coven \
                     plugin add`",
                    draft.info.name
                );
                let release =
                    self.admit(offered, &mut draft).await.map_err(|why| why.hint(hint))?;
                (controller.plugins.load(&release)?, Some(release))
            }
            None => (controller.plugins.get(kind)?, None),
        };
        for kind in &papers.containers {
            controller.plugins.get(kind).map_err(|why| why.at("for its containers"))?;
        }
        if let Some(mapped) = draft.expected(self.ticket)?.mapping.cloud.clone() {
            draft.adopt_cloud(&mapped, controller.known_clouds().remove(&mapped));
        }
        let claim = draft.import_model(self.ticket, papers, BTreeSet::new())?;
        plugin.manifest().check_cloud(draft.cloud(&claim.cloud)?)?;
        Ok((draft, plugin, release))
    }

    /// A plugin passes as it would `coven plugin add`, with no waiver and no consent.
    async fn admit(&self, offered: Release, draft: &mut Registry) -> Result<Release, Refusal> {
        let controller = self.controller.clone();
        let release = blocking(move || {
            let examine = |signatures| {
                let plugin = SignedPlugin { blob: offered.digest, signatures };
                upgrade::examine(&controller, &plugin, false)
            };
            let mut release = examine(String::new())?;
            for signatures in &offered.signatures {
                release.take_signatures(&examine(signatures.clone())?);
            }
            Ok(release)
        })
        .await?;
        draft.add_plugin(release.clone(), &self.controller.plugins.built_in)?;
        match upgrade::vet(&self.controller, draft, &Terms::default()).await? {
            PluginOutcome::Done { .. } => Ok(release),
            PluginOutcome::NeedsConsent(_) => {
                Err(Refusal::forbidden(format!("{release} asks for what needs consent")))
            }
        }
    }
}

pub async fn missing(source: Source, call: ListMissingBlobs) -> Result<BTreeSet<Digest>, Refusal> {
    if !call.among.is_empty() {
        halt_at(Phase::Copying).await;
    }
    let mut missing = BTreeSet::new();
    for blob in call.among {
        missing.extend((!source.controller.blobs.keep(blob).await?).then_some(blob));
    }
    Ok(missing)
}

pub async fn import(source: Source, call: ImportArrival) -> Result<(), Refusal> {
    let (controller, ticket) = (&source.controller, source.ticket);
    let ImportArrival { papers, records, log } = call;
    let adding = controller.adding.lock().await;
    // The source has been frozen ever since, so a repeat brings nothing new.
    if controller.registry.read().arrival(ticket)?.stage == Stage::Imported {
        return Ok(());
    }
    let changing = controller.plugins.changing.lock().await;
    let (draft, _, release) = source.rehearse(&papers).await?;
    let uuid = draft.arrival(ticket)?.model;
    let stored = records.into_iter().map(|(key, value)| (key, value.expose().into())).collect();
    let mut model = Model::load(stored).map_err(|error| Refusal::unsupported(error.to_string()))?;
    if model.info.uuid != uuid {
        return Err(Refusal::forbidden(format!("the ticket is for model {uuid}")));
    }
    let claim = draft.claim(uuid)?;
    model.settle_in(draft.info.uuid, claim, &papers);
    let blobs = model.blobs();
    controller.require_blobs(blobs.iter().copied())?;
    controller.store_arrival(ticket, model, log).await?;
    let mapped = draft.arrival(ticket)?.mapping.cloud.clone();
    let known = mapped.map(|name| (controller.known_clouds().remove(&name), name));
    let built_in = controller.plugins.built_in.clone();
    let imported = controller.registry.change(move |registry| {
        release.map_or(Ok(()), |release| registry.add_plugin(release, &built_in))?;
        known.into_iter().for_each(|(cloud, name)| registry.adopt_cloud(&name, cloud));
        registry.import_model(ticket, &papers, blobs).map(drop)
    });
    imported.await?;
    drop((adding, changing));
    halt_at(Phase::Importing).await;
    Ok(())
}

pub async fn activate(source: Source, _: ActivateArrival) -> Result<Stage, Refusal> {
    let Source { controller, ticket } = source;
    let _adding = controller.adding.lock().await;
    let stage = controller.registry.change(move |registry| registry.activate_model(ticket)).await?;
    halt_at(Phase::Activating).await;
    let registry = controller.registry.read();
    let model = registry.arrival(ticket)?.model;
    let is_due = registry.models.contains(&model) && registry.held_inactive(model).is_none();
    // In a cluster, whichever node has the fewest takes it up.
    if is_due && controller.model(model).is_err() && controller.home.cluster().is_none() {
        controller.load_model(model).await?;
    }
    Ok(stage)
}

/// A model that has been destroyed or has moved on needs nothing more of its source.
pub async fn show(source: Source, _: ShowArrival) -> Result<Option<String>, Refusal> {
    halt_at(Phase::Redirecting).await;
    let registry = source.controller.registry.read();
    let arrival = registry.arrival(source.ticket)?;
    if arrival.stage != Stage::Active {
        return Err(Refusal::conflict("the model is not active at the target"));
    }
    if !registry.models.contains(&arrival.model) {
        return Ok(None);
    }
    let live = source.controller.model(arrival.model)?;
    let observed = live.observed.borrow().clone();
    Ok(live.state.read().awaited(&observed))
}

pub async fn discard(source: Source, _: DiscardArrival) -> Result<(), Refusal> {
    source.controller.discard(source.ticket).await?;
    halt_at(Phase::Withdrawing).await;
    Ok(())
}

impl Controller {
    pub async fn discard(&self, ticket: Digest) -> Result<(), Refusal> {
        let _adding = self.adding.lock().await;
        let discarded = self.registry.change(move |registry| registry.discard_model(ticket));
        if let Some(model) = discarded.await? {
            self.erase_model(model, None).await;
        }
        Ok(())
    }
}
