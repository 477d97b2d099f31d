//! What a plugin says about itself, which can be vetted without running it.
//!
//! Authors write it as `plugin.toml`. `docs/manifest.md` describes each key.

mod admit;
mod auth;
mod autoload;
mod clouds;
mod hosts;
mod limits;
mod permissions;
mod template;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    auth::{Attribute, AuthType, Login, Signing, is_reserved_header},
    autoload::{Autoload, Discovery, Variables},
    clouds::{Endpoint, KnownCloud, KnownRegion, Prompts},
    hosts::HostPattern,
    limits::Limits,
    permissions::{Permission, PermissionChange, Permissions},
    template::Template,
};
use crate::{
    CloudName, CloudType, Refusal,
    cloud::{Cloud, Credential},
    config::{OptionSpec, Settings},
    constraints::Constraints,
    text,
};

/// The custom section of a component that holds its manifest.
pub const SECTION: &str = "coven-manifest";

/// The longest manifest, in bytes.
pub const MAX_SIZE: usize = 64 << 10;

const MAX_BOOT_REPORT: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Manifest {
    pub name: String,
    pub version: semver::Version,
    pub cloud_type: CloudType,
    #[serde(default)]
    pub description: String,
    /// The constraints that the plugin honours, by their CLI names.
    #[serde(default)]
    pub constraints: Vec<String>,
    /// Where it may send unsigned requests.
    #[serde(default)]
    pub extra_hosts: Vec<HostPattern>,
    /// The secret attributes that it asks to read.
    #[serde(default)]
    pub reveal: Vec<String>,
    /// Shell that first boot runs with a verdict line in `$1`.
    #[serde(default)]
    pub boot_report: Option<String>,
    /// Whether the cloud's networks take addresses that it did not give out, as containers that
    /// are bridged onto them need.
    #[serde(default)]
    pub bridge_containers: bool,
    /// The keys that it reads in a spec's `extra`.
    #[serde(default)]
    pub extras: Vec<String>,
    #[serde(default)]
    pub prompts: Prompts,
    #[serde(default)]
    pub autoload: Autoload,
    #[serde(default)]
    pub limits: Limits,
    /// Its model config options.
    #[serde(default)]
    pub config: BTreeMap<String, OptionSpec>,
    /// The first is the default.
    pub auth: Vec<AuthType>,
    #[serde(default, rename = "clouds")]
    pub known_clouds: Vec<KnownCloud>,
}

impl Manifest {
    /// Reads and validates the text of a `plugin.toml`.
    pub fn from_toml(source: &str) -> Result<Self, Refusal> {
        if source.len() > MAX_SIZE {
            return Err(Refusal::invalid("the manifest is over 64 KiB"));
        }
        let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let manifest: Self = toml::from_str(&source).map_err(|error| {
            let before = error.span().and_then(|span| source.get(..span.start)).unwrap_or("");
            let line = before.matches('\n').count() + 1;
            Refusal::invalid(text::printable(error.message()))
                .at(format_args!("manifest, line {line}"))
        })?;
        manifest.validate().map_err(|refusal| refusal.at("manifest"))?;
        Ok(manifest)
    }

    fn validate(&self) -> Result<(), Refusal> {
        if !serde_json::to_value(self).is_ok_and(|all| is_printable(&all)) {
            return Err(Refusal::invalid("its text has control characters"));
        }
        check_name("plugin name", &self.name)?;
        for key in &self.constraints {
            format!("{key}=").parse::<Constraints>()?;
        }
        for (key, option) in &self.config {
            check_name("option name", key)?;
            if let Some(default) = &option.default {
                option.kind.parse(key, &default.to_string())?;
            }
        }
        if self.boot_report.as_ref().is_some_and(|shell| shell.len() > MAX_BOOT_REPORT) {
            return Err(Refusal::invalid(format!("boot-report is over {MAX_BOOT_REPORT} bytes")));
        }
        self.limits.validate()?;

        if self.auth.is_empty() {
            return Err(Refusal::invalid("there is no auth type")
                .hint("for a cloud without credentials, add [[auth]] with type = \"empty\""));
        }
        check_unique("auth type", self.auth_types())?;
        for auth in &self.auth {
            auth.validate().map_err(|why| why.at(format_args!("auth type {:?}", auth.name)))?;
        }
        for name in &self.reveal {
            if !self.auth.iter().any(|auth| auth.is_secret(name)) {
                return Err(Refusal::invalid(format!("reveal: {name:?} is no secret attribute")));
            }
        }

        check_unique("cloud", self.known_clouds.iter().map(|known| known.name.as_str()))?;
        for known in &self.known_clouds {
            let checked = known.validate().and_then(|()| self.check(&known.to_cloud(self), true));
            checked.map_err(|why| why.at(format_args!("cloud \"{}\"", known.name)))?;
        }
        Ok(())
    }

    pub fn auth_types(&self) -> impl Iterator<Item = &str> {
        self.auth.iter().map(|auth| auth.name.as_str())
    }

    pub fn auth_type(&self, name: &str) -> Result<&AuthType, Refusal> {
        self.auth.iter().find(|auth| auth.name == name).ok_or_else(|| {
            Refusal::invalid(format!("{} clouds have no auth type {name:?}", self.cloud_type))
                .hint(format!("use one of {}", text::list(self.auth_types())))
        })
    }

    /// The clouds that need no `add-cloud`.
    pub fn clouds(&self) -> BTreeMap<CloudName, Cloud> {
        self.known_clouds.iter().map(|known| (known.name.clone(), known.to_cloud(self))).collect()
    }

    /// The known cloud that has this API endpoint or, for none, the one that has sockets.
    pub fn known_cloud_at(&self, endpoint: Option<&str>) -> Option<&KnownCloud> {
        self.known_clouds.iter().find(|known| known.is_at(endpoint))
    }

    pub fn check_credential(&self, credential: &Credential) -> Result<(), Refusal> {
        self.auth_type(&credential.auth_type)?.check(credential)
    }

    pub fn check_cloud(&self, cloud: &Cloud) -> Result<(), Refusal> {
        self.check(cloud, self.known_cloud_at(None).is_some())
    }

    fn check(&self, cloud: &Cloud, endpoint_optional: bool) -> Result<(), Refusal> {
        if cloud.kind != self.cloud_type {
            return Err(Refusal::invalid(format!(
                "plugin {:?} is for clouds of type \"{}\", not \"{}\"",
                self.name, self.cloud_type, cloud.kind
            )));
        }
        for name in &cloud.auth_types {
            self.auth_type(name)?;
        }
        check_unique("region", cloud.regions.iter().map(|region| region.name.as_str()))?;
        self.check_config(&cloud.config)?;
        if cloud.regions.is_empty() {
            return clouds::check_endpoints(&cloud.endpoints, endpoint_optional);
        }
        cloud.regions.iter().try_for_each(|region| {
            clouds::check_region_name(&region.name)?;
            clouds::check_endpoints(&cloud.endpoints_in(Some(region)), endpoint_optional)
                .and_then(|()| self.check_config(&region.config))
                .map_err(|why| why.at(format_args!("region {:?}", region.name)))
        })
    }

    pub fn check_constraints(&self, constraints: &Constraints) -> Result<(), Refusal> {
        let honoured =
            |key: &str| key == "spaces" || self.constraints.iter().any(|known| known == key);
        let Some((key, _)) = constraints.iter().find(|(key, _)| !honoured(key)) else {
            return Ok(());
        };
        let hint = match self.constraints.is_empty() {
            true => "they take no constraints".to_owned(),
            false => format!("they take {}", text::list(&self.constraints)),
        };
        let message = format!("{} clouds do not support the constraint {key:?}", self.cloud_type);
        Err(Refusal::unsupported(message).hint(hint))
    }

    /// Checks the values of the plugin's own options. Other keys are not its business.
    pub fn check_config(&self, settings: &Settings) -> Result<(), Refusal> {
        self.config.iter().try_for_each(|(key, option)| match settings.get(key) {
            Some(value) => option.kind.parse(key, value).map(drop),
            None => Ok(()),
        })
    }

    /// What the plugin sees of a model's config: its own options, each in one spelling.
    pub fn own_config(&self, settings: &Settings) -> Result<Settings, Refusal> {
        let mut own = Settings::new();
        for (key, option) in &self.config {
            let given = settings.get(key).map(|value| option.kind.parse(key, value)).transpose()?;
            if let Some(value) = given.as_ref().or(option.default.as_ref()) {
                own.insert(key.clone(), value.to_string());
            }
        }
        Ok(own)
    }
}

fn is_printable(value: &serde_json::Value) -> bool {
    let plain = |text: &str| text::printable(text) == text;
    match value {
        serde_json::Value::String(text) => plain(text),
        serde_json::Value::Array(items) => items.iter().all(is_printable),
        serde_json::Value::Object(map) => map.iter().all(|(k, v)| plain(k) && is_printable(v)),
        _ => true,
    }
}

pub fn check_name(what: &str, name: &str) -> Result<(), Refusal> {
    let valid = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
    valid.then_some(()).ok_or_else(|| {
        Refusal::invalid(format!("{name:?} is not a valid {what}"))
            .hint("use up to 64 lowercase letters, digits and hyphens, with a letter first")
    })
}

fn check_unique<'a>(what: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), Refusal> {
    let mut seen = BTreeSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(Refusal::invalid(format!("{what} {name:?} is given twice"))),
        None => Ok(()),
    }
}
