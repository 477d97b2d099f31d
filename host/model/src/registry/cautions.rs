//! Changes of access that would reach further, or less far, than whoever makes them may think.

use super::{AccessChange, CredentialId, Registry};
use crate::{
    Model, Refusal,
    access::{CloudAccess, ModelAccess},
    text,
};

impl Registry {
    /// Gives a model a credential, unless an application that someone else trusted could read it.
    pub fn lend_credential(&mut self, model: &Model, id: CredentialId) -> Result<(), Refusal> {
        let is_theirs = self.credential_owner(model.info.uuid) == Some(&id.owner);
        self.require_cloud_access(&id.owner, &id.cloud, CloudAccess::AddModel)?;
        self.set_credential(model.info.uuid, id)?;
        let trusted = text::list(model.trusted_applications());
        if is_theirs || trusted.is_empty() {
            return Ok(());
        }
        let message = format!("these trusted applications could read your credential: {trusted}");
        Err(Refusal::conflict(message).hint("first use `coven trust APP --remove`"))
    }

    /// The warning for a revocation that takes nothing away.
    pub fn revoked_in_vain<L>(&self, change: &AccessChange<L>) -> Option<String> {
        (change.revoke && self.is_superuser(&change.user))
            .then(|| format!("user \"{}\" keeps all access, as a superuser", change.user))
    }
}

impl Model {
    /// The warning for a grant that brings a user near the model's credential.
    pub fn granted_beside_trust(&self, change: &AccessChange<ModelAccess>) -> Option<String> {
        let (user, trusted) = (&change.user, text::list(self.trusted_applications()));
        if change.revoke || change.access < ModelAccess::Write || trusted.is_empty() {
            return None;
        }
        Some(format!(
            "user \"{user}\" can now run code beside what may read the model's credential: {trusted}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        AppName, Digest, RefusalKind,
        cloud::Credential,
        status::tests::world::{World, read},
    };

    #[test]
    fn a_credential_is_lent_only_with_access_and_to_nothing_that_another_trusted() {
        let World { mut model, mut registry, now, .. } = World::new(1);
        let id: CredentialId = read(json!({"cloud": "rack", "owner": "bob", "name": "own"}));
        registry.add_user(id.owner.clone(), String::new(), Digest::of("code"), now).unwrap();
        registry.credentials.insert(id.clone(), Credential::empty());
        let refusal = |registry: &Registry, model: &Model| {
            registry.clone().lend_credential(model, id.clone()).err().map(|why| why.kind)
        };
        assert_eq!(refusal(&registry, &model), Some(RefusalKind::Forbidden));
        registry.cloud_grants.insert((id.cloud.clone(), id.owner.clone()), CloudAccess::AddModel);
        assert_eq!(refusal(&registry, &model), None);

        let web: AppName = "web".parse().unwrap();
        model.applications.get_mut(&web).unwrap().trust = true;
        assert_eq!(refusal(&registry, &model), Some(RefusalKind::Conflict));
        registry.set_credential(model.info.uuid, id.clone()).unwrap();
        assert_eq!(refusal(&registry, &model), None);
    }
}
