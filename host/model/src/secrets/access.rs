//! Who may do what with a secret.

use super::{Party, SecretUri};
use crate::{Model, UnitName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None,
    Read,
    /// Change, share and remove it too.
    Manage,
}

impl Model {
    /// The one place that decides a unit's access. A grant goes with its relation and with its
    /// holder, so any that is on record counts.
    pub fn secret_access(&self, uri: SecretUri, unit: &UnitName) -> Access {
        let Some(secret) = self.secrets.get(&uri) else { return Access::None };
        let leads =
            |app| self.applications.get(app).is_some_and(|a| a.leader.as_ref() == Some(unit));
        match &secret.owner {
            Party::Unit(owner) if owner == unit => Access::Manage,
            Party::Application(app) if leads(app) => Access::Manage,
            owner if owner.includes(unit) => Access::Read,
            _ if secret.grants.iter().any(|grant| grant.to.includes(unit)) => Access::Read,
            _ => Access::None,
        }
    }
}
