//! The wire types of the controller's API, and its client.
//!
//! The API is HTTPS, under the controller's own CA and the fixed name [`SERVER_NAME`], so that a
//! controller's addresses can change. A failure is a status of 400 or more with a
//! [`coven_model::Refusal`] in JSON. A user sends `Authorization: Bearer TOKEN`.

pub mod agent;
pub mod calls;
pub mod client;
pub mod frames;
pub mod own_log;
pub mod pki;
pub mod relay;

use coven_model::{Digest, ModelUuid};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

pub use coven_model::{address::DEFAULT_PORT, boot::SERVER_NAME};

/// Carries a [`coven_model::RequestId`]. A change that is sent again with it is made once.
pub const REQUEST_ID: &str = "idempotency-key";

/// The largest JSON request, in bytes.
pub const MAX_REQUEST: usize = 16 << 20;

/// The largest blob, in bytes.
pub const MAX_BLOB: u64 = 16 << 30;

/// Answers any `GET` with 204 and needs no token, so a client can tell busy from silent.
pub const PING_PATH: &str = "/v1/ping";

/// In each successful answer of a cluster: the addresses of all its nodes, between commas.
pub const NODES_HEADER: &str = "coven-nodes";

/// Gives the API's OpenAPI document, to any user's `GET`.
pub const OPENAPI_PATH: &str = "/v1/openapi.json";

/// By convention, the first word of a call's name says whether it changes anything.
pub fn only_reads(name: &str) -> bool {
    matches!(name.split('-').next(), Some("show" | "list" | "read" | "status"))
}

/// A user `PUT`s a blob here, and an agent `GET`s one that its units need.
pub fn blob_path(digest: &Digest) -> String {
    format!("/v1/blobs/{digest}")
}

/// A request to the controller as a whole: JSON, posted to its path.
pub trait Call: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    fn path() -> String {
        format!("/v1/{}", Self::NAME)
    }
}

/// A request about one model: JSON, posted to its path.
pub trait ModelCall: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    fn path(model: ModelUuid) -> String {
        format!("/v1/models/{model}/{}", Self::NAME)
    }
}
