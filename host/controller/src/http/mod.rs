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
mod linger;
mod machines;
mod migration;
mod model;
mod offers;
mod openapi;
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

use std::{
    net::IpAddr,
    sync::{Arc, LazyLock},
};

use axum::{
    Router,
    http::{Method, StatusCode, header::CONTENT_TYPE},
};
use coven_api::{OPENAPI_PATH, PING_PATH};
use coven_model::{Digest, Refusal};
use tokio_rustls::TlsAcceptor;

pub use self::connections::{bind, excuse_until_open, serve};
pub use self::routes::{Caller, ModelCaller};
use self::routes::{Failure, Need, Routes, Shape};
use crate::controller::Controller;

/// How much of a blob is read at a time.
pub const CHUNK: usize = 256 << 10;

/// The digest of the certificate that a client presented, if it did.
#[derive(Clone, Copy)]
struct ClientKey(Option<Digest>);

/// Where a connection came from, unless that was through a relay.
#[derive(Clone, Copy)]
struct Peer(Option<IpAddr>);

fn routes() -> Routes {
    let groups = [
        controller::routes,
        model::routes,
        bundles::routes,
        clouds::routes,
        credentials::routes,
        plugins::routes,
        preflight::routes,
        backups::routes,
        upgrades::routes,
        charms::routes,
        cluster::routes,
        health::routes,
        machines::routes,
        reach::routes,
        offers::routes,
        migration::routes,
        refresh::routes,
        relays::routes,
        secrets::routes,
        tasks::routes,
        users::routes,
        agents::routes,
        blobs::routes,
    ];
    let pong = Shape::empty(StatusCode::NO_CONTENT, "Tells a busy controller from a silent one");
    groups
        .into_iter()
        .fold(Routes::default(), Routes::with)
        .need(Need::Nothing)
        .raw(Method::GET, PING_PATH, pong, async || StatusCode::NO_CONTENT)
        .need(Need::Login)
        .raw(Method::GET, OPENAPI_PATH, Shape::giving(openapi::JSON, "This document"), async || {
            static DOCUMENT: LazyLock<String> = LazyLock::new(|| openapi().to_string());
            ([(CONTENT_TYPE, openapi::JSON)], DOCUMENT.as_str())
        })
}

/// The API's OpenAPI document.
pub fn openapi() -> serde_json::Value {
    openapi::document(&routes().listed)
}

fn router(controller: Arc<Controller>) -> Router {
    let unknown = || async {
        Failure(
            Refusal::unsupported("the controller has no such call")
                .hint("it may be older than this client"),
        )
    };
    routes()
        .router
        .fallback(unknown)
        .layer(axum::middleware::from_fn_with_state(controller.clone(), backups::unless_held))
        .layer(axum::middleware::from_fn_with_state(controller.clone(), forward::route))
        .layer(axum::middleware::from_fn(health::count))
        .layer(axum::middleware::map_request(linger::wrap))
        .with_state(controller)
}

pub fn prepare(controller: Arc<Controller>) -> Result<(TlsAcceptor, Router), Refusal> {
    let info = &controller.registry.read().info;
    let acceptor = tls::acceptor(&info.ca_certificate, &info.ca_key)?;
    Ok((acceptor, router(controller)))
}
