//! Calls about relays.

use coven_api::{calls::*, relay::Dialer};
use coven_model::{
    CloudName, ModelUuid, Refusal, Timestamp,
    provider::InstanceState,
    registry::{Relay, RelaySite},
    state::{Life, Origin},
};

use super::routes::{Caller, Need, Routes};
use crate::{
    controller::{Controller, Purpose},
    relays,
    survey::Glimpse,
};

pub fn routes(routes: Routes) -> Routes {
    routes.need(Need::Superuser).call(list).call(add).call(locate).call(list_stranded).call(remove)
}

async fn add(caller: Caller, AddRelay { cloud, port, keys, on }: AddRelay) -> Result<(), Refusal> {
    Dialer::of_controller(&keys)
        .map_err(|error| Refusal::invalid(format!("cannot use the relay's keys: {error}")))?;
    let since = Timestamp::now();
    let at = move |site| Relay { site, port, keys, addresses: Vec::new(), since };
    match on {
        RelayHost::Existing(host) => {
            let relay = at(RelaySite::Host(host));
            caller
                .change_cloud(cloud.clone(), move |registry| registry.add_relay(cloud, relay))
                .await
        }
        RelayHost::New(machine) => {
            let RelayMachine { region, credential, config, constraints, host_key, ssh_key } =
                *machine;
            let relay = at(RelaySite::Machine { model: ModelUuid(caller.id.0), host_key });
            caller.controller.registry_with(&cloud).cloud(&cloud)?;
            let name = Relay::model_name(&cloud)?;
            let new = NewModel {
                name,
                owner: None,
                cloud: Some(cloud),
                region,
                credential,
                config,
                constraints,
            };
            let purpose = Some(Purpose::Relay(Box::new(relay), ssh_key.parse()?));
            caller.controller.add_model(caller.id, &caller.user, new, purpose).await.map(drop)
        }
    }
}

async fn locate(caller: Caller, call: LocateRelay) -> Result<(), Refusal> {
    let now = Timestamp::now();
    caller.change(move |registry| registry.locate_relay(&call.cloud, &call.addresses, now)).await
}

async fn list(caller: Caller, _: ListRelays) -> Result<Vec<RelaySummary>, Refusal> {
    let (controller, registry) = (&caller.controller, caller.controller.registry.read());
    if registry.relays.is_empty() {
        return Ok(Vec::new());
    }
    controller.require_primary()?;
    let models = controller.glimpses().await?;
    let all = registry.relays.iter().map(|(cloud, it)| summary(controller, &models, cloud, it));
    Ok(all.collect())
}

fn summary(
    controller: &Controller,
    models: &[Glimpse],
    cloud: &CloudName,
    relay: &Relay,
) -> RelaySummary {
    let is_own = |glimpse: &&Glimpse| Some(glimpse.model.info.uuid) == relay.model();
    let own = models.iter().find(is_own).map(|glimpse| &glimpse.model);
    let unknown = |why: &str| (relay.since, Some(why.to_owned()));
    let (since, trouble) = match controller.relays.contact(cloud) {
        _ if own.as_ref().is_some_and(|model| model.info.life != Life::Alive) => {
            unknown("it is being removed")
        }
        _ if relay.addresses.is_empty() => unknown("`coven add-relay` has not installed it"),
        Some(contact) => (contact.since, contact.trouble),
        None => unknown("the controller is dialling it"),
    };
    let others = models.iter().filter(|glimpse| !is_own(glimpse));
    let dialled = others.flat_map(|glimpse| glimpse.presence.agents.values());
    let model = own.map(|model| {
        let instance = model.machines.get(&Relay::MACHINE).and_then(|m| m.instance.as_ref());
        let running = instance.filter(|instance| instance.state == InstanceState::Running);
        RelayModel {
            uuid: model.info.uuid,
            name: model.info.name.clone(),
            machine_addresses: running.map(|it| it.addresses.clone()).unwrap_or_default(),
        }
    });
    RelaySummary {
        cloud: cloud.clone(),
        addresses: relay.addresses.clone(),
        connected: trouble.is_none(),
        since,
        trouble,
        machines: dialled.filter(|via| relay.addresses.contains(via)).count(),
        host: match &relay.site {
            RelaySite::Host(host) => Some(host.clone()),
            _ => None,
        },
        borrowed_from: match &relay.site {
            RelaySite::Borrowed(owner) => Some(owner.clone()),
            _ => None,
        },
        model,
    }
}

async fn list_stranded(caller: Caller, call: ListStranded) -> Result<Vec<Stranded>, Refusal> {
    let mut stranded = Vec::new();
    for Glimpse { model, presence } in caller.controller.glimpses().await? {
        for (&id, machine) in model.machines.iter().filter(|_| model.info.cloud == call.cloud) {
            let exists = machine.attempt.is_some() || machine.origin != Origin::Cloud;
            if exists && !presence.agents.contains_key(&id) {
                stranded.push(Stranded {
                    model: model.info.name.clone(),
                    machine: id,
                    host: Target::Machine(id).login(&model).ok().map(|login| login.host),
                    joined: machine.agent.is_some(),
                });
            }
        }
    }
    Ok(stranded)
}

async fn remove(caller: Caller, call: RemoveRelay) -> Result<RelayRemoved, Refusal> {
    let RemoveRelay { cloud, force } = call;
    let relay = caller.controller.registry.read().relay(&cloud)?.clone();
    let outcome = match &relay.site {
        RelaySite::Machine { model, .. } => {
            return remove_with_model(&caller, cloud, *model, force).await;
        }
        RelaySite::Borrowed(owner) => RelayRemoved::LeftTo(owner.clone()),
        RelaySite::Host(host) if relay.addresses.is_empty() => {
            RelayRemoved::Forgotten(host.clone())
        }
        RelaySite::Host(host) => match relays::retire(&relay).await {
            Ok(()) => RelayRemoved::Wholly,
            Err(_) if force => RelayRemoved::Forgotten(host.clone()),
            Err(error) => {
                let why = relays::describe(&error);
                return Err(Refusal::conflict(format!(
                    "cannot uninstall the relay on {host}: {why}"
                ))
                .hint("to forget it anyway, add --force"));
            }
        },
    };
    caller.controller.registry.record(move |registry| drop(registry.relays.remove(&cloud))).await?;
    Ok(outcome)
}

async fn remove_with_model(
    caller: &Caller,
    cloud: CloudName,
    uuid: ModelUuid,
    force: bool,
) -> Result<RelayRemoved, Refusal> {
    let live = caller.controller.model(uuid)?;
    live.state.change(move |model| model.destroy_with_relay(force)).await?;
    let withdrawn = caller.controller.registry.record(move |registry| {
        registry.relays.get_mut(&cloud).into_iter().for_each(|relay| relay.addresses.clear());
    });
    withdrawn.await.map(|()| RelayRemoved::WithModel(uuid))
}
