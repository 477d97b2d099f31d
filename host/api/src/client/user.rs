//! The client that users' commands go through.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use coven_model::{Digest, ModelUuid, Refusal, Secret};
use futures_util::{TryStreamExt, future::BoxFuture};
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};
use tokio_util::io::ReaderStream;
use uuid::Uuid;

use super::{
    Endpoint, Error, Failure,
    dial::{self, Body, Connection, Dialer},
};
use crate::{Call, MAX_BLOB, MAX_REQUEST, ModelCall, REQUEST_ID, blob_path, only_reads};

const RESEND_PAUSE: Duration = Duration::from_millis(200);

/// Connects on first use. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    dialer: Dialer,
    authorization: HeaderValue,
    idle: Arc<Mutex<Vec<Connection>>>,
    nodes: Arc<Mutex<Option<HeaderValue>>>,
}

impl Client {
    pub fn new(endpoint: &Endpoint, token: &Secret) -> Result<Self, Refusal> {
        Ok(Self {
            dialer: Dialer::new(endpoint, None)?,
            authorization: dial::authorization(token.expose())?,
            idle: Arc::default(),
            nodes: Arc::default(),
        })
    }

    /// Replaces [`super::PATIENCE`].
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.dialer.patience = patience;
        self
    }

    /// The addresses of a cluster's nodes, if an answer has named them since this was last asked.
    pub fn take_nodes(&self) -> Option<Vec<String>> {
        let header = self.nodes.lock().ok()?.take()?;
        Some(header.to_str().ok()?.split(',').map(String::from).collect())
    }

    /// Sends someone else's request as it is, on a connection of its own. Patience is only for
    /// dialling: the caller decides how long to wait for the answer.
    pub async fn pass_on(&self, request: Request<Bytes>) -> Result<Response<Incoming>, Error> {
        let dialled = self.dialer.dial(self.dialer.deadline()).await;
        let mut connection = dialled.map_err(Error::Unreachable)?;
        let reply = connection.send(request.map(dial::body)).await;
        reply.map_err(|failure| Error::Unanswered(vec![failure]))
    }

    pub async fn call<C: Call>(&self, call: &C) -> Result<C::Reply, Error> {
        self.call_within(MAX_REQUEST, call).await
    }

    /// For a call whose route has a `limit` of its own, in bytes.
    pub async fn call_within<C: Call>(&self, limit: usize, call: &C) -> Result<C::Reply, Error> {
        Ok(decode(C::NAME, &self.post(C::NAME, &C::path(), encode(call, limit)?).await?)?)
    }

    pub async fn model_call<C: ModelCall>(
        &self,
        model: ModelUuid,
        call: &C,
    ) -> Result<C::Reply, Error> {
        Ok(decode(
            C::NAME,
            &self.post(C::NAME, &C::path(model), encode(call, MAX_REQUEST)?).await?,
        )?)
    }

    /// Streams a file whose digest is known. `progress` is told how many bytes have gone so far.
    pub async fn upload(
        &self,
        digest: &Digest,
        file: &Path,
        progress: impl FnMut(u64) + Send + 'static,
    ) -> Result<(), Error> {
        self.upload_at(&blob_path(digest), file, progress).await
    }

    /// Like [`Self::upload`], to another route than a user's.
    pub async fn upload_at(
        &self,
        path: &str,
        file: &Path,
        mut progress: impl FnMut(u64) + Send + 'static,
    ) -> Result<(), Error> {
        let unreadable = |e| Refusal::invalid(format!("cannot read {}: {e}", file.display()));
        let source = tokio::fs::File::open(file).await.map_err(unreadable)?;
        let size = source.metadata().await.map_err(unreadable)?.len();
        if size > MAX_BLOB {
            let limit = MAX_BLOB >> 30;
            return Err(Refusal::invalid(format!("{} is over {limit} GiB", file.display())).into());
        }
        let mut sent = 0;
        let chunks = ReaderStream::with_capacity(source, 256 << 10).map_ok(move |chunk| {
            sent += chunk.len() as u64;
            progress(sent);
            Frame::data(chunk)
        });
        let body = StreamBody::new(chunks).boxed_unsync();
        let mut request = dial::request(Method::PUT, path, body)?;
        request.headers_mut().insert(header::CONTENT_LENGTH, size.into());
        let connection = self.connect(self.dialer.deadline()).await.map_err(Error::Unreachable)?;
        match self.exchange(connection, request).await {
            Ok((status, _)) if status.is_success() => Ok(()),
            Ok((status, body)) => Err(dial::refusal(status, &body).into()),
            Err(failure) => Err(Error::Unreachable(vec![failure])),
        }
    }

    /// Posts nothing to a path, and hands the reply to `take` piece by piece.
    pub async fn stream(
        &self,
        path: &str,
        take: &mut dyn FnMut(&[u8]) -> Result<(), Refusal>,
    ) -> Result<(), Error> {
        let lost = |failure| Error::Unreachable(vec![failure]);
        let mut request = dial::request(Method::POST, path, dial::body(Bytes::new()))?;
        request.headers_mut().insert(header::AUTHORIZATION, self.authorization.clone());
        let dialled = self.dialer.dial(self.dialer.deadline()).await;
        let mut connection = dialled.map_err(Error::Unreachable)?;
        let address = &connection.address.clone();
        let reply = self.dialer.watch(address, connection.send(request)).await.map_err(lost)?;
        if !reply.status().is_success() {
            let read = self.dialer.watch(address, connection.read(reply)).await;
            let (status, body) = read.map_err(lost)?;
            return Err(dial::refusal(status, &body).into());
        }
        let mut body = reply.into_body();
        loop {
            let next = async { body.frame().await.transpose().map_err(|e| connection.lost(&e)) };
            let Some(frame) = self.dialer.watch(address, next).await.map_err(lost)? else {
                return Ok(());
            };
            frame.data_ref().map_or(Ok(()), |chunk| take(chunk))?;
        }
    }

    /// Boxed, so that it is compiled once and not for every call.
    fn post<'a>(
        &'a self,
        name: &'a str,
        path: &'a str,
        json: Bytes,
    ) -> BoxFuture<'a, Result<Bytes, Error>> {
        Box::pin(self.post_until_answered(name, path, json))
    }

    async fn post_until_answered(
        &self,
        name: &str,
        path: &str,
        json: Bytes,
    ) -> Result<Bytes, Error> {
        let id = HeaderValue::try_from(Uuid::new_v4().to_string())
            .map_err(|error| Refusal::invalid(error.to_string()))?;
        let mut connection = self.connect(self.dialer.deadline()).await.map_err(Error::Unreachable);
        let mut resend_until = None;
        loop {
            let mut request = dial::request(Method::POST, path, dial::body(json.clone()))?;
            let headers = request.headers_mut();
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            headers.insert(REQUEST_ID, id.clone());
            let lost = match self.exchange(connection?, request).await {
                Ok((status, body)) if status.is_success() => return Ok(body),
                Ok((status, body)) => return Err(dial::refusal(status, &body).into()),
                Err(failure) => failure,
            };
            let until = *resend_until.get_or_insert_with(|| self.dialer.deadline());
            connection =
                self.reconnect(lost, until).await.map_err(|failures| match only_reads(name) {
                    true => Error::Unreachable(failures),
                    false => Error::Unanswered(failures),
                });
        }
    }

    /// A controller that hung up may be restarting. One that went silent has had its time.
    async fn reconnect(&self, lost: Failure, until: Instant) -> Result<Connection, Vec<Failure>> {
        let silent = lost == Failure::timed_out(&lost.address, lost.step);
        while !silent && Instant::now() + RESEND_PAUSE < until {
            sleep(RESEND_PAUSE).await;
            if let Ok(connection) = self.dialer.dial(until).await {
                return Ok(connection);
            }
        }
        Err(vec![lost])
    }

    async fn connect(&self, deadline: Instant) -> Result<Connection, Vec<Failure>> {
        let open = self.idle.lock().ok().and_then(|mut idle| {
            idle.retain(|connection| !connection.is_closed());
            idle.pop()
        });
        match open {
            Some(connection) => Ok(connection),
            None => self.dialer.dial(deadline).await,
        }
    }

    async fn exchange(
        &self,
        mut connection: Connection,
        mut request: Request<Body>,
    ) -> Result<(StatusCode, Bytes), Failure> {
        request.headers_mut().insert(header::AUTHORIZATION, self.authorization.clone());
        let address = connection.address.clone();
        let reply = self.dialer.watch(&address, connection.exchange(request)).await?;
        if let Ok(mut nodes) = self.nodes.lock() {
            *nodes = connection.nodes.take();
        }
        if let Ok(mut idle) = self.idle.lock() {
            idle.push(connection);
        }
        Ok(reply)
    }
}

fn encode(call: &impl Serialize, limit: usize) -> Result<Bytes, Refusal> {
    let json = serde_json::to_vec(call).map_err(|error| Refusal::invalid(error.to_string()))?;
    if json.len() > limit {
        return Err(Refusal::invalid(format!("the request is over {} MiB", limit >> 20)));
    }
    Ok(json.into())
}

fn decode<R: DeserializeOwned>(name: &str, body: &[u8]) -> Result<R, Refusal> {
    serde_json::from_slice(body).map_err(|error| {
        Refusal::unsupported(format!("cannot read the controller's reply to {name}: {error}"))
            .hint("use the same version of coven as the controller")
    })
}
