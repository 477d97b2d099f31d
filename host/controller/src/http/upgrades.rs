//! Replacing the controller's program, its relays' and its models' agents.

use coven_api::calls::{
    AgentsDue, Program, RelayUpgrade, ShowProgram, UpgradeAgents, UpgradeController, UpgradeModel,
};
use coven_model::{
    Refusal,
    upgrade::{Agents, Version, check_step},
};
use futures_util::future::join_all;
use tokio::sync::Mutex;

use super::routes::{Caller, ModelCaller, Need, Routes};
use crate::{
    backup::Snapshot,
    blocking,
    programs::{FAREWELL, own_version, require_arch},
    relays,
};

pub fn routes(routes: Routes) -> Routes {
    routes
        .call(show_program)
        .call(upgrade_controller)
        .call(upgrade_agents)
        .need(Need::Admin)
        .model_call(upgrade_model)
}

async fn show_program(caller: Caller, _: ShowProgram) -> Result<Program, Refusal> {
    blocking(move || caller.controller.programs.describe()).await
}

async fn upgrade_controller(caller: Caller, call: UpgradeController) -> Result<Version, Refusal> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    let (controller, programs) = (&caller.controller, caller.controller.programs.clone());
    let snapshot = Snapshot::take(controller, caller.user.clone()).await?;
    let own = programs.clone();
    let (running, records) = blocking(move || {
        let mut records = Vec::new();
        let listed = snapshot.write(&mut records, None);
        listed.map_err(|why| Refusal::unavailable(format!("cannot list the records: {why}")))?;
        Ok((own.describe()?, records))
    })
    .await?;
    let blob =
        (running.digest != call.program).then(|| controller.blob(call.program)).transpose()?;
    let version = match &blob {
        Some(blob) => programs.vet(blob, &records).await?,
        None => running.version.clone(),
    };
    check_step("the controller", &running.version, &version, call.force)?;
    if let Some(agents) = call.version.filter(|agents| *agents != version) {
        let message = format!("the new controller is {version}, but its agents are {agents}");
        return Err(Refusal::invalid(message).hint("give programs of one release"));
    }
    if let Some(blob) = blob.filter(|_| !call.dry_run) {
        let staging = programs.clone();
        blocking(move || staging.stage(&blob)).await?;
        tracing::info!("restarting as coven {version}");
        tokio::spawn(async move {
            let _turn = turn;
            tokio::time::sleep(FAREWELL).await;
            programs.restart();
        });
    }
    Ok(version)
}

/// The controller never runs an agent, since a model's admin may send one.
pub(super) fn check_agents(caller: &Caller, agents: &Agents) -> Result<(), Refusal> {
    agents.iter().try_for_each(|(arch, blob)| {
        caller.require_own_blob(*blob)?;
        require_arch("the agent", &caller.controller.blob(*blob)?, *arch)
    })
}

async fn upgrade_agents(
    caller: Caller,
    UpgradeAgents { agents }: UpgradeAgents,
) -> Result<Vec<RelayUpgrade>, Refusal> {
    let controller = &caller.controller;
    check_agents(&caller, &agents)?;
    let registry = controller.registry.read();
    if agents.iter().any(|(arch, blob)| registry.agents.get(arch) != Some(blob)) {
        controller.keep_agents_everywhere().await?;
        let new = agents.clone();
        let set = controller.registry.record(|registry| {
            new.into_iter().for_each(|(arch, blob)| registry.agents.insert(arch, blob));
        });
        set.await?;
    }
    let installed = registry.relays.iter().filter(|(_, relay)| !relay.addresses.is_empty());
    let (clouds, upgrades): (Vec<_>, Vec<_>) = installed
        .map(|(cloud, relay)| (cloud.clone(), relays::upgrade(controller, relay, &agents)))
        .unzip();
    let outcomes = clouds.into_iter().zip(join_all(upgrades).await);
    let outcomes = outcomes.map(|(cloud, outcome)| RelayUpgrade {
        cloud,
        replaced: matches!(outcome, Ok(true)),
        failure: outcome.err().map(|error| relays::describe(&error)),
    });
    Ok(outcomes.collect())
}

async fn upgrade_model(request: ModelCaller, call: UpgradeModel) -> Result<AgentsDue, Refusal> {
    check_agents(&request.caller, &call.agents)?;
    let own = own_version()?;
    request.change(move |model, _| call.apply(model, &own).map(|due| AgentsDue { due })).await
}
