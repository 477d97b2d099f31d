//! The protocol of a relay.
//!
//! A relay has one port. A TLS connection that names [`crate::SERVER_NAME`] is a machine's, and is
//! passed on unopened. One that names [`RELAY_NAME`] is for the relay itself, and begins with an
//! [`Open`]. Each message is a 16-bit big-endian length, and JSON.

use std::{io, sync::Arc, time::Duration};

use coven_model::{Arch, Digest, Hasher, Secret, registry::RelayKeys};
use futures_util::{StreamExt, stream::FuturesUnordered};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::{
    client::{Failure, Step},
    pki::{self, Identity},
};

/// The name in a relay's certificate.
pub const RELAY_NAME: &str = "coven-relay";

pub const DEFAULT_PORT: u16 = 17071;

/// Holds all that a relay has, below its machine's root.
pub const HOME: &str = "var/lib/coven-relay";

/// An agent that sends this header for a blob may get 202 and a [`Grant`] in place of it.
pub const ACCEPT_GRANT: &str = "coven-accept-grant";

/// How long either end of the control connection may be silent, and how long a dial may take.
pub const SILENCE: Duration = Duration::from_secs(15);

/// How long a blob may make no progress.
pub const STALL: Duration = Duration::from_secs(60);

pub type Stream = tokio_rustls::client::TlsStream<TcpStream>;

/// Which controller a connection is for, since a relay serves several once a model has moved. A
/// client offers it in TLS as if it were a protocol, which the relay can read and a controller ignores.
pub fn label(ca_certificate: &str) -> String {
    format!("coven/{}", Digest::of(ca_certificate.trim()))
}

/// The file `relay.json` in [`HOME`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub port: u16,
    pub keys: RelayKeys,
}

/// What a connection is for. All but `Fetch` need the controller's certificate.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Open {
    /// Replaces any earlier one with this [`label`]. The controller sends [`Ping`]s, and the relay
    /// [`Notice`]s.
    Control(String),
    /// The rest is the bytes of the machine's connection that was announced with this number.
    Carry(u64),
    /// Lets the holder of `token` fetch a blob once. The answer is an [`Answer`].
    Offer { digest: Digest, size: u64, token: Secret },
    /// The answer is an [`Answer`] and, if that is `Done`, the blob.
    Fetch { token: Secret },
    /// Offers an agent, with its size, for each architecture. The relay sends its own [`Arch`], and
    /// then answers as to `Offer`.
    Upgrade { agents: Vec<(Arch, Digest, u64)> },
    /// Uninstalls the relay. The answer is an [`Answer`].
    Retire,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ping;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Notice {
    Pong,
    /// A machine has connected, and waits for [`Open::Carry`].
    Caller(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Done,
    /// The relay lacks the blob on offer. Once it has been sent, another answer follows.
    Send,
    Failed(String),
}

impl Answer {
    pub fn done(self) -> io::Result<()> {
        match self {
            Self::Done => Ok(()),
            Self::Send => Err(io::Error::other("the relay answered out of turn")),
            Self::Failed(why) => Err(io::Error::other(why)),
        }
    }
}

/// An agent's leave to fetch one blob from a relay.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub addresses: Vec<String>,
    /// In PEM.
    pub authority: String,
    pub token: Secret,
    pub size: u64,
}

impl Grant {
    /// On any error, what was written must be thrown away.
    pub async fn fetch(
        self,
        digest: &Digest,
        into: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        let dialer = Dialer::new(&self.authority, None)?;
        let (mut relay, _) =
            dialer.open(&self.addresses, &Open::Fetch { token: self.token }).await?;
        receive::<Answer>(&mut relay, STALL).await?.done()?;
        copy_blob(&mut relay, into, digest, self.size).await
    }
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let silent = |_| io::Error::new(io::ErrorKind::TimedOut, "timed out");
    tokio::time::timeout(limit, work).await.map_err(silent)?
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let length = u16::try_from(json.len()).map_err(io::Error::other)?;
    within(SILENCE, to.write_all(&[&length.to_be_bytes()[..], &json].concat())).await?;
    within(SILENCE, to.flush()).await
}

/// Reads no further than the message's end, since raw bytes may follow.
pub async fn receive<T: DeserializeOwned>(
    from: &mut (impl AsyncRead + Unpin),
    patience: Duration,
) -> io::Result<T> {
    let mut json = vec![0; usize::from(within(patience, from.read_u16()).await?)];
    within(patience, from.read_exact(&mut json)).await?;
    Ok(serde_json::from_slice(&json)?)
}

/// Copies exactly `size` bytes, and fails unless they have that digest.
pub async fn copy_blob(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    digest: &Digest,
    size: u64,
) -> io::Result<()> {
    let (mut from, mut hasher, mut chunk) = (from.take(size), Hasher::default(), vec![0; 64 << 10]);
    while from.limit() > 0 {
        let read = within(STALL, from.read(&mut chunk)).await?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        hasher.update(&chunk[..read]);
        within(STALL, to.write_all(&chunk[..read])).await?;
    }
    within(STALL, to.flush()).await?;
    match hasher.finish() {
        found if found == *digest => Ok(()),
        found => Err(io::Error::other(format!("expected {digest}, got {found}"))),
    }
}

fn roots(authority: &str) -> io::Result<RootCertStore> {
    let certificate = CertificateDer::from_pem_slice(authority.as_bytes());
    let mut roots = RootCertStore::empty();
    roots.add(certificate.map_err(io::Error::other)?).map_err(io::Error::other)?;
    Ok(roots)
}

fn identity(keys: &RelayKeys) -> Identity {
    Identity { certificate: keys.certificate.clone(), key: keys.key.clone() }
}

/// The relay's end of TLS. A client that has any certificate at all is the controller.
pub fn acceptor(keys: &RelayKeys) -> io::Result<TlsAcceptor> {
    let roots = Arc::new(roots(&keys.authority)?);
    let clients = WebPkiClientVerifier::builder_with_provider(roots, pki::crypto());
    let clients = clients.allow_unauthenticated().build().map_err(io::Error::other)?;
    let (certificate, key) = identity(keys).to_der().map_err(io::Error::other)?;
    let config = ServerConfig::builder_with_provider(pki::crypto())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .and_then(|tls| {
            tls.with_client_cert_verifier(clients).with_single_cert(vec![certificate], key)
        });
    Ok(Arc::new(config.map_err(io::Error::other)?).into())
}

#[derive(Clone)]
pub struct Dialer(TlsConnector);

impl Dialer {
    pub fn of_controller(keys: &RelayKeys) -> io::Result<Self> {
        Self::new(&keys.authority, Some(identity(keys)))
    }

    fn new(authority: &str, identity: Option<Identity>) -> io::Result<Self> {
        let config = ClientConfig::builder_with_provider(pki::crypto())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(io::Error::other)?
            .with_root_certificates(roots(authority)?);
        let config = match identity {
            Some(identity) => {
                let (certificate, key) = identity.to_der().map_err(io::Error::other)?;
                config.with_client_auth_cert(vec![certificate], key).map_err(io::Error::other)?
            }
            None => config.with_no_client_auth(),
        };
        Ok(Self(Arc::new(config).into()))
    }

    /// Races the addresses, and gives the first to prove that it is the relay's.
    pub async fn open(&self, addresses: &[String], open: &Open) -> io::Result<(Stream, String)> {
        let mut race = FuturesUnordered::new();
        for address in addresses {
            race.push(self.dial(address.clone()));
        }
        let mut failures = Vec::new();
        while let Some(outcome) = race.next().await {
            match outcome {
                Ok((mut stream, address)) => {
                    send(&mut stream, open).await?;
                    return Ok((stream, address));
                }
                Err(failure) => failures.push(failure.to_string()),
            }
        }
        failures.sort();
        Err(io::Error::other(failures.join("; ")))
    }

    async fn dial(&self, address: String) -> Result<(Stream, String), Failure> {
        let failed = |step, error: io::Error| Failure::new(&address, step, &error);
        let tcp = within(SILENCE, TcpStream::connect(address.as_str())).await;
        let tcp = tcp.map_err(|error| failed(Step::Connect, error))?;
        let handshake = async {
            tcp.set_nodelay(true)?;
            self.0.connect(ServerName::try_from(RELAY_NAME).map_err(io::Error::other)?, tcp).await
        };
        let stream = within(SILENCE, handshake).await.map_err(|error| failed(Step::Tls, error))?;
        Ok((stream, address))
    }
}
