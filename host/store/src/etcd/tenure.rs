//! One node's right to commit for one owner, and the fence that ends it.

use std::sync::Arc;

use coven_model::records::{Change, Stored};
use prost::Message;
use tokio::sync::Mutex;

use super::{
    Lease, Shared, Version, is_fenced,
    journal::{self, Kind, Mark},
    wire::{Range, delete, get, leased_by, modified_at, put},
};
use crate::{Error, Owner};

/// What a commit costs to read back besides its bytes.
const OVERHEAD: u64 = 512;

/// A snapshot is taken once the commits since the last outweigh both this and that snapshot.
const LEAST_LOG: u64 = 1 << 20;

#[derive(Clone)]
pub struct Tenure(Arc<Held>);

struct Held {
    shared: Arc<Shared>,
    lease: Lease,
    owner: Owner,
    /// None after a commit has failed, until the next load.
    cursor: Mutex<Option<Cursor>>,
    /// The journal's base as last known. Locked while a snapshot is taken.
    base: Arc<Mutex<Mark>>,
}

struct Cursor {
    /// The revision at which this tenure last wrote its holder's key. Every write is guarded by
    /// it, so none lands once the lease has ended, or the owner has been loaded again.
    fence: i64,
    head: Mark,
    head_written: i64,
}

impl Tenure {
    pub(super) async fn begin(
        shared: Arc<Shared>,
        lease: Lease,
        owner: Owner,
    ) -> Result<Self, Error> {
        let held = Held { shared, lease, owner, cursor: None.into(), base: Arc::default() };
        *held.cursor.lock().await = Some(held.raise_fence().await?);
        Ok(Self(Arc::new(held)))
    }

    /// None while the outcome of a commit is unknown.
    pub async fn version(&self) -> Option<Version> {
        self.0.cursor.lock().await.as_ref().map(|cursor| Version(cursor.head.number))
    }

    /// A commit that failed before this has either been made by now, or never will be.
    pub async fn load(&self) -> Result<Stored, Error> {
        let mut cursor = self.0.cursor.lock().await;
        *cursor = None;
        let raised = self.0.raise_fence().await?;
        let (stored, _) = self.0.shared.read(self.0.owner, None).await?;
        *cursor = Some(raised);
        Ok(stored)
    }

    pub async fn commit(&self, changes: Vec<Change>) -> Result<(), Error> {
        let mut cursor = self.0.cursor.lock().await;
        let before = cursor.take().ok_or(Error::Deposed)?;
        let after = cursor.insert(self.0.append(before, &journal::encode(changes)).await?);
        let due =
            |base: &Mark| after.head.weight.saturating_sub(base.weight) > base.bytes.max(LEAST_LOG);
        if let Some(mut base) = self.0.base.clone().try_lock_owned().ok().filter(|it| due(it)) {
            let (held, weight) = (self.0.clone(), after.head.weight);
            tokio::spawn(async move {
                *base = held.snapshot().await.unwrap_or_else(|error| {
                    tracing::warn!("cannot take a snapshot of {}: {error}", held.owner);
                    Mark { weight, ..*base }
                });
            });
        }
        Ok(())
    }

    /// Finishes any snapshot, and lets another node have the owner.
    pub async fn release(&self) -> Result<(), Error> {
        let _finished = self.0.base.lock().await;
        self.0.shared.release(self.0.lease, self.0.owner).await
    }
}

impl Held {
    async fn raise_fence(&self) -> Result<Cursor, Error> {
        let Self { shared, lease, owner, .. } = self;
        let still_held = leased_by(shared.holder_key(*owner), lease.0);
        let steps = vec![
            shared.hold(*lease, *owner),
            get(shared.head_of(*owner)),
            get(shared.base_of(*owner)),
        ];
        let done = shared.client.write(vec![still_held], steps).await?;
        let (head, head_written) = shared.mark_in(done.found(1))?;
        if let Ok(mut base) = self.base.try_lock() {
            (*base, _) = shared.mark_in(done.found(2))?;
        }
        Ok(Cursor { fence: done.revision(), head, head_written })
    }

    async fn append(&self, cursor: Cursor, entry: &[u8]) -> Result<Cursor, Error> {
        let (shared, owner, number) = (&self.shared, self.owner, cursor.head.number + 1);
        let head_key = shared.head_of(owner).key;
        let mut guards = vec![
            modified_at(shared.holder_key(owner), cursor.fence),
            modified_at(head_key.clone(), cursor.head_written),
        ];
        guards.retain(|_| is_fenced());
        let mut parts = shared.parts(owner, (Kind::Log, number), entry)?;
        // A longer commit of this number may have been staged, and never made.
        let beyond = shared.part_key(owner, Kind::Log, number, parts.len());
        let leftovers = Range::between(beyond, shared.part_key(owner, Kind::Log, number + 1, 0));
        let mut last = Vec::from_iter(parts.pop());
        for part in parts {
            shared.client.write(guards.clone(), vec![part]).await?;
        }
        let weight = cursor.head.weight + entry.len() as u64 + OVERHEAD;
        let head = Mark { number, weight, bytes: 0 };
        last.extend([delete(leftovers), put(head_key, head.encode_to_vec(), 0)]);
        let head_written = shared.client.write(guards, last).await?.revision();
        Ok(Cursor { head, head_written, ..cursor })
    }

    /// Commits go on meanwhile. It gives the new base.
    async fn snapshot(&self) -> Result<Mark, Error> {
        let (shared, owner) = (&self.shared, self.owner);
        let marks = vec![get(shared.head_of(owner)), get(shared.base_of(owner))];
        let marks = shared.client.read(marks).await?;
        let ((head, _), (_, base_written)) =
            (shared.mark_in(marks.found(0))?, shared.mark_in(marks.found(1))?);
        let (stored, Version(number)) = shared.read(owner, None).await?;
        let entry =
            journal::encode(stored.into_iter().map(|(key, it)| Change { key, value: Some(it) }));
        let base_key = shared.base_of(owner).key;
        let guards = vec![
            leased_by(shared.holder_key(owner), self.lease.0),
            modified_at(base_key.clone(), base_written),
        ];
        for part in shared.parts(owner, (Kind::Snapshot, number), &entry)? {
            shared.client.write(guards.clone(), vec![part]).await?;
        }
        let base = Mark { number, weight: head.weight, bytes: entry.len() as u64 };
        let switch = vec![
            put(base_key, base.encode_to_vec(), 0),
            delete(shared.entries(owner, Kind::Snapshot, 0, number)),
            delete(shared.entries(owner, Kind::Log, 0, number + 1)),
        ];
        shared.client.write(guards, switch).await.map(|_| base)
    }
}
