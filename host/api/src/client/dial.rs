//! Opens connections, and notices when the controller behind one has gone silent.

use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use coven_model::{
    Refusal,
    reach::{Barred, check_destination},
    text,
};
use futures_util::{
    StreamExt,
    future::{Either, select},
    stream::FuturesUnordered,
};
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::{
    net::{TcpStream, lookup_host},
    time::{Instant, sleep, timeout_at},
};
use tokio_rustls::TlsConnector;

use super::{Endpoint, Failure, Identity, PATIENCE, Step};
use crate::{PING_PATH, SERVER_NAME, agent::MAX_FRAME};

/// How long each address has before the next one joins the race.
const HEAD_START: Duration = Duration::from_millis(100);

const PING_PAUSE: Duration = Duration::from_secs(1);

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn body(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

pub fn request(method: Method, path: &str, body: Body) -> Result<Request<Body>, Refusal> {
    let request = Request::builder().method(method).uri(path).header(header::HOST, SERVER_NAME);
    request.body(body).map_err(|error| Refusal::invalid(format!("cannot request {path}: {error}")))
}

pub fn authorization(token: &str) -> Result<HeaderValue, Refusal> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Refusal::invalid("the token for the controller has a control character"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Reads the body of a reply whose status is a failure.
pub fn refusal(status: StatusCode, body: &[u8]) -> Refusal {
    serde_json::from_slice(body).unwrap_or_else(|_| {
        let words = String::from_utf8_lossy(body);
        let words = text::shorten(words.trim(), 200);
        Refusal::unavailable(format!("the controller answered {status} {words}").trim_end())
    })
}

#[derive(Clone)]
pub struct Dialer {
    addresses: Arc<[String]>,
    tls: TlsConnector,
    pub patience: Duration,
}

impl Dialer {
    pub fn new(endpoint: &Endpoint, identity: Option<&Identity>) -> Result<Self, Refusal> {
        if endpoint.addresses.is_empty() {
            return Err(Refusal::invalid("no address is known for the controller"));
        }
        let unusable = |error: &dyn std::error::Error| {
            Refusal::invalid(format!("cannot use the certificates for the controller: {error}"))
        };
        let mut roots = RootCertStore::empty();
        let authority = CertificateDer::from_pem_slice(endpoint.ca_certificate.as_bytes());
        roots.add(authority.map_err(|e| unusable(&e))?).map_err(|e| unusable(&e))?;
        let config = ClientConfig::builder_with_provider(crate::pki::crypto())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(|e| unusable(&e))?
            .with_root_certificates(roots);
        let mut config = match identity.map(Identity::to_der).transpose()? {
            Some((certificate, key)) => {
                config.with_client_auth_cert(vec![certificate], key).map_err(|e| unusable(&e))?
            }
            None => config.with_no_client_auth(),
        };
        let label = crate::relay::label(&endpoint.ca_certificate);
        config.alpn_protocols = vec![label.into(), "http/1.1".into()];
        let addresses = endpoint.addresses.as_slice().into();
        Ok(Self { addresses, tls: Arc::new(config).into(), patience: PATIENCE })
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.patience
    }

    /// Races the addresses. The first to prove that it is the controller wins.
    pub async fn dial(&self, deadline: Instant) -> Result<Connection, Vec<Failure>> {
        let mut race = FuturesUnordered::new();
        for (place, address) in (0..).zip(self.addresses.iter()) {
            race.push(async move {
                if place > 0 {
                    sleep(HEAD_START * place.min(5)).await;
                }
                self.dial_one(address, deadline).await
            });
        }
        let mut failures = Vec::new();
        while let Some(result) = race.next().await {
            match result {
                Ok(connection) => return Ok(connection),
                Err(failure) => failures.push(failure),
            }
        }
        failures.sort_by_key(|failed| self.addresses.iter().position(|at| *at == failed.address));
        Err(failures)
    }

    async fn dial_one(&self, address: &str, deadline: Instant) -> Result<Connection, Failure> {
        let found = step(address, Step::Resolve, deadline, resolve(address)).await?;
        let (tcp, local) = step(address, Step::Connect, deadline, connect(found)).await?;
        let sender = step(address, Step::Tls, deadline, async {
            let name = ServerName::try_from(SERVER_NAME).map_err(io::Error::other)?;
            let tls = self.tls.connect(name, tcp).await.map_err(explain_tls)?;
            let (sender, driver) =
                http1::handshake(TokioIo::new(tls)).await.map_err(io::Error::other)?;
            tokio::spawn(driver.with_upgrades());
            Ok(sender)
        });
        Ok(Connection { sender: sender.await?, address: address.into(), local, nodes: None })
    }

    /// Waits for `work` for as long as the controller at `address` answers pings.
    pub async fn watch<T>(
        &self,
        address: &str,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        match select(pin!(work), pin!(self.silence(address))).await {
            Either::Left((result, _)) => result,
            Either::Right((failure, _)) => Err(failure),
        }
    }

    async fn silence(&self, address: &str) -> Failure {
        let mut second = None;
        loop {
            let deadline = self.deadline();
            loop {
                sleep(PING_PAUSE.min(self.patience / 5)).await;
                if Instant::now() >= deadline && second.is_none() {
                    return Failure::timed_out(address, Step::Reply);
                }
                match timeout_at(deadline, self.ping(address, second.take(), deadline)).await {
                    Ok(Some(answered)) => break second = Some(answered),
                    Ok(None) => {}
                    Err(_) => return Failure::timed_out(address, Step::Reply),
                }
            }
        }
    }

    async fn ping(
        &self,
        address: &str,
        open: Option<Connection>,
        deadline: Instant,
    ) -> Option<Connection> {
        let mut connection = match open {
            Some(connection) => connection,
            None => self.dial_one(address, deadline).await.ok()?,
        };
        let ping = request(Method::GET, PING_PATH, body(Bytes::new())).ok()?;
        connection.exchange(ping).await.ok()?;
        Some(connection)
    }
}

async fn step<T>(
    address: &str,
    step: Step,
    deadline: Instant,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T, Failure> {
    let result = timeout_at(deadline, work).await.map_err(|_| Failure::timed_out(address, step))?;
    result.map_err(|error| Failure::new(address, step, &error))
}

/// Another controller may have chosen the name, so it must not lead to a cloud's metadata service.
async fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    let vet = |found: SocketAddr| match check_destination(found.ip()) {
        Err(barred @ Barred::LinkLocal(_)) => Err(io::Error::other(barred)),
        _ => Ok(found),
    };
    let (usable, barred): (Vec<_>, Vec<_>) =
        lookup_host(address).await?.map(vet).partition(Result::is_ok);
    if usable.is_empty() { barred } else { usable }.into_iter().collect()
}

async fn connect(targets: Vec<SocketAddr>) -> io::Result<(TcpStream, SocketAddr)> {
    let mut race: FuturesUnordered<_> = targets.into_iter().map(TcpStream::connect).collect();
    let mut last = io::Error::other("the name has no address");
    while let Some(result) = race.next().await {
        match result {
            Ok(tcp) => {
                tcp.set_nodelay(true)?;
                let local = tcp.local_addr()?;
                return Ok((tcp, local));
            }
            Err(error) => last = error,
        }
    }
    Err(last)
}

fn explain_tls(error: io::Error) -> io::Error {
    use rustls::CertificateError::{BadSignature, UnknownIssuer};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(BadSignature | UnknownIssuer)) => {
            io::Error::other("what listens there has a certificate that is not this controller's")
        }
        _ => error,
    }
}

pub struct Connection {
    sender: http1::SendRequest<Body>,
    pub address: String,
    pub local: SocketAddr,
    /// The [`crate::NODES_HEADER`] of the last answer.
    pub nodes: Option<HeaderValue>,
}

impl Connection {
    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub fn lost(&self, error: &(dyn std::error::Error + 'static)) -> Failure {
        Failure::new(&self.address, Step::Reply, error)
    }

    pub async fn send(&mut self, request: Request<Body>) -> Result<Response<Incoming>, Failure> {
        self.sender.ready().await.map_err(|error| self.lost(&error))?;
        let reply = self.sender.send_request(request).await.map_err(|error| self.lost(&error))?;
        self.nodes = reply.headers().get(crate::NODES_HEADER).cloned();
        Ok(reply)
    }

    pub async fn read(
        &mut self,
        reply: Response<Incoming>,
    ) -> Result<(StatusCode, Bytes), Failure> {
        let status = reply.status();
        let body = Limited::new(reply.into_body(), MAX_FRAME).collect().await;
        Ok((status, body.map_err(|error| self.lost(&*error))?.to_bytes()))
    }

    pub async fn exchange(
        &mut self,
        request: Request<Body>,
    ) -> Result<(StatusCode, Bytes), Failure> {
        let reply = self.send(request).await?;
        self.read(reply).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The C library reads these as numbers, and asks no server.
    #[tokio::test]
    async fn a_name_for_a_metadata_address_resolves_to_nothing() {
        let refusal = resolve("2852039166:80").await.unwrap_err().to_string();
        assert_eq!(refusal, "169.254.169.254 is a link-local or metadata address");
        assert_eq!(resolve("2130706433:80").await.unwrap(), [([127, 0, 0, 1], 80).into()]);
    }
}
