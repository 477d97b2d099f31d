//! Carries out migrations. `coven_model::migration` has the phases and the rules.

mod source;
pub mod target;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use coven_model::{
    ModelUuid, Refusal, Timestamp,
    migration::{Migration, Outcome},
};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::{controller::Controller, halt_at};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Keeps one task for each model that has had a migration to see through. In a cluster, such a
/// model moves to the primary, which is where this runs.
pub async fn run(controller: Arc<Controller>) {
    controller.active().await;
    let mut registry = controller.registry.watch();
    let mut tasks = BTreeMap::<ModelUuid, AbortOnDropHandle<()>>::new();
    loop {
        let migrations = registry.borrow_and_update().migrations.clone();
        for (&model, _) in migrations.iter().filter(|(_, it)| !it.phase.is_over()) {
            let task = || AbortOnDropHandle::new(tokio::spawn(follow(controller.clone(), model)));
            tasks.entry(model).or_insert_with(task);
        }
        if registry.changed().await.is_err() {
            return;
        }
    }
}

/// Only this freezes a running model, thaws it or removes it, so those never overlap.
async fn follow(controller: Arc<Controller>, model: ModelUuid) {
    let mut registry = controller.registry.watch();
    loop {
        let migration = registry.borrow_and_update().migrations.get(&model).cloned();
        if let Err(error) = controller.align(model).await {
            tracing::warn!("cannot go on with the migration of model {model}: {error}");
            sleep(LONGEST_PAUSE).await;
            continue;
        }
        let basis = migration.as_ref().map(|it| (it.id, it.phase));
        let overtaken = async {
            let now = registry
                .wait_for(|now| now.migrations.get(&model).map(|it| (it.id, it.phase)) != basis);
            now.await.is_ok()
        };
        let work = async {
            if let Some(migration) = migration.filter(|it| !it.phase.is_over()) {
                persevere(&controller, model, &migration).await;
            }
            std::future::pending().await
        };
        if !tokio::select! { going = overtaken => going, never = work => never } {
            return;
        }
    }
}

/// Tries a phase's work again and again, until its outcome has taken the migration elsewhere.
async fn persevere(controller: &Arc<Controller>, model: ModelUuid, migration: &Migration) {
    let basis = (migration.id, migration.phase);
    let (mut first_wait, mut pause) = (None, SHORTEST_PAUSE);
    tracing::info!("migration of model {model}: {}", migration.phase);
    loop {
        let outcome = source::work(controller, model, migration).await;
        if !matches!(outcome, Outcome::Waiting(_)) {
            halt_at(migration.phase).await;
        }
        let now = Timestamp::now();
        let waited = now.duration_since(*first_wait.get_or_insert(now));
        let recorded = controller.registry.record(move |registry| {
            registry.advance_migration(model, basis, outcome, waited, now);
        });
        if let Err(error) = recorded.await {
            tracing::warn!("cannot record the migration of model {model}: {error}");
        }
        sleep(pause).await;
        pause = pause.mul_f32(1.5).min(LONGEST_PAUSE);
    }
}

impl Controller {
    /// Has a model run, stand frozen or be gone, as its migration's phase says.
    async fn align(self: &Arc<Self>, model: ModelUuid) -> Result<(), Refusal> {
        let _adding = self.adding.lock().await;
        let (registry, live) = (self.registry.read(), self.model(model));
        let is_open = registry.migrations.get(&model).is_some_and(|it| !it.phase.is_over());
        let live = match live {
            Err(why) if why.elsewhere.is_some() && is_open => return Err(why),
            live => live.ok(),
        };
        let has_left = registry.departure(model).is_some() && !registry.models.contains(&model);
        match (live, registry.freeze_on(model)) {
            (live, _) if has_left => self.erase_model(model, live.as_deref()).await,
            (Some(live), Some(why)) => live.freeze(why).await,
            (Some(live), None) if live.state.closed().is_some() => self.load_model(model).await?,
            _ => {}
        }
        Ok(())
    }
}
