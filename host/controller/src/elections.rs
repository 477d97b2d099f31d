//! Keeps a leader in each application.

use std::sync::Arc;

use coven_model::{Model, Timestamp, leadership};
use tokio::time::Instant;

use crate::{live_model::LiveModel, pace, sleep_until};

pub async fn run(live: Arc<LiveModel>) {
    let (mut state, mut observed) = (live.state.watch(), live.observed.subscribe());
    loop {
        let began = Instant::now();
        let (model, seen) =
            (state.borrow_and_update().clone(), observed.borrow_and_update().clone());
        let due = leadership::plan(&model, &seen, Timestamp::now());
        drop((model, seen));
        let next_round = pace::next_round(began);
        if !due.winners.is_empty() && live.state.record(hold(&live)).await.is_err() {
            continue;
        }
        tokio::select! {
            Ok(()) = state.changed() => {}
            Ok(()) = observed.changed() => {}
            () = sleep_until(due.wake_at) => {}
        }
        tokio::time::sleep_until(next_round).await;
    }
}

/// The elections are decided inside the writer, on who is connected at that moment.
fn hold(live: &LiveModel) -> impl FnOnce(&mut Model) + use<> {
    let observed = live.observed.subscribe();
    move |model| leadership::elect(model, &observed.borrow(), Timestamp::now())
}
