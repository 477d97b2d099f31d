//! Calls about plugins, the trust that they need, and what is carried over an air gap.

use std::collections::BTreeMap;

use coven_model::{
    AppName, Arch, CloudName, Digest, Refusal,
    config::Settings,
    manifest::{Permission, PermissionChange},
    registry::{Fingerprint, Imported, Release, Trust},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Warnings;

super::calls! { Call:
    "list-plugins" ListPlugins => Vec<PluginSummary>;
    "add-plugin" AddPlugin => PluginOutcome;
    "roll-back-plugin" RollBackPlugin => PluginOutcome;
    "remove-plugin" RemovePlugin => ();
    "show-trust" ShowTrust => Trust;
    "change-trust" ChangeTrust => Warnings;
    "import-airgap" ImportAirgap => PluginOutcome;
    "list-imports" ListImports => Imports;
    "remove-import" RemoveImport => ();
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListPlugins {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct PluginSummary {
    pub release: Release,
    pub description: String,
    /// Why it does not run, if it does not.
    pub stopped: Option<String>,
    pub clouds: Vec<CloudName>,
    pub permissions: Vec<Permission>,
    /// What rollbacks would go back to, the latest first.
    pub earlier: Vec<Release>,
}

/// An uploaded plugin.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignedPlugin {
    pub blob: Digest,
    /// The text of its `.sig` file, or nothing.
    pub signatures: String,
}

/// What the operator has agreed to, for a change of plugins.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Terms {
    /// The new permissions of each release.
    pub consent: BTreeMap<Digest, Vec<Permission>>,
    /// Goes on past a cloud that fails its check with the release in use as well.
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct AddPlugin {
    pub plugin: SignedPlugin,
    pub allow_unsigned: bool,
    pub terms: Terms,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RollBackPlugin {
    pub name: String,
    pub terms: Terms,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemovePlugin {
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PluginOutcome {
    /// Nothing was changed. Ask again, with consent to what these changes add.
    NeedsConsent(Vec<PluginChange>),
    Done {
        changes: Vec<PluginChange>,
        warnings: Warnings,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PluginChange {
    pub old: Option<Release>,
    pub new: Release,
    pub permissions: PermissionChange,
}

impl PluginChange {
    /// To add a plugin is to consent to all but its reading a secret. An upgrade has to ask for
    /// whatever is new.
    pub fn asks(&self) -> impl Iterator<Item = &Permission> {
        let added = self.permissions.added.iter();
        added.filter(|it| self.old.is_some() || matches!(it, Permission::Reveal { .. }))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowTrust {}

/// The reply names the plugins that this stops or starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ChangeTrust {
    /// Each is the line of a `.pub` file.
    pub trust: Vec<String>,
    pub distrust: Vec<Fingerprint>,
    pub set: Settings,
    pub reset: Vec<String>,
}

/// Loads all that an index lists, or nothing. Its blobs have been uploaded.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportAirgap {
    /// The JSON of an [`AirgapIndex`], exactly as it was signed.
    pub index: String,
    pub signatures: String,
    pub terms: Terms,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListImports {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Imports {
    pub agents: BTreeMap<Arch, Digest>,
    /// The archives and resources of each charm or bundle.
    pub charms: BTreeMap<AppName, Vec<Digest>>,
}

impl Imports {
    pub fn new<'a>(
        agents: BTreeMap<Arch, Digest>,
        charms: impl IntoIterator<Item = (&'a AppName, &'a Imported)>,
    ) -> Self {
        let charms = charms.into_iter().map(|(name, imported)| (name.clone(), imported.blobs()));
        Self { agents, charms: charms.collect() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveImport {
    pub name: AppName,
}

/// All that an air-gap file holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AirgapIndex {
    pub format: u32,
    /// By name.
    pub plugins: BTreeMap<String, SignedPlugin>,
    pub agents: BTreeMap<Arch, Digest>,
    pub charms: BTreeMap<AppName, Imported>,
}

impl AirgapIndex {
    pub const FORMAT: u32 = 1;

    /// What its signature is for.
    pub const NAMESPACE: &str = "coven-airgap";

    pub fn parse(json: &str) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let malformed = |error| Refusal::invalid(format!("the index is malformed: {error}"));
        match serde_json::from_str::<Header>(json).map_err(malformed)?.format {
            Self::FORMAT => serde_json::from_str(json).map_err(malformed),
            other => Err(Refusal::unsupported(format!("the index has format {other}"))
                .hint("export and import with the same version of coven")),
        }
    }

    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let plugins = self.plugins.values().map(|plugin| &plugin.blob);
        plugins
            .chain(self.agents.values())
            .copied()
            .chain(self.charms.values().flat_map(Imported::blobs))
    }
}
