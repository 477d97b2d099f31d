//! Requests of coven's own to hosts that are no cloud's, under the same guards as a plugin's.

use std::{collections::HashMap, net::SocketAddr};

use coven_model::Refusal;
use http::{StatusCode, header};
use parking_lot::Mutex;
use reqwest::{Client, Response};
use rustls::ClientConfig;
use url::{Origin, Url};

use super::{AddressGuard, addresses::Barred, tls, transport::builder};

const MAX_REDIRECTS: usize = 5;

pub struct Web {
    tls: ClientConfig,
    guard: AddressGuard,
    clients: Mutex<HashMap<Origin, Client>>,
}

impl Web {
    /// Trusts the system's authorities and those given in PEM, and never reaches `own_api`.
    pub fn new(authorities: Option<&str>, own_api: Vec<SocketAddr>) -> Result<Self, Refusal> {
        let tls = tls::trusting(authorities)?;
        Ok(Self { tls, guard: AddressGuard::new(own_api), clients: Mutex::default() })
    }

    /// Posts the JSON, or else gets the URL, and follows redirects. The body is still to be read.
    pub async fn send(&self, url: &Url, json: Option<&str>) -> Result<Response, Refusal> {
        let mut url = url.clone();
        self.permit(None, &url)?;
        for _ in 0..=MAX_REDIRECTS {
            let client = self.client(&url)?;
            let request = match json {
                None => client.get(url.clone()),
                Some(json) => (client.post(url.clone()).body(json.to_owned()))
                    .header(header::CONTENT_TYPE, "application/json"),
            };
            let reply = request.send().await.map_err(|error| Self::failure(&url, &error))?;
            let Some(next) = redirect(&url, &reply) else { return Ok(reply) };
            self.permit(Some(&url), &next)?;
            url = next;
        }
        let place = url.origin().ascii_serialization();
        Err(Refusal::unavailable(format!("{place} redirects more than {MAX_REDIRECTS} times")))
    }

    /// The addresses behind a name are checked as they are resolved.
    fn permit(&self, from: Option<&Url>, to: &Url) -> Result<(), Refusal> {
        match (from.map(Url::scheme), to.scheme()) {
            (Some("https"), "http") => Err(barred(to, "a redirect may not leave https")),
            (_, "http" | "https") => self.guard.check_url(to).map_err(|why| barred(to, why)),
            _ => Err(barred(to, "it is not an http or https URL")),
        }
    }

    fn client(&self, url: &Url) -> Result<Client, Refusal> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&url.origin()) {
            return Ok(client.clone());
        }
        let built = builder(self.tls.clone(), &self.guard, url).build();
        let client = built.map_err(|error| Self::failure(url, &error))?;
        clients.insert(url.origin(), client.clone());
        Ok(client)
    }

    /// Names only the origin, since the rest of a URL may hold a password or a signature.
    pub fn failure(url: &Url, error: &reqwest::Error) -> Refusal {
        let (place, cause) =
            (url.origin().ascii_serialization(), coven_model::text::root_cause(error));
        if cause.is::<Barred>() {
            return barred(url, cause);
        }
        let reason = if error.is_timeout() { "timed out".into() } else { cause.to_string() };
        let step = if error.is_connect() { "cannot connect to" } else { "no whole reply from" };
        let refusal = Refusal::unavailable(format!("{step} {place}: {reason}"));
        match cause.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(_)) => refusal.hint(
                "if the site has an authority of its own, add it to the model's ca-certificates, \
                 or to the system's",
            ),
            _ => refusal,
        }
    }
}

fn barred(url: &Url, why: impl std::fmt::Display) -> Refusal {
    let (scheme, host) = (url.scheme(), url.host_str().unwrap_or_default());
    Refusal::forbidden(format!("coven does not connect to {scheme}://{host}: {why}"))
}

fn redirect(from: &Url, reply: &Response) -> Option<Url> {
    let moved = reply.status().is_redirection() && reply.status() != StatusCode::NOT_MODIFIED;
    let location = reply.headers().get(header::LOCATION).filter(|_| moved)?;
    from.join(location.to_str().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_url_and_no_redirect_leads_to_a_barred_place() {
        let web = Web::new(None, vec!["127.0.0.1:17070".parse().unwrap()]).unwrap();
        let decide = |from: &str, to: &str| {
            web.permit(from.parse().ok().as_ref(), &to.parse().unwrap()).map_err(|why| why.message)
        };
        assert_eq!(decide("https://store.example", "https://cdn.example/x"), Ok(()));
        assert_eq!(decide("", "http://10.0.0.7:8080"), Ok(()));
        for (from, to, why) in [
            ("", "http://169.254.169.254/latest", "link-local"),
            ("http://store.example", "http://0xa9fea9fe", "link-local"),
            ("", "https://[fd00:ec2::254]", "metadata"),
            ("", "https://127.0.0.1:17070", "own API"),
            ("", "file:///etc/passwd", "not an http"),
            ("https://store.example", "http://cdn.example", "leave https"),
        ] {
            assert!(decide(from, to).unwrap_err().contains(why), "{to}");
        }
    }
}
