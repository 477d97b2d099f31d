//! Sees a probe through to its verdict, and then destroys its model.

use std::{sync::Arc, time::Duration};

use coven_model::{
    Refusal, Timestamp,
    preflight::{Check, probe},
    state::Life,
    status::Inputs,
};

use crate::{controller::Controller, live_model::LiveModel};

/// A verdict can come by time alone, and boot logs arrive without waking anyone.
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub async fn run(controller: Arc<Controller>, live: Arc<LiveModel>) {
    while live.state.read().info.life == Life::Alive {
        if let Err(error) = step(&controller, &live).await {
            tracing::warn!("cannot end probe {}: {error}", live.uuid);
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// The verdict is stored first, since the evidence for it goes with the model.
async fn step(controller: &Controller, live: &LiveModel) -> Result<(), Refusal> {
    let Some(outcome) = outcome(controller, live) else { return Ok(()) };
    let uuid = live.uuid;
    let stored = controller.registry.record(move |registry| {
        if let Some(probe) = registry.probes.get_mut(&uuid) {
            probe.outcome = Some(outcome);
        }
    });
    stored.await?;
    live.state.record(|model| model.destroy(true)).await
}

fn outcome(controller: &Controller, live: &LiveModel) -> Option<Check> {
    let observed = &live.observed.borrow().clone();
    let (model, registry) = (&*live.state.read(), &*controller.registry.read());
    let stored = registry.probes.get(&live.uuid)?;
    let cloud_type = &registry.clouds.get(&model.info.cloud)?.kind;
    let inputs = Inputs { model, observed, registry, cloud_type, now: Timestamp::now() };
    stored.outcome.clone().or_else(|| probe::verdict(&inputs, stored.deadline))
}
