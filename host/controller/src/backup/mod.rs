//! Backups: a list of records and blobs (`archive`), encrypted under a passphrase (`seal`).
//!
//! A controller streams the list, and the client seals it, so the passphrase never travels.

mod archive;
mod restore;
mod seal;
mod snapshot;
#[cfg(test)]
mod tests;

pub(crate) use self::snapshot::Snapshot;
pub use self::{
    archive::{About, ClientFiles, Contents},
    restore::{Restored, Site, restore},
    seal::{Opener, Sealer},
};
