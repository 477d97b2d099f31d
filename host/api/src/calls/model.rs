//! Calls about one model.

use std::collections::BTreeMap;

use coven_model::{
    AppName, Digest, MachineId, UnitName,
    charm::CharmUrl,
    config::{OptionSpec, Value},
    constraints::Constraints,
    log,
    model_config::Setting,
    state::Relation,
};
pub use coven_model::{commands::*, trust::Trust as TrustApplication};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { ModelCall:
    "show-settings" ShowSettings => ModelSettings;
    "show-application" ShowApplication => ApplicationDetails;
    "list-subnets" ListSubnets => coven_model::spaces::Subnets;
    "show-removal" ShowRemoval => Removal;
    "read-log" ReadLog => LogPage;

    "deploy" Deploy => Deployed;
    "configure" Configure => ();
    "trust-application" TrustApplication => ();
    "expose" Expose => ();
    "unexpose" Unexpose => ();
    "remove-applications" RemoveApplications => ();
    "add-units" AddUnits => Vec<UnitName>;
    "remove-units" RemoveUnits => Vec<UnitName>;
    "resolve" Resolve => Vec<UnitName>;
    "integrate" Integrate => Relation;
    "remove-relation" RemoveRelation => ();
    "add-machines" AddMachines => Vec<MachineId>;
    "remove-machines" RemoveMachines => ();
    "prepare-upgrade" PrepareUpgrade => ();
    "complete-upgrade" CompleteUpgrade => coven_model::Base;
    "set-base" SetBase => ();
    "retry-provisioning" RetryProvisioning => Vec<MachineId>;
    "configure-model" ConfigureModel => ();
    "set-constraints" SetConstraints => ();
    "add-ssh-keys" AddSshKeys => ();
    "remove-ssh-keys" RemoveSshKeys => ();
    "destroy-model" DestroyModel => ();
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowSettings {}

/// Asks for the subnets of the default space.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSubnets {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ModelSettings {
    pub config: BTreeMap<String, Setting>,
    pub constraints: Constraints,
    pub ssh_keys: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowApplication {
    pub application: AppName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ApplicationDetails {
    pub charm: CharmUrl,
    pub archive: Digest,
    pub options: BTreeMap<String, OptionSpec>,
    /// Only what the operator has set.
    pub config: BTreeMap<String, Value>,
    pub trust: bool,
    pub constraints: Constraints,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadLog {
    pub from: LogPosition,
    #[serde(default)]
    pub filter: log::Filter,
    /// Whether to wait a few seconds for a line, if there is none yet.
    #[serde(default)]
    pub wait: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LogPosition {
    /// 0 is the oldest line that is kept.
    Cursor(u64),
    /// So many matching lines before the end.
    Last(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogPage {
    pub lines: Vec<log::Line>,
    /// Where to go on from.
    pub cursor: u64,
    /// Whether more is waiting there already.
    pub more: bool,
}
