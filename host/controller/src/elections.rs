//! Keeps a leader in each application.

use std::sync::Arc;

use coven_model::{Model, Timestamp, leadership};

use crate::{live_model::LiveModel, sleep_until};

pub async fn run(live: Arc<LiveModel>) {
    let (mut state, mut observed) = (live.state.watch(), live.observed.subscribe());
    loop {
        let model = state.borrow_and_update().clone();
        let due = leadership::plan(&model, &observed.borrow_and_update(), Timestamp::now());
        if !due.winners.is_empty() && live.state.record(hold(&live)).await.is_err() {
            continue;
        }
        tokio::select! {
            Ok(()) = state.changed() => {}
            Ok(()) = observed.changed() => {}
            () = sleep_until(due.wake_at) => {}
        }
    }
}

/// The elections are decided inside the writer, on who is connected at that moment. An agent that
/// has just come back passes through the writer before it is shown anything, so it either keeps
/// its leadership or learns that it has lost it.
pub fn hold(live: &LiveModel) -> impl FnOnce(&mut Model) + use<> {
    let observed = live.observed.subscribe();
    move |model| leadership::elect(model, &observed.borrow(), Timestamp::now())
}
