//! Requests and replies, as a plugin sees them and as they travel.

use std::{fmt, pin::Pin};

use bytes::Bytes;
use coven_model::{manifest::is_reserved_header, provider::CloudError, text};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use url::Url;

use super::Scrubber;

const MAX_URL: usize = 16 << 10;
const MAX_HEADERS: usize = 64;
const MAX_HEADER: usize = 16 << 10;

/// TRACE is left out because it echoes the signature, and CONNECT because it opens a tunnel.
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// As the plugin wrote it: not yet checked or signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// As the plugin gets it: with secrets removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// What a plugin asks of its cloud.
#[derive(Clone, Copy, Debug)]
pub enum Exchange<'a> {
    Send(&'a Request),
    /// Answered by a response whose body is the reply to the login.
    LoginReply,
}

pub type Reply<'a> = Pin<Box<dyn Future<Output = Result<Response, CloudError>> + Send + 'a>>;

/// Stands between a plugin and its cloud, to record, replay or spoil their exchanges.
///
/// It sees what the plugin sees, so never a signature or a login token.
pub trait Interceptor: Send + Sync {
    /// Nothing is sent unless `real` is awaited.
    fn intercept<'a>(&'a self, exchange: Exchange<'a>, real: Reply<'a>) -> Reply<'a>;
}

impl fmt::Display for Exchange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Send(request) => {
                write!(f, "{} {}", request.method, without_signatures(&request.url))
            }
            Self::LoginReply => f.write_str("the login"),
        }
    }
}

/// A cloud may hand a plugin a signed link, which is as good as a credential while it lasts.
fn without_signatures(url: &str) -> String {
    let hide = |part: &str| match part.split_once('=') {
        Some((name, value)) if is_signature(name) => {
            format!(
                "{name}={}{}",
                super::scrub::REDACTED,
                if value.ends_with('&') { "&" } else { "" }
            )
        }
        _ => part.to_owned(),
    };
    url.split_inclusive(['?', '&']).map(hide).collect()
}

fn is_signature(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with("sig") || name.ends_with("signature")
}

#[derive(Clone)]
pub struct Outgoing {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Outgoing {
    /// The error says what the plugin may not do.
    pub fn parse(request: &Request) -> Result<Self, String> {
        let short = |text| text::shorten(text, 80);
        let method = METHODS.contains(&request.method.as_str()).then(|| request.method.parse());
        let Some(Ok(method)) = method else {
            return Err(format!("use the method {:?}", short(&request.method)));
        };
        let Some(Ok(url)) = (request.url.len() <= MAX_URL).then(|| request.url.parse()) else {
            return Err(format!("ask for {:?}, which is not a valid URL", short(&request.url)));
        };
        if request.headers.len() > MAX_HEADERS {
            return Err(format!("send over {MAX_HEADERS} headers"));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            let allowed = !is_reserved_header(name) && name.len() + value.len() <= MAX_HEADER;
            match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                (Ok(name), Ok(value)) if allowed => headers.append(name, value),
                _ => return Err(format!("set the header {:?}", short(name))),
            };
        }
        Ok(Self { method, url, headers, body: Bytes::copy_from_slice(&request.body) })
    }

    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

pub struct Incoming {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Incoming {
    pub fn scrubbed(self, scrubber: &Scrubber) -> Response {
        // A session cookie is as good as the credential.
        let headers = self.headers.iter().filter(|(name, _)| *name != http::header::SET_COOKIE);
        let headers = headers.map(|(name, value)| {
            let value = scrubber.bytes(value.as_bytes().into());
            (name.to_string(), String::from_utf8_lossy(&value).into_owned())
        });
        Response {
            status: self.status.as_u16(),
            headers: headers.collect(),
            body: scrubber.bytes(self.body),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_signed_link_is_logged_without_its_signature() {
        let shown = super::without_signatures("https://h/p?sig=a%3D&v=1&X-Amz-Signature=b");
        assert_eq!(shown, "https://h/p?sig=[redacted]&v=1&X-Amz-Signature=[redacted]");
    }
}
