//! What the host offers besides HTTP: a log, the time, a cache and the login reply.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(target_arch = "wasm32")]
use crate::wasm::with_host;
use crate::{Error, ErrorKind, Request, Response, Result};
#[cfg(not(target_arch = "wasm32"))]
use native::with_host;
#[cfg(not(target_arch = "wasm32"))]
pub use native::{Installed, install};

/// How much a line in `coven debug-log` matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Level {
    Debug,
    Info,
    Warn,
}

/// All that lies outside a plugin. In a component this is the sandbox. Natively it is whatever was
/// [`install`]ed, such as a [`Script`](crate::testing::Script).
///
/// `send` stands behind [`Request::send`], and each other method behind this module's function of
/// the same name.
#[allow(missing_docs)]
pub trait Host {
    fn send(&self, request: Request) -> Result<Response>;

    fn now(&self) -> u64;

    fn login_reply(&self) -> Result<Vec<u8>> {
        Err(Error::unsupported("this credential has no login request"))
    }

    fn log(&self, _level: Level, _message: &str) {}

    fn recall(&self, _key: &str) -> Option<Vec<u8>> {
        None
    }

    fn remember(&self, _key: &str, _value: &[u8], _ttl: Duration) {}

    fn reveal_secret(&self, attribute: &str) -> Result<String> {
        Err(Error::new(ErrorKind::Denied, format!("the plugin may not read `{attribute}`")))
    }
}

pub(crate) fn send(request: Request) -> Result<Response> {
    with_host(|host| host.send(request))
}

/// The time, in seconds since 1970. `std::time` has no clock in a component.
pub fn now() -> u64 {
    with_host(|host| host.now())
}

/// The reply to the manifest's login request, less its token: a service catalog, say.
pub fn login_reply() -> Result<Response> {
    let body = with_host(|host| host.login_reply())?;
    Ok(Response::new(200, body).answering("the login request".to_owned()))
}

/// Writes a line to `coven debug-log`. The host logs each HTTP request by itself.
pub fn log(level: Level, message: &str) {
    with_host(|host| host.log(level, message));
}

/// Reads from a small store private to this plugin, cloud and credential. It may forget at any
/// time.
pub fn recall(key: &str) -> Option<Vec<u8>> {
    with_host(|host| host.recall(key))
}

/// Writes to that store.
pub fn remember(key: &str, value: &[u8], ttl: Duration) {
    with_host(|host| host.remember(key, value, ttl));
}

/// A secret attribute of the credential, for a signing scheme that the host lacks.
/// Denied unless the operator granted it.
pub fn reveal_secret(attribute: &str) -> Result<String> {
    with_host(|host| host.reveal_secret(attribute))
}

/// Fetches something slow that seldom changes, such as a list of instance types, about once per
/// `ttl`.
///
/// Models and regions share the cache, so put in `key` all that the value depends on.
///
/// ```
/// use std::time::Duration;
/// use coven_sdk::{Request, cached, json, testing::Script};
///
/// let cloud = Script::start();
/// cloud.expect("GET /types").json(200, json!(["small"]));
/// for _ in 0..2 {
///     let types: Vec<String> = cached("types north", Duration::from_secs(600), || {
///         Request::get("https://north.cloud.test/types").call()?.json()
///     })?;
///     assert_eq!(types, ["small"]);
/// }
/// # Ok::<(), coven_sdk::Error>(())
/// ```
pub fn cached<T: Serialize + DeserializeOwned>(
    key: &str,
    ttl: Duration,
    fetch: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if let Some(value) = recall(key).and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        return Ok(value);
    }
    let value = fetch()?;
    if let Ok(bytes) = serde_json::to_vec(&value) {
        remember(key, &bytes, ttl);
    }
    Ok(value)
}

#[cfg(not(target_arch = "wasm32"))]
mod native {
    use std::cell::RefCell;
    use std::rc::Rc;

    use super::Host;

    thread_local! {
        static CURRENT: RefCell<Option<Rc<dyn Host>>> = const { RefCell::new(None) };
    }

    /// Puts the previous host back when dropped.
    #[must_use = "the host is removed when this is dropped"]
    pub struct Installed(Option<Rc<dyn Host>>);

    /// Makes `host` answer this thread's calls, to run a plugin natively.
    pub fn install(host: Rc<dyn Host>) -> Installed {
        Installed(CURRENT.replace(Some(host)))
    }

    impl Drop for Installed {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }

    #[expect(clippy::expect_used, reason = "only a test or a benchmark runs natively")]
    pub(super) fn with_host<T>(call: impl FnOnce(&dyn Host) -> T) -> T {
        let host = CURRENT.with_borrow(Clone::clone);
        call(&*host.expect("no host on this thread: begin with `let cloud = Script::start();`"))
    }
}
