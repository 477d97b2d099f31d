//! One owner's records, wherever they are kept.

use coven_model::records::{Change, Stored};

use crate::{Error, Owner, Store, etcd::Tenure};

#[derive(Clone)]
pub enum Shelf {
    Local(Store, Owner),
    Shared(Tenure),
}

impl Shelf {
    pub async fn load(&self) -> Result<Stored, Error> {
        match self {
            Self::Local(store, owner) => store.load(*owner).await,
            Self::Shared(tenure) => tenure.load().await,
        }
    }

    /// Makes all of the changes or none, and ends once they are durable.
    ///
    /// After an error they may or may not have been made, and commits fail until the next load.
    pub async fn commit(&self, changes: Vec<Change>) -> Result<(), Error> {
        match self {
            Self::Local(store, owner) => store.commit(*owner, changes).await,
            Self::Shared(tenure) => tenure.commit(changes).await,
        }
    }
}
