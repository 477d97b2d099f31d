//! The HTTPS server.

mod access;
mod agents;
mod backups;
mod blobs;
mod bundles;
mod charms;
mod clouds;
mod cluster;
mod connections;
mod controller;
mod credentials;
mod forward;
mod gate;
mod health;
mod machines;
mod migration;
mod model;
mod offers;
mod plugins;
mod preflight;
mod raw;
mod reach;
mod refresh;
mod relays;
mod routes;
mod secrets;
mod tasks;
mod tls;
mod upgrades;
mod users;

use std::{net::IpAddr, sync::Arc};

use axum::{
    Router,
    http::{Method, StatusCode},
};
use coven_api::PING_PATH;
use coven_model::{Digest, Refusal};
use tokio_rustls::TlsAcceptor;

pub use self::connections::{bind, excuse_until_open, serve};
pub use self::plugins::examine as examine_plugin;
pub use self::routes::{Caller, ModelCaller};
use self::routes::{Failure, Need, Routes};
use crate::controller::Controller;

/// How much of a blob is read at a time.
pub const CHUNK: usize = 256 << 10;

/// The digest of the certificate that a client presented, if it did.
#[derive(Clone, Copy)]
struct ClientKey(Option<Digest>);

/// Where a connection came from, unless that was through a relay.
#[derive(Clone, Copy)]
struct Peer(Option<IpAddr>);

fn router(controller: Arc<Controller>) -> Router {
    let calls = Routes::default().with(controller::routes).with(model::routes);
    let calls = calls
        .with(bundles::routes)
        .with(clouds::routes)
        .with(credentials::routes)
        .with(plugins::routes)
        .with(preflight::routes);
    let calls = calls.with(backups::routes).with(upgrades::routes);
    let calls = calls.with(charms::routes);
    let calls = calls.with(cluster::routes).with(health::routes);
    let calls = calls.with(machines::routes);
    let calls = calls.with(reach::routes);
    let calls = calls.with(offers::routes);
    let calls = calls.with(migration::routes);
    let calls = calls.with(refresh::routes);
    let calls = calls.with(relays::routes);
    let calls = calls.with(secrets::routes);
    let calls = calls.with(tasks::routes);
    let calls = calls.with(users::routes);
    let unknown = || async {
        Failure(
            Refusal::unsupported("the controller has no such call")
                .hint("it may be older than this client"),
        )
    };
    calls
        .with(agents::routes)
        .with(blobs::routes)
        .need(Need::Nothing)
        .raw(Method::GET, PING_PATH, || async { StatusCode::NO_CONTENT })
        .into_router()
        .fallback(unknown)
        .layer(axum::middleware::from_fn_with_state(controller.clone(), backups::unless_held))
        .layer(axum::middleware::from_fn_with_state(controller.clone(), forward::route))
        .layer(axum::middleware::from_fn(health::count))
        .with_state(controller)
}

pub fn prepare(controller: Arc<Controller>) -> Result<(TlsAcceptor, Router), Refusal> {
    let info = &controller.registry.read().info;
    let acceptor = tls::acceptor(&info.ca_certificate, &info.ca_key)?;
    Ok((acceptor, router(controller)))
}
