//! The routes for whatever watches a controller: a load balancer, or Prometheus.

use std::sync::Arc;

use axum::{
    extract::{MatchedPath, Request, State},
    http::{Method, header::CONTENT_TYPE},
    middleware::Next,
    response::{IntoResponse, Response},
};
use coven_model::Refusal;

use super::routes::{Failure, Need, Routes, Shape};
use crate::{controller::Controller, metrics};

pub const HEALTH_PATH: &str = "/healthz";
pub const READY_PATH: &str = "/readyz";
pub const METRICS_PATH: &str = "/metrics";

const TEXT: &str = "text/plain";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Nothing)
        .raw(
            Method::GET,
            HEALTH_PATH,
            Shape::giving(TEXT, "Says that the process is alive"),
            async || "ok\n",
        )
        // Like any request, it gets this far only if the node can serve.
        .raw(
            Method::GET,
            READY_PATH,
            Shape::giving(TEXT, "Says that it can serve"),
            async || "ok\n",
        )
        .need(Need::Login)
        .raw(Method::GET, METRICS_PATH, Shape::giving(OPEN_METRICS, "For Prometheus"), scrape)
}

async fn scrape(State(controller): State<Arc<Controller>>) -> Result<Response, Failure> {
    let page = metrics::render(&controller).map_err(|why| Refusal::unavailable(why.to_string()))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], page).into_response())
}

/// By its route and not its path, so that a stranger cannot add labels.
pub async fn count(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    metrics::request(
        route.as_ref().map_or("unknown", MatchedPath::as_str),
        response.status().as_u16(),
    );
    response
}
