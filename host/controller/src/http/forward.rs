//! Has any node of a cluster answer any request.
//!
//! A request is first tried here. A handler that needs what another node has refuses with that
//! node's [`Seat`], and the request is passed on to whoever holds it. While a seat changes hands the
//! request waits, and is sent again under its id, so that a change is still made once.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use coven_api::{MAX_REQUEST, NODES_HEADER, PING_PATH, REQUEST_ID, client, only_reads};
use coven_model::{
    Digest, Refusal, Secret,
    cluster::{NodeId, Seat},
};
use coven_store::etcd::LEASE;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{
    ClientKey, Peer,
    health::{HEALTH_PATH, METRICS_PATH, READY_PATH},
    routes::{Failure, read},
};
use crate::{cluster::Cluster, controller::Controller};

/// Carries a [`Referral`].
const REFERRAL: &str = "coven-referral";

/// Carries an [`Elsewhere`] back to the node that sent a referral.
const ELSEWHERE: &str = "coven-elsewhere";

/// Longer than a seat takes to change hands when its node dies.
const PATIENCE: Duration = LEASE.saturating_mul(3);

const PAUSE: Duration = Duration::from_millis(100);

/// These are answered whatever the state of the cluster.
const ALWAYS: [&str; 3] = [PING_PATH, HEALTH_PATH, METRICS_PATH];

/// A response that another node may better, with its refusal.
#[derive(Clone)]
pub struct Elsewhere(pub Seat, pub Refusal);

/// What one node tells another of a request that it passes on.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Referral {
    token: Secret,
    key: Option<Digest>,
    from: Option<std::net::IpAddr>,
    /// Whether the sender is cut off from etcd, and so leaves it all to the receiver.
    cut_off: bool,
}

/// Whether a request is about the very node that it was sent to.
fn is_personal(path: &str) -> bool {
    [READY_PATH, "/v1/show-program", "/v1/upgrade-controller"].contains(&path)
        || path.contains("-peer-")
}

pub async fn route(
    State(controller): State<Arc<Controller>>,
    request: Request,
    next: Next,
) -> Response {
    let cluster = controller.home.cluster().filter(|_| !ALWAYS.contains(&request.uri().path()));
    let Some(cluster) = cluster else { return next.run(request).await };
    let routed = answer(&controller, cluster, request, next).await;
    let mut response = routed.unwrap_or_else(|refusal| Failure(refusal).into_response());
    if let Ok(nodes) = HeaderValue::try_from(controller.registry.read().node_addresses().join(","))
        && response.status().is_success()
    {
        response.headers_mut().insert(NODES_HEADER, nodes);
    }
    response
}

async fn answer(
    controller: &Controller,
    cluster: &Cluster,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (mut parts, body) = request.into_parts();
    let referral = take_referral(&mut parts.headers, cluster);
    if let Some(Referral { key, from, .. }) = &referral {
        parts.extensions.insert(ClientKey(*key));
        parts.extensions.insert(Peer(*from));
    }
    // A blob, or a model that arrives, is too large to hold, and any node can store it.
    let is_large = parts.method == Method::PUT || body.size_hint().lower() > MAX_REQUEST as u64;
    let is_referred = referral.as_ref().is_some_and(|it| !it.cut_off);
    if is_large || is_referred || is_personal(parts.uri.path()) {
        let mut response = match cluster.confirm(controller).await {
            Ok(()) => next.run(Request::from_parts(parts, body)).await,
            Err(refusal) => Failure(refusal).into_response(),
        };
        if let Some(Elsewhere(seat, _)) = response.extensions().get().filter(|_| is_referred) {
            let seat = json_header(ELSEWHERE, seat);
            response.headers_mut().extend(seat);
        }
        return Ok(response);
    }
    if let Ok(id) = HeaderValue::try_from(uuid::Uuid::new_v4().to_string()) {
        parts.headers.entry(REQUEST_ID).or_insert(id);
    }
    let mut errand =
        Errand { controller, cluster, parts, body: read(body).await?, in_doubt: false };
    let mut outcome = errand.run(next).await;
    if outcome.is_err() && referral.is_none() && cluster.lease().is_err() {
        outcome = errand.leave_to_others().await.map_or(outcome, Ok);
    }
    outcome.map_err(|refusal| errand.with_any_doubt(refusal))
}

fn json_header(name: &'static str, value: &impl Serialize) -> Option<(HeaderName, HeaderValue)> {
    let value = HeaderValue::try_from(serde_json::to_string(value).ok()?).ok()?;
    Some((HeaderName::from_static(name), value))
}

/// One that does not bear the nodes' token is dropped unread.
fn take_referral(headers: &mut HeaderMap, cluster: &Cluster) -> Option<Referral> {
    let referral: Referral = serde_json::from_slice(headers.remove(REFERRAL)?.as_bytes()).ok()?;
    cluster.membership.node_token.matches(&referral.token).then_some(referral)
}

struct Errand<'a> {
    controller: &'a Controller,
    cluster: &'a Cluster,
    parts: Parts,
    body: Bytes,
    /// Whether some try may have taken effect, without our hearing of it.
    in_doubt: bool,
}

impl Errand<'_> {
    /// It fails as soon as etcd does, and otherwise only when its patience has run out.
    async fn run(&mut self, next: Next) -> Result<Response, Refusal> {
        let (deadline, mut seat) = (Instant::now() + PATIENCE, Seat::Any);
        loop {
            let tried = match self.cluster.holder(seat).await? {
                Some(node) if node != self.cluster.me() => self.refer(node, seat).await,
                _ => self.try_here(next.clone()).await?,
            };
            let Elsewhere(now, why) = match tried {
                Ok(response) => return Ok(response),
                Err(elsewhere) => elsewhere,
            };
            if Instant::now() >= deadline {
                return Err(why);
            }
            if std::mem::replace(&mut seat, now) != Seat::Any || now == Seat::Any {
                sleep(PAUSE).await;
            }
        }
    }

    async fn try_here(&mut self, next: Next) -> Result<Result<Response, Elsewhere>, Refusal> {
        match self.cluster.confirm(self.controller).await {
            // etcd has answered, so this node will soon have a new lease.
            Err(why) if why == coven_store::Error::Deposed.into() => {
                return Ok(Err(Elsewhere(Seat::Any, why)));
            }
            confirmed => confirmed?,
        }
        let request = Request::from_parts(self.parts.clone(), self.body.clone().into());
        let mut response = next.run(request).await;
        let elsewhere = response.extensions_mut().remove::<Elsewhere>();
        self.in_doubt |= matches!(elsewhere, Some(Elsewhere(Seat::Any, _)));
        Ok(elsewhere.map_or(Ok(response), Err))
    }

    /// It waits for the answer for as long as the node has the seat.
    async fn refer(&mut self, node: NodeId, seat: Seat) -> Result<Response, Elsewhere> {
        let cluster = self.cluster;
        let unseated = async {
            loop {
                sleep(PAUSE * 5).await;
                if cluster.holder(seat).await != Ok(Some(node)) {
                    return Refusal::unavailable(format!("node {node} has fallen silent"));
                }
            }
        };
        let was_in_doubt = std::mem::replace(&mut self.in_doubt, true);
        let reply = tokio::select! {
            reply = self.send(node, false) => reply,
            why = unseated => return Err(Elsewhere(seat, why)),
        };
        let response = reply.map_err(|error| {
            self.in_doubt = was_in_doubt || matches!(error, client::Error::Unanswered(_));
            Elsewhere(seat, Refusal::from(error).at(format_args!("node {node}")))
        })?;
        let other = response.headers().get(ELSEWHERE);
        let Some(other) = other.and_then(|it| serde_json::from_slice(it.as_bytes()).ok()) else {
            return Ok(response);
        };
        self.in_doubt = was_in_doubt || other == Seat::Any;
        let said = read(response.into_body()).await.ok();
        let why = said.and_then(|json| serde_json::from_slice(&json).ok());
        let why = why.unwrap_or_else(|| Refusal::unavailable(format!("node {node} cannot answer")));
        Err(Elsewhere(if other == Seat::Any { seat } else { other }, why))
    }

    /// This node is cut off from etcd. Another may not be.
    async fn leave_to_others(&mut self) -> Option<Response> {
        let nodes = self.controller.registry.read().nodes.clone();
        for &node in nodes.keys().filter(|id| **id != self.cluster.me()) {
            match tokio::time::timeout(PATIENCE * 2, self.send(node, true)).await {
                Ok(Ok(response)) if response.status() != StatusCode::SERVICE_UNAVAILABLE => {
                    return Some(response);
                }
                // Its refusal says whether it has any doubt. It lacks only ours.
                Ok(Ok(response)) => return (!self.in_doubt).then_some(response),
                Ok(Err(client::Error::Unanswered(_))) | Err(_) => self.in_doubt = true,
                Ok(Err(_)) => {}
            }
        }
        None
    }

    async fn send(&self, node: NodeId, cut_off: bool) -> Result<Response, client::Error> {
        let mut parts = self.parts.clone();
        let extensions = std::mem::take(&mut parts.extensions);
        let referral = Referral {
            token: self.cluster.membership.node_token.clone(),
            key: extensions.get::<ClientKey>().and_then(|key| key.0),
            from: extensions.get::<Peer>().and_then(|peer| peer.0),
            cut_off,
        };
        parts.headers.extend(json_header(REFERRAL, &referral));
        let peer = self.cluster.peer(&self.controller.registry.read(), node)?;
        let mut reply = peer.pass_on(Request::from_parts(parts, self.body.clone())).await?;
        if let Some(near) = extensions.get::<OnUpgrade>().cloned()
            && reply.status() == StatusCode::SWITCHING_PROTOCOLS
        {
            tokio::spawn(splice(near, hyper::upgrade::on(&mut reply)));
        }
        Ok(reply.map(Body::new))
    }

    fn with_any_doubt(&self, refusal: Refusal) -> Refusal {
        let name = self.parts.uri.path().rsplit('/').next().unwrap_or_default();
        match self.in_doubt && self.parts.method == Method::POST && !only_reads(name) {
            true => refusal.at("the outcome is unknown"),
            false => refusal,
        }
    }
}

/// Carries an agent's link to the node that runs its model, until either end hangs up.
async fn splice(near: OnUpgrade, far: OnUpgrade) -> Option<()> {
    let (mut near_in, mut near_out) = tokio::io::split(TokioIo::new(near.await.ok()?));
    let (mut far_in, mut far_out) = tokio::io::split(TokioIo::new(far.await.ok()?));
    tokio::select! {
        _ = tokio::io::copy(&mut near_in, &mut far_out) => None,
        _ = tokio::io::copy(&mut far_in, &mut near_out) => None,
    }
}
