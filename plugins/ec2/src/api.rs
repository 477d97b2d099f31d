//! EC2's query protocol: forms in, XML out.

use std::fmt::Display;

use coven_sdk::xml::Element;
use coven_sdk::{Error, ErrorKind, Page, Request, Response, Result, paged};

#[derive(Clone)]
#[must_use = "an action does nothing until it is called"]
pub struct Action<'a> {
    endpoint: &'a str,
    fields: Vec<(String, String)>,
    filters: usize,
    tag_specifications: usize,
}

impl<'a> Action<'a> {
    pub fn new(endpoint: &'a str, name: &str) -> Self {
        let action = Self { endpoint, fields: Vec::new(), filters: 0, tag_specifications: 0 };
        action.set("Action", name).set("Version", "2016-11-15")
    }

    pub fn set(mut self, name: &str, value: impl Display) -> Self {
        self.fields.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn set_if(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |action, value| action.set(name, value))
    }

    pub fn list(self, name: &str, values: impl IntoIterator<Item: Display>) -> Self {
        (1..).zip(values).fold(self, |action, (n, value)| action.set(&format!("{name}.{n}"), value))
    }

    pub fn filter(mut self, name: &str, values: impl IntoIterator<Item: Display>) -> Self {
        self.filters += 1;
        let filter = format!("Filter.{}", self.filters);
        self.set(&format!("{filter}.Name"), name).list(&format!("{filter}.Value"), values)
    }

    /// Tags what the action creates, in the same step.
    pub fn tag(mut self, resource_type: &str, tags: &[(&str, &str)]) -> Self {
        self.tag_specifications += 1;
        let prefix = format!("TagSpecification.{}", self.tag_specifications);
        let action = self.set(&format!("{prefix}.ResourceType"), resource_type);
        (1..).zip(tags).fold(action, |action, (n, (key, value))| {
            let tag = format!("{prefix}.Tag.{n}");
            action.set(&format!("{tag}.Key"), key).set(&format!("{tag}.Value"), value)
        })
    }

    pub fn call(self) -> Result<Response> {
        Request::post(self.endpoint).path("").form(self.fields).call_with(error)
    }

    /// Reads each item of the list called `set`, on every page.
    pub fn items<T>(self, set: &str, read: impl Fn(Element) -> Result<T>) -> Result<Vec<T>> {
        paged(|token| {
            let reply = self.clone().set_if("NextToken", token).call()?;
            let document = reply.xml()?;
            let root = document.root_element();
            // A proxy's page must not pass for an empty listing.
            if !root.name().ends_with("Response") {
                return Err(Error::transient(format!("the cloud's reply has no `{set}`"))
                    .with_hint("check that the cloud's endpoint is the address of its EC2 API"));
            }
            let items = root.all(&format!("{set}/item")).map(&read).collect::<Result<_>>()?;
            Ok(Page { items, next: root.text_at("nextToken").map(str::to_owned) })
        })
    }
}

/// The text at `path`, which must be there.
pub fn text(node: Element, path: &str) -> Result<String> {
    node.require(path).map(str::to_owned)
}

pub fn number<T: std::str::FromStr>(node: Element, path: &str) -> Option<T> {
    node.text_at(path)?.parse().ok()
}

pub fn lacks_permission(error: &Error) -> bool {
    error.has_code("UnauthorizedOperation") || error.has_code("AccessDenied")
}

/// The code decides, not the status: a full zone is a 500, and throttling a 503.
fn error(reply: &Response) -> Error {
    let error = reply.error();
    let Ok(document) = reply.xml() else { return error };
    let fault = document.root_element().descendants().find(|node| node.name() == "Error");
    let Some((fault, code)) = fault.and_then(|fault| Some((fault, fault.text_at("Code")?))) else {
        return error;
    };
    let error = error.with_code(code).with_message(fault.text_at("Message").unwrap_or(code));
    match code {
        "AuthFailure"
        | "InvalidClientTokenId"
        | "SignatureDoesNotMatch"
        | "RequestExpired"
        | "ExpiredToken" => error
            .with_kind(ErrorKind::Unauthorized)
            .with_hint("check the controller's clock, then run `coven update-credential`"),
        "Blocked" | "OptInRequired" | "PendingVerification" => {
            error.with_kind(ErrorKind::Unauthorized)
        }
        // The credential works, so waiting for a new one would not help.
        _ if lacks_permission(&error) => error
            .with_kind(ErrorKind::Invalid)
            .with_hint("allow the action in the IAM policy of the credential's user"),
        "RequestLimitExceeded"
        | "Throttling"
        | "DependencyViolation"
        | "IncorrectState"
        | "IncorrectInstanceState"
        | "ConcurrentTagAccess" => error.with_kind(ErrorKind::Transient),
        // Listings lag: each of these says that one was out of date.
        "IdempotentParameterMismatch"
        | "InvalidGroup.Duplicate"
        | "InvalidGroup.NotFound"
        | "InvalidInstanceID.NotFound"
        | "InvalidPermission.Duplicate"
        | "InvalidPermission.NotFound" => error.with_kind(ErrorKind::Transient),
        "Unsupported" if error.message.contains("Availability Zone") => {
            error.with_kind(ErrorKind::NoCapacity)
        }
        _ if code.starts_with("Insufficient") => error.with_kind(ErrorKind::NoCapacity),
        _ if code.ends_with("LimitExceeded") => error
            .with_kind(ErrorKind::Quota)
            .with_hint("free some of the account's quota, or ask for more in Service Quotas"),
        _ => error,
    }
}
