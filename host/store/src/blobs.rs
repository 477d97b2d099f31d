//! Large files, named by their SHA-256 digest.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
};

use coven_model::{Digest, Hasher};
use futures_util::{Stream, StreamExt};
use tempfile::NamedTempFile;
use tokio::{
    fs::{self, File},
    io::{AsyncWriteExt, BufWriter},
};

use crate::{Error, directory};

/// Holds blobs that are still arriving.
const INCOMING: &str = "incoming";

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct Blobs {
    dir: Arc<Path>,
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
        Ok(Self { dir: dir.into() })
    }

    /// Stores at most `limit` bytes, and returns their digest and size once they are durable.
    /// A transfer that fails or is dropped leaves nothing behind.
    pub async fn put<B: AsRef<[u8]>, E: Display>(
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

        let path = self.path(found);
        let publish = move || {
            draft.persist(&path).map_err(|failure| Error::io(&path)(failure.error))?;
            directory::sync_name(&path)
        };
        tokio::task::spawn_blocking(publish).await.map_err(|_| Error::Stopped)??;
        Ok((found, size))
    }

    /// The blob and its size. It stays readable even if it is then removed.
    pub async fn read(&self, digest: Digest) -> Result<(File, u64), Error> {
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

    /// Removing a blob that is not there is no error.
    pub async fn remove(&self, digest: Digest) -> Result<(), Error> {
        let path = self.path(digest);
        unless_missing(fs::remove_file(&path).await).map(drop).map_err(Error::io(&path))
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
