//! What a unit is shown of secrets, which is never their content.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Access, Metadata, Party, Pin, SecretUri};
use crate::{Model, UnitName};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretsView {
    /// Those of the unit and of its application.
    pub own: BTreeMap<SecretUri, Own>,
    /// Those that it has read.
    pub tracked: BTreeMap<SecretUri, Tracked>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Own {
    pub metadata: Metadata,
    pub manages: bool,
    /// The old revisions that have no reader, if the unit manages it.
    pub unread: BTreeSet<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracked {
    pub pin: Pin,
    /// None while the unit has no access.
    pub latest: Option<u32>,
}

impl SecretsView {
    pub(crate) fn of(model: &Model, unit: &UnitName) -> Self {
        let own = |(uri, metadata): (SecretUri, &Metadata)| {
            let manages = model.secret_access(uri, unit) == Access::Manage;
            let unread = if manages { model.unread_revisions(uri).collect() } else { [].into() };
            (uri, Own { metadata: metadata.clone(), manages, unread })
        };
        let tracked = |(uri, pin): (SecretUri, &Pin)| {
            let readable = model.secret_access(uri, unit) != Access::None;
            let latest = model.secrets.get(&uri).filter(|_| readable).map(Metadata::latest);
            (uri, Tracked { pin: pin.clone(), latest })
        };
        let owners = [Party::Unit(unit.clone()), Party::Application(unit.app.clone())];
        Self {
            own: owners.into_iter().flat_map(|owner| model.secrets_of(owner)).map(own).collect(),
            tracked: model.pins_of(unit).map(tracked).collect(),
        }
    }
}
