//! Write a cloud provider for coven.
//!
//! A plugin implements [`Provider`] and names it in [`export!`]. Built for `wasm32-unknown-unknown`
//! it becomes a sandboxed component. Built natively it is an ordinary library, which [`testing`]
//! runs against scripted HTTP.
//!
//! Three rules shape every plugin:
//!
//! - **It never holds the credential.** It builds a [`Request`], and the host signs it in the way
//!   that `plugin.toml` declares.
//! - **It never waits or retries.** It returns [`Progress::Working`], or an [`Error`] whose
//!   [`ErrorKind`] tells the controller what to do next.
//! - **It keeps nothing between calls.** Each call runs in a fresh instance. What must last goes in
//!   a mark on the cloud's resource or in a [`Memo`]; what is only slow to fetch goes in
//!   [`cached`].
//!
//! ```
//! use coven_sdk::testing::{self, Script};
//! use coven_sdk::{Request, Result, Target, Zone, json};
//!
//! fn zones(target: &Target) -> Result<Vec<Zone>> {
//!     let reply = Request::get(&target.endpoint).path("v1/zones").call()?;
//!     let names: Vec<String> = reply.json()?;
//!     Ok(names.into_iter().map(Zone::new).collect())
//! }
//!
//! let cloud = Script::start();
//! cloud.expect("GET /v1/zones").json(200, json!(["north", "south"]));
//! assert_eq!(zones(&testing::target())?[1].name, "south");
//! # Ok::<(), coven_sdk::Error>(())
//! ```
//!
//! # Later versions
//!
//! A plugin's source compiles with every later SDK, because:
//!
//! - The contract's types are `#[non_exhaustive]`. Make one with its constructor, such as
//!   [`Instance::new`] or [`testing::spec`], and then set its fields. End a `match` with `_`.
//! - A method that is added to a trait has a default. A new ability is a new trait.
//! - The only other crates in the API are version 1 of `serde` and of [`serde_json`].
#![warn(missing_docs, clippy::exhaustive_enums, clippy::exhaustive_structs)]

#[cfg(any(target_arch = "wasm32", test))]
mod allocator;
mod attributes;
mod base;
#[cfg(any(target_arch = "wasm32", test))]
mod compare;
mod error;
mod export;
mod fleet;
mod hardware;
pub mod host;
mod paging;
mod provider;
mod request;
mod response;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod types;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod wasm;
pub mod xml;

pub use attributes::Attributes;
pub use base::Base;
pub use error::{Error, ErrorKind, Result};
pub use fleet::{Fleet, Fleets, Owner, mark};
pub use hardware::{Arch, Hardware, Offer, cheapest};
pub use host::cached;
pub use paging::{Page, paged};
pub use provider::{Access, Enrolment, Firewall, MODEL_GROUP, Provider, Rule};
pub use request::{Request, escape};
pub use response::Response;
pub use serde_json::{self, json};
pub use types::{
    Address, Instance, Memo, Progress, Scope, Spec, Started, State, Subnet, Target, Zone,
};

/// Standard base64, in which most clouds take user-data and give console output.
pub mod base64 {
    use ::base64::Engine;
    use ::base64::engine::general_purpose::STANDARD;

    /// Encodes on one line, with padding.
    pub fn encode(bytes: impl AsRef<[u8]>) -> String {
        STANDARD.encode(bytes)
    }

    /// Decodes, ignoring line breaks and spaces.
    pub fn decode(text: &str) -> crate::Result<Vec<u8>> {
        let packed: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
        STANDARD
            .decode(packed)
            .map_err(|error| crate::Error::invalid(format!("cannot decode base64: {error}")))
    }
}
