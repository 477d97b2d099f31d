//! Reads the rest of a request that was refused on its headers.
//!
//! To close on unread bytes resets the connection, and a client that is still sending then sees
//! that in place of the refusal.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
};
use coven_api::MAX_REQUEST;
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};

const PATIENCE: Duration = Duration::from_secs(5);

pub async fn wrap(request: Request) -> Request {
    request.map(|body| if body.is_end_stream() { body } else { Body::new(Lingering(body)) })
}

struct Lingering(Body);

impl HttpBody for Lingering {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        let is_small = self.0.size_hint().upper().is_some_and(|left| left <= MAX_REQUEST as u64);
        if let (false, true, Ok(runtime)) =
            (self.0.is_end_stream(), is_small, tokio::runtime::Handle::try_current())
        {
            let mut rest = std::mem::take(&mut self.0).into_data_stream();
            let discard = async move { while let Some(Ok(_)) = rest.next().await {} };
            runtime.spawn(async { tokio::time::timeout(PATIENCE, discard).await });
        }
    }
}
