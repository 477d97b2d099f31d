//! Turns typed calls into routes. Each authenticates its caller before it reads the request.

use std::{fmt::Display, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{FromRequestParts, Path, State},
    http::{
        HeaderMap, Method, StatusCode,
        header::{AUTHORIZATION, CONTENT_TYPE},
        request::Parts,
    },
    response::{IntoResponse, Response},
    routing::{MethodFilter, MethodRouter, on, post},
};
use coven_api::{Call, MAX_REQUEST, ModelCall, REQUEST_ID};
pub use coven_model::access::Need;
use coven_model::{
    CloudName, Refusal, RefusalKind, RequestId, Secret, UserName,
    commands::{Command, Context},
    registry::Registry,
    text,
};
use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use crate::{controller::Controller, live_model::LiveModel};

/// A refusal, as a response.
pub struct Failure(pub Refusal);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0.kind {
            RefusalKind::Invalid => StatusCode::BAD_REQUEST,
            RefusalKind::Unauthenticated => StatusCode::UNAUTHORIZED,
            RefusalKind::Forbidden => StatusCode::FORBIDDEN,
            RefusalKind::NotFound => StatusCode::NOT_FOUND,
            RefusalKind::Conflict => StatusCode::CONFLICT,
            RefusalKind::Unsupported => StatusCode::UNPROCESSABLE_ENTITY,
            RefusalKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(self.0)).into_response()
    }
}

pub fn bearer(headers: &HeaderMap) -> Result<Secret, Refusal> {
    let token = headers.get(AUTHORIZATION).and_then(|v| v.to_str().ok()?.strip_prefix("Bearer "));
    token.map(Secret::new).ok_or_else(|| {
        Refusal::new(RefusalKind::Unauthenticated, "the request has no bearer token")
    })
}

fn request_id(headers: &HeaderMap) -> Result<RequestId, Refusal> {
    match headers.get(REQUEST_ID) {
        Some(id) => id.to_str().unwrap_or_default().parse().map_err(|e: Refusal| e.at(REQUEST_ID)),
        None => Ok(RequestId(uuid::Uuid::new_v4())),
    }
}

/// A request from a known user.
pub struct Caller {
    pub controller: Arc<Controller>,
    pub user: UserName,
    pub id: RequestId,
}

impl Caller {
    /// Makes a change to the registry, once however often the request is sent.
    pub async fn change<R, F>(&self, change: F) -> Result<R, Refusal>
    where
        R: Serialize + DeserializeOwned + Send + 'static,
        F: FnOnce(&mut Registry) -> Result<R, Refusal> + Send + 'static,
    {
        self.controller.registry.once(self.id, |registry, _| change(registry)).await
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

impl FromRequestParts<Arc<Controller>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(
        parts: &mut Parts,
        controller: &Arc<Controller>,
    ) -> Result<Self, Failure> {
        let token = bearer(&parts.headers)?;
        let user = controller.registry.read().authenticate(&token).cloned().ok_or_else(|| {
            Refusal::new(RefusalKind::Unauthenticated, "the controller does not know this token")
                .hint("the client's files may belong to an earlier controller at this address")
        })?;
        let id = request_id(&parts.headers)?;
        Ok(Self { controller: controller.clone(), user, id })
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
        F: FnOnce(&mut coven_model::Model, Context<'_>) -> Result<R, Refusal> + Send + 'static,
    {
        let manifest = self.caller.controller.manifest_for(&self.live.state.read().info.cloud)?;
        let change = move |model: &mut _, now| change(model, Context { now, manifest: &manifest });
        self.live.state.once(self.caller.id, change).await
    }
}

pub async fn read(body: Body) -> Result<Bytes, Refusal> {
    axum::body::to_bytes(body, MAX_REQUEST).await.map_err(|_| {
        Refusal::invalid(format!("the request was cut short, or is over {} MiB", MAX_REQUEST >> 20))
    })
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(json).map_err(|error| {
        let reason = error.to_string();
        Refusal::invalid(format!("malformed request: {}", text::shorten(&reason, 300)))
    })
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
        let reply = handler(who, parse(json)?);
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

/// A request from someone who is not known to be a user.
pub struct Stranger {
    pub controller: Arc<Controller>,
    pub id: RequestId,
}

#[derive(Default)]
pub struct Routes {
    router: Router<Arc<Controller>>,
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

    fn add(self, path: &str, route: MethodRouter<Arc<Controller>>) -> Self {
        let route = route.route_layer(axum::Extension(self.need));
        Self { router: self.router.route(path, route), ..self }
    }

    /// A route that is not JSON in and JSON out.
    pub fn raw<H, T>(self, method: Method, path: &str, handler: H) -> Self
    where
        H: axum::handler::Handler<T, Arc<Controller>>,
        T: 'static,
    {
        self.add(path, on(MethodFilter::try_from(method).unwrap_or(MethodFilter::POST), handler))
    }

    /// A call that needs no user's token, since its handler checks some other proof.
    pub fn open_call<C: Call, F>(self, handler: fn(Stranger, C) -> F) -> Self
    where
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        self.open_route(&C::path(), erase(handler))
    }

    fn open_route(self, path: &str, handler: Handler<Stranger>) -> Self {
        let route = move |State(controller): State<Arc<Controller>>,
                          headers: HeaderMap,
                          body: Body| async move {
            let stranger = Stranger { controller, id: request_id(&headers)? };
            finish(handler(stranger, &read(body).await?)?).await
        };
        let need = self.need;
        self.need(Need::Nothing).add(path, post(route)).need(need)
    }

    pub fn into_router(self) -> Router<Arc<Controller>> {
        self.router
    }

    pub fn call<C: Call, F>(self, handler: fn(Caller, C) -> F) -> Self
    where
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        self.route(&C::path(), erase(handler))
    }

    fn route(self, path: &str, handler: Handler<Caller>) -> Self {
        let route = move |caller: Caller, body: Body| async move {
            finish(handler(caller, &read(body).await?)?).await
        };
        self.add(path, post(route))
    }

    pub fn model_call<C: ModelCall, F>(self, handler: fn(ModelCaller, C) -> F) -> Self
    where
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        self.model_route(C::NAME, erase(handler))
    }

    fn model_route(self, name: &str, handler: Handler<ModelCaller>) -> Self {
        let route = move |caller: Caller, Path(model): Path<String>, body: Body| async move {
            let live = caller.controller.model(model.parse()?)?;
            finish(handler(ModelCaller { caller, live }, &read(body).await?)?).await
        };
        self.add(&format!("/v1/models/{{model}}/{name}"), post(route))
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
