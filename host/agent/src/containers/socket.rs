//! HTTP over LXD's unix socket, which is the only place that a request can go.

use std::{os::unix::net, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use coven_api::agent::{CarriedReply, CarriedRequest};
use coven_model::Secret;
use http_body_util::{BodyExt, Limited};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper_util::rt::TokioIo;
use tokio::{net::UnixStream, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{layout::Layout, tools::by_short_path};

/// The snap's, then that of Debian's package.
const SOCKETS: [&str; 2] = ["var/snap/lxd/common/lxd/unix.socket", "var/lib/lxd/unix.socket"];

const MAX_REPLY: usize = 32 << 20;

/// Long enough for LXD to start, as it does on the first request after it is installed.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn find(layout: &Layout) -> Option<PathBuf> {
    SOCKETS.iter().map(|path| layout.at(path)).find(|path| path.exists())
}

pub async fn carry(layout: &Layout, request: CarriedRequest) -> Result<CarriedReply> {
    let reply = timeout(PATIENCE, exchange(layout, request)).await;
    reply.context("LXD does not answer")?
}

async fn exchange(layout: &Layout, request: CarriedRequest) -> Result<CarriedReply> {
    let path = find(layout).context("LXD has no socket")?;
    let request = hyper::Request::builder()
        .method(request.method.as_str())
        .uri(request.path)
        .header(HOST, "localhost")
        .header(CONTENT_TYPE, "application/json")
        .body(request.body.expose().to_owned())?;
    // A connection waits while the socket's queue is full.
    let connect = move || by_short_path(&path, |path| net::UnixStream::connect(path));
    let stream = tokio::task::spawn_blocking(connect).await?.context("cannot connect to LXD")?;
    stream.set_nonblocking(true)?;
    let io = TokioIo::new(UnixStream::from_std(stream)?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(io).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let (head, body) = sender.send_request(request).await.context("LXD hung up")?.into_parts();
    let body = Limited::new(body, MAX_REPLY).collect().await;
    let body = body.map_err(|error| anyhow!("cannot read LXD's reply: {error}"))?.to_bytes();
    let body = Secret::new(String::from_utf8_lossy(&body));
    Ok(CarriedReply { status: head.status.as_u16(), body })
}
