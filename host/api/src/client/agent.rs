//! The client that agents go through.

use std::{io, net::SocketAddr};

use bytes::Bytes;
use coven_model::{Digest, Hasher, Refusal, boot::Enrolment};
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::{
    Endpoint, Error, Failure, Identity, Step,
    dial::{self, Body, Connection, Dialer},
};
use crate::{
    agent::{CONNECT_PATH, FromAgent, PATIENCE, PROTOCOL, ToAgent},
    blob_path, frames,
    relay::{ACCEPT_GRANT, Grant},
};

pub type LinkSink = frames::Sink<TokioIo<Upgraded>, FromAgent>;
pub type LinkStream = frames::Stream<TokioIo<Upgraded>, ToAgent>;

/// An open link. Its holder sends the pings, and hangs up on silence.
pub struct Link {
    pub sink: LinkSink,
    pub stream: LinkStream,
    /// This machine's end of the connection.
    pub local: SocketAddr,
    /// The address that was dialled.
    pub via: String,
}

#[derive(Clone)]
pub struct AgentClient {
    dialer: Dialer,
    authorization: HeaderValue,
}

impl AgentClient {
    pub fn new(enrolment: &Enrolment, identity: &Identity) -> Result<Self, Refusal> {
        let endpoint = Endpoint {
            addresses: enrolment.addresses.clone(),
            ca_certificate: enrolment.ca_certificate.clone(),
        };
        let mut dialer = Dialer::new(&endpoint, Some(identity))?;
        dialer.patience = PATIENCE;
        Ok(Self { dialer, authorization: dial::authorization(enrolment.bearer().expose())? })
    }

    /// It does not ping while it waits for the answer. That takes a second connection, and a
    /// controller is slow to answer just when it has too many to accept.
    pub async fn link(&self) -> Result<Link, Error> {
        let mut request = dial::request(Method::GET, CONNECT_PATH, dial::body(Bytes::new()))?;
        request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        request.headers_mut().insert(header::UPGRADE, HeaderValue::from_static(PROTOCOL));
        let mut connection = self.dial_for(&mut request).await?;
        let late = Failure::timed_out(&connection.address, Step::Reply);
        let reply = timeout(PATIENCE, connection.send(request)).await.unwrap_or(Err(late));
        let reply = reply.map_err(unreachable)?;
        if reply.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(self.refusal(connection, reply).await);
        }
        let io = hyper::upgrade::on(reply).await.map_err(|e| unreachable(connection.lost(&e)))?;
        let (sink, stream) = frames::split(TokioIo::new(io));
        Ok(Link { sink, stream, local: connection.local, via: connection.address })
    }

    /// Streams a blob, and gives its size. On any error, what was written must be thrown away.
    pub async fn download(
        &self,
        digest: &Digest,
        into: &mut (impl AsyncWrite + Unpin),
    ) -> Result<u64, Error> {
        let request = dial::request(Method::GET, &blob_path(digest), dial::body(Bytes::new()))?;
        let (connection, reply) = self.open(request, &[StatusCode::OK]).await?;
        self.save(connection, reply, digest, into).await
    }

    /// Like [`Self::download`], but from the cloud's relay if the controller offers that.
    /// The inner error is the relay's, and leaves [`Self::download`] worth trying.
    pub async fn download_nearby(
        &self,
        digest: &Digest,
        into: &mut (impl AsyncWrite + Unpin),
    ) -> Result<io::Result<()>, Error> {
        let mut request = dial::request(Method::GET, &blob_path(digest), dial::body(Bytes::new()))?;
        request.headers_mut().insert(ACCEPT_GRANT, HeaderValue::from_static("yes"));
        let (mut connection, reply) =
            self.open(request, &[StatusCode::OK, StatusCode::ACCEPTED]).await?;
        if reply.status() == StatusCode::OK {
            return self.save(connection, reply, digest, into).await.map(|_| Ok(()));
        }
        let address = connection.address.clone();
        let read = self.dialer.watch(&address, connection.read(reply)).await;
        Ok(match serde_json::from_slice::<Grant>(&read.map_err(unreachable)?.1) {
            Ok(grant) => grant.fetch(digest, into).await,
            Err(_) => Err(io::Error::other("the grant is malformed")),
        })
    }

    async fn save(
        &self,
        connection: Connection,
        reply: Response<Incoming>,
        digest: &Digest,
        into: &mut (impl AsyncWrite + Unpin),
    ) -> Result<u64, Error> {
        let unwritable = |error| Refusal::unavailable(format!("cannot save {digest}: {error}"));
        let (mut body, mut hasher, mut size) = (reply.into_body(), Hasher::default(), 0);
        let address = connection.address.as_str();
        loop {
            let next = async {
                let frame = body.frame().await.transpose();
                frame.map_err(|error| Failure::new(address, Step::Reply, &error))
            };
            let Some(frame) = self.dialer.watch(address, next).await.map_err(unreachable)? else {
                break;
            };
            if let Some(chunk) = frame.data_ref() {
                hasher.update(chunk);
                size += chunk.len() as u64;
                into.write_all(chunk).await.map_err(unwritable)?;
            }
        }
        into.flush().await.map_err(unwritable)?;
        match hasher.finish() {
            found if found == *digest => Ok(size),
            found => Err(Refusal::unavailable(format!("asked for {digest}, got {found}")).into()),
        }
    }

    async fn open(
        &self,
        mut request: Request<Body>,
        expected: &[StatusCode],
    ) -> Result<(Connection, Response<Incoming>), Error> {
        let mut connection = self.dial_for(&mut request).await?;
        let address = connection.address.clone();
        let reply = self.dialer.watch(&address, connection.send(request)).await;
        let reply = reply.map_err(unreachable)?;
        match expected.contains(&reply.status()) {
            true => Ok((connection, reply)),
            false => Err(self.refusal(connection, reply).await),
        }
    }

    async fn dial_for(&self, request: &mut Request<Body>) -> Result<Connection, Error> {
        request.headers_mut().insert(header::AUTHORIZATION, self.authorization.clone());
        self.dialer.dial(self.dialer.deadline()).await.map_err(Error::Unreachable)
    }

    async fn refusal(&self, mut connection: Connection, reply: Response<Incoming>) -> Error {
        let address = connection.address.clone();
        match self.dialer.watch(&address, connection.read(reply)).await {
            Ok((status, body)) => dial::refusal(status, &body).into(),
            Err(failure) => unreachable(failure),
        }
    }
}

fn unreachable(failure: Failure) -> Error {
    Error::Unreachable(vec![failure])
}
