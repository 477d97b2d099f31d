//! Turns typed calls into routes. Each states the access that it needs, and checks its caller for
//! that before it reads the request.

use std::{fmt::Display, net::IpAddr, sync::Arc};

use axum::{
    Extension, Json, Router,
    body::{Body, Bytes},
    extract::{Path, Request, State},
    http::{
        HeaderMap, Method, StatusCode,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
    routing::{MethodFilter, MethodRouter, get, on, post},
};
use coven_api::{Call, MAX_REQUEST, ModelCall, only_reads};
pub use coven_model::access::Need;
use coven_model::{
    CloudName, Model, Refusal, RefusalKind, RequestId, Secret, UserName, audit,
    cluster::Seat,
    commands::{Command, Context},
    registry::Registry,
    text,
};
use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

pub use super::openapi::Shape;
use super::{
    Peer,
    access::{Pass, Rule},
    forward::Elsewhere,
    health::HEALTH_PATH,
    openapi::Listed,
    raw,
};
use crate::{controller::Controller, live_model::LiveModel};

/// A refusal, as a response.
pub struct Failure(pub Refusal);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

pub fn status_of(kind: RefusalKind) -> StatusCode {
    match kind {
        RefusalKind::Invalid => StatusCode::BAD_REQUEST,
        RefusalKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        RefusalKind::Forbidden => StatusCode::FORBIDDEN,
        RefusalKind::NotFound => StatusCode::NOT_FOUND,
        RefusalKind::Conflict => StatusCode::CONFLICT,
        RefusalKind::Unsupported => StatusCode::UNPROCESSABLE_ENTITY,
        RefusalKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = status_of(self.0.kind);
        let passed_on = self.0.elsewhere.map(|seat| Extension(Elsewhere(seat, self.0.clone())));
        (status, passed_on, Json(self.0)).into_response()
    }
}

pub fn bearer(headers: &HeaderMap) -> Result<Secret, Refusal> {
    let token = headers.get(AUTHORIZATION).and_then(|v| v.to_str().ok()?.strip_prefix("Bearer "));
    token.map(Secret::new).ok_or_else(|| {
        Refusal::new(RefusalKind::Unauthenticated, "the request has no bearer token")
    })
}

/// A request from a user who has what its route needs.
#[derive(Clone)]
pub struct Caller {
    pub controller: Arc<Controller>,
    pub user: UserName,
    pub id: RequestId,
    pub(super) pass: Pass,
}

impl Caller {
    /// Makes a change to the registry, once however often the request is sent.
    pub async fn change<R, F>(&self, change: F) -> Result<R, Refusal>
    where
        R: Serialize + DeserializeOwned + Send + 'static,
        F: FnOnce(&mut Registry) -> Result<R, Refusal> + Send + 'static,
    {
        let pass = self.pass.clone();
        let checked = move |registry: &mut Registry, _| {
            pass.check(registry)?;
            change(registry)
        };
        self.controller.registry.once(self.id, checked).await
    }

    /// Like [`Self::change`], for a cloud that only its plugin may have defined so far.
    pub async fn change_cloud<R, F>(&self, cloud: CloudName, change: F) -> Result<R, Refusal>
    where
        R: Serialize + DeserializeOwned + Send + 'static,
        F: FnOnce(&mut Registry) -> Result<R, Refusal> + Send + 'static,
    {
        let known = self.controller.known_clouds().remove(&cloud);
        let adopting = move |registry: &mut Registry| {
            registry.adopt_cloud(&cloud, known);
            change(registry)
        };
        self.change(adopting).await
    }
}

/// A user's request about one model.
pub struct ModelCaller {
    pub caller: Caller,
    pub live: Arc<LiveModel>,
}

impl ModelCaller {
    /// Makes a change to the model, once however often the request is sent.
    pub async fn change<R, F>(&self, change: F) -> Result<R, Refusal>
    where
        R: Serialize + DeserializeOwned + Send + 'static,
        F: FnOnce(&mut Model, Context<'_>) -> Result<R, Refusal> + Send + 'static,
    {
        let manifest = self.caller.controller.manifest_for(&self.live.state.read().info.cloud)?;
        let caller = self.caller.clone();
        let change = move |model: &mut Model, now| -> Result<R, Refusal> {
            let registry = caller.controller.registry.read();
            caller.pass.check(&registry)?;
            let other = registry.credential_owner(model.info.uuid).filter(|it| **it != caller.user);
            let guarded = other.map(|owner| (owner, model.clone()));
            let reply = change(model, Context { now, manifest: &manifest })?;
            if let Some((owner, before)) = guarded {
                model.guard_credential(&before, owner)?;
            }
            Ok(reply)
        };
        self.live.state.once(self.caller.id, change).await
    }
}

pub async fn read(body: Body) -> Result<Bytes, Refusal> {
    axum::body::to_bytes(body, MAX_REQUEST).await.map_err(|_| {
        Refusal::invalid(format!("the request was cut short, or is over {} MiB", MAX_REQUEST >> 20))
    })
}

fn malformed(why: impl Display) -> Refusal {
    Refusal::invalid(format!("malformed request: {}", text::shorten(&why.to_string(), 300)))
}

/// For another controller, which may be of a later release.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(json).map_err(malformed)
}

/// Refuses an unknown field even within a type that is lenient because it is stored.
fn parse_exactly<T: DeserializeOwned>(json: &[u8]) -> Result<T, Refusal> {
    let (mut json, mut unknown) = (serde_json::Deserializer::from_slice(json), None);
    let mut note = |at: serde_ignored::Path<'_>| _ = unknown.get_or_insert_with(|| at.to_string());
    let note: &mut dyn FnMut(serde_ignored::Path<'_>) = &mut note;
    let request = serde_ignored::deserialize(&mut json, note).map_err(malformed)?;
    json.end().map_err(malformed)?;
    unknown.map_or(Ok(request), |at| Err(malformed(format_args!("unknown field `{at}`"))))
}

/// A handler at work, which ends in JSON. Routes see only this, so that the server's machinery is
/// compiled once and not for every call.
type Work = BoxFuture<'static, Result<Vec<u8>, Refusal>>;

type Handler<Who> = Arc<dyn Fn(Who, &[u8]) -> Result<Work, Refusal> + Send + Sync>;

fn erase<Who: 'static, C, R, F>(handler: fn(Who, C) -> F) -> Handler<Who>
where
    C: DeserializeOwned + 'static,
    R: Serialize,
    F: Future<Output = Result<R, Refusal>> + Send + 'static,
{
    Arc::new(move |who, json| {
        let reply = handler(who, parse_exactly(json)?);
        Ok(Box::pin(async { serde_json::to_vec(&reply.await?).map_err(broke) }))
    })
}

fn broke(error: impl Display) -> Refusal {
    Refusal::unavailable(format!("the controller failed: {error}"))
}

/// A handler runs to its end even if its client hangs up, so that nothing is left half done.
async fn finish(work: Work) -> Result<Response, Failure> {
    let json = tokio::spawn(work).await.map_err(broke)??;
    Ok(([(CONTENT_TYPE, "application/json")], json).into_response())
}

/// Answers a user. An answer that only reads is cut short when they lose their access, and any
/// other goes in the audit log.
async fn serve<Who>(
    caller: Caller,
    who: Who,
    handler: Handler<Who>,
    body: Body,
) -> Result<Response, Failure> {
    let json = read(body).await?;
    // The body may have been slow to come.
    caller.recheck()?;
    let work = handler(who, &json)?;
    if caller.pass.rule.only_reads {
        return tokio::select! {
            biased;
            refusal = caller.lapse() => Err(refusal.into()),
            response = finish(work) => response,
        };
    }
    let request: serde_json::Value = parse(&json).unwrap_or_default();
    let audit = caller.audit(audit::about(&caller.pass.rule.name, &request));
    let audited = async move {
        let outcome = work.await;
        // One that is passed on is recorded by the node that answers it.
        if !matches!(&outcome, Err(Refusal { elsewhere: Some(Seat::Primary | Seat::Model(_)), .. }))
        {
            audit(outcome.as_ref().err().map(|refusal| refusal.kind));
        }
        outcome
    };
    finish(Box::pin(audited)).await
}

/// A request from someone who is not known to be a user.
pub struct Stranger {
    pub controller: Arc<Controller>,
    pub address: Option<IpAddr>,
}

#[derive(Default)]
pub struct Routes {
    pub router: Router<Arc<Controller>>,
    pub listed: Vec<Listed>,
    need: Need,
}

impl Routes {
    pub fn with(self, add: fn(Self) -> Self) -> Self {
        add(self.need(Need::Superuser)).need(Need::Superuser)
    }

    /// Sets what the routes that follow ask of their callers. Until then, it is to be a superuser.
    pub fn need(self, need: Need) -> Self {
        Self { need, ..self }
    }

    fn add(
        mut self,
        method: Method,
        path: &str,
        (rule, shape): (Rule, Shape),
        route: MethodRouter<Arc<Controller>>,
    ) -> Self {
        let Rule { need, only_reads, .. } = rule;
        self.listed.push(Listed { method, path: path.into(), need, only_reads, shape });
        Self { router: self.router.route(path, route.route_layer(Extension(rule))), ..self }
    }

    fn add_call(
        self,
        path: &str,
        need: Need,
        shape: Shape,
        route: MethodRouter<Arc<Controller>>,
    ) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        let rule = Rule { name: name.into(), need, only_reads: only_reads(name) };
        self.add(Method::POST, path, (rule, shape), route)
    }

    /// A route whose handler reads the request itself.
    pub fn raw<H, T>(self, method: Method, path: &str, shape: Shape, handler: H) -> Self
    where
        H: axum::handler::Handler<T, Arc<Controller>>,
        T: 'static,
    {
        let erased: raw::Handler =
            Arc::new(move |request, state| Box::pin(handler.clone().call(request, state)));
        self.raw_route(method, path, shape, erased)
    }

    fn raw_route(self, method: Method, path: &str, shape: Shape, handler: raw::Handler) -> Self {
        let need = self.need;
        // What only a superuser may fetch is worth a line in the audit log.
        let only_reads = method == Method::GET && need != Need::Superuser;
        let rule = Rule { name: format!("{method} {path}").into(), need, only_reads };
        let route = move |State(controller): State<Arc<Controller>>, request: Request| {
            raw::serve(need, handler, controller, request)
        };
        let filter = MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::POST);
        self.add(method, path, (rule, shape), on(filter, route))
    }

    /// A call that needs no user's token, since its handler checks some other proof.
    pub fn open_call<C: Call, F>(self, handler: fn(Stranger, C) -> F) -> Self
    where
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        self.open_route(&C::path(), Shape::call::<C, C::Reply>(), erase(handler))
    }

    fn open_route(self, path: &str, shape: Shape, handler: Handler<Stranger>) -> Self {
        let route = move |State(controller): State<Arc<Controller>>,
                          Extension(Peer(address)): Extension<Peer>,
                          body: Body| async move {
            let json = read(body).await?;
            let work = handler(Stranger { controller, address }, &json)?;
            finish(work).await
        };
        self.add_call(path, Need::Nothing, shape, post(route))
    }

    pub fn call<C: Call, F>(self, handler: fn(Caller, C) -> F) -> Self
    where
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        self.route(&C::path(), Shape::call::<C, C::Reply>(), erase(handler))
    }

    fn route(self, path: &str, shape: Shape, handler: Handler<Caller>) -> Self {
        let route = move |caller: Caller, body: Body| serve(caller.clone(), caller, handler, body);
        let need = self.need;
        self.add_call(path, need, shape, post(route))
    }

    pub fn model_call<C: ModelCall, F>(self, handler: fn(ModelCaller, C) -> F) -> Self
    where
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        self.model_route(C::NAME, Shape::call::<C, C::Reply>(), erase(handler))
    }

    fn model_route(self, name: &str, shape: Shape, handler: Handler<ModelCaller>) -> Self {
        let route = move |caller: Caller, Path(model): Path<String>, body: Body| async move {
            let live = caller.controller.model(model.parse()?)?;
            let (held, only_reads) = (live.clone(), caller.pass.rule.only_reads);
            tokio::select! {
                response = serve(caller.clone(), ModelCaller { caller, live }, handler, body) => response,
                // It may be waiting for news that will never come here.
                why = held.handed_over(), if only_reads => Err(why.into()),
            }
        };
        let need = self.need;
        self.add_call(&format!("/v1/models/{{model}}/{name}"), need, shape, post(route))
    }

    /// A call that is nothing but a command of the model's.
    pub fn command<C>(self) -> Self
    where
        C: ModelCall + Command<Reply = <C as ModelCall>::Reply>,
    {
        self.model_call(|request: ModelCaller, command: C| async move {
            request.change(|model, context| command.apply(model, context)).await
        })
    }
}

/// For a node that is alive, and cannot serve yet.
pub fn only_health<T: 'static>(otherwise: impl axum::handler::Handler<T, ()>) -> Router {
    Router::new().route(HEALTH_PATH, get(async || "ok\n")).fallback(otherwise)
}
