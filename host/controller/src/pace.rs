//! Keeps a loop that reads a whole model from running for each of its commits.

use std::time::Duration;

use tokio::time::Instant;

/// For each unit of time that a round takes, the loop rests this many.
const REST: u32 = 9;

const LONGEST_REST: Duration = Duration::from_millis(500);

/// When a round that `began` then, and has just ended, may be followed by another. `loops` share
/// a tenth of a core between them. In a small model the rest is too short to notice.
pub fn next_round(began: Instant, loops: usize) -> Instant {
    let rest = began.elapsed().mul_f64(f64::from(REST) * loops as f64);
    Instant::now() + rest.min(LONGEST_REST)
}
