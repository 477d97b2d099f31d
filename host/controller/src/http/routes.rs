//! Turns typed calls into routes. Each authenticates its caller before it reads the request.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{FromRequestParts, Path},
    http::{HeaderMap, StatusCode, header::AUTHORIZATION, request::Parts},
    response::{IntoResponse, Response},
    routing::post,
};
use coven_api::{Call, MAX_REQUEST, ModelCall, REQUEST_ID};
use coven_model::{
    CloudName, Refusal, RefusalKind, RequestId, Secret, UserName,
    commands::{Command, Context},
    registry::Registry,
    text,
};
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
        let id = match parts.headers.get(REQUEST_ID) {
            Some(id) => {
                id.to_str().unwrap_or_default().parse().map_err(|e: Refusal| e.at(REQUEST_ID))?
            }
            None => RequestId(uuid::Uuid::new_v4()),
        };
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

async fn parse<T: DeserializeOwned>(body: Body) -> Result<T, Refusal> {
    let bytes = axum::body::to_bytes(body, MAX_REQUEST).await.map_err(|_| {
        Refusal::invalid(format!("the request was cut short, or is over {} MiB", MAX_REQUEST >> 20))
    })?;
    serde_json::from_slice(&bytes).map_err(|error| {
        let reason = error.to_string();
        Refusal::invalid(format!("malformed request: {}", text::shorten(&reason, 300)))
    })
}

/// A handler runs to its end even if its client hangs up, so that nothing is left half done.
async fn finish<R: Send + 'static>(
    work: impl Future<Output = Result<R, Refusal>> + Send + 'static,
) -> Result<Json<R>, Failure> {
    let broke = |error| Refusal::unavailable(format!("the controller failed: {error}"));
    Ok(Json(tokio::spawn(work).await.map_err(broke)??))
}

#[derive(Default)]
pub struct Routes(Router<Arc<Controller>>);

impl Routes {
    pub fn with(self, add: fn(Self) -> Self) -> Self {
        add(self)
    }

    pub fn into_router(self) -> Router<Arc<Controller>> {
        self.0
    }

    pub fn call<C: Call, F>(self, handler: fn(Caller, C) -> F) -> Self
    where
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        let route = move |caller: Caller, body: Body| async move {
            finish(handler(caller, parse(body).await?)).await
        };
        Self(self.0.route(&C::path(), post(route)))
    }

    pub fn model_call<C: ModelCall, F>(self, handler: fn(ModelCaller, C) -> F) -> Self
    where
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        let route = move |caller: Caller, Path(model): Path<String>, body: Body| async move {
            let live = caller.controller.model(model.parse()?)?;
            finish(handler(ModelCaller { caller, live }, parse(body).await?)).await
        };
        Self(self.0.route(&format!("/v1/models/{{model}}/{}", C::NAME), post(route)))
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
