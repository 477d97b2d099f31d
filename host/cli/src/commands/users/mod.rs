//! The commands about users and their access.

mod audit_log;
mod grants;
mod invitation;
mod list;
mod login;
mod manage;
mod password;
mod register;

pub use audit_log::AuditLog;
use coven_model::Secret;
pub use grants::{Grant, GrantCloud, Revoke, RevokeCloud};
pub use list::{ShowUser, Users, Whoami, last_connection};
pub use login::{Login, Logout};
pub use manage::{AddUser, ChangeUserPassword, DisableUser, EnableUser, RemoveUser};
pub use register::{Register, Unregister};
use uuid::Uuid;

/// 244 random bits.
fn random_token() -> Secret {
    Secret::new(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()))
}
