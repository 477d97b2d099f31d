//! Lets a command clean up when it is told to stop.

use std::pin::Pin;

use coven_model::Refusal;
use tokio::signal::unix::{SignalKind, signal};

use crate::error::cannot;

/// Catches the signals that end a command from now on, and resolves at the first.
pub fn interruption(what: &'static str) -> Result<impl Future<Output = Refusal>, Refusal> {
    let catch = |kind| signal(kind).map_err(cannot("catch", "signals"));
    let mut interrupt = catch(SignalKind::interrupt())?;
    let mut terminate = catch(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        Refusal::unavailable(format!("{what} was interrupted"))
    })
}

pub async fn unless<T, E: From<Refusal>>(
    interrupted: Pin<&mut impl Future<Output = Refusal>>,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    tokio::select! {
        outcome = work => outcome,
        refusal = interrupted => Err(refusal.into()),
    }
}
