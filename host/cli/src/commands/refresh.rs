use std::path::PathBuf;

use clap::Args;
use coven_api::calls;
use coven_model::{
    AppName, Base,
    charmhub::{Channel, CharmSource},
    spaces, text,
};

use crate::{
    arguments, charms,
    error::{Result, cannot},
    resources,
    session::ModelFlag,
    ui,
};

/// Give an application a newer charm, or another
///
/// Each unit's files are replaced, all but those that the charm made itself. Then it runs
/// upgrade-charm and config-changed.
#[derive(Args)]
#[command(
    alias = "upgrade-charm",
    after_help = "Examples:
  coven refresh db
  coven refresh db --channel 16/stable
  coven refresh web --path ./web --resource site=./site.tar.gz
  coven refresh web --path ./mended.charm --force-units"
)]
pub struct Refresh {
    /// The application to refresh
    application: AppName,
    /// A .charm file, or a charm's directory
    #[arg(long, conflicts_with_all = ["switch", "channel", "revision"])]
    path: Option<PathBuf>,
    /// Change to another charm: a name in the store, or a path that starts with . or /
    #[arg(long, value_name = "CHARM")]
    switch: Option<String>,
    /// The channel to follow from now on
    #[arg(long)]
    channel: Option<Channel>,
    /// This revision, rather than the channel's newest
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    /// A resource's file, or its revision in the store. May be repeated
    #[arg(long, value_name = "NAME=PATH|REVISION")]
    resource: Vec<String>,
    /// An option as KEY=VALUE or KEY=@FILE, or a YAML file of options. May be repeated
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    config: Vec<String>,
    /// Storage for each new unit, and for every unit if the old charm lacked it. May be repeated
    #[arg(long, value_name = "NAME=POOL,COUNT,SIZE")]
    storage: Vec<String>,
    /// Let the charm read the credential of the model's cloud, or with =false, no longer
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    trust: Option<bool>,
    /// The space of its endpoints, which must be the default one: alpha
    #[arg(long, value_name = "[ENDPOINT=]SPACE ...", value_parser = spaces::bindings)]
    bind: Option<spaces::Bindings>,
    /// The operating system of the units that are added from now on
    #[arg(long)]
    base: Option<Base>,
    /// Allow an lxd-profile.yaml that asks for more than a charm may
    #[arg(long)]
    force: bool,
    /// Allow a charm that does not list the application's base
    #[arg(long, alias = "force-series")]
    force_base: bool,
    /// Replace the files of units that are in error, too. They run no upgrade-charm
    #[arg(long)]
    force_units: bool,
    #[command(flatten)]
    model: ModelFlag,
}

impl Refresh {
    pub async fn run(self) -> Result {
        let application = self.application;
        let config = arguments::settings(&self.config, Some(application.as_str()))?;
        let storage = super::storage::directives(&self.storage)?;
        let sources = resources::parse(&self.resource)?;
        let switch = self.switch.as_deref();
        let path = self.path.as_deref().or(switch.map(charms::local_path).transpose()?.flatten());
        let model = self.model.open().await?;
        // A slip in a name should show before a long upload, and not after it.
        model.call(&calls::ListResources { application: application.clone() }).await?;
        let charm = match (path, switch) {
            (Some(path), _) => {
                path.metadata().map_err(cannot("read", path.display()))?;
                let (charm, archive) = charms::upload_local(&model.controller, path).await?;
                sources.keys().try_for_each(|name| charm.file_resource(name).map(drop))?;
                Some(CharmSource::Archive(archive))
            }
            (None, Some(name)) => Some(CharmSource::Store(charms::store_name(name)?)),
            (None, None) => None,
        };
        let request = calls::Refresh {
            application,
            charm,
            switch: switch.is_some(),
            channel: self.channel,
            revision: self.revision,
            base: self.base,
            config,
            resources: resources::upload(&model.controller, sources).await?,
            trust: self.trust,
            storage,
            bindings: self.bind.unwrap_or_default(),
            force: self.force,
            force_base: self.force_base,
            force_units: self.force_units,
        };
        report(&request, charms::fetching(&model, &request).await?);
        Ok(())
    }
}

fn report(request: &calls::Refresh, refreshed: calls::Refreshed) {
    let calls::Refresh { application, config, storage, trust, base, .. } = request;
    let has_settings =
        !config.is_empty() || !storage.is_empty() || trust.is_some() || base.is_some();
    let calls::Refreshed { charm, channel, upgrades, dropped_options, waiting } = refreshed;
    let (name, revision) = (&charm.name, charm.revision);
    let what = match channel {
        Some(channel) => format!("charm \"{name}\", revision {revision} in channel {channel}"),
        None => format!("local charm \"{name}\", revision {revision}"),
    };
    ui::note(match upgrades {
        true => format!("Refreshed \"{application}\" to {what}"),
        false if has_settings => {
            format!("Applied the settings to \"{application}\", which already has {what}")
        }
        false => format!("\"{application}\" is already up-to-date with {what}"),
    });
    if !dropped_options.is_empty() {
        let options = text::list(dropped_options);
        ui::warn(format!("the new charm lacks these options, so their values are gone: {options}"));
    }
    if !waiting.is_empty() {
        ui::warn(format!(
            "units in error keep the old charm until they are resolved, or you add --force-units: {}",
            text::list(waiting)
        ));
    }
}
