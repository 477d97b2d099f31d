//! Which blobs a user has brought. Blobs are shared, and a digest is no proof of having the content.

use super::Registry;
use crate::{Digest, SignedDuration, Timestamp, UserName};

const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(24);

impl Registry {
    pub fn note_upload(&mut self, user: UserName, blob: Digest, now: Timestamp) {
        self.uploads.retain(|_, at| now.duration_since(*at) < REMEMBERED_FOR);
        self.uploads.insert((user, blob), now);
    }

    /// Whether a user may name a blob, whatever models they can see.
    pub fn may_name(&self, user: &UserName, blob: Digest) -> bool {
        self.is_superuser(user)
            || self.uploads.contains(&(user.clone(), blob))
            || self.blobs().contains(&blob)
    }
}
