//! The hook tools. A tool's own process reads its arguments and files and prints its output. The
//! agent answers its one [`call::Call`], from the [`Context`] of the hook that is running.

mod actions;
mod args;
mod basics;
mod call;
mod client;
mod context;
mod edits;
pub mod juju_exec;
mod machine;
mod network;
mod relations;
mod resources;
mod secret_table;
mod secrets;
mod socket;
mod storage;
mod table;

pub use actions::Action;
pub use client::{check_arguments, run};
pub use context::Context;
pub use socket::{CONTEXT_VARIABLE, SOCKET_VARIABLE, by_short_path, listen, serve};
pub use table::names;
