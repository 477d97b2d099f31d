//! What the controller asks for there and then, rather than through the view.

use std::{io::ErrorKind, net::SocketAddr, time::Duration};

use anyhow::{Result, bail};
use coven_api::agent::{Errand, Outcome};
use coven_model::{reach, text};
use futures_util::future::join_all;
use tokio::{net::TcpStream, sync::Semaphore, time::timeout};

use crate::{containers, layout::Layout};

/// Leaves the hooks their share of the agent's file descriptors.
static SOCKETS: Semaphore = Semaphore::const_new(256);

pub async fn run(layout: &Layout, errand: Errand) -> Result<Outcome> {
    Ok(match errand {
        Errand::Carry(request) => Outcome::Carried(containers::carry(layout, request).await?),
        Errand::Knock { at, patience } => {
            Outcome::Knocked(join_all(at.into_iter().map(|at| knock(at, patience.get()))).await)
        }
        Errand::TryController(endpoint) => {
            match endpoint.try_reaching(coven_api::agent::PATIENCE).await {
                Ok(()) => Outcome::Reached,
                Err(failures) => bail!("{}", text::list(failures)),
            }
        }
    })
}

/// Connects, and hangs up without a word.
async fn knock(at: SocketAddr, patience: Duration) -> Result<reach::Outcome, String> {
    use reach::Outcome::{NoRoute, Open, Refused, TimedOut};
    reach::check_destination(at.ip()).map_err(|barred| barred.to_string())?;
    let _turn = SOCKETS.acquire().await;
    match timeout(patience, TcpStream::connect(at)).await {
        Ok(Ok(_)) => Ok(Open),
        Err(_) => Ok(TimedOut),
        Ok(Err(error)) => match error.kind() {
            ErrorKind::ConnectionRefused => Ok(Refused),
            ErrorKind::TimedOut => Ok(TimedOut),
            ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable
            | ErrorKind::AddrNotAvailable
            | ErrorKind::PermissionDenied => Ok(NoRoute),
            kind => Err(kind.to_string()),
        },
    }
}
