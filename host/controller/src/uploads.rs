//! Which blobs a user may name.

use coven_model::{Digest, Refusal, Timestamp, access::ModelAccess, resource::Resource};

use crate::http::Caller;

impl Caller {
    pub async fn note_upload(&self, blob: Digest) -> Result<(), Refusal> {
        let (registry, user) = (&self.controller.registry, self.user.clone());
        if registry.read().is_superuser(&user) {
            return Ok(());
        }
        registry.record(move |registry| registry.note_upload(user, blob, Timestamp::now())).await
    }

    /// Refuses a blob as missing, unless the user brought it or could read it anyway.
    pub fn require_own_blob(&self, blob: Digest) -> Result<(), Refusal> {
        let (controller, user) = (&self.controller, &self.user);
        let registry = controller.registry.read();
        let is_own = registry.may_name(user, blob)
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
