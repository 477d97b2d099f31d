//! Lets a few TLS handshakes run at a time, the newest first.
//!
//! After a restart every agent calls at once. Served side by side, or in order, each handshake would
//! end only after its caller had given up, and so would the next round's.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::oneshot;

const PLACES: usize = 64;

/// A handshake that takes longer is waiting for its caller, and goes on without its place.
const TURN: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Gate(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    inside: usize,
    waiting: Vec<oneshot::Sender<Place>>,
}

struct Place(Option<Gate>);

impl Gate {
    pub async fn pass<T>(&self, work: impl Future<Output = T>) -> T {
        let (place, mut work) = (self.enter().await, std::pin::pin!(work));
        if let Ok(done) = tokio::time::timeout(TURN, &mut work).await {
            return done;
        }
        drop(place);
        work.await
    }

    async fn enter(&self) -> Option<Place> {
        let (call, called) = oneshot::channel();
        {
            let mut state = self.0.lock();
            if state.inside < PLACES {
                state.inside += 1;
                return Some(Place(Some(self.clone())));
            }
            if state.waiting.len() == state.waiting.capacity() {
                state.waiting.retain(|caller| !caller.is_closed());
            }
            state.waiting.push(call);
        }
        called.await.ok()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Some(gate) = self.0.take() else { return };
        loop {
            let mut state = gate.0.lock();
            let Some(next) = state.waiting.pop() else { return state.inside -= 1 };
            drop(state);
            match next.send(Place(Some(gate.clone()))) {
                Ok(()) => return,
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_newest_who_still_waits_is_next_and_no_place_is_lost() {
        let gate = Gate::default();
        let mut inside: Vec<_> =
            (0..PLACES).map(|_| gate.enter().now_or_never().unwrap()).collect();
        let mut waiting = [(); 3].map(|()| Box::pin(gate.enter()));
        assert!(waiting.iter_mut().all(|each| each.now_or_never().is_none()));
        let [mut oldest, middle, newest] = waiting;
        drop(newest);
        inside.pop();
        assert!((&mut oldest).now_or_never().is_none());
        drop(middle.now_or_never().unwrap());
        drop((oldest.now_or_never().unwrap(), inside));
        assert_eq!(gate.0.lock().inside, 0);
    }
}
