//! `coven-agent relay`: passes machines' connections to a controller that they cannot dial.
//!
//! It holds no key of an agent's or of the controller's API, so what it passes on stays closed.

mod cache;
mod exchange;
mod upgrade;

use std::{
    fs,
    io::{self, Cursor, Write},
    net::{Ipv4Addr, Ipv6Addr},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use coven_api::{
    SERVER_NAME,
    relay::{self, Answer, Config, Open, RELAY_NAME, SILENCE, receive, send, within},
};
use tokio::{
    io::{AsyncReadExt, Chain, Join},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{Notify, Semaphore},
    time::sleep,
};
use tokio_rustls::TlsAcceptor;

use self::{cache::Cache, exchange::Exchange};
use crate::{facts, layout::Layout};

/// Past this many connections, more wait to be accepted.
const MAX_CONNECTIONS: usize = 20_000;

const MAX_HELLO: usize = 32 << 10;

/// A connection, with the part that was read to learn its kind put back in front.
type Plain = Join<Chain<Cursor<Vec<u8>>, OwnedReadHalf>, OwnedWriteHalf>;

type Secured = tokio_rustls::server::TlsStream<Plain>;

struct Relay {
    home: PathBuf,
    tls: TlsAcceptor,
    exchange: Exchange,
    cache: Cache,
    retired: Notify,
}

/// Exits with 0 only once it is uninstalled. With `only_check`, it just proves that it can start.
pub fn run(only_check: bool) -> Result<ExitCode> {
    let home = Layout::from_environment()?.at(relay::HOME);
    let path = home.join("relay.json");
    let unreadable = || format!("cannot read {}, which `coven add-relay` writes", path.display());
    let text = fs::read(&path).with_context(unreadable)?;
    let config: Config = serde_json::from_slice(&text).ok().with_context(unreadable)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let tls = relay::acceptor(&config.keys).with_context(unreadable)?;
        let listener = listen(config.port).await?;
        if only_check {
            return anyhow::Ok(());
        }
        let cache = Cache::empty(home.join("cache")).context("cannot make the cache")?;
        let (exchange, retired) = (Exchange::default(), Notify::new());
        let relay = Arc::new(Relay { home: home.clone(), tls, exchange, cache, retired });
        // The pause after the last look lets a retirement be acknowledged.
        let uninstalled = async {
            let mut installed = true;
            while installed {
                installed = path.try_exists().unwrap_or(true);
                sleep(Duration::from_secs(2)).await;
            }
        };
        tokio::select! {
            outcome = relay.accept(listener) => outcome,
            () = relay.retired.notified() => Ok(()),
            () = uninstalled => Ok(()),
        }
    });
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn listen(port: u16) -> Result<TcpListener> {
    let bound = match facts::fixed_address()? {
        Some(own) => TcpListener::bind((own, port)).await,
        None => match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
            Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await,
            bound => bound,
        },
    };
    bound.with_context(|| format!("cannot listen on port {port}"))
}

fn say(line: impl std::fmt::Display) {
    coven_api::own_log::trim();
    let _ = writeln!(io::stderr(), "{line}");
}

impl Relay {
    async fn accept(self: &Arc<Self>, listener: TcpListener) -> Result<()> {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = places.clone().acquire_owned().await?;
            let Ok((tcp, _)) = listener.accept().await else {
                // Most likely out of file descriptors, until some connection closes.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let relay = self.clone();
            // A connection that fails is for whoever dialled it to report.
            tokio::spawn(async move {
                let _place = place;
                relay.serve(tcp).await
            });
        }
    }

    async fn serve(&self, tcp: TcpStream) -> io::Result<()> {
        let (Hello { name, label }, plain) = within(SILENCE, read_hello(tcp)).await?;
        match name.as_str() {
            SERVER_NAME => self.exchange.put_through(plain, label).await,
            RELAY_NAME => self.answer(within(SILENCE, self.tls.accept(plain)).await?).await,
            _ => Ok(()),
        }
    }

    async fn answer(&self, mut peer: Secured) -> io::Result<()> {
        let is_controller = peer.get_ref().1.peer_certificates().is_some();
        match receive::<Open>(&mut peer, SILENCE).await? {
            Open::Fetch { token } => self.cache.serve(&mut peer, &token).await,
            _ if !is_controller => {
                send(&mut peer, &Answer::Failed("only the controller may ask that".into())).await
            }
            Open::Control(label) => self.exchange.attend(label, peer).await,
            Open::Carry(number) => {
                self.exchange.connect(number, peer);
                Ok(())
            }
            Open::Offer { digest, size, token } => {
                let taken = self.cache.take(&mut peer, digest, size, &token).await;
                send(&mut peer, &answer_for(&taken)).await
            }
            Open::Upgrade { agents } => upgrade::serve(&mut peer, &agents).await,
            Open::Retire => {
                let removed = self.uninstall().await;
                let said = send(&mut peer, &answer_for(&removed)).await;
                if removed.is_ok() {
                    self.retired.notify_one();
                }
                said
            }
        }
    }

    async fn uninstall(&self) -> io::Result<()> {
        let mut shell = tokio::process::Command::new("sh");
        let output = shell.arg(self.home.join("uninstall")).output().await?;
        match output.status.success() {
            true => Ok(()),
            false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).into_owned())),
        }
    }
}

fn answer_for(outcome: &io::Result<()>) -> Answer {
    match outcome {
        Ok(()) => Answer::Done,
        Err(error) => Answer::Failed(error.to_string()),
    }
}

/// Which server a TLS client asks for.
struct Hello {
    name: String,
    /// The first protocol that it offers, which may be a [`relay::label`].
    label: Option<String>,
}

async fn read_hello(mut tcp: TcpStream) -> io::Result<(Hello, Plain)> {
    tcp.set_nodelay(true)?;
    let (mut parser, mut seen) = (rustls::server::Acceptor::default(), Vec::new());
    loop {
        let mut chunk = [0; 1024];
        let length = tcp.read(&mut chunk).await?;
        let mut fresh = &chunk[..length];
        seen.extend_from_slice(fresh);
        if length == 0 || seen.len() > MAX_HELLO {
            return Err(io::ErrorKind::InvalidData.into());
        }
        while parser.read_tls(&mut fresh)? > 0 && !fresh.is_empty() {}
        if let Some(hello) = parser.accept().map_err(|(error, _)| io::Error::other(error))? {
            let name = hello.client_hello().server_name().unwrap_or_default().to_owned();
            let first = hello.client_hello().alpn().and_then(|mut offered| offered.next());
            let label = first.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            let (read, write) = tcp.into_split();
            return Ok((
                Hello { name, label },
                tokio::io::join(Cursor::new(seen).chain(read), write),
            ));
        }
    }
}
