//! The controller: an API server, and the reconcilers that act on what it stores.
//!
//! The rules are in `coven_model`. This crate gives them a disk, a clock, a network and clouds.

mod agent_link;
mod audit;
pub mod backup;
mod charms;
mod cloud_work;
mod clouds;
mod cluster;
mod controller;
mod data_dir;
mod elections;
mod errands;
mod home;
mod housekeeping;
mod http;
mod links;
mod live_model;
mod metrics;
mod migration;
mod model_log;
mod offers;
mod owner;
mod pace;
mod passwords;
mod plugins;
mod probe;
mod programs;
mod random;
mod reach;
mod relays;
mod setup;
mod survey;
mod threads;
mod trial;
mod upgrade;
mod uploads;

use std::path::Path;

use coven_model::{Refusal, Timestamp};
pub use data_dir::{compile_cache, is_retired, listen_address, retire, running_pid};
use futures_util::FutureExt;
pub use http::openapi;
pub use plugins::Builtins;
pub use programs::own_version;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use setup::{FirstPlugin, Initialised, Setup, initialise, initialise_node};
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    task::block_in_place,
};

use crate::{controller::Controller, data_dir::DataDir, home::Home};

/// Runs the controller of an initialised directory, until SIGTERM or SIGINT.
///
/// Stopping needs no care: whatever was acknowledged is durable already. A node gives up its lease
/// only so that the others need not wait for it to run out.
pub async fn serve(dir: &Path, builtins: Builtins) -> Result<(), Refusal> {
    programs::Programs::of(dir).hand_over().await;
    allow_many_connections();
    threads::start()?;
    let listen = |kind| signal(kind).map_err(|e| Refusal::unavailable(format!("no signals: {e}")));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let dir = DataDir::new(dir);
    let address = dir.listen_address()?;
    let home = Home::open(&dir)?;
    dir.announce_pid()?;
    // The port comes before the models, so that a controller which cannot serve acts on no cloud.
    let listener = http::bind(address)?;
    let serving = async {
        let registry = http::excuse_until_open(&listener, &home).await?;
        let controller = Controller::open(dir, home.clone(), registry, address, builtins).await?;
        let name = controller.registry.read().info.name.clone();
        tracing::info!("controller {name} is listening on {address}");
        tokio::spawn(housekeeping::run(controller.clone()));
        tokio::spawn(cluster::while_primary(controller.clone(), housekeeping::tend_bucket));
        tokio::spawn(cluster::while_primary(controller.clone(), migration::run));
        tokio::select! {
            outcome = http::serve(&listener, controller.clone()) => outcome,
            outcome = cluster::take_part(controller) => outcome,
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    if let Some(cluster) = home.cluster() {
        cluster.leave().await;
    }
    outcome
}

/// Does all that [`serve`] does before it accepts a connection, to prove a new program.
pub async fn try_serving(dir: &Path, builtins: Builtins) -> Result<(), Refusal> {
    let dir = DataDir::new(dir);
    let (address, home) = (dir.listen_address()?, Home::open(&dir)?);
    let _listener = http::bind(address)?;
    let registry = home.open_registry().await?;
    http::prepare(Controller::open(dir, home, registry, address, builtins).await?).map(drop)
}

/// Lets a test kill a controller at an exact point, which `COVEN_HALT_AT` names. A release build
/// never halts.
async fn halt_at(point: impl std::fmt::Display) {
    if cfg!(debug_assertions) && std::env::var("COVEN_HALT_AT") == Ok(point.to_string()) {
        tracing::warn!("halted at {point}");
        std::future::pending::<()>().await;
    }
}

/// For code that is not async, and that has to wait only when its blobs are in a bucket.
fn wait_for_bucket<T>(blobs: &coven_store::Blobs, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    let at_once = blobs.bucket().is_none().then(|| work.as_mut().now_or_never()).flatten();
    at_once.unwrap_or_else(|| block_in_place(|| Handle::current().block_on(work)))
}

/// Each agent holds one, and a login shell's soft limit is often 1,024 open files.
fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// Sleeps until a time, or for ever.
async fn sleep_until(time: Option<Timestamp>) {
    let Some(time) = time else { return std::future::pending().await };
    let wait = time.duration_since(Timestamp::now()).try_into().unwrap_or_default();
    tokio::time::sleep(wait).await;
}

/// Runs work that blocks, or takes long, off the threads that serve requests.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| Refusal::unavailable(format!("the controller failed: {error}")))?
}
