//! Showing the plugins of a controller.

use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{ListPlugins, PluginSummary, ShowTrust};
use coven_model::{
    CloudName, CloudType, Digest, Refusal,
    registry::{Fingerprint, Standing, Trust},
    text,
};
use serde::Serialize;

use crate::{
    error::Result,
    session::ControllerFlag,
    ui::{Document, Listing, Table},
};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Details {
    version: String,
    cloud_type: CloudType,
    description: String,
    digest: Digest,
    source: &'static str,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    signers: Vec<Signer>,
    clouds: Vec<CloudName>,
    permissions: Vec<String>,
    earlier_versions: Vec<String>,
}

#[derive(Serialize)]
struct Signer {
    key: Fingerprint,
    trusted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
}

impl Details {
    fn new(plugin: PluginSummary, trust: &Trust) -> Self {
        let signer = |key: Fingerprint| {
            let comment = trust.keys.get(&key).cloned();
            Signer { key, trusted: comment.is_some(), comment }
        };
        Self {
            version: plugin.release.version.to_string(),
            cloud_type: plugin.release.cloud_type,
            description: plugin.description,
            digest: plugin.release.digest,
            source: match plugin.release.standing {
                Standing::BuiltIn => "built-in",
                Standing::Signed => "signed",
                Standing::Waived => "unsigned",
            },
            status: if plugin.stopped.is_some() { "stopped" } else { "active" },
            message: plugin.stopped,
            signers: plugin.release.signers.into_iter().map(signer).collect(),
            clouds: plugin.clouds,
            permissions: plugin.permissions.iter().map(ToString::to_string).collect(),
            earlier_versions: plugin.earlier.iter().map(|it| it.version.to_string()).collect(),
        }
    }
}

async fn by_name(controller: &ControllerFlag) -> Result<BTreeMap<String, Details>> {
    let controller = controller.open()?;
    let trust = controller.call(&ShowTrust {}).await?;
    let plugins = controller.call(&ListPlugins {}).await?.into_iter();
    Ok(plugins.map(|it| (it.release.name.clone(), Details::new(it, &trust))).collect())
}

/// List the controller's plugins
#[derive(Args)]
#[command(after_help = "Examples:\n  coven plugins\n  coven plugin list --format json")]
pub struct Plugins {
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Plugins {
    pub async fn run(self) -> Result {
        let plugins = by_name(&self.controller).await?;
        self.listing.show(&plugins, || {
            let mut table =
                Table::new(&["Plugin", "Version", "Type", "Source", "Status", "Clouds", "Message"]);
            for (name, it) in &plugins {
                table.row([
                    name.into(),
                    (&it.version).into(),
                    (&it.cloud_type).into(),
                    it.source.into(),
                    it.status.into(),
                    text::list(&it.clouds).into(),
                    it.message.as_deref().unwrap_or_default().into(),
                ]);
            }
            table.to_string()
        })
    }
}

/// Show a plugin of the controller: its digest, signers, permissions and earlier versions
#[derive(Args)]
#[command(after_help = "Example:\n  coven plugin show acme")]
pub struct Show {
    /// The plugin's name
    name: String,
    #[command(flatten)]
    document: Document,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Show {
    pub async fn run(self) -> Result {
        let plugins = by_name(&self.controller).await?;
        let found = plugins.get(&self.name).ok_or_else(|| {
            Refusal::not_found(format!("plugin {:?}", self.name))
                .hint("`coven plugins` lists the plugins")
                .suggest(&self.name, plugins.keys())
        })?;
        self.document.show(&BTreeMap::from([(&self.name, found)]))
    }
}
