//! Runs provider plugins, and signs and sends their requests.
//!
//! A [`Sandbox`] loads a [`Plugin`], which connects to one cloud region with one credential. The
//! [`Connection`] gives each model a [`Provider`], and each call of that gets a fresh instance.

mod connection;
mod egress;
mod enrolment;
mod guest;
mod inspect;
mod ping;
mod plugin;
mod provider;
mod runtime;
#[cfg(test)]
mod tests;
pub mod trust;
mod v0_1;

pub use connection::{Connection, Scope};
pub use egress::{Exchange, Interceptor, Reply, Request, Response, Web, spellings};
pub use enrolment::{Access, ClientIdentity};
pub use guest::log::Level;
pub use inspect::{Inspection, MAX_SIZE, inspect};
pub use ping::Pinger;
pub use plugin::{Grants, Plugin, Sandbox};
pub use provider::Provider;
