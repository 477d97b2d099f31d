//! The HTTP API.

use std::sync::Arc;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::{self, Path, Query};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, patch, post};
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::UnixListener;
use tokio::sync::Notify;

use crate::cloud::{Cloud, Refusal, ZONES};
use crate::machine::{Marks, State, View};

type Shared = extract::State<Arc<Cloud>>;

/// Answers requests until one shuts the cloud down.
pub async fn serve(listener: UnixListener, cloud: Arc<Cloud>) -> Result<()> {
    let closed = Arc::new(Notify::new());
    let notify = closed.clone();
    let close = move |cloud: Shared| answer(move || cloud.close().map(|()| notify.notify_one()));
    let routes = Router::new()
        .route("/v1/cloud", delete(close))
        .route("/v1/zones", get(|| async { Json(json!({"zones": ZONES})) }))
        .route(
            "/v1/limits",
            get(|cloud: Shared| async move { Json(cloud.limits()) }).put(set_limits),
        )
        .route("/v1/machines", get(list).post(create))
        .route("/v1/machines/{id}", get(show).delete(remove))
        .route("/v1/machines/{id}/console", get(console))
        .route("/v1/machines/{id}/marks", patch(mark))
        .route("/v1/machines/{id}/{switch}", post(switch))
        .with_state(cloud);
    Ok(axum::serve(listener, routes)
        .with_graceful_shutdown(async move { closed.notified().await })
        .await?)
}

async fn list(cloud: Shared, Query(marks): Query<Marks>) -> Response {
    #[derive(Serialize)]
    struct Listing {
        machines: Vec<View>,
    }

    answer(move || {
        let mut machines = cloud.machines();
        machines.retain(|it| {
            it.read(|record| {
                marks.iter().all(|(name, value)| record.marks.get(name) == Some(value))
            })
        });
        Ok(Json(Listing { machines: machines.iter().map(|machine| machine.view()).collect() }))
    })
    .await
}

async fn create(cloud: Shared, body: Bytes) -> Response {
    answer(move || Ok(Json(cloud.create(parse(&body)?)?.view()))).await
}

async fn show(cloud: Shared, Path(id): Path<String>) -> Response {
    answer(move || Ok(Json(cloud.machine(&id)?.view()))).await
}

async fn remove(cloud: Shared, Path(id): Path<String>) -> Response {
    answer(move || cloud.delete(&id)).await
}

async fn console(cloud: Shared, Path(id): Path<String>) -> Response {
    answer(move || Ok(String::from_utf8_lossy(&cloud.machine(&id)?.console()?).into_owned())).await
}

async fn mark(cloud: Shared, Path(id): Path<String>, body: Bytes) -> Response {
    answer(move || {
        let machine = cloud.machine(&id)?;
        machine.mark(parse(&body)?)?;
        Ok(Json(machine.view()))
    })
    .await
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Switch {
    Start,
    Stop,
    Reboot,
}

async fn switch(cloud: Shared, Path((id, switch)): Path<(String, Switch)>) -> Response {
    let states: &[State] = match switch {
        Switch::Start => &[State::Running],
        Switch::Stop => &[State::Stopped],
        Switch::Reboot => &[State::Stopped, State::Running],
    };
    answer(move || {
        let machine = cloud.machine(&id)?;
        states.iter().try_for_each(|&state| machine.switch(state))?;
        Ok(Json(machine.view()))
    })
    .await
}

async fn set_limits(cloud: Shared, body: Bytes) -> Response {
    answer(move || cloud.set_limits(parse(&body)?)).await
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body)
        .map_err(|error| Refusal::Invalid(format!("cannot read the request: {error}")))
}

/// Does the work on a thread that may block. It finishes even if the client hangs up.
async fn answer<T: IntoResponse>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Response {
    let error = match tokio::task::spawn_blocking(|| work().map(T::into_response)).await {
        Ok(Ok(response)) => return response,
        Ok(Err(error)) => error,
        Err(error) => error.into(),
    };
    let (status, code) = match error.downcast_ref() {
        Some(Refusal::Invalid(_)) => (StatusCode::BAD_REQUEST, "invalid"),
        Some(Refusal::Quota(_)) => (StatusCode::FORBIDDEN, "quota"),
        Some(Refusal::NotFound(_)) => (StatusCode::NOT_FOUND, "not-found"),
        Some(Refusal::NoCapacity(_)) => (StatusCode::CONFLICT, "no-capacity"),
        None => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
    };
    (status, Json(json!({"code": code, "message": format!("{error:#}")}))).into_response()
}
