//! Calls that change or show what an application runs: its charm and its resources.

use std::collections::BTreeMap;

use coven_model::{
    AppName, ResourceName, UnitName,
    commands::{Refresh, Refreshed},
    resource::{ResourceSpec, Resources, Wanted},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { ModelCall:
    "list-resources" ListResources => ResourceList;

    "attach-resources" AttachResources => Attached;
    "refresh" Refresh => Refreshed;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AttachResources {
    pub application: AppName,
    pub resources: BTreeMap<ResourceName, Wanted>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Attached {
    /// False if the application had the same content already.
    pub upgrades: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListResources {
    pub application: AppName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ResourceList {
    pub declared: BTreeMap<ResourceName, ResourceSpec>,
    pub supplied: Resources,
    /// What each unit has fetched.
    pub units: BTreeMap<UnitName, Resources>,
}
