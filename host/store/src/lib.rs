//! Durable records and blobs.
//!
//! A [`Store`] keeps each owner's records, encrypted, in one redb file. [`Blobs`] keeps large
//! files beside it, by digest.

mod blobs;
mod directory;
mod error;
mod records;
mod seal;
#[cfg(test)]
mod tests;
mod writer;

use std::{fmt, path::Path, sync::Arc};

use coven_model::{
    ModelUuid,
    records::{Change, Stored},
};

pub use self::{blobs::Blobs, directory::FORMAT, error::Error};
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
}
