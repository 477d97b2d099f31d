//! What OpenStack's services have in common: envelopes, paging and errors.

use std::collections::BTreeMap;

use coven_sdk::serde_json::value::RawValue;
use coven_sdk::serde_json::{self, Value};
use coven_sdk::{Error, ErrorKind, Page, Request, Response, Result, paged};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub trait Call {
    /// The reply's member called `name`.
    fn read<T: DeserializeOwned>(self, name: &str) -> Result<T>;

    /// The member called `plural`, from every page.
    fn list<T: DeserializeOwned>(self, plural: &str) -> Result<Vec<T>>;

    /// The reply, or `None` if what the request names does not exist.
    fn unless_gone(self) -> Result<Option<Response>>;
}

impl Call for Request {
    fn read<T: DeserializeOwned>(self, name: &str) -> Result<T> {
        member(&success(self.send()?)?, name)
    }

    fn list<T: DeserializeOwned>(self, plural: &str) -> Result<Vec<T>> {
        paged(|marker| {
            let reply = self.clone().query_if("marker", marker).send()?;
            if marker.is_some() && matches!(reply.status, 400 | 404) {
                // What ended the last page has just been deleted.
                return Err(error(&reply).with_kind(ErrorKind::Transient));
            }
            let page = Envelope::of(&success(reply)?)?;
            Ok(Page { items: page.get(plural)?, next: page.next_marker(plural)? })
        })
    }

    fn unless_gone(self) -> Result<Option<Response>> {
        let reply = self.send()?;
        if reply.status == 404 { Ok(None) } else { success(reply).map(Some) }
    }
}

pub fn member<T: DeserializeOwned>(reply: &Response, name: &str) -> Result<T> {
    Envelope::of(reply)?.get(name)
}

/// A reply's outer object, whose members' names depend on the request.
struct Envelope(BTreeMap<String, Box<RawValue>>);

impl Envelope {
    fn of(reply: &Response) -> Result<Self> {
        reply.json().map(Self)
    }

    fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_str(self.0.get(name).map_or("null", |raw| raw.get())).map_err(|error| {
            Error::transient(format!("cannot read `{name}` in the cloud's reply: {error}"))
        })
    }

    /// Only the link's marker is used: behind a load balancer, its scheme and host are often wrong.
    fn next_marker(&self, plural: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Link {
            rel: String,
            href: String,
        }

        let links: Option<Vec<Link>> = self.get(&format!("{plural}_links"))?;
        let link = links.into_iter().flatten().find(|link| link.rel == "next");
        // Glance has a form of its own.
        let Some(url) = link.map(|link| link.href).or(self.get("next")?) else { return Ok(None) };
        match Request::get(&url).parameters().into_iter().find(|(name, _)| name == "marker") {
            Some((_, marker)) => Ok(Some(marker)),
            None => Err(Error::transient(format!("the link to more {plural} has no marker"))),
        }
    }
}

pub fn success(reply: Response) -> Result<Response> {
    if reply.is_success() { Ok(reply) } else { Err(error(&reply)) }
}

/// Nova, Neutron and Keystone each wrap a message in an object with one member. Glance does not.
pub fn error(reply: &Response) -> Error {
    let mut error = reply.error();
    let body: BTreeMap<String, Value> = reply.json().unwrap_or_default();
    if let Some((name, fault)) = body.iter().next()
        && let Some(message) = fault["message"].as_str()
    {
        let code = fault["type"].as_str().or(fault["title"].as_str()).unwrap_or(name);
        error = error.with_message(message.trim()).with_code(code);
    }
    let over_quota = error.has_code("OverQuota")
        || (reply.status == 403 && error.message.to_lowercase().contains("quota exceeded"))
        || (reply.status == 403 && error.message.starts_with("Maximum number of"))
        || (reply.status == 413 && error.has_code("overLimit") && error.retry_after.is_none());
    let out_of_addresses =
        ["IpAddressGenerationFailure", "ExternalIpAddressExhausted"].map(|c| error.has_code(c));
    match reply.status {
        _ if over_quota => error
            .with_kind(ErrorKind::Quota)
            .with_hint("free some of the project's quota, or ask the cloud's operator for more"),
        _ if out_of_addresses.contains(&true) => error.with_kind(ErrorKind::NoCapacity),
        // The credential works, so waiting for a new one would not help.
        403 => error
            .with_kind(ErrorKind::Invalid)
            .with_hint("the credential's user needs the `member` role in the project"),
        406 => error
            .with_kind(ErrorKind::Unsupported)
            .with_hint("coven needs OpenStack Rocky or later"),
        412 => error.with_kind(ErrorKind::Transient),
        413 if error.retry_after.is_some() => error.with_kind(ErrorKind::Transient),
        _ => error,
    }
}
