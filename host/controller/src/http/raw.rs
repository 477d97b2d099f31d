//! Guards the routes that are not calls, whatever their handlers ask for.

use std::{io, sync::Arc};

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequestParts, Request},
    http::StatusCode,
    response::Response,
};
use coven_model::{Digest, RefusalKind, access::Need, audit::About};
use futures_util::{StreamExt, future::BoxFuture, stream};

use super::{
    agents::MachineCaller,
    routes::{Caller, Failure},
};
use crate::controller::Controller;

pub type Handler =
    Arc<dyn Fn(Request, Arc<Controller>) -> BoxFuture<'static, Response> + Send + Sync>;

pub async fn serve(
    need: Need,
    handler: Handler,
    controller: Arc<Controller>,
    request: Request,
) -> Result<Response, Failure> {
    let (mut parts, body) = request.into_parts();
    let caller = match need {
        Need::Nothing => None,
        Need::Machine => {
            MachineCaller::from_request_parts(&mut parts, &controller).await?;
            None
        }
        _ => Some(Caller::from_request_parts(&mut parts, &controller).await?),
    };
    let blob = parts.uri.path().rsplit('/').next().and_then(|it| it.parse::<Digest>().ok());
    let response = handler(Request::from_parts(parts, body), controller);
    let Some(caller) = caller else { return Ok(response.await) };
    let response = tokio::select! {
        biased;
        refusal = caller.lapse() => return Err(refusal.into()),
        response = response => response,
    };
    if !caller.pass.rule.only_reads {
        let about = About::from_iter(blob.map(|it| ("blob".to_owned(), vec![it.to_string()])));
        caller.audit(about)(match response.status() {
            StatusCode::FORBIDDEN => Some(RefusalKind::Forbidden),
            status if status.is_client_error() => Some(RefusalKind::Invalid),
            status if status.is_server_error() => Some(RefusalKind::Unavailable),
            _ => None,
        });
    }
    Ok(response.map(|body| while_allowed(body, &caller)))
}

/// Breaks a stream off when its reader loses their access.
fn while_allowed(body: Body, caller: &Caller) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    let state = (body.into_data_stream(), Box::pin(caller.lapse()));
    Body::from_stream(stream::try_unfold(state, |(mut chunks, mut lapse)| async move {
        let next = tokio::select! {
            biased;
            refusal = &mut lapse => return Err(io::Error::other(refusal)),
            next = chunks.next() => next.transpose().map_err(io::Error::other)?,
        };
        Ok::<_, io::Error>(next.map(|chunk| (chunk, (chunks, lapse))))
    }))
}
