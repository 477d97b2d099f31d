//! Decides where a request may go, and whether it is signed.

use coven_model::{
    manifest::HostPattern,
    provider::{CloudError, ErrorKind},
};
use url::{Origin, Url};

use super::{AddressGuard, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// To the cloud, over its unix socket.
    Socket,
    /// To the cloud, over the network.
    Cloud,
    /// To one of the manifest's extra hosts, with no signature or client certificate.
    Extra,
}

/// Proof that a request passed the policy. The transport sends nothing without one.
#[derive(Clone, Copy, Debug)]
pub struct Permitted(Route);

impl Permitted {
    pub fn route(self) -> Route {
        self.0
    }
}

pub struct Policy {
    /// As in `plugin "acme"`.
    who: String,
    socket: Option<Origin>,
    cloud: Vec<Origin>,
    extra: Vec<HostPattern>,
    guard: AddressGuard,
}

impl Policy {
    pub fn new(who: String, site: &Site, guard: AddressGuard) -> Self {
        let urls = [&site.api].into_iter().chain(&site.identity).chain(&site.storage);
        Self {
            who,
            socket: (!site.sockets.is_empty()).then(|| site.api.origin()),
            cloud: urls.map(Url::origin).collect(),
            extra: site.extra_hosts.clone(),
            guard,
        }
    }

    /// `named` are the origins in the cloud's login reply.
    pub fn route(&self, url: &Url, named: &[Origin]) -> Option<Route> {
        let origin = url.origin();
        if !matches!(url.scheme(), "http" | "https") {
            None
        } else if self.socket.as_ref() == Some(&origin) {
            Some(Route::Socket)
        } else if self.cloud.contains(&origin) {
            Some(Route::Cloud)
        } else if self.extra.iter().any(|pattern| pattern.matches(url)) {
            Some(Route::Extra)
        } else {
            named.contains(&origin).then_some(Route::Cloud)
        }
    }

    /// The addresses behind a name are checked as they are resolved, by the transport.
    pub fn permit(&self, url: &Url, named: &[Origin]) -> Result<Permitted, CloudError> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err(self.denial("put a user name or password in a URL"));
        }
        let place = || format!("{}://{}", url.scheme(), url.authority());
        let route = self.route(url, named).ok_or_else(|| CloudError {
            hint: Some("a plugin reaches only its cloud and the hosts in its manifest".into()),
            ..self.denial(format!("reach {}", place()))
        })?;
        match self.guard.check_url(url) {
            Ok(()) => Ok(Permitted(route)),
            Err(barred) => Err(self.denial(format!("reach {}: {barred}", place()))),
        }
    }

    /// An extra host must not be able to have the host sign a request of its choosing.
    pub fn permit_redirect(&self, from: Permitted, to: Permitted) -> Result<Permitted, CloudError> {
        match from.0 == Route::Extra && to.0 != Route::Extra {
            true => Err(self.denial("reach its cloud by way of an extra host")),
            false => Ok(to),
        }
    }

    pub fn denial(&self, deed: impl std::fmt::Display) -> CloudError {
        CloudError::new(ErrorKind::Denied, format!("{} may not {deed}", self.who))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(url: &str) -> Result<Route, String> {
        let origin = |url: &str| Url::parse(url).unwrap().origin();
        let policy = Policy {
            who: "it".into(),
            socket: None,
            cloud: vec![origin("https://cloud.example"), origin("http://169.254.169.254")],
            extra: vec!["*.images.example".parse().unwrap(), "http://[::1]:17070".parse().unwrap()],
            guard: AddressGuard::new(vec!["[::1]:17070".parse().unwrap()]),
        };
        let named = [origin("https://compute.example:8774"), origin("http://[fe80::1]")];
        policy.permit(&url.parse().unwrap(), &named).map(Permitted::route).map_err(|e| e.message)
    }

    #[test]
    fn only_listed_origins_are_reached() {
        assert_eq!(decide("https://CLOUD.example:443/any"), Ok(Route::Cloud));
        assert_eq!(decide("https://compute.example:8774/v2"), Ok(Route::Cloud));
        assert_eq!(decide("https://a.images.example/"), Ok(Route::Extra));
        for url in [
            "http://cloud.example",
            "https://cloud.example:8443",
            "https://cloud.example.evil.example",
            "https://cloud.example@evil.example",
            "https://user@cloud.example",
            "https://evil.example\\@cloud.example",
            "blob:https://cloud.example/x",
            "file:///etc/passwd",
            "unix:///run/x.sock",
        ] {
            assert!(decide(url).unwrap_err().starts_with("it may not "), "{url}");
        }
    }

    #[test]
    fn a_barred_address_stays_barred_whoever_lists_it_and_however_it_is_spelled() {
        for url in ["http://169.254.169.254", "http://0xa9fea9fe", "http://[fe80::1]"] {
            assert!(decide(url).unwrap_err().contains("link-local"), "{url}");
        }
        assert!(decide("http://[::1]:17070").unwrap_err().contains("own API"));
    }
}
