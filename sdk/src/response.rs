use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use serde::Deserialize;

use crate::{Error, ErrorKind, Result, host, xml};

/// The most of a reply's body that [`Response::error`] quotes. A proxy's error page can be long.
const QUOTE_LIMIT: usize = 4096;

/// The cloud's reply to a [`Request`](crate::Request).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// Empty for none.
    pub body: Vec<u8>,
    /// The request's method and path, for errors.
    asked: String,
}

impl Response {
    /// A reply with no headers.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), asked: String::new() }
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn answering(self, asked: String) -> Self {
        Self { asked, ..self }
    }

    /// The first header with this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The reply if its status is 2xx, or else [`error`](Self::error).
    pub fn success(self) -> Result<Self> {
        if self.is_success() { Ok(self) } else { Err(self.error()) }
    }

    /// The reply as an error: its kind is [`ErrorKind::of_status`], its message quotes the body,
    /// and it honours `Retry-After`. Refine it with what you know of the cloud's errors.
    ///
    /// ```
    /// use coven_sdk::{ErrorKind, Response};
    ///
    /// let error = Response::new(429, "Slow down").with_header("Retry-After", "3").error();
    /// assert_eq!(error.kind, ErrorKind::Transient);
    /// assert_eq!(error.retry_after, Some(std::time::Duration::from_secs(3)));
    /// ```
    pub fn error(&self) -> Error {
        let text = self.text();
        let text = text.trim();
        let quote = &text[..text.floor_char_boundary(QUOTE_LIMIT)];
        let colon = if quote.is_empty() { "" } else { ": " };
        let message = format!("HTTP {} from {}{colon}{quote}", self.status, self.asked);
        Error {
            retry_after: self.retry_after(),
            ..Error::new(ErrorKind::of_status(self.status), message)
        }
    }

    /// The `Retry-After` header, whether it gives seconds or a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let value = self.header("retry-after")?.trim();
        let seconds =
            value.parse().ok().or_else(|| Some(http_date(value)?.saturating_sub(host::now())))?;
        Some(Duration::from_secs(seconds))
    }

    /// The body as text, with anything that is not UTF-8 replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body as JSON. `T` may borrow from it, which is quickest for a long listing.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(self.utf8()?).map_err(|error| self.unreadable(&error))
    }

    /// The body as XML. [`xml::Element`] finds things in it.
    pub fn xml(&self) -> Result<xml::Document<'_>> {
        let parsed = roxmltree::Document::parse(self.utf8()?);
        parsed.map(xml::Document).map_err(|error| self.unreadable(&error))
    }

    fn utf8(&self) -> Result<&str> {
        let text = str::from_utf8(&self.body).map_err(|error| self.unreadable(&error))?;
        Ok(text.trim_start_matches('\u{feff}'))
    }

    /// Transient, because the request may well have taken effect.
    fn unreadable(&self, why: &dyn Display) -> Error {
        Error::transient(format!("cannot read the reply to {}: {why}", self.asked))
            .with_hint("check that the cloud's endpoint is the address of its API")
    }
}

/// Seconds since 1970 of a date like `Sun, 06 Nov 1994 08:49:37 GMT`.
fn http_date(text: &str) -> Option<u64> {
    const MONTHS: [&str; 12] =
        ["Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec", "Jan", "Feb"];
    let [_, day, month, year, hour, minute, second, "GMT"] =
        text.split([' ', ':']).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let number = |text: &str| text.parse::<u16>().ok().map(u64::from);
    // Years counted from March end with their leap day.
    let month = MONTHS.iter().position(|name| *name == month)? as u64;
    let year = number(year)?.checked_sub(month / 10)?;
    let days =
        year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + number(day)?;
    Some(
        days.checked_sub(719_469)? * 86_400
            + number(hour)? * 3600
            + number(minute)? * 60
            + number(second)?,
    )
}
