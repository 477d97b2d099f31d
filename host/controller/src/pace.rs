//! Keeps a loop that reads a whole model from running for each of its commits.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// For each unit of time that a round takes, a loop that is alone rests this many.
const REST: u32 = 9;

const LONGEST_REST: Duration = Duration::from_millis(500);

/// When each of the loops that are resting may go on.
#[derive(Default)]
struct Resting(BinaryHeap<Reverse<Instant>>);

static RESTING: Mutex<Resting> = Mutex::new(Resting(BinaryHeap::new()));

/// When a round that `began` then, and has just ended, may be followed by another. The busy loops
/// of all models share a tenth of a core, as far as the longest rest allows.
/// In a small model the rest is too short to notice.
pub fn next_round(began: Instant) -> Instant {
    RESTING.lock().join(began.elapsed(), Instant::now())
}

impl Resting {
    fn join(&mut self, took: Duration, now: Instant) -> Instant {
        while self.0.peek().is_some_and(|Reverse(until)| *until <= now) {
            self.0.pop();
        }
        let busy = u32::try_from(self.0.len() + 1).unwrap_or(u32::MAX);
        let until = now + took.saturating_mul(busy.saturating_mul(REST)).min(LONGEST_REST);
        self.0.push(Reverse(until));
        until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_rests_longer_while_others_are_busy() {
        let (mut resting, now, ms) = (Resting::default(), Instant::now(), Duration::from_millis);
        let rests = [1, 1, 1, 100].map(|took| resting.join(ms(took), now) - now);
        assert_eq!(rests, [9, 18, 27, 500].map(ms));
        let later = now + LONGEST_REST;
        assert_eq!(resting.join(ms(1), later) - later, ms(9));
    }
}
