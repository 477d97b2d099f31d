//! Relations, and the data that passes over them.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Life;
use crate::{
    AppName, EndpointName, UnitName,
    charm::{Role, Scope},
};

pub type Data = BTreeMap<String, String>;

/// Changes to [`Data`]. An empty value deletes its key.
pub type Edits = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Relation {
    pub life: Life,
    pub interface: String,
    pub scope: Scope,
    /// The same as `requirer` in a peer relation.
    pub provider: RelationEnd,
    pub requirer: RelationEnd,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RelationEnd {
    pub app: AppName,
    pub endpoint: EndpointName,
    pub role: Role,
}

impl Relation {
    pub fn is_peer(&self) -> bool {
        self.provider.role == Role::Peer
    }

    pub fn end(&self, app: &AppName) -> Option<&RelationEnd> {
        [&self.provider, &self.requirer].into_iter().find(|end| end.app == *app)
    }

    /// The end that `app` talks to, which for peers is its own.
    pub fn far_end(&self, app: &AppName) -> &RelationEnd {
        if self.provider.app == *app { &self.requirer } else { &self.provider }
    }
}

impl RelationEnd {
    /// Whether it is the `juju-info` that every application provides, which has no hooks.
    pub fn is_implicit(&self) -> bool {
        self.role == Role::Provider && self.endpoint == EndpointName::juju_info()
    }
}

impl fmt::Display for RelationEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.app, self.endpoint)
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_peer() {
            true => self.provider.fmt(f),
            false => write!(f, "{} {}", self.requirer, self.provider),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bag {
    /// 0 until it is first written. It moves only when the data does.
    pub version: u64,
    pub data: Data,
}

impl Bag {
    pub fn edit(&mut self, edits: &Edits) {
        if Self::apply(&mut self.data, edits) {
            self.version += 1;
        }
    }

    /// Applies edits to any data, and says whether that changed it.
    pub fn apply(data: &mut Data, edits: &Edits) -> bool {
        let mut changed = false;
        for (key, value) in edits {
            changed |= match value.is_empty() {
                true => data.remove(key).is_some(),
                false => data.insert(key.clone(), value.clone()).as_ref() != Some(value),
            };
        }
        changed
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Member {
    /// Whether the other side sees it.
    pub in_scope: bool,
    /// With container scope, the principal unit in whose part of the relation it is or was.
    pub group: Option<UnitName>,
    pub bag: Bag,
}
