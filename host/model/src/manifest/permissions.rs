//! What an operator consents to by adding a plugin, and what an upgrade changes.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AuthType, HostPattern, Limits, Manifest, Signing};
use crate::{CloudName, Digest, text};

/// Each prints as a line that follows "it may".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Permission {
    /// Signed requests, for a cloud that the manifest defines.
    Endpoint {
        cloud: CloudName,
        url: String,
    },
    /// Unsigned requests, for one known cloud or for all.
    ExtraHost {
        host: HostPattern,
        cloud: Option<CloudName>,
    },
    /// `rules` is a digest of the whole scheme, since any change can send a secret somewhere new.
    Sign {
        auth_type: String,
        how: String,
        rules: Digest,
    },
    /// Attributes that are not marked secret.
    Read {
        auth_type: String,
        attribute: String,
    },
    Reveal {
        attribute: String,
    },
    BootReport {
        shell: String,
    },
    /// Only one that is above its default.
    Limit {
        name: String,
        value: u32,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions(BTreeSet<Permission>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PermissionChange {
    pub added: Vec<Permission>,
    pub removed: Vec<Permission>,
}

impl Permissions {
    pub fn of(manifest: &Manifest) -> Self {
        let mut all = BTreeSet::new();
        let extra = |host: &HostPattern, cloud| Permission::ExtraHost { host: host.clone(), cloud };
        all.extend(manifest.extra_hosts.iter().map(|host| extra(host, None)));
        for known in &manifest.known_clouds {
            all.extend(known.extra_hosts.iter().map(|host| extra(host, Some(known.name.clone()))));
            let cloud = known.to_cloud(manifest);
            let regional = cloud.regions.into_iter().map(|region| region.endpoints.api);
            let urls = regional.chain([cloud.endpoints.api, cloud.endpoints.identity]).flatten();
            let urls = urls.chain(known.sockets.iter().cloned());
            all.extend(urls.map(|url| Permission::Endpoint { cloud: known.name.clone(), url }));
        }
        for auth in &manifest.auth {
            all.extend(signing(auth));
            let public = auth.attributes.iter().filter(|attribute| !attribute.secret);
            all.extend(public.map(|attribute| Permission::Read {
                auth_type: auth.name.clone(),
                attribute: attribute.name.clone(),
            }));
        }
        all.extend(manifest.reveal.iter().map(|it| Permission::Reveal { attribute: it.clone() }));
        all.extend(manifest.boot_report.clone().map(|shell| Permission::BootReport { shell }));
        let limits = manifest.limits.named().into_iter().zip(Limits::default().named());
        all.extend(
            limits
                .filter(|((_, value), (_, usual))| value > usual)
                .map(|((name, value), _)| Permission::Limit { name: name.into(), value }),
        );
        Self(all)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Permission> {
        self.0.iter()
    }

    /// What going from these to `new` adds and removes. A lower limit adds nothing.
    pub fn change_to(&self, new: &Self) -> PermissionChange {
        PermissionChange { added: new.beyond(self), removed: self.beyond(new) }
    }

    fn beyond(&self, other: &Self) -> Vec<Permission> {
        let covered = |wanted: &Permission| other.iter().any(|held| held.covers(wanted));
        self.iter().filter(|wanted| !covered(wanted)).cloned().collect()
    }
}

impl Permission {
    fn covers(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Limit { name, value }, Self::Limit { name: other, value: asked }) => {
                name == other && value >= asked
            }
            _ => self == wanted,
        }
    }
}

fn signing(auth: &AuthType) -> Option<Permission> {
    let used = auth.signing.attributes().unwrap_or_default();
    let secrets = text::list(used.iter().filter(|name| auth.is_secret(name)));
    let how = match &auth.signing {
        Signing::None => return None,
        Signing::Headers { headers } => {
            format!("sending {secrets} in the header {}", text::list(headers.keys()))
        }
        Signing::Basic { .. } => format!("sending {secrets} by basic authentication"),
        Signing::Oauth1 { .. } => format!("sending {secrets} by OAuth 1"),
        Signing::Sigv4 { service, .. } => format!("signing for {service} with {secrets} by SigV4"),
        Signing::ClientCertificate { .. } => format!("using {secrets} in the TLS handshake"),
        Signing::Enrolment { .. } => format!("trading {secrets} for a client certificate"),
        Signing::Login(login) => {
            let further =
                if login.origins.is_empty() { "" } else { " and the hosts that it names" };
            format!("posting {secrets} to {} for a token, sent to the cloud{further}", login.path)
        }
    };
    let rules = Digest::of(serde_json::to_vec(&auth.signing).unwrap_or_default());
    Some(Permission::Sign { auth_type: auth.name.clone(), how, rules })
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Endpoint { cloud, url } => write!(f, "reach {url}, as the cloud {cloud}"),
            Self::ExtraHost { host, cloud: None } => write!(f, "reach {host}, unsigned"),
            Self::ExtraHost { host, cloud: Some(cloud) } => {
                write!(f, "reach {host}, unsigned, for the cloud {cloud}")
            }
            Self::Sign { auth_type, how, rules } => {
                write!(f, "have the host use {auth_type} credentials, {how} (rules {rules:.8})")
            }
            Self::Read { auth_type, attribute } => {
                write!(f, "read {attribute} in {auth_type} credentials")
            }
            Self::Reveal { attribute } => write!(f, "read the secret {attribute}"),
            Self::BootReport { shell } => write!(f, "run as root on each new machine: {shell:?}"),
            Self::Limit { name, value } => write!(f, "raise its limit {name} to {value}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "
        name = 'acme'
        version = '1.0.0'
        cloud-type = 'acme'
        extra-hosts = ['a.example']
        limits.memory-mib = 256
        clouds = [{ name = 'c', endpoint = 'https://c.example' }]
        [[auth]]
        type = 't'
        attributes = [{ name = 'key', secret = true }]
        signing = { scheme = 'headers', headers.X-Key = '{key}' }
    ";

    fn added(from: &str, to: &str) -> Vec<String> {
        let of = |text: &str| Permissions::of(&Manifest::from_toml(text).unwrap());
        let change = of(OLD).change_to(&of(&OLD.replace(from, to)));
        change.added.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn less_needs_no_consent() {
        for (from, to) in [("1.0.0", "2.0.0"), ("'a.example'", ""), ("256", "200")] {
            assert_eq!(added(from, to), [""; 0], "{to}");
        }
    }

    #[test]
    fn each_way_to_get_more_is_shown() {
        for (from, to, shown) in [
            ("a.example", "*.a.example", "reach https://*.a.example, unsigned"),
            ("c.example", "d.example", "reach https://d.example, as the cloud c"),
            ("256", "300", "raise its limit memory-mib to 300"),
            (", secret = true", "", "read key in t credentials"),
            ("limits", "reveal = ['key']\nlimits", "read the secret key"),
            ("limits", "boot-report = 'id'\nlimits", "run as root on each new machine: \"id\""),
            ("'{key}'", "'x{key}'", "sending key in the header X-Key (rules "),
        ] {
            assert!(added(from, to).iter().any(|line| line.contains(shown)), "{shown}");
        }
    }
}
