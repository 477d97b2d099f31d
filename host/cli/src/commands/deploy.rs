use clap::Args;
use coven_api::calls;
use coven_model::{
    AppName, Base, Refusal,
    charmhub::{Channel, CharmSource, StoreQuery},
    placement::Placement,
};

use crate::{
    arguments,
    bundle::{self, Consent, Given},
    charms,
    error::{Error, Result},
    resources,
    session::ModelFlag,
    ui,
};

/// Deploy a charm as a new application, or a bundle of them
#[derive(Args)]
#[command(after_help = "Examples:
  coven deploy postgresql --channel 14/stable
  coven deploy ./db.charm
  coven deploy ./web site -n 3 --config title=Hello --constraints mem=4G
  coven deploy ./web --to 0
  coven deploy ./bundle.yaml --overlay site.yaml --dry-run")]
pub struct Deploy {
    /// The path of a charm or a bundle, starting with . or /, or its name on Charmhub
    charm: String,
    /// The application's name [default: the charm's]
    application: Option<AppName>,
    /// How many units to add [default: 1]
    #[arg(short, long, value_name = "N")]
    num_units: Option<u32>,
    /// Where to put each unit: a machine's number, lxd:N for a new container on one, zone=NAME, or
    /// a host that the cloud knows
    #[arg(long, value_name = "PLACE,...", value_delimiter = ',')]
    to: Vec<Placement>,
    /// The operating system, such as ubuntu@24.04
    #[arg(long)]
    base: Option<Base>,
    /// The older way to give a base: by Ubuntu's name for it, such as noble
    #[arg(long, hide = true, conflicts_with = "base", value_parser = arguments::series)]
    series: Option<Base>,
    /// The channel on Charmhub to deploy from and to follow, as [TRACK/]RISK[/BRANCH]
    /// [default: stable]
    #[arg(long)]
    channel: Option<Channel>,
    /// The revision on Charmhub [default: the channel's]
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    /// A file for a resource, or its revision on Charmhub. May be repeated
    #[arg(long, value_name = "NAME=PATH|REVISION")]
    resource: Vec<String>,
    /// An option as KEY=VALUE or KEY=@FILE, or a YAML file of options. May be repeated
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    config: Vec<String>,
    /// What its machines must offer, such as "mem=4G cores=2"
    #[arg(long)]
    constraints: Vec<String>,
    /// Storage for each unit, by the charm's name for it, such as data=2,10G. May be repeated
    #[arg(long, value_name = "NAME=POOL,COUNT,SIZE")]
    storage: Vec<String>,
    /// Let the charm read the credential of the model's cloud
    #[arg(long)]
    trust: bool,
    /// The space of its endpoints, which must be the default one: alpha
    #[arg(long, value_name = "[ENDPOINT=]SPACE ...", value_parser = coven_model::spaces::bindings)]
    bind: Option<coven_model::spaces::Bindings>,
    /// Allow a base that the charm does not list, or an lxd-profile.yaml that asks for too much
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    bundle: bundle::Flags,
    #[command(flatten)]
    model: ModelFlag,
}

impl Deploy {
    pub async fn run(self) -> Result {
        let constraints = arguments::constraints(&self.constraints)?;
        let storage = super::storage::directives(&self.storage)?;
        if !constraints.is_empty() && self.to.iter().any(|to| matches!(to, Placement::Machine(_))) {
            ui::warn("--constraints applies to new machines, and not to those that --to names");
        }
        let sources = resources::parse(&self.resource)?;
        let path = charms::local_path(&self.charm)?.or_else(|| bundle::bare_path(&self.charm));
        let (model, name, charm) = match path {
            Some(_) if self.channel.is_some() || self.revision.is_some() => {
                let message = "--channel and --revision are for Charmhub, and not for a path";
                return Err(Refusal::invalid(message).into());
            }
            Some(path) if bundle::is_at(path) => {
                return self.deploy_bundle(Given::Path(path)).await;
            }
            Some(path) => {
                self.bundle.refuse_for_a_charm()?;
                let model = self.model.open().await?;
                let (charm, archive) = charms::upload_local(&model.controller, path).await?;
                (model, charm.name, CharmSource::Archive(archive))
            }
            None => {
                let query = self.query()?;
                let model = self.model.open().await?;
                let read = calls::ReadStoreBundle { query: query.clone() };
                if let Some(found) = charms::fetching(&model, &read).await? {
                    return self.deploy_bundle(Given::Store(found)).await;
                }
                self.bundle.refuse_for_a_charm()?;
                (model, query.name.clone(), CharmSource::Store(query))
            }
        };
        let name = self.application.unwrap_or(name);
        let config = arguments::settings(&self.config, Some(name.as_str()))?;

        let request = calls::Deploy {
            charm,
            application: Some(name),
            base: self.base.or(self.series),
            config,
            constraints,
            resources: resources::upload(&model.controller, sources).await?,
            units: self.num_units.unwrap_or(1),
            placement: self.to,
            force: self.force,
            storage,
            trust: self.trust,
            bindings: self.bind.unwrap_or_default(),
        };
        let calls::Deployed { application, charm, channel, base, .. } =
            charms::fetching(&model, &request).await?;
        let origin = if charm.in_store { "charm-hub" } else { "local" };
        let channel = channel.map(|channel| format!(" in channel {channel}")).unwrap_or_default();
        ui::note(format!(
            "Deployed \"{application}\" from {origin} charm \"{}\", revision {}{channel} on {base}",
            charm.name, charm.revision
        ));
        Ok(())
    }

    /// What to ask the store for.
    fn query(&self) -> Result<StoreQuery, Refusal> {
        charms::narrow(charms::store_name(&self.charm)?, self.channel.clone(), self.revision)
    }

    async fn deploy_bundle(&self, given: Given<'_>) -> Result {
        let for_a_charm = [
            ("an application's name", self.application.is_some()),
            ("--num-units", self.num_units.is_some()),
            ("--to", !self.to.is_empty()),
            ("--base", self.base.is_some()),
            ("--series", self.series.is_some()),
            ("--resource", !self.resource.is_empty()),
            ("--config", !self.config.is_empty()),
            ("--constraints", !self.constraints.is_empty()),
            ("--storage", !self.storage.is_empty()),
            ("--bind", self.bind.is_some()),
        ];
        if let Some((what, _)) = for_a_charm.into_iter().find(|(_, given)| *given) {
            let message = format!("{what} is for a charm, and this is a bundle");
            return Err(Error::usage(message, "say it in the bundle, or in an --overlay"));
        }
        let consent = Consent { trust: self.trust, force: self.force };
        self.bundle.deploy(given, &self.model.open().await?, consent).await
    }
}
