//! Makes running plugins yield, and counts the time that they use.

use std::{
    future::poll_fn,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::Poll,
    thread::{self, Thread},
    time::{Duration, Instant},
};

use wasmtime::Engine;

/// The longest that a plugin keeps a thread from other work.
const TICK: Duration = Duration::from_millis(5);

/// Advances the engine's epoch while any plugin computes, and sleeps otherwise.
pub struct Clock {
    /// The ticker ends when this is dropped.
    computing: Option<Arc<AtomicUsize>>,
    ticker: Thread,
}

pub enum OutOfTime {
    Cpu,
    Wall,
}

impl Clock {
    pub fn start(engine: Engine) -> io::Result<Self> {
        let computing = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&computing);
        let tick = move || {
            while let Some(count) = watched.upgrade().map(|count| count.load(Ordering::SeqCst)) {
                if count == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        };
        let ticker = thread::Builder::new().name("plugin-clock".into()).spawn(tick)?;
        Ok(Self { computing: Some(computing), ticker: ticker.thread().clone() })
    }

    /// Runs a call until it ends or is out of time. Waiting for a cloud counts only as wall time.
    pub async fn run<T>(
        &self,
        cpu: Duration,
        wall: Duration,
        call: impl Future<Output = T>,
    ) -> Result<T, OutOfTime> {
        let mut call = pin!(call);
        let mut used = Duration::ZERO;
        let metered = poll_fn(|cx| {
            let (began, _ticking) = (Instant::now(), self.ticking());
            let polled = call.as_mut().poll(cx);
            used += began.elapsed();
            match polled {
                Poll::Pending if used > cpu => Poll::Ready(Err(OutOfTime::Cpu)),
                polled => polled.map(Ok),
            }
        });
        tokio::time::timeout(wall, metered).await.unwrap_or(Err(OutOfTime::Wall))
    }

    fn ticking(&self) -> Option<Ticking<'_>> {
        let count = self.computing.as_deref()?;
        count.fetch_add(1, Ordering::SeqCst);
        self.ticker.unpark();
        Some(Ticking(count))
    }
}

struct Ticking<'a>(&'a AtomicUsize);

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.computing = None;
        self.ticker.unpark();
    }
}
