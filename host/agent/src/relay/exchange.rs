//! Joins each machine's connection to one that the controller dials for it.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use coven_api::relay::{Notice, Ping, SILENCE, receive, send};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{Plain, Secured, say};

/// Past this many machines waiting for the controller, more are hung up on.
const MAX_WAITING: usize = 1024;

const BUFFER: usize = 16 << 10;

#[derive(Default)]
pub struct Exchange {
    /// The latest of each controller, by its label.
    controls: Mutex<BTreeMap<String, Arc<Control>>>,
    /// Never reused, so that a late answer to an earlier control connection finds nobody.
    numbers: AtomicU64,
}

/// One control connection. The connections that it set up end with it: the controller has
/// probably moved, and so agents come back at once instead of waiting out their own silence.
struct Control {
    notices: mpsc::Sender<Notice>,
    waiting: Mutex<BTreeMap<u64, oneshot::Sender<Secured>>>,
    ended: CancellationToken,
}

impl Exchange {
    /// First boot cannot say which controller it wants. It gets any, and tries until that is its own.
    fn control(&self, label: Option<String>) -> Option<Arc<Control>> {
        let controls = self.controls.lock();
        let mut fitting = match label.and_then(|label| controls.get(&label)) {
            Some(wanted) => vec![wanted],
            None => controls.values().collect(),
        };
        fitting.retain(|control| !control.ended.is_cancelled());
        fastrand::choice(fitting).cloned()
    }

    /// Serves a controller's control connection, until it is lost or replaced.
    pub async fn attend(&self, label: String, controller: Secured) -> io::Result<()> {
        let (notices, mut queue) = mpsc::channel(MAX_WAITING * 2);
        let ended = CancellationToken::new();
        let control = Arc::new(Control { notices, waiting: Mutex::default(), ended });
        let earlier = self.controls.lock().insert(label, control.clone());
        earlier.into_iter().for_each(|earlier| earlier.ended.cancel());
        say("the controller has connected");
        let (mut from, mut to) = tokio::io::split(controller);
        let read = async {
            while receive::<Ping>(&mut from, SILENCE).await.is_ok() {
                let _ = control.notices.send(Notice::Pong).await;
            }
        };
        let write = async {
            while let Some(notice) = queue.recv().await {
                if send(&mut to, &notice).await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            () = read => say("lost the controller"),
            () = write => say("lost the controller"),
            () = control.ended.cancelled() => {}
        }
        control.ended.cancel();
        Ok(())
    }

    /// Carries a machine's connection for as long as it lasts.
    pub async fn put_through(&self, mut machine: Plain, label: Option<String>) -> io::Result<()> {
        let Some(control) = self.control(label) else { return Ok(()) };
        let number = self.numbers.fetch_add(1, Ordering::Relaxed);
        let (answer, answered) = oneshot::channel();
        {
            let mut waiting = control.waiting.lock();
            if waiting.len() >= MAX_WAITING
                || control.notices.try_send(Notice::Caller(number)).is_err()
            {
                return Ok(());
            }
            waiting.insert(number, answer);
        }
        let carry = async {
            let answered = timeout(SILENCE, answered).await;
            control.waiting.lock().remove(&number);
            let Ok(Ok(mut far)) = answered else { return Ok(()) };
            let both =
                tokio::io::copy_bidirectional_with_sizes(&mut machine, &mut far, BUFFER, BUFFER);
            both.await.map(drop)
        };
        control.ended.run_until_cancelled(carry).await.unwrap_or(Ok(()))
    }

    /// Hands the controller's connection to the machine that waits under `number`.
    pub fn connect(&self, number: u64, controller: Secured) {
        let waiter = self.controls.lock().values().find_map(|it| it.waiting.lock().remove(&number));
        if let Some(waiter) = waiter {
            let _ = waiter.send(controller);
        }
    }
}
