//! Taking a backup, and bringing a restored controller into service.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
    sync::Arc,
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    extract::{Request, State},
    http::{Method, header::CONTENT_TYPE},
    middleware::Next,
    response::{IntoResponse, Response},
};
use coven_api::calls::{
    AbsentAgent, ActivateController, BACKUP_PATH, ListAbsentAgents, ListUnknownModels, Restore,
    ShowRestore, Target, UnknownModel, UnknownModels,
};
use coven_model::{
    Model, Refusal, Timestamp,
    provider::{Fleet, Owner},
};
use futures_util::{future::join_all, stream};
use tokio::{sync::mpsc, time::timeout};

use super::{
    CHUNK,
    openapi::BYTES,
    routes::{Caller, Failure, Need, Routes, Shape},
};
use crate::{backup::Snapshot, controller::Controller, survey::Glimpse, trial::Trial};

/// How long a cloud has to list the controller's instances.
const LISTING: Duration = Duration::from_secs(30);

/// What a held controller answers, besides the calls that only read.
const WHILE_HELD: [&str; 8] = [
    "ping",
    "healthz",
    "metrics",
    "login",
    "logout",
    "reveal-secret",
    "advertise",
    "activate-controller",
];

pub fn routes(routes: Routes) -> Routes {
    routes
        .raw(
            Method::POST,
            BACKUP_PATH,
            Shape::giving(BYTES, "Streams every record and blob"),
            create,
        )
        .call(activate)
        .call(list_absent)
        .call(list_unknown)
        .need(Need::Login)
        .call(show_restore)
}

/// Until it is activated, a restored controller can only be looked at. That turns agents away too.
pub async fn unless_held(
    State(controller): State<Arc<Controller>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let name = request.uri().path().rsplit('/').next().unwrap_or_default();
    if !coven_api::only_reads(name) && !WHILE_HELD.contains(&name) {
        controller.registry.read().require_unheld()?;
    }
    Ok(next.run(request).await)
}

/// Blocks while the client is behind.
struct Pipe(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn create(caller: Caller) -> Result<impl IntoResponse, Failure> {
    let blobs = caller.controller.blobs.clone();
    let snapshot = Snapshot::take(&caller.controller, caller.user).await?;
    snapshot.require_blobs(&blobs).await?;
    let (sender, mut chunks) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut pipe = BufWriter::with_capacity(CHUNK, Pipe(sender.clone()));
        if let Err(error) = snapshot.write(&mut pipe, Some(&blobs)) {
            tracing::warn!("a backup was not finished: {error}");
            let _ = sender.blocking_send(Err(error));
        }
    });
    let body = Body::from_stream(stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok(([(CONTENT_TYPE, BYTES)], body))
}

async fn show_restore(caller: Caller, _: ShowRestore) -> Result<Option<Restore>, Refusal> {
    Ok(Option::clone(&caller.controller.registry.read().restore))
}

async fn activate(caller: Caller, _: ActivateController) -> Result<(), Refusal> {
    if caller.controller.registry.read().is_held() {
        // No leader's lease has been running out while its agent was turned away.
        for live in caller.controller.models() {
            live.observed.send_modify(|observed| observed.since = Timestamp::now());
        }
    }
    caller.controller.registry.record(|registry| registry.activate()).await
}

async fn list_absent(caller: Caller, _: ListAbsentAgents) -> Result<Vec<AbsentAgent>, Refusal> {
    let (registry, mut absent) = (caller.controller.registry.read(), Vec::new());
    for Glimpse { model, presence } in caller.controller.glimpses().await? {
        let login = |id| Target::Machine(id).login(&model).ok();
        for (&id, machine) in model.machines.iter() {
            if machine.join_token().is_some() && !presence.agents.contains_key(&id) {
                let own = login(id);
                absent.push(AbsentAgent {
                    model: model.info.name.clone(),
                    machine: id,
                    addresses: registry.addresses_for(&model.info.cloud),
                    through: own.as_ref().and_then(|own| Some(login(own.through?)?.host)),
                    host: own.map(|own| own.host),
                });
            }
        }
    }
    Ok(absent)
}

async fn list_unknown(caller: Caller, _: ListUnknownModels) -> Result<UnknownModels, Refusal> {
    let (controller, mut accounts) = (&caller.controller, BTreeMap::new());
    let registry = controller.registry.read();
    for (uuid, claim) in registry.models.iter() {
        let account = (claim.cloud.clone(), claim.region.clone(), claim.credential.clone());
        accounts.extend(controller.state_of(*uuid).await?.map(|model| (account, model)));
    }
    let listings = join_all(accounts.values().map(|model| fleets(controller, model))).await;
    let (registry, mut unknown) = (controller.registry.read(), UnknownModels::default());
    for ((cloud, ..), listing) in accounts.into_keys().zip(listings) {
        let fleets = listing.unwrap_or_else(|why| {
            unknown.unlisted.insert(cloud.clone(), why.message);
            Vec::new()
        });
        for Fleet { controller, model, instances } in fleets {
            let instances = instances.into_iter().map(|it| it.id).collect();
            let found = UnknownModel { cloud: cloud.clone(), model, instances };
            let is_unknown = controller == registry.info.uuid && !registry.models.contains(&model);
            if is_unknown && !unknown.found.contains(&found) {
                unknown.found.push(found);
            }
        }
    }
    Ok(unknown)
}

async fn fleets(controller: &Controller, model: &Model) -> Result<Vec<Fleet>, Refusal> {
    let (registry, name) = (&*controller.registry.read(), &model.info.cloud);
    registry.require_unheld()?;
    let credential = &registry.credential_of(registry.claim(model.info.uuid)?)?;
    let plugin = &controller.plugin_for(name)?;
    let provider = Trial { registry, plugin, name, credential }.provider_of(model)?;
    let listed = timeout(LISTING, provider.instances(Owner::Controller)).await;
    Ok(listed.map_err(|_| Refusal::unavailable("it did not answer"))??)
}
