//! Large files, named by their SHA-256 digest.

use std::{
    collections::BTreeSet,
    fmt::Display,
    io,
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, Weak},
    time::{Duration, SystemTime},
};

use coven_model::{Digest, Hasher};
use futures_util::{Stream, StreamExt};
use tempfile::NamedTempFile;
use tokio::{
    fs::{self, File},
    io::{AsyncWriteExt, BufWriter},
};

use crate::{Bucket, Error, directory};

/// Holds blobs that are still arriving.
const INCOMING: &str = "incoming";

const BUFFER_BYTES: usize = 256 << 10;

type Pins = Vec<Weak<BTreeSet<Digest>>>;

#[derive(Clone, Debug)]
pub struct Blobs {
    dir: Arc<Path>,
    /// Keeps a blob from being stored or renewed between being found stale and being deleted.
    turn: Arc<Mutex<Pins>>,
    /// With one, the directory is only a cache of it.
    bucket: Arc<RwLock<Option<Bucket>>>,
    /// One is held while a blob is fetched, so that many agents cause one download.
    fetching: Arc<[tokio::sync::Mutex<()>; 16]>,
}

impl Blobs {
    /// Makes `dir` if need be, and removes what interrupted transfers left there. So open the
    /// [`Store`](crate::Store) first: its lock keeps a second controller away.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let dir = dir.as_ref();
        directory::create_private_dir(dir)?;
        let incoming = dir.join(INCOMING);
        unless_missing(std::fs::remove_dir_all(&incoming)).map_err(Error::io(&incoming))?;
        std::fs::create_dir(&incoming).map_err(Error::io(&incoming))?;
        Ok(Self {
            dir: dir.into(),
            turn: Arc::default(),
            bucket: Arc::default(),
            fetching: Arc::default(),
        })
    }

    /// From now on, blobs go to this bucket too, and come from it if they are not here.
    pub fn share(&self, bucket: Option<Bucket>) {
        *self.bucket.write().unwrap_or_else(PoisonError::into_inner) = bucket;
    }

    pub fn bucket(&self) -> Option<Bucket> {
        self.bucket.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Stores at most `limit` bytes, and returns their digest and size once they are durable.
    /// A transfer that fails or is dropped leaves nothing behind.
    pub async fn put<B: AsRef<[u8]>, E: Display>(
        &self,
        chunks: impl Stream<Item = Result<B, E>>,
        limit: u64,
        expected: Option<Digest>,
    ) -> Result<(Digest, u64), Error> {
        let (digest, size) = self.put_here(chunks, limit, expected).await?;
        self.keep(digest).await.map(|_| (digest, size))
    }

    /// Says whether a blob exists. If so it is now here and in any bucket, for another grace.
    pub async fn keep(&self, digest: Digest) -> Result<bool, Error> {
        let is_here = self.fetch(digest).await? && self.renew(digest);
        if let Some(bucket) = self.bucket().filter(|_| is_here) {
            bucket.renew(digest).await?;
            if !bucket.has(digest).await? {
                bucket.put(digest, self.read(digest).await?.0).await?;
            }
        }
        Ok(is_here)
    }

    /// Says whether a blob exists. If so it is now here.
    pub async fn fetch(&self, digest: Digest) -> Result<bool, Error> {
        let Some(bucket) = self.bucket().filter(|_| !self.contains(digest)) else {
            return Ok(self.contains(digest));
        };
        let lane = digest.to_string().bytes().map(usize::from).sum::<usize>() % self.fetching.len();
        let _turn = self.fetching[lane].lock().await;
        if !self.contains(digest) {
            let Some(chunks) = bucket.get(digest).await? else { return Ok(false) };
            self.put_here(chunks, u64::MAX, Some(digest)).await?;
        }
        Ok(true)
    }

    async fn put_here<B: AsRef<[u8]>, E: Display>(
        &self,
        chunks: impl Stream<Item = Result<B, E>>,
        limit: u64,
        expected: Option<Digest>,
    ) -> Result<(Digest, u64), Error> {
        let failed = Error::io(&self.dir);
        let (file, draft) =
            NamedTempFile::new_in(self.dir.join(INCOMING)).map_err(&failed)?.into_parts();
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, File::from_std(file));
        let (mut hasher, mut size) = (Hasher::default(), 0);
        let chunks = chunks.map(|chunk| chunk.map_err(|why| Error::Interrupted(why.to_string())));
        let mut chunks = pin!(chunks);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk?;
            size += chunk.as_ref().len() as u64;
            if size > limit {
                return Err(Error::TooLarge(limit));
            }
            hasher.update(chunk.as_ref());
            file.write_all(chunk.as_ref()).await.map_err(&failed)?;
        }
        let found = hasher.finish();
        if let Some(expected) = expected.filter(|expected| *expected != found) {
            return Err(Error::WrongDigest { expected, found });
        }
        file.flush().await.map_err(&failed)?;
        file.get_ref().sync_all().await.map_err(&failed)?;

        let (path, blobs) = (self.path(found), self.clone());
        let publish = move || {
            let turn = blobs.take_turn();
            draft.persist(&path).map_err(|failure| Error::io(&path)(failure.error))?;
            drop(turn);
            directory::sync_name(&path)
        };
        tokio::task::spawn_blocking(publish).await.map_err(|_| Error::Stopped)??;
        Ok((found, size))
    }

    /// The blob and its size. It stays readable even if it is then removed.
    pub async fn read(&self, digest: Digest) -> Result<(File, u64), Error> {
        self.fetch(digest).await?;
        let path = self.path(digest);
        let file = unless_missing(File::open(&path).await).map_err(Error::io(&path))?;
        let file = file.ok_or(Error::NoBlob(digest))?;
        let size = file.metadata().await.map_err(Error::io(&path))?.len();
        Ok((file, size))
    }

    /// Where the blob is, if it is there at all.
    pub fn path(&self, digest: Digest) -> PathBuf {
        self.dir.join(digest.to_string())
    }

    pub fn contains(&self, digest: Digest) -> bool {
        self.path(digest).is_file()
    }

    /// Says whether a blob is there, and if so keeps it from [`Self::collect`] for another grace.
    pub fn renew(&self, digest: Digest) -> bool {
        let _turn = self.take_turn();
        let file = std::fs::File::open(self.path(digest));
        // A disk that refuses this will refuse to delete the file too.
        file.map(|file| drop(file.set_modified(SystemTime::now()))).is_ok()
    }

    /// Keeps blobs from [`Self::collect`] for as long as the set that it returns lives.
    pub fn pin(&self, blobs: BTreeSet<Digest>) -> Arc<BTreeSet<Digest>> {
        let (pinned, mut pins) = (Arc::new(blobs), self.take_turn());
        pins.retain(|pin| pin.strong_count() > 0);
        pins.push(Arc::downgrade(&pinned));
        pinned
    }

    /// Renews the blobs that are `named`, and deletes any other that has not been stored or renewed
    /// for the `grace`. Says how many it deleted. It blocks.
    pub fn collect(&self, named: &BTreeSet<Digest>, grace: Duration) -> Result<usize, Error> {
        let mut deleted = 0;
        for entry in std::fs::read_dir(&self.dir).map_err(Error::io(&self.dir))? {
            let name = entry.map_err(Error::io(&self.dir))?.file_name();
            let Ok(digest) = name.to_string_lossy().parse() else { continue };
            if named.contains(&digest) {
                self.renew(digest);
                continue;
            }
            let (path, pins) = (self.path(digest), self.take_turn());
            if pins.iter().filter_map(Weak::upgrade).any(|pinned| pinned.contains(&digest)) {
                continue;
            }
            let renewed = path.metadata().and_then(|found| found.modified());
            if renewed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= grace)) {
                std::fs::remove_file(&path).map_err(Error::io(&path))?;
                deleted += 1;
            }
        }
        Ok(deleted)
    }

    fn take_turn(&self) -> MutexGuard<'_, Pins> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// In no order.
    pub async fn list(&self) -> Result<Vec<Digest>, Error> {
        let mut entries = fs::read_dir(&self.dir).await.map_err(Error::io(&self.dir))?;
        let mut digests = Vec::new();
        while let Some(entry) = entries.next_entry().await.map_err(Error::io(&self.dir))? {
            digests.extend(entry.file_name().to_string_lossy().parse::<Digest>());
        }
        Ok(digests)
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
