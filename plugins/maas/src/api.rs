//! MAAS's URLs, errors and event log.

use std::collections::BTreeMap;
use std::fmt;

use coven_sdk::{ErrorKind, Request, Response, Result};
use serde::Deserialize;

use crate::Maas;

#[derive(Deserialize)]
struct Events {
    events: Vec<Event>,
}

#[derive(Deserialize)]
pub struct Event {
    created: String,
    level: String,
    #[serde(rename = "type")]
    kind: String,
    pub description: String,
}

impl Event {
    pub fn is_allocation(&self) -> bool {
        self.kind == "User acquiring node"
    }

    pub fn is_failure(&self) -> bool {
        self.kind == "Marking node failed"
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { created, level, kind, description } = self;
        let colon = if description.is_empty() { "" } else { ": " };
        write!(f, "{created} {level} {kind}{colon}{description}")
    }
}

impl Maas {
    /// People give the server's URL, its `/MAAS`, or the API's own.
    fn request(&self, method: &str) -> Request {
        let given = self.target.endpoint.trim_end_matches('/');
        let request = Request::new(method, given.strip_suffix("/api/2.0").unwrap_or(given));
        request.clone().path(if request.url_path() == "/" { "MAAS/api/2.0" } else { "api/2.0" })
    }

    pub fn get(&self, path: &str) -> Request {
        self.request("GET").path(path)
    }

    /// An operation on one machine, or on them all.
    pub fn post(&self, id: Option<&str>, op: &str) -> Request {
        let machines = self.request("POST").path("machines");
        id.into_iter().fold(machines, Request::segment).path("").query("op", op)
    }

    pub fn release(&self, id: &str) -> Result<()> {
        match call(self.post(Some(id), "release").form([("comment", "released by coven")])) {
            Err(error) if !error.has_code("404") => Err(error),
            _ => Ok(()),
        }
    }

    /// A machine's events, newest first, back to its allocation. Older ones are another tenant's.
    pub fn tenancy(&self, id: &str, limit: u16) -> Result<Vec<Event>> {
        let request = self.get("events/").query("op", "query").query("id", id);
        let request = request.query("level", "DEBUG").query("limit", limit);
        let Events { mut events } = call(request)?.json()?;
        if let Some(allocation) = events.iter().position(Event::is_allocation) {
            events.truncate(allocation + 1);
        }
        Ok(events)
    }

    /// Empty if the installer never ran.
    pub fn installer_log(&self, id: &str) -> Result<String> {
        let request = self.get("nodes").segment(id).path("results/current-installation/");
        match call(request.query("op", "download")) {
            Err(error) if error.has_code("404") => Ok(String::new()),
            reply => Ok(reply?.text().into_owned()),
        }
    }
}

/// An error's code is its HTTP status: MAAS has no other.
pub fn call(request: Request) -> Result<Response> {
    let reply = request.send()?;
    if reply.is_success() {
        return Ok(reply);
    }
    let error = reply.error().with_code(reply.status.to_string());
    let error = match words(&reply) {
        Some(words) => error.with_message(words),
        None => error,
    };
    Err(match reply.status {
        401 => error.with_hint(
            "check the API key, and that the controller's clock is within 5 minutes of MAAS's",
        ),
        // The key is good, so no other work need pause.
        403 => error
            .with_kind(ErrorKind::Invalid)
            .with_hint("check that the key's user may do this, and that the machine is not locked"),
        404 => error.with_hint("check that the cloud's endpoint is like http://HOST:5240/MAAS"),
        _ => error,
    })
}

/// What MAAS itself said, as opposed to a proxy's page or a bare status.
fn words(reply: &Response) -> Option<String> {
    if let Ok(fields) = reply.json::<BTreeMap<String, Vec<String>>>() {
        let each = fields.iter().map(|(field, errors)| format!("{field}: {}", errors.join(" ")));
        return each.reduce(|all, next| format!("{all}; {next}"));
    }
    let text = reply.text();
    Some(text.trim()).filter(|text| text.contains(' ') && !text.starts_with('<')).map(Into::into)
}
