//! Accepts connections, and gives those of agents threads of their own.

use std::{convert::Infallible, io, net::SocketAddr, os::fd::AsFd, sync::Arc, time::Duration};

use axum::{Extension, Router, http::header::CONNECTION};
use coven_model::{Digest, Refusal, RefusalKind, registry::Registry};
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, Ready},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{
    ClientKey, Peer,
    gate::Gate,
    prepare,
    routes::{self, Failure},
    tls,
};
use crate::{cluster, controller::Controller, home::Home, owner::Source, relays, threads};

/// How long a client may take over its TLS handshake, or stay without sending a request.
const PATIENCE: Duration = Duration::from_secs(30);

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

#[derive(Clone)]
struct Door {
    tls: TlsAcceptor,
    router: Router,
    gate: Gate,
}

pub async fn serve(listener: &TcpListener, controller: Arc<Controller>) -> Result<(), Refusal> {
    let (tls, router) = prepare(controller.clone())?;
    let door = Door { tls, router, gate: Gate::default() };
    let for_relays = door.clone();
    let relayed = move |stream: coven_api::relay::Stream| {
        tokio::spawn(for_relays.clone().admit(stream, Peer(None)));
    };
    let relayed: relays::Serve = Arc::new(relayed);
    tokio::spawn(cluster::while_primary(controller, move |it| relays::run(it, relayed.clone())));
    match accept(listener, door).await {}
}

/// Until a node can read its cluster's records, it answers every request with the reason why not.
pub async fn excuse_until_open(
    listener: &TcpListener,
    home: &Home,
) -> Result<(Source, Registry), Refusal> {
    let (first, cluster) = match (home.open_registry().await, home.cluster()) {
        (Err(first), Some(cluster)) => (first, cluster),
        (outcome, _) => return outcome,
    };
    tracing::error!("{first}");
    let (why, latest) = watch::channel(first);
    let excuse = move || {
        let refusal = Refusal { kind: RefusalKind::Unavailable, ..latest.borrow().clone() };
        std::future::ready(([(CONNECTION, "close")], Failure(refusal)))
    };
    let router = routes::only_health(excuse);
    let tls = tls::acceptor(&cluster.membership.ca_certificate, &cluster.membership.ca_key)?;
    let trying = async {
        loop {
            match home.open_registry().await {
                Ok(opened) => return opened,
                Err(refusal) => why.send_replace(refusal),
            };
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::select! {
        never = accept(listener, Door { tls, router, gate: Gate::default() }) => match never {},
        opened = trying => Ok(opened),
    }
}

async fn accept(listener: &TcpListener, door: Door) -> Infallible {
    loop {
        match listener.accept().await {
            Ok((stream, from)) => {
                let _ = stream.set_nodelay(true);
                tokio::spawn(door.clone().admit(stream, Peer(Some(from.ip()))));
            }
            Err(error) => {
                // Most likely out of file descriptors, until some connection closes.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

trait Transport: AsyncRead + AsyncWrite + Unpin + Send + 'static {
    fn has_hung_up(&self) -> bool {
        false
    }

    /// Has the present runtime watch it, in place of the one that accepted it.
    fn register_anew(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Transport for coven_api::relay::Stream {}

impl Transport for TcpStream {
    fn has_hung_up(&self) -> bool {
        let ready = self.ready(Interest::READABLE).now_or_never();
        ready.is_some_and(|ready| ready.is_ok_and(Ready::is_read_closed))
    }

    fn register_anew(&mut self) -> io::Result<()> {
        *self = Self::from_std(self.as_fd().try_clone_to_owned()?.into())?;
        Ok(())
    }
}

impl Door {
    /// A connection that fails is the client's to report.
    async fn admit(self, stream: impl Transport, peer: Peer) -> Option<()> {
        let tls = &self.tls;
        let handshake = async move {
            match stream.has_hung_up() {
                true => None,
                false => Box::pin(tls.accept(stream)).await.ok(),
            }
        };
        let mut stream = tokio::time::timeout(PATIENCE, self.gate.pass(handshake)).await.ok()??;
        let key = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(Digest::of);
        if key.is_none() {
            return Box::pin(converse(stream, peer, ClientKey(key), self.router)).await;
        }
        threads::for_an_agent().spawn(async move {
            stream.get_mut().0.register_anew().ok()?;
            converse(stream, peer, ClientKey(key), self.router).await
        });
        Some(())
    }
}

async fn converse<S>(stream: TlsStream<S>, peer: Peer, key: ClientKey, router: Router) -> Option<()>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let router = tower_layer::Layer::layer(&Extension(peer), router);
    let service = TowerToHyperService::new(tower_layer::Layer::layer(&Extension(key), router));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()
}
