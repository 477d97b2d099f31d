//! Calls that move a model: a user's to each controller, and then the source's to the target.

use std::collections::{BTreeMap, BTreeSet};

use coven_model::{
    ControllerName, Digest, ModelName, ModelUuid, Refusal, Secret, UserName, Whereabouts,
    migration::{Mapping, Papers, Phase, Stage, Welcome},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { Call:
    "expect-model" ExpectModel => Secret;
    "migrate" Migrate => ();
    "abort-migration" AbortMigration => ();
    "list-migrations" ListMigrations => Migrations;
}

// The bearer of these is the migration's ticket.
super::calls! { Call:
    "check-arrival" CheckArrival => Welcome;
    "list-missing-blobs" ListMissingBlobs => BTreeSet<Digest>;
    "import-arrival" ImportArrival => ();
    "activate-arrival" ActivateArrival => Stage;
    "show-arrival" ShowArrival => Option<String>;
    "discard-arrival" DiscardArrival => ();
}

/// The source `PUT`s a blob below this, under its digest.
pub const ARRIVAL_BLOBS: &str = "/v1/arrival-blobs";

/// The largest [`ImportArrival`], in bytes.
pub const MAX_MODEL: usize = 1 << 30;

/// For the target. The reply is the ticket.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct ExpectModel {
    pub model: ModelUuid,
    pub source: ControllerName,
    pub mapping: Mapping,
    /// For the target's audit log. It is the source that stops short.
    #[serde(default)]
    pub dry_run: bool,
}

/// For the source. It answers once the migration has begun.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Migrate {
    pub model: ModelUuid,
    pub target: Whereabouts,
    pub ticket: Secret,
    pub dry_run: bool,
}

/// For the source before the decision, or for the target before it is told of that.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AbortMigration {
    pub model: ModelUuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListMigrations {}

/// Of the models that the caller has, or had, access to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Migrations {
    /// The latest of each model, newest first.
    pub outgoing: Vec<Outgoing>,
    /// The models that are held inactive.
    pub incoming: Vec<Incoming>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Outgoing {
    pub model: ModelUuid,
    pub name: ModelName,
    pub owner: UserName,
    pub target: Whereabouts,
    pub dry_run: bool,
    pub phase: Phase,
    pub progress: String,
    pub failure: Option<Refusal>,
    /// The model that must move first, since the relay runs in it.
    pub after: Option<ModelUuid>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Incoming {
    pub model: ModelUuid,
    pub name: ModelName,
    pub owner: UserName,
    pub source: ControllerName,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckArrival {
    pub papers: Papers,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListMissingBlobs {
    pub among: BTreeSet<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ImportArrival {
    pub papers: Papers,
    /// As they are stored.
    pub records: BTreeMap<String, Secret>,
    /// The end of the model's log.
    pub log: Vec<coven_model::log::Line>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ActivateArrival {}

/// The reply says what the source must stay for, if anything.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShowArrival {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DiscardArrival {}
