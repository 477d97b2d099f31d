//! Blobs that several nodes share, in S3.
//!
//! Under the cluster's prefix, `blobs/DIGEST` is a blob, and `kept/DIGEST` is an empty object that
//! is written whenever a node is about to name that blob in a record.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    time::{Duration, SystemTime},
};

use coven_model::{Digest, Refusal, cluster::Membership, text};
use futures_util::{TryStreamExt, stream::BoxStream};
use object_store::{
    Certificate, ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    buffered::BufWriter,
    path::Path,
};
use tokio::io::{AsyncRead, AsyncWriteExt};

use crate::Error;

/// How long S3 may be silent, or keep failing.
const PATIENCE: Duration = Duration::from_secs(30);

type Chunks = BoxStream<'static, object_store::Result<bytes::Bytes>>;

#[derive(Clone, Debug)]
pub struct Bucket {
    s3: AmazonS3,
    root: Path,
}

/// S3's own words, where it has answered.
fn failed(error: impl Display) -> Error {
    let whole = error.to_string();
    let field = |name| whole.split_once(&format!("<{name}>"))?.1.split('<').next();
    let said =
        field("Code").zip(field("Message")).map(|(code, message)| format!("{code}: {message}"));
    Error::Bucket(text::excerpt(said.as_ref().unwrap_or(&whole), 600))
}

fn unless_missing<T>(outcome: object_store::Result<T>) -> Result<Option<T>, Error> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some).map_err(failed),
    }
}

impl Bucket {
    /// It uses the keys that it is given, and never looks for others.
    pub fn new(Membership { blobs, cluster, .. }: &Membership) -> Result<Self, Refusal> {
        crate::use_ring_for_tls();
        let (bucket, prefix) = blobs.place()?;
        let mut options = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(PATIENCE);
        if let Some(pem) = &blobs.ca_certificate {
            let authorities = Certificate::from_pem_bundle(pem.as_bytes()).map_err(failed)?;
            options = authorities.into_iter().fold(options, ClientOptions::with_root_certificate);
        }
        let mut s3 = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(blobs.region.as_deref().unwrap_or("us-east-1"))
            .with_access_key_id(&blobs.access_key)
            .with_secret_access_key(blobs.secret_key.expose())
            .with_retry(RetryConfig {
                max_retries: 3,
                retry_timeout: PATIENCE,
                ..Default::default()
            })
            .with_client_options(options);
        if let Some(endpoint) = &blobs.endpoint {
            s3 = s3.with_endpoint(endpoint.trim_end_matches('/'));
        }
        Ok(Self { s3: s3.build().map_err(failed)?, root: format!("{prefix}/{cluster}").into() })
    }

    fn at(&self, folder: &str, digest: Digest) -> Path {
        format!("{}/{folder}/{digest}", self.root).into()
    }

    pub(crate) async fn has(&self, digest: Digest) -> Result<bool, Error> {
        Ok(unless_missing(self.s3.head(&self.at("blobs", digest)).await)?.is_some())
    }

    /// Keeps a blob from [`Self::collect`] for another grace.
    pub(crate) async fn renew(&self, digest: Digest) -> Result<(), Error> {
        self.s3.put(&self.at("kept", digest), PutPayload::new()).await.map(drop).map_err(failed)
    }

    /// It holds three parts of 8 MiB at most.
    pub(crate) async fn put(
        &self,
        digest: Digest,
        mut from: impl AsyncRead + Unpin,
    ) -> Result<(), Error> {
        let (s3, path) = (std::sync::Arc::new(self.s3.clone()), self.at("blobs", digest));
        let mut object = BufWriter::with_capacity(s3, path, 8 << 20).with_max_concurrency(2);
        if let Err(error) = tokio::io::copy(&mut from, &mut object).await {
            let _ = object.abort().await;
            return Err(failed(error));
        }
        object.shutdown().await.map_err(failed)
    }

    pub(crate) async fn get(&self, digest: Digest) -> Result<Option<Chunks>, Error> {
        let found = unless_missing(self.s3.get(&self.at("blobs", digest)).await)?;
        Ok(found.map(|object| object.into_stream()))
    }

    /// Deletes the blobs that are not `named`, and have not been stored or renewed for the
    /// `grace`. Says how many.
    pub async fn collect(&self, named: &BTreeSet<Digest>, grace: Duration) -> Result<usize, Error> {
        let listed: Vec<_> = self.s3.list(Some(&self.root)).try_collect().await.map_err(failed)?;
        let mut by_digest = BTreeMap::<Digest, Vec<ObjectMeta>>::new();
        for object in listed {
            if let Some(digest) = object.location.filename().and_then(|name| name.parse().ok()) {
                by_digest.entry(digest).or_default().push(object);
            }
        }
        let age =
            |it: &ObjectMeta| SystemTime::from(it.last_modified).elapsed().unwrap_or_default();
        by_digest
            .retain(|digest, all| !named.contains(digest) && all.iter().all(|it| age(it) >= grace));
        let mut deleted = 0;
        for digest in by_digest.into_keys() {
            // The listing may be old by now.
            let kept = unless_missing(self.s3.head(&self.at("kept", digest)).await)?;
            if kept.is_none_or(|kept| age(&kept) >= grace) {
                for folder in ["blobs", "kept"] {
                    unless_missing(self.s3.delete(&self.at(folder, digest)).await)?;
                }
                deleted += 1;
            }
        }
        Ok(deleted)
    }

    /// Deletes every blob of the cluster.
    pub async fn wipe(&self) -> Result<(), Error> {
        self.collect(&BTreeSet::new(), Duration::ZERO).await.map(drop)
    }
}
