//! The proxies that a model's charms and machines use. coven's own traffic uses none of them.

use serde::{Deserialize, Serialize};

use crate::{Digest, Refusal};

/// A proxy for each scheme. An empty text is unset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProxySet {
    pub http: String,
    pub https: String,
    pub ftp: String,
    /// The hosts to reach directly, with commas between them.
    pub bypass: String,
}

impl ProxySet {
    pub fn schemes(&self) -> [(&'static str, &str); 3] {
        [("http", self.http.as_str()), ("https", self.https.as_str()), ("ftp", self.ftp.as_str())]
    }

    pub fn has_proxy(&self) -> bool {
        self.schemes().iter().any(|(_, proxy)| !proxy.is_empty())
    }

    pub fn bypassed(&self) -> impl Iterator<Item = &str> {
        hosts(&self.bypass)
    }

    /// The variables that most programs read, in both cases.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            (["http_proxy", "HTTP_PROXY"], &self.http),
            (["https_proxy", "HTTPS_PROXY"], &self.https),
            (["ftp_proxy", "FTP_PROXY"], &self.ftp),
            (["no_proxy", "NO_PROXY"], &self.bypass),
        ];
        let set = all.into_iter().filter(|(_, value)| !value.is_empty());
        set.flat_map(|(names, value)| names.map(|name| (name, value.as_str())))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proxies {
    /// `http-proxy` and its kin, which apply to all that a hook runs.
    pub general: ProxySet,
    /// `juju-http-proxy` and its kin, which a charm applies where it sees fit.
    pub charm: ProxySet,
    pub apt: ProxySet,
    pub snap: ProxySet,
}

impl Proxies {
    pub fn digest(&self) -> Digest {
        Digest::of(serde_json::json!(self).to_string())
    }

    pub fn hook_variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.general.variables().chain([
            ("JUJU_CHARM_HTTP_PROXY", self.charm.http.as_str()),
            ("JUJU_CHARM_HTTPS_PROXY", self.charm.https.as_str()),
            ("JUJU_CHARM_FTP_PROXY", self.charm.ftp.as_str()),
            ("JUJU_CHARM_NO_PROXY", self.charm.bypass.as_str()),
        ])
    }

    /// What apt has no setting of its own for, it takes from the others.
    pub fn for_apt(&self) -> ProxySet {
        let sources = [&self.apt, &self.charm, &self.general];
        let first = |pick: fn(&ProxySet) -> &String| {
            sources.into_iter().map(pick).find(|text| !text.is_empty()).map(|text| url(text))
        };
        let bypass = sources.into_iter().filter(|set| *set == &self.apt || set.has_proxy());
        ProxySet {
            http: first(|set| &set.http).unwrap_or_default(),
            https: first(|set| &set.https).unwrap_or_default(),
            ftp: first(|set| &set.ftp).unwrap_or_default(),
            bypass: bypass.flat_map(ProxySet::bypassed).collect::<Vec<_>>().join(","),
        }
    }
}

fn hosts(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|host| !host.is_empty())
}

/// A proxy may be written as just `host:port`.
fn url(proxy: &str) -> String {
    if proxy.contains("://") { proxy.into() } else { format!("http://{proxy}") }
}

/// The text goes into files that have no way to escape a quote. It may hold a password, so the
/// refusal does not repeat it.
pub(crate) fn check_proxy(text: &str) -> Result<(), Refusal> {
    let plain = text.chars().all(|c| c.is_ascii_graphic() && !"\"'\\".contains(c));
    if text.is_empty() || plain && url::Url::parse(&url(text)).is_ok_and(|url| url.has_host()) {
        return Ok(());
    }
    Err(Refusal::invalid("it is not the address of a proxy")
        .hint("write it like http://proxy.example:3128, with any quote or space percent-encoded"))
}

pub(crate) fn check_bypass(text: &str) -> Result<(), Refusal> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_:*/[]".contains(c);
    match hosts(text).find(|host| !host.chars().all(allowed)) {
        None => Ok(()),
        Some(host) => Err(Refusal::invalid(format!("{host:?} is not a host, domain or network"))
            .hint("write a list like localhost,.example.com,10.0.0.0/8")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_a_url_or_a_host_and_can_break_out_of_no_file() {
        for good in ["", "squid:3128", "10.0.0.1", "http://u:p%22@[::1]:80/", "socks5h://s:1080"] {
            assert!(check_proxy(good).is_ok(), "{good}");
        }
        for bad in ["http://", "a b", "http://a\";", "http://a\nb", "http://a:port", "http://a/'"] {
            assert!(check_proxy(bad).is_err(), "{bad}");
        }
        assert!(check_bypass("a.example, .b,*.c,10.0.0.0/8,::1,").is_ok());
        assert!(check_bypass("a b").is_err() && check_bypass("a\";").is_err());
    }

    #[test]
    fn apt_falls_back_on_the_other_proxies_scheme_by_scheme() {
        let set = |http: &str, https: &str, bypass: &str| ProxySet {
            http: http.into(),
            https: https.into(),
            ftp: String::new(),
            bypass: bypass.into(),
        };
        let proxies = Proxies {
            general: set("", "", "unused"),
            charm: set("http://charm", "charm:1", "near"),
            apt: set("http://apt", "", "mirror"),
            snap: set("http://snap", "", ""),
        };
        assert_eq!(proxies.for_apt(), set("http://apt", "http://charm:1", "mirror,near"));
    }
}
