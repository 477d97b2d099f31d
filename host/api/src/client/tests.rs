//! The clients, against a server that misbehaves to order.

use std::{
    future::pending,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use coven_model::{Digest, MachineId, ModelUuid, Secret, boot::Enrolment};
use http::{Request, Response};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::{
    PING_PATH, REQUEST_ID,
    calls::{DestroyModel, ListModels},
    pki,
};

const MODEL: ModelUuid = ModelUuid(uuid::Uuid::nil());
const CHANGE: DestroyModel =
    DestroyModel { force: false, storage: coven_model::storage::Fate::Keep };
const AMPLE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
enum Act {
    Reply(&'static str),
    HangUp,
    /// From then on, not even pings are answered.
    GoSilent,
    ReplyAfterTwoPings,
}

struct Server {
    script: Vec<Act>,
    pings: Semaphore,
    /// The number of each request's connection, and the request's id.
    seen: Mutex<Vec<(usize, String)>>,
}

impl Server {
    async fn start(script: &[Act]) -> (Arc<Self>, Endpoint) {
        let authority = pki::authority().unwrap();
        let (certificate, key) =
            pki::server(&authority, coven_model::Timestamp::now()).unwrap().to_der().unwrap();
        #[allow(deprecated)]
        let provider = rustls::crypto::ring::default_provider();
        let config = rustls::ServerConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls =
            TlsAcceptor::from(Arc::new(config.with_single_cert(vec![certificate], key).unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addresses = vec![listener.local_addr().unwrap().to_string()];
        let server = Arc::new(Self {
            script: script.into(),
            pings: Semaphore::new(0),
            seen: Mutex::default(),
        });
        let shared = server.clone();
        tokio::spawn(async move {
            for number in 0.. {
                let accepted = tls.accept(listener.accept().await.unwrap().0);
                let server = shared.clone();
                let service = service_fn(move |request| server.clone().answer(number, request));
                tokio::spawn(async move {
                    let io = TokioIo::new(accepted.await.ok()?);
                    http1::Builder::new().serve_connection(io, service).await.ok()
                });
            }
        });
        (server, Endpoint { addresses, ca_certificate: authority.certificate })
    }

    async fn answer(
        self: Arc<Self>,
        connection: usize,
        request: Request<Incoming>,
    ) -> io::Result<Response<Full<Bytes>>> {
        let is_ping = request.uri().path() == PING_PATH;
        if !is_ping {
            let id = request.headers().get(REQUEST_ID).map_or("", |id| id.to_str().unwrap());
            self.seen.lock().unwrap().push((connection, id.into()));
        }
        let body = match self.script[self.seen().len().saturating_sub(1)] {
            Act::GoSilent => pending().await,
            _ if is_ping => {
                self.pings.add_permits(1);
                ""
            }
            Act::Reply(body) => body,
            Act::HangUp => return Err(io::Error::other("hanging up")),
            Act::ReplyAfterTwoPings => self.pings.acquire_many(2).await.map(|_| "null").unwrap(),
        };
        Ok(Response::new(body.into()))
    }

    fn seen(&self) -> Vec<(usize, String)> {
        self.seen.lock().unwrap().clone()
    }
}

fn client(endpoint: &Endpoint) -> Client {
    Client::new(endpoint, &Secret::new("token")).unwrap().with_patience(AMPLE)
}

#[tokio::test]
async fn calls_share_a_connection_and_no_id() {
    let (server, endpoint) = Server::start(&[Act::Reply("null"); 2]).await;
    let client = client(&endpoint);
    client.model_call(MODEL, &CHANGE).await.unwrap();
    client.model_call(MODEL, &CHANGE).await.unwrap();
    let seen = server.seen();
    assert_eq!(seen[0].0, seen[1].0);
    assert_ne!(seen[0].1, seen[1].1);
}

#[tokio::test]
async fn a_change_whose_reply_is_lost_is_sent_again_under_its_id() {
    let (server, endpoint) = Server::start(&[Act::HangUp, Act::HangUp, Act::Reply("null")]).await;
    client(&endpoint).model_call(MODEL, &CHANGE).await.unwrap();
    let ids: Vec<_> = server.seen().into_iter().map(|(_, id)| id).collect();
    assert!(ids[0].parse::<coven_model::RequestId>().is_ok());
    assert_eq!(ids, [ids[0].as_str(); 3]);
}

#[tokio::test]
async fn a_slow_reply_is_awaited_while_pings_are_answered() {
    let (server, endpoint) = Server::start(&[Act::ReplyAfterTwoPings]).await;
    client(&endpoint).model_call(MODEL, &CHANGE).await.unwrap();
    assert_eq!(server.seen().len(), 1);
}

/// The connection is open before patience runs short, so that only the reply can be late.
async fn about_to_go_silent() -> (Client, String) {
    let (_, mut endpoint) = Server::start(&[Act::Reply("null"), Act::GoSilent]).await;
    let client = client(&endpoint);
    client.model_call(MODEL, &CHANGE).await.unwrap();
    (client.with_patience(Duration::from_millis(200)), endpoint.addresses.remove(0))
}

#[tokio::test]
async fn silence_leaves_only_a_change_in_doubt() {
    let (client, address) = about_to_go_silent().await;
    let error = client.model_call(MODEL, &CHANGE).await.unwrap_err().to_string();
    assert!(error.starts_with("the outcome is unknown"), "{error}");
    assert!(error.ends_with(&format!("at {address}: no reply: timed out")), "{error}");

    let (client, address) = about_to_go_silent().await;
    let error = client.call(&ListModels {}).await.unwrap_err().to_string();
    assert_eq!(error, format!("cannot reach the controller at {address}: no reply: timed out"));
}

#[tokio::test]
async fn each_address_fails_at_its_own_step_and_one_good_one_is_enough() {
    let (stranger, foreign) = Server::start(&[]).await;
    let (_, good) = Server::start(&[Act::Reply("[]")]).await;
    // Bound and not listening, so it refuses, and nothing else can take its port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let addresses = vec![
        "no-port".into(),
        closed.local_addr().unwrap().to_string(),
        foreign.addresses[0].clone(),
    ];
    let mut endpoint = Endpoint { addresses, ca_certificate: good.ca_certificate };

    let Err(Error::Unreachable(failures)) = client(&endpoint).call(&ListModels {}).await else {
        panic!("reached a controller");
    };
    let steps: Vec<_> = failures.iter().map(|failure| failure.step).collect();
    assert_eq!(steps, [Step::Resolve, Step::Connect, Step::Tls]);
    assert!(failures[2].reason.contains("not this controller's"), "{}", failures[2]);

    endpoint.addresses.extend(good.addresses);
    client(&endpoint).call(&ListModels {}).await.unwrap();
    assert!(stranger.seen().is_empty(), "the token went to a stranger");
}

#[tokio::test]
async fn a_download_must_match_its_digest() {
    let (_, endpoint) = Server::start(&[Act::Reply("charm"), Act::Reply("chasm")]).await;
    let enrolment = Enrolment {
        addresses: endpoint.addresses,
        ca_certificate: endpoint.ca_certificate,
        model: MODEL,
        machine: MachineId::new(0),
        token: Secret::new("token"),
    };
    let agent = AgentClient::new(&enrolment, &Identity::generate().unwrap()).unwrap();
    let (digest, mut saved) = (Digest::of("charm"), Vec::new());
    assert_eq!(agent.download(&digest, &mut saved).await.unwrap(), 5);
    assert_eq!(saved, b"charm");
    let error = agent.download(&digest, &mut Vec::new()).await.unwrap_err().to_string();
    assert_eq!(error, format!("asked for {digest}, got {}", Digest::of("chasm")));
}
