//! The HTTPS server.

mod access;
mod agents;
mod backups;
mod blobs;
mod bundles;
mod charms;
mod clouds;
mod controller;
mod credentials;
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

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{
    Extension, Router,
    http::{Method, StatusCode},
};
use coven_api::PING_PATH;
use coven_model::{Digest, Refusal};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket},
};
use tokio_rustls::TlsAcceptor;

pub use self::plugins::examine as examine_plugin;
pub use self::routes::{Caller, ModelCaller};
use self::routes::{Failure, Need, Routes};
use crate::controller::Controller;

/// How much of a blob is read at a time.
pub const CHUNK: usize = 256 << 10;

/// How long a client may take over its TLS handshake, or stay without sending a request.
const PATIENCE: Duration = Duration::from_secs(30);

/// The digest of the certificate that a client presented, if it did.
#[derive(Clone, Copy)]
struct ClientKey(Option<Digest>);

/// Where a connection came from, unless that was through a relay.
#[derive(Clone, Copy)]
struct Peer(Option<IpAddr>);

pub fn bind(address: SocketAddr) -> Result<TcpListener, Refusal> {
    let bound = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    bound().map_err(|error| {
        Refusal::unavailable(format!("cannot listen on {address}: {error}")).hint(
            "free it, or choose another: with --listen at bootstrap, or later in the file \
             `listen` of the controller's data directory",
        )
    })
}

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
        .with_state(controller)
}

pub fn prepare(controller: Arc<Controller>) -> Result<(TlsAcceptor, Router), Refusal> {
    let acceptor = tls::acceptor(&controller.registry.read().info)?;
    Ok((acceptor, router(controller)))
}

pub async fn serve(listener: TcpListener, controller: Arc<Controller>) -> Result<(), Refusal> {
    let (acceptor, router) = prepare(controller.clone())?;
    let (tls, routes) = (acceptor.clone(), router.clone());
    let relayed = move |stream: coven_api::relay::Stream| {
        tokio::spawn(converse(stream, Peer(None), tls.clone(), routes.clone()));
    };
    tokio::spawn(crate::relays::run(controller, Arc::new(relayed)));
    loop {
        match listener.accept().await {
            Ok((stream, from)) => {
                let _ = stream.set_nodelay(true);
                drop(tokio::spawn(converse(
                    stream,
                    Peer(Some(from.ip())),
                    acceptor.clone(),
                    router.clone(),
                )))
            }
            Err(error) => {
                // Most likely out of file descriptors, until some connection closes.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// A connection that fails is the client's to report.
async fn converse<S>(stream: S, peer: Peer, acceptor: TlsAcceptor, router: Router) -> Option<()>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let stream = tokio::time::timeout(PATIENCE, acceptor.accept(stream)).await.ok()?.ok()?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let key = Extension(ClientKey(certificate.map(Digest::of)));
    let router = tower_layer::Layer::layer(&Extension(peer), router);
    let service = TowerToHyperService::new(tower_layer::Layer::layer(&key, router));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()
}
