//! An HTTP server on loopback that keeps what it was sent.

use std::sync::Arc;

use axum::{
    Router,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::net::TcpListener;

pub type Seen = http::Request<Bytes>;

/// Stops with the test's runtime.
pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    pub async fn start<R: IntoResponse>(
        answer: impl Fn(&Seen) -> R + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, answer) = (Arc::<Mutex<Vec<Seen>>>::default(), Arc::new(answer));
        let kept = seen.clone();
        let router =
            Router::new().fallback(async move |head: http::request::Parts, body: Bytes| {
                let request = Seen::from_parts(head, body);
                let response = answer(&request).into_response();
                kept.lock().push(request);
                response
            });
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, seen }
    }

    /// Redirects to the URL in the query, if there is one.
    pub async fn redirecting() -> Self {
        Self::start(|request| match request.uri().query() {
            Some(to) => axum::response::Redirect::temporary(to).into_response(),
            None => Response::new("hello".into()),
        })
        .await
    }

    /// The requests since this was last called.
    pub fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.seen.lock())
    }
}

pub fn header<'a>(request: &'a Seen, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap())
}
