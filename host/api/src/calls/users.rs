//! Calls about users, their access, and the record of what they did.
//!
//! A client makes its own token and registration codes, so no reply holds a secret.

pub use coven_model::registry::AccessChange;
use coven_model::{
    CloudName, Digest, ModelName, Secret, Timestamp, UserName,
    access::{CloudAccess, ControllerAccess, ModelAccess},
    audit, wire,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ControllerDetails, Warnings};

super::calls! { Call:
    "register" Register => ControllerDetails;
    "login" LogIn => ();
    "logout" LogOut => ();
    "list-users" ListUsers => Vec<UserDetails>;
    "show-user" ShowUser => UserDetails;
    "set-password" SetPassword => ();
    "add-user" AddUser => ();
    "reset-password" ResetPassword => ();
    "set-user-disabled" SetUserDisabled => ();
    "remove-user" RemoveUser => ();
    "change-controller-access" AccessChange<ControllerAccess> => ();
    "change-cloud-access" ChangeCloudAccess => Warnings;
    "read-audit-log" ReadAuditLog => Vec<audit::Entry>;
}

super::calls! { ModelCall:
    "change-model-access" AccessChange<ModelAccess> => Warnings;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Register {
    pub user: UserName,
    pub code: Secret,
    pub password: Secret,
    /// The bearer token that the client will send from now on.
    pub token: Secret,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogIn {
    pub user: UserName,
    pub password: Secret,
    /// The bearer token that the client will send from now on.
    pub token: Secret,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogOut {
    /// Even with no password to log in again with.
    pub force: bool,
}

/// A superuser gets every user, and anyone else only themselves.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListUsers {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowUser {
    pub user: UserName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct UserDetails {
    pub name: UserName,
    pub display_name: String,
    pub access: Option<ControllerAccess>,
    pub disabled: bool,
    pub has_password: bool,
    #[schemars(with = "wire::Time")]
    pub created: Timestamp,
    #[schemars(with = "Option<wire::Time>")]
    pub last_login: Option<Timestamp>,
    pub clouds: std::collections::BTreeMap<CloudName, CloudAccess>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetPassword {
    pub user: UserName,
    pub password: Secret,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct AddUser {
    pub user: UserName,
    pub display_name: String,
    /// Of the code that they will register with.
    pub code: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResetPassword {
    pub user: UserName,
    /// Of the code that they will register with.
    pub code: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetUserDisabled {
    pub user: UserName,
    pub disabled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveUser {
    pub user: UserName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeCloudAccess {
    pub cloud: CloudName,
    pub change: AccessChange<CloudAccess>,
}

/// The last entries that match, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadAuditLog {
    pub user: Option<UserName>,
    pub owner: Option<UserName>,
    pub model: Option<ModelName>,
    #[schemars(with = "Option<wire::Time>")]
    pub since: Option<Timestamp>,
    pub limit: usize,
}

impl ReadAuditLog {
    pub fn wants(&self, entry: &audit::Entry) -> bool {
        let model = entry.model.as_ref();
        self.user.as_ref().is_none_or(|user| *user == entry.user)
            && self.owner.as_ref().is_none_or(|owner| model.is_some_and(|it| it.owner == *owner))
            && self.model.as_ref().is_none_or(|name| model.is_some_and(|it| it.name == *name))
            && self.since.is_none_or(|since| entry.at >= since)
    }
}
