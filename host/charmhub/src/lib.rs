//! A client for Charmhub and its mirrors, for the controller and the CLI alike.

mod browse;
mod download;
mod locate;
mod wire;

use std::{net::SocketAddr, time::Duration};

pub use browse::{About, Entry, Released, Revision, Search};
use coven_model::{AppName, Refusal, text};
use coven_sandbox::Web;
pub use download::{Download, File};
pub use locate::Located;
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use url::Url;
pub use wire::{Platform, StoreResource};

/// The most that one reply of the API may hold, and how long it may take with its retries.
const MAX_REPLY: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

/// The waits before asking a busy store again.
const RETRIES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub struct Charmhub {
    root: Url,
    web: Web,
}

impl Charmhub {
    /// Connects on first use. `authorities` and `own_api` are as for [`Web::new`].
    pub fn new(
        url: &str,
        authorities: Option<&str>,
        own_api: Vec<SocketAddr>,
    ) -> Result<Self, Refusal> {
        let root = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let root = root.ok_or_else(|| {
            Refusal::invalid("the address of Charmhub is not an http or https URL")
                .hint("write it like https://mirror.example")
        })?;
        Ok(Self { root, web: Web::new(authorities, own_api)? })
    }

    /// A mirror may live under a path.
    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.root.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["v2", "charms"]).extend(path);
        }
        url
    }

    /// Gives the reply, or else the store's own account of why there is none.
    async fn call<T: DeserializeOwned>(
        &self,
        url: &Url,
        json: Option<&str>,
    ) -> Result<Result<T, wire::Error>, Refusal> {
        let late = |_| self.faulty(format!("took over {} s to answer", PATIENCE.as_secs()));
        let reply = tokio::time::timeout(PATIENCE, self.exchange(url, json)).await.map_err(late)?;
        let (status, body) = reply.map_err(|refusal| match refusal.hint {
            Some(_) => refusal.at("Charmhub"),
            None => (refusal.at("Charmhub"))
                .hint("check charmhub-url, and the network or HTTPS_PROXY of whatever asks it"),
        })?;
        let errors = serde_json::from_slice::<wire::Errors>(&body).ok();
        if let Some(error) = errors.and_then(|errors| errors.error_list?.into_iter().next()) {
            return Ok(Err(error));
        }
        if !status.is_success() {
            return Err(self.faulty(format!("answered {status}")));
        }
        let unreadable = |error| self.faulty(format!("sent a reply that cannot be read: {error}"));
        serde_json::from_slice(&body).map(Ok).map_err(unreadable)
    }

    async fn exchange(
        &self,
        url: &Url,
        json: Option<&str>,
    ) -> Result<(StatusCode, Vec<u8>), Refusal> {
        let mut reply = self.send(url, json).await?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| Web::failure(url, &error))? {
            if body.len() + chunk.len() > MAX_REPLY {
                let limit = MAX_REPLY >> 20;
                return Err(Refusal::unavailable(format!("the reply is over {limit} MiB")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok((reply.status(), body))
    }

    /// Every request only reads, so each may be repeated.
    async fn send(&self, url: &Url, json: Option<&str>) -> Result<reqwest::Response, Refusal> {
        for pause in RETRIES {
            let reply = self.web.send(url, json).await?;
            if !matches!(reply.status().as_u16(), 429 | 502..=504) {
                return Ok(reply);
            }
            tokio::time::sleep(pause).await;
        }
        self.web.send(url, json).await
    }

    fn faulty(&self, deed: String) -> Refusal {
        let place = self.root.origin().ascii_serialization();
        Refusal::unavailable(format!("Charmhub at {place} {}", text::shorten(&deed, 400)))
            .hint("check charmhub-url, or try again later")
    }

    /// For an error that the caller has nothing better to say about.
    fn refused(&self, name: Option<&AppName>, error: &wire::Error) -> Refusal {
        match (name, error.code.as_str()) {
            (Some(name), "name-not-found" | "not-found" | "resource-not-found") => {
                Refusal::not_found(format!("charm or bundle \"{name}\""))
                    .at("Charmhub")
                    .hint(format!("`coven find {name}` searches for it; a path starts with . or /"))
            }
            _ => self.faulty(format!("refused: {} ({})", error.message, error.code)),
        }
    }
}
