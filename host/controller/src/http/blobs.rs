//! Blobs, streamed in by users and out to agents.

use axum::{
    Json,
    body::Body,
    extract::Path,
    http::{
        HeaderMap, Method, StatusCode,
        header::{CONTENT_LENGTH, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use coven_api::{MAX_BLOB, relay::ACCEPT_GRANT};
use coven_model::{Digest, Refusal};
use tokio_util::io::ReaderStream;

use super::{
    CHUNK,
    agents::MachineCaller,
    openapi::BYTES,
    routes::{Caller, Failure, Need, Routes, Shape},
};
use crate::{controller::Controller, relays};

pub fn routes(routes: Routes) -> Routes {
    let path = "/v1/blobs/{digest}";
    let routes = routes.need(Need::Machine).raw(
        Method::GET,
        path,
        Shape::giving(BYTES, "Gives a blob that a machine needs"),
        download,
    );
    routes.need(Need::Login).raw(
        Method::PUT,
        path,
        Shape::upload("Stores a charm, a resource or a program"),
        upload,
    )
}

async fn upload(
    caller: Caller,
    Path(digest): Path<String>,
    body: Body,
) -> Result<StatusCode, Failure> {
    caller.controller.registry.read().require_use_for_blobs(&caller.user)?;
    let digest = digest.parse()?;
    let stored = caller.controller.blobs.put(body.into_data_stream(), MAX_BLOB, Some(digest));
    stored.await.map_err(Refusal::from)?;
    caller.note_upload(digest).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn download(
    caller: MachineCaller,
    Path(digest): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let (digest, id) = (digest.parse()?, caller.who.machine);
    if !caller.live.state.read().may_download(id, digest) {
        return Err(Refusal::forbidden(format!("machine {id} has no use for blob {digest}")).into());
    }
    let cloud = caller.live.state.read().info.cloud.clone();
    if headers.contains_key(ACCEPT_GRANT)
        && let Some(grant) = relays::grant(caller.controller.clone(), cloud, digest).await
    {
        return Ok((StatusCode::ACCEPTED, Json(grant)).into_response());
    }
    stream(&caller.controller, digest).await
}

pub async fn stream(controller: &Controller, digest: Digest) -> Result<Response, Failure> {
    let (file, size) = controller.blobs.read(digest).await.map_err(Refusal::from)?;
    let body = Body::from_stream(ReaderStream::with_capacity(file, CHUNK));
    Ok(([(CONTENT_LENGTH, size)], [(CONTENT_TYPE, BYTES)], body).into_response())
}
