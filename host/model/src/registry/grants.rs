//! Who has what access to the controller, its models and its clouds.

use super::Registry;
use crate::{ModelUuid, Refusal, UserName, access::ModelAccess};

impl Registry {
    pub fn require_user(&self, name: &UserName) -> Result<(), Refusal> {
        match self.users.contains(name) {
            true => Ok(()),
            false => Err(Refusal::not_found(format!("user \"{name}\""))),
        }
    }

    pub fn is_superuser(&self, user: &UserName) -> bool {
        self.users.contains(user)
    }

    pub fn model_access(&self, user: &UserName, model: ModelUuid) -> Option<ModelAccess> {
        let claim = self.models.get(&model)?;
        match claim.owner == *user || self.is_superuser(user) {
            true => Some(ModelAccess::Admin),
            false => claim.grants.get(user).copied(),
        }
    }
}
