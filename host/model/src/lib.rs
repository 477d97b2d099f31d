//! The domain of coven: its types, rules, plans and status.
//!
//! Everything here is pure. Time, randomness and what was observed come in as arguments.

pub mod access;
pub mod address;
pub mod agent;
pub mod audit;
mod base;
mod blobs;
pub mod boot;
pub mod bundle;
pub mod charm;
pub mod charmhub;
pub mod cloud;
pub mod cluster;
pub mod commands;
pub mod config;
pub mod constraints;
pub mod containers;
pub mod firewall;
mod ids;
pub mod leadership;
pub mod log;
mod machine_id;
pub mod manifest;
pub mod migration;
pub mod model_config;
pub mod objection;
pub mod observed;
pub mod offers;
pub mod placement;
pub mod ports;
pub mod preflight;
pub mod provider;
pub mod provision;
pub mod proxy;
pub mod reach;
pub mod receipts;
pub mod records;
mod refusal;
pub mod registry;
mod removal;
pub mod resource;
pub mod restore;
pub mod secrets;
#[cfg(test)]
mod simulation;
pub mod spaces;
pub mod ssh;
pub mod state;
pub mod status;
pub mod storage;
mod subordinates;
pub mod tasks;
mod teardown;
pub mod text;
pub mod throttle;
pub mod trust;
pub mod uniter;
pub mod upgrade;
pub mod wire;

pub use base::{Arch, Base};
pub use ids::{
    ActionName, AppName, AttemptKey, CloudName, CloudType, ControllerName, ControllerUuid,
    CredentialName, Digest, EndpointName, Hasher, InstanceId, ModelName, ModelUuid, OfferName,
    RelationId, RequestId, ResourceName, Secret, StorageName, UnitName, UserName,
};
pub use jiff::{SignedDuration, Timestamp};
pub use machine_id::{ContainerType, MachineId};
pub use records::Revision;
pub use refusal::{Refusal, RefusalKind, Whereabouts};
pub use state::Model;

/// The version of Juju whose behaviour coven gives to charms and scripts.
pub const JUJU_VERSION: &str = "3.6.11";
