//! Calls about bundles.

pub use coven_model::bundle::{DeployBundle, DiffBundle, ExportBundle};
use coven_model::bundle::{Diff, Export, Faults, Outcome};
use serde::{Deserialize, Serialize};

super::calls! { ModelCall:
    "show-bundle" ExportBundle => Export;
    "show-bundle-changes" PlanBundle => Outcome;
    "show-bundle-diff" DiffBundle => Result<Diff, Faults>;

    "deploy-bundle" DeployBundle => Outcome;
}

/// Says what deploying would do. It fetches charms, but no resources.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanBundle(pub DeployBundle);
