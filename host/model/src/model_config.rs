//! The settings of a model: coven's own, and those that its cloud's plugin declares.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Base, Refusal, SignedDuration,
    config::{self, OptionSpec, OptionType, Settings, Value},
    containers::Networking,
    log::Levels,
    proxy::{self, Proxies, ProxySet},
    reach::{self, Networks},
    text,
};

pub const CHARMHUB_URL: &str = "charmhub-url";
pub const DEFAULT_CHARMHUB: &str = "https://api.charmhub.io";

/// The options that a plugin declares.
pub type PluginOptions = BTreeMap<String, OptionSpec>;

#[derive(Clone, Copy)]
enum Kind {
    Flag,
    /// With its least value, in milliseconds.
    Duration(i64),
    Base,
    Levels,
    Networking,
    Networks,
    Url,
    Proxy,
    Hosts,
    Certificates,
}

struct Key {
    name: &'static str,
    kind: Kind,
    default: &'static str,
    description: &'static str,
}

macro_rules! keys {
    ($($id:ident = $name:expr, $kind:expr, $default:expr, $description:literal;)*) => {
        $(const $id: Key =
            Key { name: $name, kind: $kind, default: $default, description: $description };)*
        const KEYS: &[Key] = &[$($id),*];
    };
}

keys! {
    AGENT_TIMEOUT = "agent-timeout", Kind::Duration(1000), "10m",
        "How long a running instance may go without its agent before that is a problem";
    APT_FTP_PROXY = "apt-ftp-proxy", Kind::Proxy, "", "The proxy that apt uses for FTP";
    APT_HTTP_PROXY = "apt-http-proxy", Kind::Proxy, "", "The proxy that apt uses for HTTP";
    APT_HTTPS_PROXY = "apt-https-proxy", Kind::Proxy, "", "The proxy that apt uses for HTTPS";
    APT_NO_PROXY = "apt-no-proxy", Kind::Hosts, "", "The hosts that apt reaches without a proxy";
    APT_MIRROR = "apt-mirror", Kind::Url, "", "The apt mirror that new machines use";
    RETRY_HOOKS = "automatically-retry-hooks", Kind::Flag, "true",
        "Whether a failed hook is run again without `resolved`";
    CA_CERTIFICATES = "ca-certificates", Kind::Certificates, "",
        "Certificate authorities that new machines, and calls to the store, trust, in PEM";
    CHARMHUB = CHARMHUB_URL, Kind::Url, DEFAULT_CHARMHUB, "Charmhub, or the mirror that stands in for it";
    POLL = "cloud-poll-interval", Kind::Duration(100), "1m",
        "How often to list the cloud's instances while nothing is pending";
    CONTAINER_IMAGES = "container-image-metadata-url", Kind::Url, "",
        "The simplestreams server from which hosts fetch their containers' images";
    CONTAINER_NETWORKING = "container-networking-method", Kind::Networking, "",
        "Whether new hosts bridge their containers (provider) or put them behind NAT (local)";
    DEFAULT_BASE = "default-base", Kind::Base, "", "The base to use where none is given";
    EGRESS_SUBNETS = "egress-subnets", Kind::Networks, "",
        "The networks that the model's traffic seems to come from, where NAT hides its machines";
    HOOK_TIMEOUT = "hook-timeout", Kind::Duration(1000), "30m",
        "How long a hook may run before that is a problem; it is never stopped";
    FTP_PROXY = "ftp-proxy", Kind::Proxy, "", "ftp_proxy, for all that a hook runs";
    HTTP_PROXY = "http-proxy", Kind::Proxy, "", "http_proxy, for all that a hook runs";
    HTTPS_PROXY = "https-proxy", Kind::Proxy, "", "https_proxy, for all that a hook runs";
    NO_PROXY = "no-proxy", Kind::Hosts, "127.0.0.1,localhost,::1",
        "no_proxy, for all that a hook runs";
    CHARM_FTP_PROXY = "juju-ftp-proxy", Kind::Proxy, "", "The FTP proxy that charms are offered";
    CHARM_HTTP_PROXY = "juju-http-proxy", Kind::Proxy, "", "The HTTP proxy that charms are offered";
    CHARM_HTTPS_PROXY = "juju-https-proxy", Kind::Proxy, "",
        "The HTTPS proxy that charms are offered";
    CHARM_NO_PROXY = "juju-no-proxy", Kind::Hosts, "127.0.0.1,localhost,::1",
        "The hosts that charms should reach without a proxy";
    LEASE = "leadership-lease", Kind::Duration(4000), "1m",
        "How long a leader's agent may be silent before another unit takes over";
    LOGGING = "logging-config", Kind::Levels, "<root>=INFO",
        "The least level to keep in the log, for each module";
    SAAS_INGRESS_ALLOW = "saas-ingress-allow", Kind::Networks, "0.0.0.0/0,::/0",
        "The networks that cross-model relations may have the firewall let in";
    SNAP_HTTP_PROXY = "snap-http-proxy", Kind::Proxy, "", "The proxy that snapd uses for HTTP";
    SNAP_HTTPS_PROXY = "snap-https-proxy", Kind::Proxy, "", "The proxy that snapd uses for HTTPS";
    SNAP_PROXY = "snap-store-proxy-url", Kind::Url, "", "The snap store proxy that new machines use";
    UPDATE_STATUS = "update-status-hook-interval", Kind::Duration(1000), "5m",
        "How often the update-status hook runs";
}

impl Key {
    fn parse(&self, text: &str) -> Result<Value, Refusal> {
        let value = OptionType::String.parse(self.name, text)?;
        let is_unset = text.is_empty() && self.default.is_empty();
        let checked = match self.kind {
            Kind::Flag => return OptionType::Boolean.parse(self.name, text),
            Kind::Base | Kind::Url | Kind::Certificates if is_unset => Ok(()),
            Kind::Base => text.parse::<Base>().map(drop),
            Kind::Proxy => proxy::check_proxy(text),
            Kind::Hosts => proxy::check_bypass(text),
            Kind::Networking => require(
                ["", "provider", "local"].contains(&text),
                "it must be provider or local: coven has no fan networking".into(),
            ),
            Kind::Networks => reach::networks(text).map(drop),
            Kind::Levels => text.parse::<Levels>().map(drop),
            Kind::Duration(least) => text::duration(text).and_then(|given| {
                let least = SignedDuration::from_millis(least);
                require(given >= least, format!("{text} is less than {least:#}"))
            }),
            Kind::Url => require(
                url::Url::parse(text).is_ok_and(|url| ["http", "https"].contains(&url.scheme()))
                    && !text.contains(|c: char| c.is_whitespace() || c.is_control()),
                "it is not an http or https URL".into(),
            ),
            Kind::Certificates => {
                require(is_certificates(text), "it must hold PEM certificates, and no key".into())
            }
        };
        checked.map(|()| value).map_err(|refusal| refusal.at(format!("option {:?}", self.name)))
    }
}

/// Such text is shown to users and sent to machines, so a key that was pasted along must not pass.
pub(crate) fn is_certificates(pem: &str) -> bool {
    pem.contains("-----BEGIN CERTIFICATE-----") && !pem.contains("PRIVATE KEY")
}

fn require(holds: bool, otherwise: String) -> Result<(), Refusal> {
    holds.then_some(()).ok_or_else(|| Refusal::invalid(otherwise))
}

/// The options of Juju 3.6 that coven lacks, with a hint for each group.
const JUJUS: &[(&str, &str)] = &[
    ("default-series", "use default-base, such as ubuntu@24.04"),
    ("authorized-keys", "use `coven add-ssh-key`"),
    ("cloudinit-userdata", "put it in the image, or in a subordinate charm"),
    ("enable-os-refresh-update enable-os-upgrade", "leave it out: first boot installs no package"),
    (
        "agent-metadata-url agent-stream agent-version",
        "leave it out: the controller has the agents",
    ),
    ("snap-store-assertions snap-store-proxy", "use snap-store-proxy-url"),
    (
        "backup-dir container-image-metadata-defaults-disabled container-image-stream \
         container-inherit-properties default-space development disable-network-management \
         disable-telemetry extra-info fan-config firewall-mode ignore-machine-addresses \
         image-metadata-defaults-disabled image-metadata-url image-stream logforward-enabled \
         logging-output lxd-snap-channel max-action-results-age max-action-results-size \
         max-status-history-age max-status-history-size mode net-bond-reconfigure-delay \
         num-container-provision-workers num-provision-workers provisioner-harvest-mode proxy-ssh \
         resource-tags secret-backend ssh-allow ssl-hostname-verification \
         storage-default-block-source storage-default-filesystem-source test-mode \
         transmit-vendor-metrics",
        "leave it out",
    ),
];

/// Refuses the first option that is unknown, and names the others.
fn require_known(given: &Settings, plugin: &PluginOptions) -> Result<(), Refusal> {
    let mut strange = given.keys().filter(|key| !is_known(key, plugin));
    let Some(first) = strange.next() else { return Ok(()) };
    let (mut refusal, others) = (unknown(first, plugin), text::list(strange));
    if !others.is_empty() {
        refusal.message += &format!("; these are unknown too: {}", text::shorten(&others, 500));
    }
    Err(refusal)
}

pub fn is_known(key: &str, plugin: &PluginOptions) -> bool {
    plugin.contains_key(key) || KEYS.iter().any(|known| known.name == key)
}

pub(crate) fn unknown(key: &str, plugin: &PluginOptions) -> Refusal {
    if let Some((_, hint)) =
        JUJUS.iter().find(|(keys, _)| keys.split_whitespace().any(|it| it == key))
    {
        let message = format!("coven does not have Juju's model option {key:?}");
        return Refusal::unsupported(message).hint(*hint);
    }
    let known = KEYS.iter().map(|key| key.name).chain(plugin.keys().map(String::as_str));
    Refusal::invalid(format!("unknown model option {key:?}"))
        .hint("`coven model-config` lists the options")
        .suggest(key, known)
}

/// Reads the text of one option, be it coven's or the plugin's.
pub fn parse(key: &str, text: &str, plugin: &PluginOptions) -> Result<Value, Refusal> {
    match (KEYS.iter().find(|known| known.name == key), plugin.get(key)) {
        (Some(known), _) => known.parse(text),
        (None, Some(spec)) => spec.kind.parse(key, text),
        (None, None) => Err(unknown(key, plugin)),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ModelConfig {
    /// The defaults of its controller, cloud and region when the model was made.
    inherited: Settings,
    own: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Default,
    Controller,
    Model,
}

/// One option as it stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    pub value: Value,
    pub source: Source,
    pub description: String,
}

impl ModelConfig {
    /// Inherited settings that this cloud's plugin does not know are for other clouds.
    pub fn new(
        mut inherited: Settings,
        own: Settings,
        plugin: &PluginOptions,
    ) -> Result<Self, Refusal> {
        inherited.retain(|key, _| is_known(key, plugin));
        require_known(&own, plugin)?;
        for (key, text) in inherited.iter().chain(&own) {
            parse(key, text, plugin)?;
        }
        Ok(Self { inherited, own })
    }

    pub(crate) fn change(
        &mut self,
        set: Settings,
        reset: &[String],
        plugin: &PluginOptions,
    ) -> Result<(), Refusal> {
        for key in reset {
            if self.own.remove(key).is_none() && !self.describe(plugin).contains_key(key) {
                return Err(unknown(key, plugin));
            }
        }
        require_known(&set, plugin)?;
        for (key, text) in set {
            parse(&key, &text, plugin)?;
            self.own.insert(key, text);
        }
        Ok(())
    }

    fn given(&self, key: &str) -> Option<(&str, Source)> {
        let own = self.own.get(key).map(|text| (text.as_str(), Source::Model));
        own.or_else(|| Some((self.inherited.get(key)?.as_str(), Source::Controller)))
    }

    /// Every option, with its value and where that came from.
    pub fn describe(&self, plugin: &PluginOptions) -> BTreeMap<String, Setting> {
        let own = KEYS.iter().map(|key| (key.name, key.default.to_owned(), key.description));
        let plugins = plugin.iter().map(|(name, spec)| {
            let default = spec.default.as_ref().map(Value::to_string).unwrap_or_default();
            (name.as_str(), default, spec.description.as_str())
        });
        let describe = |(name, default, description): (&str, String, &str)| {
            let (text, source) = self.given(name).unwrap_or((&default, Source::Default));
            let value = parse(name, text, plugin).unwrap_or_else(|_| Value::String(text.into()));
            (name.to_owned(), Setting { value, source, description: description.into() })
        };
        plugins.chain(own).map(describe).collect()
    }

    /// What a plugin is told: those of its own options that have a value.
    pub fn for_plugin(&self, plugin: &PluginOptions) -> Settings {
        let value = |(key, spec): (&String, &OptionSpec)| {
            let given = self.given(key).and_then(|(text, _)| spec.kind.parse(key, text).ok());
            Some((key.clone(), given.or_else(|| spec.default.clone())?.to_string()))
        };
        plugin.iter().filter_map(value).collect()
    }

    /// The options that are set, and that would go unheeded under another version of the plugin.
    pub fn lost_between<'a>(&self, old: &'a PluginOptions, new: &PluginOptions) -> Vec<&'a str> {
        let is_lost =
            |key: &&str| self.given(key).is_some_and(|(text, _)| parse(key, text, new).is_err());
        old.keys().map(String::as_str).filter(is_lost).collect()
    }

    fn text(&self, key: &Key) -> &str {
        self.given(key.name).map_or(key.default, |(text, _)| text)
    }

    fn optional(&self, key: &Key) -> Option<&str> {
        Some(self.text(key)).filter(|text| !text.is_empty())
    }

    fn duration(&self, key: &Key) -> SignedDuration {
        text::duration(self.text(key)).or_else(|_| text::duration(key.default)).unwrap_or_default()
    }

    pub fn agent_timeout(&self) -> SignedDuration {
        self.duration(&AGENT_TIMEOUT)
    }

    pub fn hook_timeout(&self) -> SignedDuration {
        self.duration(&HOOK_TIMEOUT)
    }

    pub fn poll_interval(&self) -> SignedDuration {
        self.duration(&POLL)
    }

    pub fn leadership_lease(&self) -> SignedDuration {
        self.duration(&LEASE)
    }

    pub fn update_status_interval(&self) -> SignedDuration {
        self.duration(&UPDATE_STATUS)
    }

    pub fn retry_hooks(&self) -> bool {
        config::boolean(self.text(&RETRY_HOOKS).trim()).unwrap_or(true)
    }

    pub fn container_images(&self) -> Option<&str> {
        self.optional(&CONTAINER_IMAGES)
    }

    /// With none, it depends on the cloud.
    pub fn container_networking(&self) -> Option<Networking> {
        let method = self.optional(&CONTAINER_NETWORKING)?;
        Some(if method == "local" { Networking::Local } else { Networking::Provider })
    }

    pub fn default_base(&self) -> Option<Base> {
        self.text(&DEFAULT_BASE).parse().ok()
    }

    pub fn egress_subnets(&self) -> Networks {
        reach::networks(self.text(&EGRESS_SUBNETS)).unwrap_or_default()
    }

    pub fn saas_ingress_allow(&self) -> Networks {
        reach::networks(self.text(&SAAS_INGRESS_ALLOW)).unwrap_or_default()
    }

    pub fn log_levels(&self) -> Levels {
        self.text(&LOGGING).parse().unwrap_or_default()
    }

    pub fn apt_mirror(&self) -> Option<&str> {
        self.optional(&APT_MIRROR)
    }

    pub fn proxies(&self) -> Proxies {
        let text = |key: &Key| self.text(key).to_owned();
        let set = |[http, https, ftp, bypass]: [&Key; 4]| ProxySet {
            http: text(http),
            https: text(https),
            ftp: text(ftp),
            bypass: text(bypass),
        };
        let (http, https) = (text(&SNAP_HTTP_PROXY), text(&SNAP_HTTPS_PROXY));
        Proxies {
            general: set([&HTTP_PROXY, &HTTPS_PROXY, &FTP_PROXY, &NO_PROXY]),
            charm: set([&CHARM_HTTP_PROXY, &CHARM_HTTPS_PROXY, &CHARM_FTP_PROXY, &CHARM_NO_PROXY]),
            apt: set([&APT_HTTP_PROXY, &APT_HTTPS_PROXY, &APT_FTP_PROXY, &APT_NO_PROXY]),
            snap: ProxySet { http, https, ..ProxySet::default() },
        }
    }

    pub fn snap_proxy(&self) -> Option<&str> {
        self.optional(&SNAP_PROXY)
    }

    pub fn charmhub_url(&self) -> &str {
        self.text(&CHARMHUB)
    }

    pub fn ca_certificates(&self) -> Option<&str> {
        self.optional(&CA_CERTIFICATES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_valid() {
        for key in KEYS {
            assert!(key.parse(key.default).is_ok(), "{}", key.name);
        }
    }

    #[test]
    fn a_reset_goes_back_to_what_was_inherited() {
        let none = PluginOptions::new();
        let set = |text: &str| Settings::from([("agent-timeout".into(), text.into())]);
        let mut config = ModelConfig::new(set("2m"), set("3m"), &none).unwrap();
        assert_eq!(config.agent_timeout().as_mins(), 3);
        config.change(Settings::new(), &["agent-timeout".into()], &none).unwrap();
        assert_eq!(config.agent_timeout().as_mins(), 2);
        let refusal = config.change(set("1ms"), &[], &none).unwrap_err();
        assert_eq!(refusal.message, "option \"agent-timeout\": 1ms is less than 1s");
    }
}
