//! The blobs that the controller has sent ahead, and who may fetch them.

use std::{
    collections::BTreeMap,
    fs, io,
    path::PathBuf,
    time::{Duration, Instant},
};

use coven_api::relay::{Answer, copy_blob, send};
use coven_model::{Digest, Secret};
use parking_lot::Mutex;
use tokio::{
    fs::File,
    io::{AsyncWriteExt, BufWriter},
};

use super::Secured;

/// The most that is kept. Nor does the cache take more than half of the room that its disk has.
const CAPACITY: u64 = 10 << 30;

const GRANT_LASTS: Duration = Duration::from_secs(600);

pub struct Cache {
    dir: PathBuf,
    held: Mutex<BTreeMap<Digest, Entry>>,
    /// By the digest of the token: the blob, and when it was granted.
    grants: Mutex<BTreeMap<Digest, (Digest, Instant)>>,
}

#[derive(Clone, Copy)]
struct Entry {
    size: u64,
    offered: Instant,
}

impl Cache {
    /// Blobs are not synced, so none from before a restart is trusted.
    pub fn empty(dir: PathBuf) -> io::Result<Self> {
        crate::disk::if_found(fs::remove_dir_all(&dir))?;
        fs::create_dir(&dir)?;
        Ok(Self { dir, held: Mutex::default(), grants: Mutex::default() })
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        self.dir.join(digest.to_string())
    }

    /// Takes up the controller's offer, and asks for the blob itself only if it is missing.
    pub async fn take(
        &self,
        controller: &mut Secured,
        digest: Digest,
        size: u64,
        token: &Secret,
    ) -> io::Result<()> {
        let is_held = self.held.lock().contains_key(&digest) && self.path(&digest).exists();
        if !is_held {
            self.make_room(size)?;
            let (file, draft) = tempfile::NamedTempFile::new_in(&self.dir)?.into_parts();
            let mut file = BufWriter::with_capacity(256 << 10, File::from_std(file));
            send(controller, &Answer::Send).await?;
            copy_blob(controller, &mut file, &digest, size).await?;
            draft.persist(self.path(&digest))?;
        }
        let now = Instant::now();
        self.held.lock().insert(digest, Entry { size, offered: now });
        let mut grants = self.grants.lock();
        grants.retain(|_, (_, given)| given.elapsed() < GRANT_LASTS);
        grants.insert(Digest::of(token.expose()), (digest, now));
        Ok(())
    }

    fn make_room(&self, size: u64) -> io::Result<()> {
        let disk = rustix::fs::statvfs(&self.dir)?;
        let mut held = self.held.lock();
        let victims = victims(&held, size, disk.f_bavail.saturating_mul(disk.f_frsize));
        for digest in victims.ok_or_else(|| io::Error::other("its cache has no room"))? {
            crate::disk::if_found(fs::remove_file(self.path(&digest)))?;
            held.remove(&digest);
        }
        Ok(())
    }

    pub async fn serve(&self, agent: &mut Secured, token: &Secret) -> io::Result<()> {
        let grant = self.grants.lock().remove(&Digest::of(token.expose()));
        let Some((digest, _)) = grant.filter(|(_, given)| given.elapsed() < GRANT_LASTS) else {
            return send(agent, &Answer::Failed("no such grant".into())).await;
        };
        let Ok(mut file) = File::open(self.path(&digest)).await else {
            return send(agent, &Answer::Failed("the blob has left the cache".into())).await;
        };
        let size = file.metadata().await?.len();
        send(agent, &Answer::Done).await?;
        let sent = copy_blob(&mut file, agent, &digest, size).await;
        if sent.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Other) {
            // The file is damaged, so the next offer replaces it.
            self.held.lock().remove(&digest);
        }
        sent.and(agent.shutdown().await)
    }
}

/// What must go, the longest unused first, to fit `size` more bytes. None if nothing would do.
fn victims(held: &BTreeMap<Digest, Entry>, size: u64, free: u64) -> Option<Vec<Digest>> {
    let mut used: u64 = held.values().map(|entry| entry.size).sum();
    let allowed = CAPACITY.min(used.saturating_add(free) / 2).checked_sub(size)?;
    let mut oldest_first = Vec::from_iter(held);
    oldest_first.sort_by_key(|(_, entry)| entry.offered);
    let mut victims = Vec::new();
    for (digest, entry) in oldest_first {
        if used > allowed {
            used -= entry.size;
            victims.push(*digest);
        }
    }
    Some(victims)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_unused_make_room() {
        let (now, digests) = (Instant::now(), ["a", "b", "c"].map(Digest::of));
        let entry = |age| Entry { size: 10, offered: now + Duration::from_secs(age) };
        let held = BTreeMap::from_iter(digests.into_iter().zip((0..).map(entry)));
        assert_eq!(victims(&held, 20, 70), Some(vec![]));
        assert_eq!(victims(&held, 35, 70), Some(digests[..2].to_vec()));
        assert_eq!(victims(&held, 51, 70), None);
        assert_eq!(victims(&held, CAPACITY, u64::MAX), Some(digests.to_vec()));
        assert_eq!(victims(&held, CAPACITY + 1, u64::MAX), None);
    }
}
