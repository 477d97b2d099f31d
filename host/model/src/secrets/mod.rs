//! Secrets, of charms and of users.
//!
//! A secret's [`Metadata`] is shown to its owner's agents. Its [`Content`] is in no view: a unit
//! asks for it, and [`Model::secret_access`](crate::Model::secret_access) decides each time.

mod access;
mod content;
mod draft;
mod hooks;
mod record;
mod serve;
mod shared;
mod store;
#[cfg(test)]
mod tests;
mod uri;
mod view;

pub use access::Access;
pub use content::Content;
pub use draft::{Draft, Edit, Edits, Found};
pub(crate) use hooks::Told;
pub use hooks::{SecretEvent, SecretHook};
pub use record::{Fields, Grant, Metadata, Party, Pin, RevisionInfo, Rotation, Sharing, expiry};
pub use serve::{Read, Which};
pub use shared::SharedSecrets;
pub use uri::{SecretId, SecretUri};
pub use view::{Own, SecretsView, Tracked};

use crate::{Refusal, SignedDuration};

/// The most secrets that one owner may have, and the most revisions that one secret may keep.
pub const MAX_COUNT: usize = 10_000;

/// How soon `secret-expired` or `secret-rotate` runs again, if the charm did not act on it.
const REMINDER: SignedDuration = SignedDuration::from_mins(5);

// `ops` takes any error with the words "not found" for a missing secret, so no other has them.
fn missing(uri: SecretUri) -> Refusal {
    Refusal::not_found(format!("secret \"{uri}\""))
}

fn missing_revision(uri: SecretUri, revision: u32) -> Refusal {
    Refusal::not_found(format!("revision {revision} of secret \"{uri}\""))
}

fn label_taken(label: &str) -> Refusal {
    Refusal::conflict(format!("a secret with the label {label:?} already exists"))
}
