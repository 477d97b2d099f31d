//! Takes a provider plugin through its contract, against a cloud or a recording of one.
//!
//! A run depends only on its [`Setup`] and on what the cloud answers, so it can be replayed.

mod calls;
mod kit;
mod recording;
mod rules;
mod secrets;
mod setup;
mod wire;

pub use kit::{Interrupter, Kit};
pub use recording::Recording;
pub use rules::{Rule, Verdict};
pub use setup::{Cast, Setup};
