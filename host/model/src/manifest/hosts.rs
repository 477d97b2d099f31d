//! The places, besides its cloud, that a plugin may reach.

use std::{fmt, str::FromStr};

use url::Url;

use crate::{Refusal, wire::as_text};

/// An origin such as `https://images.example.com`, or all below a domain: `*.example.com`.
/// The scheme is `https` unless it is given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPattern {
    origin: Url,
    below: bool,
}

impl HostPattern {
    pub fn matches(&self, url: &Url) -> bool {
        let (Some(own), Some(host)) = (self.origin.host_str(), url.host_str()) else {
            return false;
        };
        let same_host = match self.below {
            true => host.strip_suffix(own).is_some_and(|rest| rest.ends_with('.')),
            false => host == own,
        };
        same_host && url.scheme() == self.origin.scheme() && url.port() == self.origin.port()
    }
}

impl FromStr for HostPattern {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let (scheme, host) = text.split_once("://").unwrap_or(("https", text));
        let (below, host) = host.strip_prefix("*.").map_or((false, host), |rest| (true, rest));
        let bare = !host.trim_end_matches('/').contains(['*', '/', '\\', '@', '?', '#']);
        let origin = Url::parse(&format!("{scheme}://{host}")).ok().filter(|url| {
            let narrow = url.domain().is_some_and(|name| name.trim_matches('.').contains('.'));
            bare && matches!(scheme, "http" | "https") && (narrow || !below)
        });
        origin.map(|origin| Self { origin, below }).ok_or_else(|| {
            Refusal::invalid(format!("{text:?} is not a host pattern"))
                .hint("write it like images.example.com, *.example.com or http://mirror:8080")
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let star = if self.below { "*." } else { "" };
        write!(f, "{}://{star}{}", self.origin.scheme(), self.origin.authority())
    }
}

as_text!(HostPattern, "*.images.example.com");
