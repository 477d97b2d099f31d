//! Keeps three kinds of work on threads of their own: users' requests, models' writers and
//! reconcilers, and agents' connections.
//!
//! A runtime takes its tasks in turn, and one commit can wake a task for every agent. Between
//! threads the kernel shares the time, so a user waits for none of them.

use std::{num::NonZero, sync::OnceLock, thread::available_parallelism};

use coven_model::Refusal;
use tokio::runtime::{Builder, Handle, Runtime};

struct Threads {
    models: Runtime,
    /// Each has one thread, so that a ping wakes no other.
    agents: Vec<Runtime>,
}

static THREADS: OnceLock<Threads> = OnceLock::new();

/// They last as long as the process. Until then, everything runs where it is spawned.
pub fn start() -> Result<(), Refusal> {
    let runtime = |name: &str, threads| {
        let built = Builder::new_multi_thread()
            .thread_name(name)
            .worker_threads(threads)
            .enable_all()
            .build();
        built.map_err(|why| Refusal::unavailable(format!("cannot start threads: {why}")))
    };
    let cores = available_parallelism().map_or(1, NonZero::get);
    let agents = (0..cores.div_ceil(2)).map(|_| runtime("agents", 1)).collect::<Result<_, _>>()?;
    let threads = Threads { models: runtime("models", cores)?, agents };
    THREADS.get_or_init(|| threads);
    Ok(())
}

pub fn for_models() -> Handle {
    THREADS.get().map_or_else(Handle::current, |threads| threads.models.handle().clone())
}

pub fn for_an_agent() -> Handle {
    let chosen = THREADS.get().and_then(|threads| fastrand::choice(&threads.agents));
    chosen.map_or_else(Handle::current, |runtime| runtime.handle().clone())
}
