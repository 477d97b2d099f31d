//! The controller: an API server, and the reconcilers that act on what it stores.
//!
//! The rules are in `coven_model`. This crate gives them a disk, a clock, a network and clouds.

mod agent_link;
mod audit;
pub mod backup;
mod charms;
mod cloud_work;
mod clouds;
mod controller;
mod data_dir;
mod elections;
mod errands;
mod housekeeping;
mod http;
mod links;
mod live_model;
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
mod trial;
mod upgrade;
mod uploads;

use std::path::Path;

use coven_model::{Refusal, Timestamp};
pub use data_dir::{compile_cache, listen_address, running_pid};
pub use plugins::Builtins;
pub use programs::own_version;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use setup::{FirstPlugin, Initialised, Setup, initialise};
use tokio::signal::unix::{SignalKind, signal};

use crate::{controller::Controller, data_dir::DataDir};

/// Runs the controller of an initialised directory, until SIGTERM or SIGINT.
///
/// Stopping needs no care: whatever was acknowledged is durable already.
pub async fn serve(dir: &Path, builtins: Builtins) -> Result<(), Refusal> {
    programs::Programs::of(dir).hand_over().await;
    allow_many_connections();
    let listen = |kind| signal(kind).map_err(|e| Refusal::unavailable(format!("no signals: {e}")));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let dir = DataDir::new(dir);
    let address = dir.listen_address()?;
    let store = dir.open_store()?;
    dir.announce_pid()?;
    // The port comes before the models, so that a controller which cannot serve acts on no cloud.
    let listener = http::bind(address)?;
    let controller = Controller::open(dir, store, address, builtins).await?;
    tracing::info!("controller {} is listening on {address}", controller.registry.read().info.name);
    tokio::spawn(housekeeping::run(controller.clone()));
    tokio::spawn(migration::run(controller.clone()));
    tokio::select! {
        outcome = http::serve(listener, controller) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

/// Does all that [`serve`] does before it accepts a connection, to prove a new program.
pub async fn try_serving(dir: &Path, builtins: Builtins) -> Result<(), Refusal> {
    let dir = DataDir::new(dir);
    let (address, store) = (dir.listen_address()?, dir.open_store()?);
    let _listener = http::bind(address)?;
    http::prepare(Controller::open(dir, store, address, builtins).await?).map(drop)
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
