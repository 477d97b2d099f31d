//! Calls about bundles.

use coven_model::bundle::{Comparison, Export, Outcome};
pub use coven_model::bundle::{DeployBundle, DiffBundle, ExportBundle};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { ModelCall:
    "show-bundle" ExportBundle => Export;
    "show-bundle-changes" PlanBundle => Outcome;
    "show-bundle-diff" DiffBundle => Comparison;

    "deploy-bundle" DeployBundle => Outcome;
}

/// Says what deploying would do. It fetches charms, but no resources.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanBundle(pub DeployBundle);
