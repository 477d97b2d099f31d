use std::fmt::{Display, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Serialize;

use crate::{Error, Response, Result, host};

/// All but the unreserved characters of RFC 3986, which is the form that signing schemes agree on.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Escapes text for any one part of a URL or a form.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// An HTTP request, which the host checks, signs and sends.
///
/// ```
/// let api = coven_sdk::Request::get("https://cloud.test/api/");
/// let request = api.path("servers").segment("a/b").query("tag", "x&y");
/// assert_eq!(request.url, "https://cloud.test/api/servers/a%2Fb?tag=x%26y");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// Already escaped.
    pub url: String,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// Empty for none.
    pub body: Vec<u8>,
    /// Reported when the request is sent, so that the builder's calls chain.
    flaw: Option<Error>,
}

impl Request {
    /// A request with any method.
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            method: method.to_owned(),
            url: url.to_owned(),
            headers: Vec::new(),
            body: Vec::new(),
            flaw: None,
        }
    }

    /// A `GET` request.
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// A `POST` request.
    pub fn post(url: &str) -> Self {
        Self::new("POST", url)
    }

    /// A `PUT` request.
    pub fn put(url: &str) -> Self {
        Self::new("PUT", url)
    }

    /// A `PATCH` request.
    pub fn patch(url: &str) -> Self {
        Self::new("PATCH", url)
    }

    /// A `DELETE` request.
    pub fn delete(url: &str) -> Self {
        Self::new("DELETE", url)
    }

    /// Extends the path, after exactly one slash, with text that you wrote. `""` adds only the
    /// slash. For a name or an id, use [`segment`](Self::segment).
    pub fn path(mut self, literal: &str) -> Self {
        let (path, query) = self.url.split_at(self.url.find('?').unwrap_or(self.url.len()));
        self.url =
            [path.trim_end_matches('/'), "/", literal.trim_start_matches('/'), query].concat();
        self
    }

    /// Extends the path with one escaped segment. A request with an empty, `.` or `..` segment
    /// would name some other resource, and fails unsent.
    pub fn segment(mut self, name: impl Display) -> Self {
        let name = name.to_string();
        if matches!(name.as_str(), "" | "." | "..") {
            self.flaw = Some(Error::invalid(format!("{name:?} cannot be a name in a URL")));
        }
        self.path(&escape(&name))
    }

    /// Adds an escaped query parameter. A name may be repeated.
    pub fn query(mut self, name: &str, value: impl Display) -> Self {
        self.url.push(if self.url.contains('?') { '&' } else { '?' });
        push_pair(&mut self.url, name, &value.to_string());
        self
    }

    /// Adds a query parameter if there is a value.
    pub fn query_if(self, name: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.query(name, value),
            None => self,
        }
    }

    /// Sets a header, replacing any of the same name.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Sets the body and its type.
    pub fn bytes(mut self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self.header("content-type", content_type)
    }

    /// Sets a JSON body.
    pub fn json(self, body: &impl Serialize) -> Self {
        match serde_json::to_vec(body) {
            Ok(body) => self.bytes("application/json", body),
            Err(error) => Self {
                flaw: Some(Error::invalid(format!("cannot write a request: {error}"))),
                ..self
            },
        }
    }

    /// Sets a URL-encoded form as the body.
    pub fn form(
        self,
        fields: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let mut body = String::new();
        for (name, value) in fields {
            if !body.is_empty() {
                body.push('&');
            }
            push_pair(&mut body, name.as_ref(), value.as_ref());
        }
        self.bytes("application/x-www-form-urlencoded", body)
    }

    /// Sends the request. Any status is a response: an error means that there was none.
    pub fn send(mut self) -> Result<Response> {
        if let Some(flaw) = self.flaw.take() {
            return Err(flaw);
        }
        let asked = [&self.method, " ", self.url_path()].concat();
        host::send(self).map(|response| response.answering(asked))
    }

    /// Sends the request, and turns any status but 2xx into [`Response::error`].
    pub fn call(self) -> Result<Response> {
        self.call_with(Response::error)
    }

    /// The same, with your own reading of the cloud's errors.
    pub fn call_with(self, error: impl FnOnce(&Response) -> Error) -> Result<Response> {
        let reply = self.send()?;
        if reply.is_success() { Ok(reply) } else { Err(error(&reply)) }
    }

    /// The URL's path, still escaped.
    pub fn url_path(&self) -> &str {
        let url = self.url.split_once('?').map_or(self.url.as_str(), |(url, _)| url);
        let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
        after_scheme.find('/').map_or("/", |start| &after_scheme[start..])
    }

    /// The query's parameters, then a form body's, unescaped.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let query = self.url.split_once('?').map_or("", |(_, query)| query);
        let is_form = self
            .headers
            .iter()
            .any(|(_, value)| value.starts_with("application/x-www-form-urlencoded"));
        let form = if is_form { String::from_utf8_lossy(&self.body) } else { "".into() };
        let unescape = |text: &str| {
            percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
        };
        (query.split('&').chain(form.split('&')))
            .filter(|pair| !pair.is_empty())
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .map(|(name, value)| (unescape(name), unescape(value)))
            .collect()
    }
}

fn push_pair(out: &mut String, name: &str, value: &str) {
    // Writing to a string cannot fail.
    let _ = write!(
        out,
        "{}={}",
        utf8_percent_encode(name, RESERVED),
        utf8_percent_encode(value, RESERVED)
    );
}
