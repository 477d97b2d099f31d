//! Runs a plugin natively against scripted HTTP.
//!
//! ```
//! use coven_sdk::testing::Script;
//! use coven_sdk::{ErrorKind, Request, json};
//!
//! let cloud = Script::start();
//! cloud.expect("POST /servers?zone=north").text(503, "try later");
//!
//! let request = Request::post("https://cloud.test/servers").query("zone", "north");
//! let error = request.json(&json!({"name": "a"})).call().unwrap_err();
//! assert_eq!(error.kind, ErrorKind::Transient);
//! assert_eq!(cloud.sent_json(0)["name"], "a");
//! ```
#![expect(clippy::panic, reason = "a panic is how a test fails")]

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use crate::host::{self, Host, Installed, Level};
use crate::{Error, ErrorKind, Request, Response, Result, Spec, Target};

/// A target whose endpoint is `https://cloud.test`.
pub fn target() -> Target {
    Target {
        controller_uuid: "c0c0c0c0-0000-4000-8000-000000000001".to_owned(),
        model_uuid: "d0d0d0d0-0000-4000-8000-000000000002".to_owned(),
        endpoint: "https://cloud.test".to_owned(),
        ..Target::default()
    }
}

/// A machine on Ubuntu 24.04 with no constraints.
pub fn spec() -> Spec {
    Spec {
        key: "0123456789abcdef".to_owned(),
        hostname: "coven-0-0123456789abcdef".to_owned(),
        base: "ubuntu@24.04".to_owned(),
        user_data: b"#cloud-config\n".to_vec(),
        ..Spec::default()
    }
}

/// This thread's host for as long as it lives. It expects requests in order, and panics at any
/// other request, or when dropped with some still expected.
pub struct Script {
    stage: Rc<RefCell<Stage>>,
    _installed: Installed,
}

#[derive(Default)]
struct Stage {
    expected: VecDeque<(String, Result<Response>)>,
    sent: Vec<Request>,
    logged: Vec<(Level, String)>,
    now: u64,
    cache: HashMap<String, (Vec<u8>, u64)>,
    secrets: HashMap<String, String>,
    login_reply: Option<Vec<u8>>,
}

impl Script {
    /// Expects nothing yet. Its clock stands at the start of 2026.
    #[must_use = "the script ends when it is dropped"]
    pub fn start() -> Self {
        let stage = Rc::new(RefCell::new(Stage { now: 1_767_225_600, ..Stage::default() }));
        Self { _installed: host::install(stage.clone()), stage }
    }

    /// Expects a request like `GET /servers?tag=a`, after those already expected.
    ///
    /// The method and the path must match. Each parameter named must be in the query or the form
    /// body, which may have others. To check the host too, give a whole URL.
    pub fn expect(&self, request: &str) -> Expected<'_> {
        Expected { script: self, request: request.to_owned() }
    }

    /// Sets what [`host::login_reply`] returns.
    pub fn login_reply(&self, body: Value) {
        self.stage.borrow_mut().login_reply = Some(body.to_string().into_bytes());
    }

    /// Lets [`host::reveal_secret`] read an attribute.
    pub fn grant_secret(&self, attribute: &str, value: &str) {
        self.stage.borrow_mut().secrets.insert(attribute.to_owned(), value.to_owned());
    }

    /// Moves the clock on, which also ages the cache.
    pub fn advance(&self, by: Duration) {
        self.stage.borrow_mut().now += by.as_secs();
    }

    /// Every request so far.
    pub fn sent(&self) -> Vec<Request> {
        self.stage.borrow().sent.clone()
    }

    /// The JSON body of a request, counting from 0.
    #[track_caller]
    pub fn sent_json(&self, index: usize) -> Value {
        match serde_json::from_slice(&self.sent()[index].body) {
            Ok(body) => body,
            Err(error) => panic!("the body of request {index} is not JSON: {error}"),
        }
    }

    /// Every line that the plugin has logged.
    pub fn logged(&self) -> Vec<(Level, String)> {
        self.stage.borrow().logged.clone()
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        if let Some((request, _)) = self.stage.borrow().expected.front() {
            assert!(std::thread::panicking(), "the plugin never sent `{request}`");
        }
    }
}

/// A request that is yet to be given its reply.
#[must_use = "say how to answer the request"]
pub struct Expected<'a> {
    script: &'a Script,
    request: String,
}

impl Expected<'_> {
    /// Answers with JSON.
    pub fn json(self, status: u16, body: Value) {
        self.reply(
            Response::new(status, body.to_string()).with_header("content-type", "application/json"),
        );
    }

    /// Answers with any text, such as XML.
    pub fn text(self, status: u16, body: &str) {
        self.reply(Response::new(status, body));
    }

    /// Answers with a whole response.
    pub fn reply(self, response: Response) {
        self.script.stage.borrow_mut().expected.push_back((self.request, Ok(response)));
    }

    /// Gives no answer, as when the connection drops.
    pub fn no_reply(self) {
        let error = Error::new(ErrorKind::Unreachable, "the connection closed before the reply");
        self.script.stage.borrow_mut().expected.push_back((self.request, Err(error)));
    }
}

fn fits(request: &Request, pattern: &str) -> bool {
    let (method, url) = pattern.split_once(' ').unwrap_or((pattern, "/"));
    let wanted = Request::new(method, url);
    let same_place = if url.starts_with('/') {
        request.url_path() == wanted.url_path()
    } else {
        request.url.split('?').next() == url.split('?').next()
    };
    let parameters = request.parameters();
    request.method == method
        && same_place
        && wanted.parameters().iter().all(|pair| parameters.contains(pair))
}

impl Host for RefCell<Stage> {
    fn send(&self, request: Request) -> Result<Response> {
        let mut stage = self.borrow_mut();
        let sent = format!(
            "{} {} {}",
            request.method,
            request.url,
            String::from_utf8_lossy(&request.body)
        );
        let Some((pattern, reply)) = stage.expected.pop_front() else {
            panic!("expected no more requests, but the plugin sent {sent}");
        };
        assert!(fits(&request, &pattern), "expected `{pattern}`, but the plugin sent {sent}");
        stage.sent.push(request);
        reply
    }

    fn now(&self) -> u64 {
        self.borrow().now
    }

    fn login_reply(&self) -> Result<Vec<u8>> {
        self.borrow()
            .login_reply
            .clone()
            .ok_or_else(|| Error::unsupported("the script has no login reply"))
    }

    fn log(&self, level: Level, message: &str) {
        self.borrow_mut().logged.push((level, message.to_owned()));
    }

    fn recall(&self, key: &str) -> Option<Vec<u8>> {
        let stage = self.borrow();
        stage.cache.get(key).filter(|(_, until)| stage.now < *until).map(|(value, _)| value.clone())
    }

    fn remember(&self, key: &str, value: &[u8], ttl: Duration) {
        let until = self.now().saturating_add(ttl.as_secs());
        self.borrow_mut().cache.insert(key.to_owned(), (value.to_vec(), until));
    }

    fn reveal_secret(&self, attribute: &str) -> Result<String> {
        let secret = self.borrow().secrets.get(attribute).cloned();
        secret.ok_or_else(|| {
            Error::new(ErrorKind::Denied, format!("the script has not granted `{attribute}`"))
        })
    }
}
