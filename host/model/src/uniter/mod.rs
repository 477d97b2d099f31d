//! Which hook a unit runs next.
//!
//! There is no queue of events. [`next_step`] compares what the unit has [`Seen`] with what the
//! controller shows it, and names one step for the first difference. An agent goes round this loop:
//!
//! - [`Step::Run`]: [`Seen::begin`], save, send the updates that it returned, run the hook, then
//!   [`Seen::succeeded`] or [`Seen::failed`], and save.
//! - [`Step::Commit`]: send the writes, then [`Seen::committed`] or [`Seen::failed`], and save.
//! - [`Step::Skip`]: [`Seen::skip`], and save.
//! - [`Step::Reboot`]: reboot the machine, and afterwards call [`Seen::reboot`].
//! - [`Step::Swap`]: put the view's charm in place, then [`Seen::swapped`], and save.
//! - [`Step::Rest`]: send [`Seen::at_rest`], and wait for a new view.
//!
//! When it starts, it fails any hook for which [`Seen::is_running`] holds.

mod hook;
mod next;
mod seen;
mod storage;
#[cfg(test)]
mod tests;
mod upgrade;

pub use hook::{Hook, RelationEvent};
pub use next::{Circumstances, Step, next_step};
pub use seen::{Fault, KnownRelation, Seen};
