//! Calls to etcd. They stay with one member until it fails, and then go to the next.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use coven_model::{
    cluster::{EtcdAccess, EtcdLogin},
    text::{self, root_cause},
};
use prost::Message;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};
use tonic::{
    Code, Request, Status,
    client::Grpc,
    metadata::AsciiMetadataValue,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};
use tonic_prost::ProstCodec;

use super::wire::{self, Done, Guard, Operation, Txn};
use crate::Error;

/// How long one member has to answer. A call gives up after twice this.
pub const QUICK: Duration = Duration::from_millis(1500);

/// The same, for a call that carries much.
pub const SLOW: Duration = Duration::from_secs(5);

const PAUSE: Duration = Duration::from_millis(50);

pub struct Client {
    members: Vec<Member>,
    /// Counts on, modulo the number of members.
    chosen: AtomicUsize,
    login: Option<EtcdLogin>,
}

struct Member {
    url: String,
    channel: Channel,
    token: Mutex<Option<AsciiMetadataValue>>,
}

impl Client {
    /// Connects on first use.
    pub fn new(access: &EtcdAccess) -> Result<Self, Error> {
        crate::use_ring_for_tls();
        let mut tls = match &access.ca_certificate {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some(own) = &access.identity {
            tls = tls.identity(Identity::from_pem(&own.certificate, own.key.expose()));
        }
        let member = |url: &String| {
            let mut endpoint = Endpoint::from_shared(url.clone())?
                .connect_timeout(QUICK)
                // etcd hangs up on a client that pings more often than every 5 s.
                .http2_keep_alive_interval(Duration::from_secs(6))
                .keep_alive_timeout(SLOW);
            if url.starts_with("https:") {
                endpoint = endpoint.tls_config(tls.clone())?;
            }
            Ok(Member { url: url.clone(), channel: endpoint.connect_lazy(), token: None.into() })
        };
        let members: Result<_, tonic::transport::Error> =
            access.endpoints.iter().map(member).collect();
        let members = members.map_err(|why| Error::EtcdRefused(root_cause(&why).to_string()))?;
        Ok(Self { members, chosen: AtomicUsize::new(0), login: access.login.clone() })
    }

    /// The request may arrive more than once, and late: it has to be harmless if it does.
    pub async fn call<Q, R>(
        &self,
        path: &'static str,
        request: Q,
        patience: Duration,
    ) -> Result<R, Error>
    where
        Q: Message + Clone + 'static,
        R: Message + Default + 'static,
    {
        let deadline = Instant::now() + patience * 2;
        loop {
            let turn = self.chosen.load(Ordering::Relaxed);
            let member = turn.checked_rem(self.members.len()).and_then(|it| self.members.get(it));
            let member = member.ok_or_else(|| Error::EtcdRefused("it has no URL".into()))?;
            let patience = patience.min(deadline.duration_since(Instant::now())).max(QUICK / 3);
            let answer = timeout(patience, member.call(self.login.as_ref(), path, request.clone()));
            let why = match answer.await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(status)) => member.judge(&status).await?,
                Err(_) => "it does not answer".into(),
            };
            let _ =
                self.chosen.compare_exchange(turn, turn + 1, Ordering::Relaxed, Ordering::Relaxed);
            if Instant::now() >= deadline {
                let why = format!("{}: {why}", member.url);
                let is_ours = why.contains("certificate");
                return Err(if is_ours { Error::EtcdRefused(why) } else { Error::NoQuorum(why) });
            }
            sleep(PAUSE).await;
        }
    }

    pub(super) async fn read(&self, gets: Vec<Operation>) -> Result<Done, Error> {
        self.call(wire::TXN, Txn { then: gets, ..Txn::default() }, QUICK).await
    }

    /// Fails, and changes nothing, unless the guards hold.
    pub(super) async fn write(
        &self,
        guards: Vec<Guard>,
        then: Vec<Operation>,
    ) -> Result<Done, Error> {
        let txn = Txn { guards, then, otherwise: Vec::new() };
        let patience = if txn.encoded_len() > 64 << 10 { SLOW } else { QUICK };
        let done: Done = self.call(wire::TXN, txn, patience).await?;
        if done.succeeded { Ok(done) } else { Err(Error::Deposed) }
    }
}

impl Member {
    async fn call<Q, R>(
        &self,
        login: Option<&EtcdLogin>,
        path: &'static str,
        request: Q,
    ) -> Result<R, Status>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        let mut request = Request::new(request);
        if let Some(login) = login {
            request.metadata_mut().insert("token", self.token(login).await?);
        }
        self.send(path, request).await
    }

    async fn token(&self, login: &EtcdLogin) -> Result<AsciiMetadataValue, Status> {
        let mut held = self.token.lock().await;
        if let Some(token) = &*held {
            return Ok(token.clone());
        }
        let (user, password) = (login.user.clone(), login.password.expose().into());
        let request = Request::new(wire::Login { user, password });
        let wire::Token { token } = self.send(wire::AUTHENTICATE, request).await?;
        let token = token.parse().map_err(|_| Status::invalid_argument("its token is not text"))?;
        Ok(held.insert(token).clone())
    }

    async fn send<Q, R>(&self, path: &'static str, mut request: Request<Q>) -> Result<R, Status>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        // A member that has no leader then says so at once, and does not wait for one.
        request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        grpc.ready().await.map_err(|why| Status::unavailable(root_cause(&why).to_string()))?;
        let path = http::uri::PathAndQuery::from_static(path);
        Ok(grpc.unary(request, path, ProstCodec::default()).await?.into_inner())
    }

    /// Gives the reason for a failure that another try may get past.
    async fn judge(&self, status: &Status) -> Result<String, Error> {
        let said = match std::error::Error::source(status) {
            Some(cause) => root_cause(cause).to_string(),
            None => status.message().trim_start_matches("etcdserver: ").into(),
        };
        let said = text::excerpt(&said, 300);
        if status.code() == Code::Unauthenticated || said.contains("revision of auth store is old")
        {
            *self.token.lock().await = None;
            return Ok(said);
        }
        match status.code() {
            Code::NotFound => Err(Error::Deposed),
            Code::ResourceExhausted if said.contains("space exceeded") => Err(Error::EtcdFull),
            Code::InvalidArgument | Code::PermissionDenied | Code::FailedPrecondition => {
                Err(Error::EtcdRefused(said))
            }
            _ => Ok(said),
        }
    }
}
