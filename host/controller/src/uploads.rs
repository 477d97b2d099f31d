//! Which blobs a user may name. Blobs are shared, and a digest is no proof of having the content.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use coven_model::{Digest, Refusal, UserName, access::ModelAccess, resource::Resource};
use parking_lot::Mutex;

use crate::http::Caller;

const REMEMBERED_FOR: Duration = Duration::from_hours(24);

/// What each user has lately uploaded, or had fetched from a store.
#[derive(Default)]
pub struct Uploads(Mutex<BTreeMap<(UserName, Digest), Instant>>);

impl Caller {
    pub fn note_upload(&self, blob: Digest) {
        let mut uploads = self.controller.uploads.0.lock();
        uploads.retain(|_, at| at.elapsed() < REMEMBERED_FOR);
        uploads.insert((self.user.clone(), blob), Instant::now());
    }

    /// Refuses a blob as missing, unless the user brought it or could read it anyway.
    pub fn require_own_blob(&self, blob: Digest) -> Result<(), Refusal> {
        let (controller, user) = (&self.controller, &self.user);
        let registry = controller.registry.read();
        let brought = controller.uploads.0.lock().contains_key(&(user.clone(), blob));
        let is_own = brought
            || registry.is_superuser(user)
            || registry.blobs().contains(&blob)
            || controller.models().iter().any(|live| {
                registry.model_access(user, live.uuid) >= Some(ModelAccess::Write)
                    && live.state.read().blobs().contains(&blob)
            });
        match is_own {
            true => Ok(()),
            false => Err(Refusal::not_found(format!("blob {blob}")).hint("upload it first")),
        }
    }

    /// A blob that a request names, as a resource.
    pub fn uploaded(&self, blob: Digest) -> Result<Resource, Refusal> {
        self.require_own_blob(blob)?;
        let unreadable = |error| Refusal::unavailable(format!("cannot read blob {blob}: {error}"));
        let size = self.controller.blob(blob)?.metadata().map_err(unreadable)?.len();
        Ok(Resource { blob, size, revision: None })
    }
}
