//! Accepts connections, and gives those of agents threads of their own.

use std::{io, net::SocketAddr, os::fd::AsFd, sync::Arc, time::Duration};

use axum::{Extension, Router};
use coven_model::{Digest, Refusal};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    runtime::{Builder, Handle},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{ClientKey, Peer, prepare};
use crate::controller::Controller;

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
    /// One commit can wake every agent's task. Among those, a user's request would wait its turn.
    agents: Handle,
}

pub async fn serve(listener: TcpListener, controller: Arc<Controller>) -> Result<(), Refusal> {
    let (tls, router) = prepare(controller.clone())?;
    let door = Door { tls, router, agents: agents_runtime()? };
    let for_relays = door.clone();
    let relayed = move |stream: coven_api::relay::Stream| {
        tokio::spawn(for_relays.clone().admit(stream, Peer(None), |_| Ok(())));
    };
    tokio::spawn(crate::relays::run(controller, Arc::new(relayed)));
    loop {
        match listener.accept().await {
            Ok((stream, from)) => {
                let _ = stream.set_nodelay(true);
                tokio::spawn(door.clone().admit(stream, Peer(Some(from.ip())), register_anew));
            }
            Err(error) => {
                // Most likely out of file descriptors, until some connection closes.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// It lasts as long as the process.
fn agents_runtime() -> Result<Handle, Refusal> {
    let runtime = Builder::new_multi_thread().thread_name("agents").enable_all().build();
    let runtime = runtime.map_err(|why| Refusal::unavailable(format!("no threads: {why}")))?;
    Ok(Box::leak(Box::new(runtime)).handle().clone())
}

/// Has the present runtime watch a socket, in place of the one that accepted it.
fn register_anew(stream: &mut TcpStream) -> io::Result<()> {
    *stream = TcpStream::from_std(stream.as_fd().try_clone_to_owned()?.into())?;
    Ok(())
}

impl Door {
    /// A connection that fails is the client's to report.
    async fn admit<S>(
        self,
        stream: S,
        peer: Peer,
        adopt: fn(&mut S) -> io::Result<()>,
    ) -> Option<()>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let mut stream =
            tokio::time::timeout(PATIENCE, self.tls.accept(stream)).await.ok()?.ok()?;
        let key = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(Digest::of);
        if key.is_none() {
            return converse(stream, peer, ClientKey(key), self.router).await;
        }
        self.agents.spawn(async move {
            adopt(stream.get_mut().0).ok()?;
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
