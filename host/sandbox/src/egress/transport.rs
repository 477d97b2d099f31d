//! Sends one request and reads its reply, within limits.

use std::{collections::HashMap, error::Error, path::PathBuf, time::Duration};

use coven_model::{
    provider::{CloudError, ErrorKind},
    text,
    text::root_cause,
};
use http::{HeaderValue, Method, header};
use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder};
use rustls::{CertificateError, ClientConfig};
use url::{Host, Origin, Url};

use super::{
    AddressGuard, Incoming, Outgoing, Permitted, Route, Site,
    addresses::{Barred, GuardedResolver},
    tls,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CLIENTS: usize = 32;

pub struct Transport {
    tls: tls::Settings,
    sockets: Vec<PathBuf>,
    guard: AddressGuard,
    response_mib: u32,
    /// One for each origin, since a resolver is told no port and the guard needs one.
    clients: Mutex<HashMap<(Route, Origin), Client>>,
}

impl Transport {
    pub fn new(tls: tls::Settings, site: &Site, guard: AddressGuard, response_mib: u32) -> Self {
        Self { tls, sockets: site.sockets.clone(), guard, response_mib, clients: Mutex::default() }
    }

    /// `prepare` runs for each try, since a signature may be good only once.
    pub async fn send(
        &self,
        permitted: Permitted,
        prepare: impl Fn() -> Result<Outgoing, CloudError>,
    ) -> Result<Incoming, CloudError> {
        let outgoing = prepare()?;
        let (route, url, harmless) =
            (permitted.route(), outgoing.url.clone(), outgoing.method.is_safe());
        let client = self.client(route, &url)?;
        let mut sent = client.execute(request(outgoing)).await;
        // A server may close an idle connection just as it is reused.
        if harmless && sent.as_ref().is_err_and(|it| !it.is_connect() && !it.is_timeout()) {
            sent = client.execute(request(prepare()?)).await;
        }
        let failure = |error| self.failure(route, &url, &error);
        let mut reply = sent.map_err(failure)?;

        let limit = (self.response_mib as usize) << 20;
        let announced = usize::try_from(reply.content_length().unwrap_or(0)).unwrap_or(usize::MAX);
        let too_large = || {
            let deed = format!("asked for a reply of over {} MiB", self.response_mib);
            CloudError::new(ErrorKind::Faulty, deed)
        };
        if announced > limit {
            return Err(too_large());
        }
        let mut body = Vec::with_capacity(announced);
        while let Some(chunk) = reply.chunk().await.map_err(failure)? {
            if body.len() + chunk.len() > limit {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Incoming { status: reply.status(), headers: std::mem::take(reply.headers_mut()), body })
    }

    fn client(&self, route: Route, url: &Url) -> Result<Client, CloudError> {
        let key = (route, url.origin());
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let client = self.build(route, url).map_err(|error| {
            CloudError::new(ErrorKind::Unreachable, format!("cannot reach the cloud: {error}"))
        })?;
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(key, client.clone());
        Ok(client)
    }

    fn build(&self, route: Route, url: &Url) -> Result<Client, Box<dyn Error>> {
        let mut builder = builder(self.tls.config(route)?, &self.guard, url);
        if route == Route::Socket {
            let socket = self.socket().ok_or_else(|| {
                format!(
                    "there is no socket at {}",
                    text::list(self.sockets.iter().map(|it| it.display()))
                )
            })?;
            builder = builder.unix_socket(socket.clone());
        }
        Ok(builder.build()?)
    }

    /// One that this user may not look at counts, so that the error says so.
    fn socket(&self) -> Option<&PathBuf> {
        self.sockets.iter().find(|path| path.try_exists().unwrap_or(true))
    }

    fn failure(&self, route: Route, url: &Url, error: &reqwest::Error) -> CloudError {
        let place = match self.socket().filter(|_| route == Route::Socket) {
            Some(socket) => socket.display().to_string(),
            None => url.origin().ascii_serialization(),
        };
        let cause = root_cause(error);
        if cause.is::<Barred>() {
            return CloudError::new(
                ErrorKind::Denied,
                format!("no plugin may reach {place}: {cause}"),
            );
        }
        let (reason, hint) = match cause.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(
                CertificateError::ApplicationVerificationFailure,
            )) => (
                "its certificate is not the one that the credential names".into(),
                Some("if the server has a new certificate, update the credential"),
            ),
            Some(rustls::Error::InvalidCertificate(_)) => {
                (cause.to_string(), Some("check the cloud's ca-certificates and endpoint"))
            }
            _ if error.is_timeout() => ("timed out".into(), None),
            _ => (cause.to_string(), None),
        };
        let step = if error.is_connect() { "cannot connect to" } else { "no whole reply from" };
        CloudError {
            hint: hint.map(String::from),
            ..CloudError::new(ErrorKind::Unreachable, format!("{step} {place}: {reason}"))
        }
    }
}

/// For the origin of one URL. It follows no redirect.
pub fn builder(tls: ClientConfig, guard: &AddressGuard, url: &Url) -> ClientBuilder {
    let port = url.port_or_known_default().unwrap_or_default();
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .dns_resolver(GuardedResolver { guard: guard.clone(), port })
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("coven/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(SILENCE_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT);
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

fn request(outgoing: Outgoing) -> reqwest::Request {
    let Outgoing { method, url, mut headers, body } = outgoing;
    // Some servers refuse these methods without a length, even if there is no body.
    if [Method::POST, Method::PUT, Method::PATCH].contains(&method) {
        headers.insert(header::CONTENT_LENGTH, HeaderValue::from(body.len()));
    }
    let mut request = reqwest::Request::new(method, url);
    *request.headers_mut() = headers;
    *request.body_mut() = (!body.is_empty()).then(|| body.into());
    request
}

/// A proxy's loopback is not ours.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}
