//! Calls that may reach Charmhub.

use coven_model::charmhub::{CharmSource, Resolved, StoreBundle, StoreQuery};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { ModelCall:
    "read-charm" ResolveCharm => Resolved;
    "read-store-bundle" ReadStoreBundle => Option<StoreBundle>;
    "list-downloads" ListDownloads => Vec<Download>;
}

/// Fetches a charm or a bundle, but no resources. It changes nothing in the model.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResolveCharm {
    pub source: CharmSource,
}

/// Gives nothing, and fetches nothing, if the name is a charm's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadStoreBundle {
    pub query: StoreQuery,
}

/// What the controller is fetching for this model.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListDownloads {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Download {
    /// Such as `charm "db"`.
    pub what: String,
    pub size: u64,
    pub received: u64,
}
