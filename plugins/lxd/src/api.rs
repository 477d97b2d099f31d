//! LXD's envelopes, errors and operations.

use std::collections::BTreeMap;

use coven_sdk::{Error, ErrorKind, Request, Response, Result, host};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Lxd;

const NOT_FOUND: &str = "404";

pub type Device = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Envelope<T> {
    metadata: T,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
    error_code: u16,
}

#[derive(Deserialize)]
pub struct Server {
    auth: String,
    api_extensions: Vec<String>,
    #[serde(default)]
    pub config: Option<ServerConfig>,
    #[serde(default)]
    pub environment: Environment,
}

#[derive(Deserialize)]
pub struct ServerConfig {
    #[serde(rename = "core.https_address")]
    pub https_address: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub addresses: Option<Vec<String>>,
    pub certificate: String,
    pub server_clustered: bool,
}

impl Server {
    pub fn trusts_us(&self) -> bool {
        self.auth == "trusted"
    }

    pub fn has(&self, extension: &str) -> bool {
        self.api_extensions.iter().any(|name| name == extension)
    }
}

#[derive(Deserialize)]
pub struct Member {
    pub server_name: String,
    pub status: String,
}

#[derive(Deserialize)]
struct Profile {
    devices: Option<BTreeMap<String, Device>>,
}

#[derive(Deserialize)]
pub struct Operation {
    pub id: String,
    status_code: u16,
    #[serde(default)]
    err: String,
    resources: Option<Resources>,
    metadata: Option<OperationProgress>,
}

#[derive(Deserialize)]
struct Resources {
    instances: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct OperationProgress {
    download_progress: Option<String>,
}

impl Operation {
    /// The names of the instances that it works on.
    pub fn instances(&self) -> impl Iterator<Item = &str> {
        let urls = self.resources.iter().flat_map(|it| it.instances.iter().flatten());
        urls.filter_map(|url| url.split('?').next()?.rsplit('/').next())
    }
}

pub enum Outcome {
    /// With how far a download has got, if there is one.
    Running(Option<String>),
    Succeeded,
    Failed(Error),
    /// It ended, one way or the other, or LXD restarted.
    Forgotten,
}

impl Lxd {
    pub fn project(&self) -> &str {
        self.target.config.get("project").unwrap_or("default")
    }

    pub fn profiles(&self) -> Vec<&str> {
        let named: Vec<_> = self.target.config.list("lxd-profiles").collect();
        if named.is_empty() { vec!["default"] } else { named }
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(method, &self.target.endpoint).path("1.0").path(path)
    }

    pub fn in_project(&self, method: &str, path: &str) -> Request {
        self.request(method, path).query("project", self.project())
    }

    pub fn instance(&self, method: &str, name: &str) -> Request {
        self.in_project(method, "instances").segment(name)
    }

    pub fn server(&self) -> Result<Server> {
        read(Request::get(&self.target.endpoint).path("1.0"))
    }

    /// LXD answers a stranger's first request too, and only says that it does not trust them.
    pub fn trusting_server(&self) -> Result<Server> {
        Some(self.server()?).filter(Server::trusts_us).ok_or_else(|| {
            Error::new(ErrorKind::Unauthorized, "LXD does not trust this certificate")
                .with_hint(TRUST_HINT)
        })
    }

    /// The devices that a new instance gets from its profiles, by name.
    pub fn profile_devices(&self) -> Result<BTreeMap<String, Device>> {
        let mut devices = BTreeMap::new();
        for name in self.profiles() {
            let profile = find::<Profile>(self.in_project("GET", "profiles").segment(name))?;
            let missing = || Error::invalid(format!("LXD has no profile {name:?}"));
            devices.extend(profile.ok_or_else(missing)?.devices.unwrap_or_default());
        }
        Ok(devices)
    }

    pub fn running_operations(&self) -> Result<Vec<Operation>> {
        let request = self.in_project("GET", "operations").query("recursion", 1);
        let by_status: Option<BTreeMap<String, Vec<Operation>>> = read(request)?;
        let operations = by_status.unwrap_or_default().into_values().flatten();
        Ok(operations.filter(|operation| operation.status_code < 200).collect())
    }

    /// Waits on an operation for as long as this call still may.
    pub fn outcome(&self, operation: &str) -> Result<Outcome> {
        let url = self.in_project("GET", "operations").segment(operation);
        let seconds = self.deadline.saturating_sub(host::now());
        let waited = (seconds > 0).then(|| url.clone().path("wait").query("timeout", seconds));
        // A newer LXD ends a wait with an error whether the operation failed or time ran out, and
        // only the operation itself says which.
        let found = match waited.map(find::<Operation>) {
            Some(Ok(found)) => found,
            _ => find(url)?,
        };
        let Some(Operation { status_code, err, metadata, .. }) = found else {
            return Ok(Outcome::Forgotten);
        };
        Ok(match status_code {
            ..200 => Outcome::Running(metadata.and_then(|it| it.download_progress)),
            200 => Outcome::Succeeded,
            _ if err.is_empty() => Outcome::Failed(Error::invalid("LXD's operation was cancelled")),
            _ => Outcome::Failed(classify(Error::invalid(err))),
        })
    }
}

pub fn call(request: Request) -> Result<Response> {
    request.call_with(|reply| refusal(reply).unwrap_or_else(|| reply.error()))
}

pub fn read<T: DeserializeOwned>(request: Request) -> Result<T> {
    let reply = call(request)?;
    // Some errors come after the headers of a 200.
    let envelope = reply.json::<Envelope<T>>().map_err(|error| refusal(&reply).unwrap_or(error))?;
    Ok(envelope.metadata)
}

/// `None` only if LXD itself says that there is no such thing: a proxy's 404 proves nothing.
pub fn find<T: DeserializeOwned>(request: Request) -> Result<Option<T>> {
    match read(request) {
        Err(error) if is_not_found(&error) => Ok(None),
        other => other.map(Some),
    }
}

pub fn is_not_found(error: &Error) -> bool {
    error.has_code(NOT_FOUND)
}

fn refusal(reply: &Response) -> Option<Error> {
    let Refusal { error, error_code } = reply.json().ok()?;
    let mut error =
        Error::new(ErrorKind::of_status(error_code), error).with_code(error_code.to_string());
    error.retry_after = reply.retry_after();
    Some(classify(error))
}

const TRUST_HINT: &str = "run `lxc config trust add` on the server, and give its token to \
                          `coven update-credential`; a restricted one must cover the model's project";

/// LXD gives most failures one status, so only their words tell them apart. The first match wins.
const CAUSES: &[(&str, ErrorKind, Option<&str>)] = &[
    ("not authorized", ErrorKind::Unauthorized, Some(TRUST_HINT)),
    ("reached maximum", ErrorKind::Quota, Some("raise the limit with `lxc project set`")),
    ("no space left", ErrorKind::NoCapacity, Some("make room in LXD's storage pool")),
    ("out of space", ErrorKind::NoCapacity, Some("make room in LXD's storage pool")),
    ("no suitable cluster member", ErrorKind::NoCapacity, Some("see `lxc cluster list`")),
    ("is evacuated", ErrorKind::NoCapacity, Some("see `lxc cluster list`")),
    ("image couldn't be found", ErrorKind::Invalid, Some(IMAGE_HINT)),
    ("failed getting remote image", ErrorKind::Transient, Some(IMAGE_HINT)),
    ("requested profile", ErrorKind::Invalid, Some("check the model's `lxd-profiles`")),
    ("not allowed", ErrorKind::Invalid, Some("see the restrictions in `lxc project show`")),
    ("doesn't allow", ErrorKind::Invalid, Some("see the restrictions in `lxc project show`")),
    ("is busy", ErrorKind::Transient, None),
    ("database is locked", ErrorKind::Transient, None),
];

const IMAGE_HINT: &str = "check the base and the model's `lxd-image-server`, or name an image that \
                          LXD already has with the constraint `image-id`";

fn classify(error: Error) -> Error {
    let words = error.message.to_lowercase();
    match CAUSES.iter().find(|(phrase, ..)| words.contains(phrase)) {
        Some(&(_, kind, Some(hint))) => error.with_kind(kind).with_hint(hint),
        Some(&(_, kind, None)) => error.with_kind(kind),
        None => error,
    }
}
