//! Calls about a model's secrets.

use std::collections::BTreeMap;

use coven_model::{
    RelationId,
    commands::{AddSecret, GrantSecret, RemoveSecret, RevokeSecret, UpdateSecret},
    secrets::{Content, Metadata, SecretUri},
    state::Relation,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::calls! { ModelCall:
    "list-secrets" ListSecrets => Vec<SecretDetails>;
    "show-secret" ShowSecret => SecretDetails;
    "reveal-secret" RevealSecret => Content;

    "add-secret" AddSecret => SecretUri;
    "update-secret" UpdateSecret => ();
    "remove-secret" RemoveSecret => ();
    "grant-secret" GrantSecret => ();
    "revoke-secret" RevokeSecret => ();
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSecrets {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowSecret {
    /// A name or a URI.
    pub secret: String,
}

/// It changes nothing, but is named apart from the calls that anyone who may look at a model
/// can make.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevealSecret {
    pub uri: SecretUri,
    pub revision: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretDetails {
    pub uri: SecretUri,
    pub metadata: Metadata,
    /// Those that its grants name.
    pub relations: BTreeMap<RelationId, Relation>,
}
