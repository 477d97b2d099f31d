//! The clients of a controller: [`Client`] for users, and [`AgentClient`] for agents.
//!
//! Neither uses a proxy. Neither waits long on a controller that is down or silent, and both wait
//! as long as it takes on one that is only busy.

mod agent;
mod dial;
mod error;
#[cfg(test)]
mod tests;
mod user;

use std::time::Duration;

pub use agent::{AgentClient, Link, LinkSink, LinkStream};
pub use error::{Error, Failure, Step};
use serde::{Deserialize, Serialize};
pub use user::Client;

pub use crate::pki::Identity;

/// How long a controller may show no sign of life, by default.
pub const PATIENCE: Duration = Duration::from_millis(4500);

/// Where a controller is, and how to recognise it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Endpoint {
    /// Each is `host:port`.
    pub addresses: Vec<String>,
    /// In PEM.
    pub ca_certificate: String,
}

impl From<&coven_model::Whereabouts> for Endpoint {
    fn from(other: &coven_model::Whereabouts) -> Self {
        Self { addresses: other.addresses.clone(), ca_certificate: other.ca_certificate.clone() }
    }
}

impl Endpoint {
    /// Succeeds if one of the addresses proves within `patience` that it is this controller's.
    pub async fn try_reaching(&self, patience: Duration) -> Result<(), Vec<String>> {
        let deadline = tokio::time::Instant::now() + patience;
        let dialer = dial::Dialer::new(self, None).map_err(|why| vec![why.message])?;
        let dialled = dialer.dial(deadline).await.map(drop);
        dialled.map_err(|failures| failures.iter().map(Failure::to_string).collect())
    }
}
