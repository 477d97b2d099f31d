//! Durable records and blobs.
//!
//! A [`Store`] keeps each owner's records, encrypted, in one redb file. [`Blobs`] keeps large
//! files beside it, by digest. A cluster keeps them in [`etcd`] and a [`Bucket`] instead, and a
//! [`Shelf`] is one owner's records in either place.

mod blobs;
mod bucket;
mod directory;
mod error;
pub mod etcd;
mod records;
mod seal;
mod shelf;
#[cfg(test)]
mod tests;
mod writer;

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use coven_model::{
    ModelUuid,
    records::{Change, Stored},
};

pub use self::{
    blobs::Blobs,
    bucket::Bucket,
    directory::{FORMAT, Lock, has_moved, lock_moved, mark_moved, write_whole},
    error::Error,
    shelf::Shelf,
    writer::Frozen,
};
use self::{
    directory::Directory,
    writer::{Edit, Writer},
};

/// Whose records they are. Each owner has one writer and its own keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// Clouds, credentials, users and plugins.
    Registry,
    Model(ModelUuid),
}

/// This text is part of the stored format.
impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry => f.write_str("registry"),
            Self::Model(uuid) => write!(f, "model {uuid}"),
        }
    }
}

impl Owner {
    fn named(text: &str) -> Option<Self> {
        match text.strip_prefix("model ") {
            Some(uuid) => uuid.parse().ok().map(Self::Model),
            None => (text == Self::Registry.to_string()).then_some(Self::Registry),
        }
    }
}

/// The clients of etcd and S3 take whichever provider the process has.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is what the rest of coven uses"
)]
fn use_ring_for_tls() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The records of one controller. Calls take effect in the order in which they are made, whether
/// or not their futures are polled.
///
/// Dropping the last clone finishes what is queued, and then releases the directory.
#[derive(Clone)]
pub struct Store(Arc<Writer>);

impl Store {
    /// Opens the store in `dir`, or makes one there. Blocks while it checks the whole database.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let directory = Directory::open(dir.as_ref())?;
        Writer::start(move || directory.records()).map(|writer| Self(Arc::new(writer)))
    }

    /// The owner's durable records, as they are after every earlier call.
    pub fn load(&self, owner: Owner) -> impl Future<Output = Result<Stored, Error>> + Send + use<> {
        self.0.load(owner)
    }

    /// Makes all of the changes or none, and resolves once they are durable.
    ///
    /// After an error they may or may not have been made. Later commits may build on them, so the
    /// owner's commits fail until it has called [`Self::load`].
    pub fn commit(
        &self,
        owner: Owner,
        changes: Vec<Change>,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.0.edit(owner, Edit::Change(changes))
    }

    /// Deletes all of the owner's records.
    pub fn erase(&self, owner: Owner) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.0.edit(owner, Edit::Erase)
    }

    /// Gives every owner's records. Later calls wait until the [`Frozen`] is dropped.
    pub async fn freeze(&self) -> Result<(BTreeMap<Owner, Stored>, Frozen), Error> {
        self.0.freeze().await
    }
}
