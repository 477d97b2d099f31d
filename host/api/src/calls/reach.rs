//! Trying the connections of a relation.

use coven_model::{
    AppName,
    commands::EndpointRef,
    reach::{Direction, Inquiry, Patience, Testimony},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { ModelCall:
    "check-relation" CheckRelation => RelationCheck;
}

// From a consuming controller, whose bearer token is a ticket's.
super::calls! { ModelCall:
    "check-offer" Inquiry => Testimony;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckRelation {
    pub ends: [EndpointRef; 2],
    /// With none, both directions are tried.
    #[serde(default)]
    pub from: Option<AppName>,
    pub timeout: Patience,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RelationCheck {
    pub relation: String,
    pub directions: Vec<Direction>,
}
