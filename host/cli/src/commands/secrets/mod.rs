//! The commands for secrets.

mod change;
mod show;

pub use change::{AddSecret, GrantSecret, RemoveSecret, RevokeSecret, UpdateSecret};
pub use show::{Secrets, ShowSecret};
