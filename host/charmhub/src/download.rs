//! Files in the store, read as streams.

use std::time::Duration;

use bytes::Bytes;
use coven_api::MAX_BLOB;
use coven_model::{Digest, Refusal};
use coven_sandbox::Web;
use tokio::time::{Instant, timeout_at};

use crate::{Charmhub, wire::Link};

/// A download has this long, and a second more for each `SLOWEST` bytes that it holds.
const PATIENCE: Duration = Duration::from_secs(300);
const SLOWEST: u64 = 16 << 10;

#[derive(Clone, Debug)]
pub struct File {
    /// Such as `charm "db"`.
    pub what: String,
    link: Link,
}

impl File {
    pub(crate) fn new(what: String, link: Link) -> Self {
        Self { what, link }
    }

    pub fn digest(&self) -> Digest {
        self.link.digest
    }

    pub fn size(&self) -> u64 {
        self.link.size
    }

    /// Refuses content whose digest is not the one that the store gave.
    pub fn mismatch(&self, found: Digest) -> Refusal {
        self.failed(format!("its SHA-256 is {found}, and the store promised {}", self.digest()))
    }

    pub fn failed(&self, why: impl std::fmt::Display) -> Refusal {
        Refusal::unavailable(format!("cannot download {}: {why}", self.what))
            .hint("nothing was kept; try again, and if it recurs suspect the mirror or a proxy")
    }
}

/// Gives exactly as many bytes as the store promised, or fails. Their digest is for the reader to
/// check, before it keeps them.
pub struct Download {
    reply: reqwest::Response,
    deadline: Instant,
    size: u64,
    received: u64,
}

impl Charmhub {
    pub async fn download(&self, file: &File) -> Result<Download, Refusal> {
        let (size, place) = (file.size(), format!("cannot download {}", file.what));
        if size > MAX_BLOB {
            return Err(Refusal::invalid(format!("it is over {} GiB", MAX_BLOB >> 30)).at(place));
        }
        let deadline = Instant::now() + PATIENCE + Duration::from_secs(size / SLOWEST);
        let reply = self.send(&file.link.url, None).await.map_err(|why| why.at(place))?;
        if !reply.status().is_success() {
            let host = reply.url().origin().ascii_serialization();
            return Err(file.failed(format!("{host} answered {}", reply.status())));
        }
        Ok(Download { reply, deadline, size, received: 0 })
    }
}

impl Download {
    /// None at the end. An error is for [`File::failed`].
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Refusal> {
        let chunk = timeout_at(self.deadline, self.reply.chunk()).await;
        let chunk = chunk.map_err(|_| Refusal::unavailable("it comes too slowly"))?;
        let chunk = chunk.map_err(|error| Web::failure(self.reply.url(), &error))?;
        self.received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        if self.received > self.size || chunk.is_none() && self.received < self.size {
            let message = format!("it is not the {} bytes that the store promised", self.size);
            return Err(Refusal::unavailable(message));
        }
        Ok(chunk)
    }

    pub fn received(&self) -> u64 {
        self.received
    }
}
