//! The socket between tools and the agent. Each side sends one JSON value, and closes its half.

use std::{
    convert::Infallible,
    fs::File,
    io::{self, Read, Write},
    net::Shutdown,
    os::{fd::AsRawFd, unix::net},
    path::Path,
    time::Duration,
};

use anyhow::Context as _;
use coven_model::agent::MAX_DATA;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
};

use super::{
    Context,
    call::{Call, Error, Reply},
};
use crate::{disk, hook::Transcript};

pub const CONTEXT_VARIABLE: &str = "JUJU_CONTEXT_ID";
pub const SOCKET_VARIABLE: &str = "JUJU_AGENT_SOCKET_ADDRESS";

/// The longest path that a socket's address holds.
const MAX_PATH: usize = 107;

/// JSON may spell one byte with six.
const MAX_CALL: u64 = 8 * MAX_DATA as u64;

const OVER: &str = "the hook that this tool belongs to is over";

#[derive(Serialize, Deserialize)]
struct Envelope {
    context: String,
    call: Call,
}

/// Reaches a path that is too long for a socket through a descriptor of its directory.
pub fn by_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match path.parent().zip(path.file_name()) {
        Some((directory, name)) if path.as_os_str().len() > MAX_PATH => {
            let directory = File::open(directory)?;
            open(&Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string()).join(name))
        }
        _ => open(path),
    }
}

pub fn ask(call: Call) -> Reply {
    let (Ok(context), Some(path)) =
        (std::env::var(CONTEXT_VARIABLE), std::env::var_os(SOCKET_VARIABLE))
    else {
        return Err(Error::Failed(format!("{CONTEXT_VARIABLE} not set: run this within a hook")));
    };
    let exchange = || {
        let mut stream = by_short_path(path.as_ref(), |path| net::UnixStream::connect(path))?;
        stream.write_all(&serde_json::to_vec(&Envelope { context, call })?)?;
        stream.shutdown(Shutdown::Write)?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply)?;
        io::Result::Ok(serde_json::from_slice(&reply)?)
    };
    exchange().unwrap_or_else(|error| match error.kind() {
        io::ErrorKind::ConnectionRefused | io::ErrorKind::UnexpectedEof => Err(Error::failed(OVER)),
        _ => Err(Error::Failed(format!("cannot reach the agent at {}: {error}", path.display()))),
    })
}

pub fn listen(path: &Path) -> anyhow::Result<UnixListener> {
    disk::remove(path)?;
    by_short_path(path, |path| UnixListener::bind(path))
        .with_context(|| format!("cannot listen on {}", path.display()))
}

/// Answers tools one at a time.
pub async fn serve(
    listener: &UnixListener,
    context: &mut Context<'_>,
    log: &Transcript,
) -> Infallible {
    loop {
        match listener.accept().await {
            // An error here means that the tool has gone, and there is nobody to tell.
            Ok((stream, _)) => drop(answer(stream, context, log).await),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn answer(
    mut stream: UnixStream,
    context: &mut Context<'_>,
    log: &Transcript,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    (&mut stream).take(MAX_CALL).read_to_end(&mut bytes).await?;
    let reply = match serde_json::from_slice::<Envelope>(&bytes) {
        Ok(envelope) if envelope.context == context.id => context.answer(envelope.call, log).await,
        Ok(_) => Err(Error::failed(OVER)),
        Err(error) => Err(Error::Failed(format!("the agent cannot read the call: {error}"))),
    };
    stream.write_all(&serde_json::to_vec(&reply)?).await
}
