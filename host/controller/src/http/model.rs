//! Calls about one model.

use std::time::Duration;

use coven_api::calls::*;
use coven_model::{Refusal, Timestamp, firewall, state::Life, status::Inputs};

use super::routes::{ModelCaller, Need, Routes};
use crate::blocking;

/// How long a reader of the log is kept waiting for a line.
const LOG_WAIT: Duration = Duration::from_secs(10);

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Read)
        .model_call(show_settings)
        .model_call(show_application)
        .model_call(|request, _: ListSubnets| {
            derive(request, |inputs| Ok(coven_model::spaces::subnets(inputs.model)))
        })
        .model_call(show_removal)
        .model_call(|request, call: ShowUnits| derive(request, move |at| call.answer(at.model)))
        .model_call(|request, call: ShowStatus| derive(request, |inputs| call.answer(inputs)))
        .model_call(|request, call: Why| derive(request, |inputs| call.answer(inputs)))
        .model_call(|request, call: StatusLog| derive(request, |inputs| call.answer(inputs)))
        .need(Need::Write)
        .model_call(read_log)
        .command::<Configure>()
        .command::<TrustApplication>()
        .command::<Expose>()
        .command::<Unexpose>()
        .command::<RemoveApplications>()
        .command::<AddUnits>()
        .command::<RemoveUnits>()
        .command::<AddStorage>()
        .command::<DetachStorage>()
        .command::<RemoveStorage>()
        .command::<Resolve>()
        .command::<Integrate>()
        .command::<RemoveRelation>()
        .command::<AddMachines>()
        .command::<RemoveMachines>()
        .command::<PrepareUpgrade>()
        .command::<CompleteUpgrade>()
        .command::<SetBase>()
        .command::<RetryProvisioning>()
        .command::<ConfigureModel>()
        .command::<SetConstraints>()
        .need(Need::Admin)
        .command::<AddSshKeys>()
        .command::<RemoveSshKeys>()
        .command::<DestroyModel>()
}

/// Answers from the model's records and what has been observed of it.
async fn derive<R: Send + 'static>(
    request: ModelCaller,
    answer: impl FnOnce(&Inputs<'_>) -> Result<R, Refusal> + Send + 'static,
) -> Result<R, Refusal> {
    let ModelCaller { caller, live } = request;
    blocking(move || {
        // In this order, an agent cannot look idle for a state that it has not been shown.
        let mut observed = live.observed.borrow().clone();
        let (model, registry) = (live.state.read(), caller.controller.registry.read());
        let plugin = caller.controller.plugin_for(&model.info.cloud);
        observed.firewall_pending = plugin.is_ok_and(|plugin| plugin.has_firewall())
            && model.info.life == Life::Alive
            && !firewall::outstanding(&model, &live.applied_groups.lock()).is_empty();
        let cloud_type = &registry.cloud(&model.info.cloud)?.kind;
        let now = Timestamp::now();
        answer(&Inputs { model: &model, observed: &observed, registry: &registry, cloud_type, now })
    })
    .await
}

async fn show_settings(request: ModelCaller, _: ShowSettings) -> Result<ModelSettings, Refusal> {
    let info = &request.live.state.read().info;
    let manifest = request.caller.controller.manifest_for(&info.cloud)?;
    Ok(ModelSettings {
        config: info.config.describe(&manifest.config),
        constraints: info.constraints.clone(),
        ssh_keys: info.ssh_keys.clone(),
    })
}

async fn show_application(
    request: ModelCaller,
    call: ShowApplication,
) -> Result<ApplicationDetails, Refusal> {
    let model = request.live.state.read();
    let app = model.application(&call.application)?;
    let stored = model.stored_charm(&app.charm)?;
    Ok(ApplicationDetails {
        charm: app.charm.clone(),
        archive: stored.archive,
        options: stored.charm.options.clone(),
        config: app.config.clone(),
        trust: app.trust,
        constraints: app.constraints.clone(),
    })
}

async fn show_removal(request: ModelCaller, call: ShowRemoval) -> Result<Removal, Refusal> {
    let model = request.live.state.read();
    let manifest = request.caller.controller.manifest_for(&model.info.cloud)?;
    let now = Timestamp::now();
    blocking(move || call.answer(&model, Context { now, manifest: &manifest })).await
}

async fn read_log(request: ModelCaller, call: ReadLog) -> Result<LogPage, Refusal> {
    let read = |from| {
        let (log, filter) = (request.live.log.clone(), call.filter.clone());
        let failed = |error| Refusal::unavailable(format!("cannot read the log: {error}"));
        blocking(move || log.read(from, &filter).map_err(failed))
    };
    let page = read(call.from).await?;
    if !call.wait || !page.lines.is_empty() {
        return Ok(page);
    }
    let _ = tokio::time::timeout(LOG_WAIT, request.live.log.grown_past(page.cursor)).await;
    read(LogPosition::Cursor(page.cursor)).await
}
