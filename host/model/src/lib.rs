//! The domain of coven: its types, rules, plans and status.
//!
//! Everything here is pure. Time, randomness and what was observed come in as arguments.

mod base;
pub mod charm;
pub mod cloud;
pub mod config;
pub mod constraints;
mod ids;
pub mod manifest;
pub mod ports;
pub mod provider;
pub mod records;
mod refusal;
pub mod text;

pub use base::{Arch, Base};
pub use ids::{
    AppName, AttemptKey, CloudName, CloudType, ControllerName, ControllerUuid, CredentialName,
    Digest, EndpointName, Hasher, InstanceId, MachineId, ModelName, ModelUuid, RelationId,
    RequestId, Secret, UnitName, UserName,
};
pub use jiff::{SignedDuration, Timestamp};
pub use records::Revision;
pub use refusal::{Refusal, RefusalKind};

/// The version of Juju whose behaviour coven gives to charms and scripts.
pub const JUJU_VERSION: &str = "3.6.11";
