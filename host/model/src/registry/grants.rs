//! Who has what access to the controller, its models and its clouds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Registry;
use crate::{
    CloudName, Digest, ModelUuid, Refusal, UserName,
    access::{CloudAccess, ControllerAccess, Level, ModelAccess, Need},
};

/// Gives a user a level, or takes it away and leaves them the one below.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "{L}Change")]
pub struct AccessChange<L> {
    pub user: UserName,
    pub access: L,
    pub revoke: bool,
}

impl<L: Level> AccessChange<L> {
    /// What the user holds afterwards. A grant never lowers it, and a revocation must.
    fn applied_to(&self, held: Option<L>, of: &str) -> Result<Option<L>, Refusal> {
        let (user, level) = (&self.user, self.access);
        if !self.revoke {
            return Ok(held.max(Some(level)));
        }
        if held >= Some(level) {
            return Ok(level.below());
        }
        let message = format!("user \"{user}\" has no grant of {level} access to {of}");
        Err(Refusal::conflict(message).hint(match held {
            Some(held) => format!("they were granted {held}"),
            None => format!(
                "`coven show-user {user}` and `coven models --user {user}` show their access"
            ),
        }))
    }
}

impl Registry {
    /// The user of a session, if they have what a route needs. `model` is the one in its path.
    pub fn admit(
        &self,
        session: &Digest,
        need: Need,
        model: Option<ModelUuid>,
    ) -> Result<&UserName, Refusal> {
        let user = self.authenticate(session)?;
        match (need, model) {
            (Need::Nothing | Need::Login, _) => {}
            (Need::Read, Some(it)) => self.require_model_access(user, it, ModelAccess::Read)?,
            (Need::Write, Some(it)) => self.require_model_access(user, it, ModelAccess::Write)?,
            (Need::Admin, Some(it)) => self.require_model_access(user, it, ModelAccess::Admin)?,
            _ => self.require_superuser(user)?,
        }
        Ok(user)
    }

    pub fn is_superuser(&self, user: &UserName) -> bool {
        self.users.get(user).is_some_and(|user| user.access == Some(ControllerAccess::Superuser))
    }

    pub fn require_superuser(&self, user: &UserName) -> Result<(), Refusal> {
        match self.is_superuser(user) {
            true => Ok(()),
            false => Err(denied(user, ControllerAccess::Superuser, "the controller")
                .hint(format!("a superuser gives it with `coven grant {user} superuser`"))),
        }
    }

    /// For what users may do to themselves, and superusers to anyone.
    pub fn require_self_or_superuser(&self, by: &UserName, of: &UserName) -> Result<(), Refusal> {
        if by == of { Ok(()) } else { self.require_superuser(by) }
    }

    pub fn model_access(&self, user: &UserName, model: ModelUuid) -> Option<ModelAccess> {
        let claim = self.models.get(&model)?;
        match claim.owner == *user || self.is_superuser(user) {
            true => Some(ModelAccess::Admin),
            false => claim.grants.get(user).copied(),
        }
    }

    pub fn require_model_access(
        &self,
        user: &UserName,
        model: ModelUuid,
        level: ModelAccess,
    ) -> Result<(), Refusal> {
        if self.is_superuser(user) || self.model_access(user, model) >= Some(level) {
            return Ok(());
        }
        self.claim(model)?;
        Err(denied(user, level, "the model").hint(format!(
            "an admin of the model gives it with `coven grant {user} {level} MODEL`"
        )))
    }

    pub fn cloud_access(&self, user: &UserName, cloud: &CloudName) -> Option<CloudAccess> {
        match self.is_superuser(user) {
            true => Some(CloudAccess::Admin),
            false => self.cloud_grants.get(&(cloud.clone(), user.clone())).copied(),
        }
    }

    pub fn require_cloud_access(
        &self,
        user: &UserName,
        cloud: &CloudName,
        level: CloudAccess,
    ) -> Result<(), Refusal> {
        if self.cloud_access(user, cloud) >= Some(level) {
            return Ok(());
        }
        Err(denied(user, level, &format!("cloud \"{cloud}\"")).hint(format!(
            "an admin of the cloud gives it with `coven grant-cloud {user} {level} {cloud}`"
        )))
    }

    /// Only someone who could put a blob to use may take up the disk with one.
    pub fn require_use_for_blobs(&self, user: &UserName) -> Result<(), Refusal> {
        let writes =
            |model: &ModelUuid| self.model_access(user, *model) >= Some(ModelAccess::Write);
        match self.is_superuser(user) || self.models.keys().any(writes) {
            true => Ok(()),
            false => Err(denied(user, ModelAccess::Write, "a model")),
        }
    }

    pub fn change_controller_access(
        &mut self,
        change: &AccessChange<ControllerAccess>,
    ) -> Result<(), Refusal> {
        let user = self.user_mut(&change.user)?;
        user.access = change.applied_to(user.access, "the controller")?;
        self.require_a_superuser()
    }

    pub fn change_model_access(
        &mut self,
        model: ModelUuid,
        change: &AccessChange<ModelAccess>,
    ) -> Result<(), Refusal> {
        let (user, mut claim) = (&change.user, self.claim(model)?.clone());
        self.require_user(user)?;
        let of = format!("model \"{}/{}\"", claim.owner, claim.name);
        match (claim.owner == *user, change.applied_to(claim.grants.get(user).copied(), &of)) {
            (true, _) if change.revoke => {
                let message = format!("user \"{user}\" owns model \"{}\"", claim.name);
                return Err(Refusal::conflict(message)
                    .hint("an owner is always an admin; `coven disable-user` locks a user out"));
            }
            (true, _) => None,
            (false, Ok(Some(level))) => claim.grants.insert(user.clone(), level),
            (false, Ok(None)) => claim.grants.remove(user),
            (false, Err(refusal)) => return Err(refusal),
        };
        self.models.insert(model, claim);
        Ok(())
    }

    pub fn change_cloud_access(
        &mut self,
        cloud: &CloudName,
        change: &AccessChange<CloudAccess>,
    ) -> Result<(), Refusal> {
        self.cloud(cloud)?;
        self.require_user(&change.user)?;
        let key = (cloud.clone(), change.user.clone());
        let held = self.cloud_grants.get(&key).copied();
        match change.applied_to(held, &format!("cloud \"{cloud}\""))? {
            Some(level) => self.cloud_grants.insert(key, level),
            None => drop(self.cloud_grants.remove(&key)),
        }
        Ok(())
    }

    pub(super) fn drop_grants(&mut self, user: &UserName) {
        self.cloud_grants.retain(|(_, holder), _| holder != user);
        let granting = self.models.iter().filter(|(_, claim)| claim.grants.contains_key(user));
        for model in granting.map(|(model, _)| *model).collect::<Vec<_>>() {
            if let Some(claim) = self.models.get_mut(&model) {
                claim.grants.remove(user);
            }
        }
    }
}

fn denied(user: &UserName, level: impl Level, what: &str) -> Refusal {
    Refusal::forbidden(format!("permission denied: user \"{user}\" needs {level} access to {what}"))
}
