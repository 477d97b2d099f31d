//! `export-bundle` and `diff-bundle`.

use std::path::PathBuf;

use clap::Args;
use coven_api::calls;
use coven_formats::yaml;
use coven_model::{
    Refusal,
    bundle::{Comparison, MachineMap},
    charmhub::{Channel, StoreQuery},
};

use crate::{
    bundle::{self, Given, Loaded},
    charms,
    error::Result,
    offers,
    session::ModelFlag,
    ui,
};

/// Describe a model as a bundle
#[derive(Args)]
#[command(after_help = "Examples:
  coven export-bundle
  coven export-bundle --filename site.yaml")]
pub struct ExportBundle {
    /// Write the bundle to this file
    #[arg(long, value_name = "FILE", short = 'o', alias = "output")]
    filename: Option<PathBuf>,
    /// Also give the options that are at their charms' defaults
    #[arg(long)]
    include_charm_defaults: bool,
    #[command(flatten)]
    model: ModelFlag,
}

impl ExportBundle {
    pub async fn run(self) -> Result {
        let call = calls::ExportBundle { defaults: self.include_charm_defaults };
        let export = self.model.open().await?.call(&call).await?;
        export.warnings.iter().for_each(ui::warn);
        let mut text = yaml::to_string(&export.bundle)?;
        if let Some(overlay) = &export.overlay {
            text += &format!("--- # overlay.yaml\n{}", yaml::to_string(overlay)?);
        }
        let Some(file) = self.filename else { return ui::print_raw(&text) };
        ui::write_private(&file, &text)?;
        ui::note(format!("Bundle successfully exported to {}", file.display()));
        Ok(())
    }
}

/// Show how a model differs from a bundle
#[derive(Args)]
#[command(after_help = "It prints {} if they do not differ.

Examples:
  coven diff-bundle ./bundle.yaml
  coven diff-bundle ./site --overlay production.yaml --map-machines 3=4")]
pub struct DiffBundle {
    /// The path of a bundle's file, directory or archive, or a name on Charmhub
    bundle: String,
    /// A file to merge over the bundle. May be repeated
    #[arg(long, value_name = "FILE")]
    overlay: Vec<PathBuf>,
    /// Which of the model's machines the bundle's are [default: those with their units]
    #[arg(long, value_name = "existing|BUNDLE=MODEL,...")]
    map_machines: Option<MachineMap>,
    /// The bundle's channel on Charmhub [default: stable]
    #[arg(long)]
    channel: Option<Channel>,
    /// Compare annotations too
    #[arg(long)]
    annotations: bool,
    #[command(flatten)]
    output: ui::Document,
    #[command(flatten)]
    model: ModelFlag,
}

impl DiffBundle {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let path = charms::local_path(&self.bundle)?.or_else(|| bundle::bare_path(&self.bundle));
        let given = if let Some(path) = path {
            if self.channel.is_some() {
                return Err(
                    Refusal::invalid("--channel is for Charmhub, and not for a path").into()
                );
            }
            Given::Path(path)
        } else {
            let query = StoreQuery { channel: self.channel, ..charms::store_name(&self.bundle)? };
            let found = charms::fetching(&model, &calls::ReadStoreBundle { query }).await?;
            let charm =
                || Refusal::invalid(format!("{:?} is a charm, and not a bundle", self.bundle));
            Given::Store(found.ok_or_else(charm)?)
        };
        let mut loaded = Loaded::read(given, &self.overlay)?;
        loaded.supply_charms(async |path| Ok(bundle::digest_of_charm(path)?)).await;
        loaded.supply_resources(async |path| Ok(bundle::digest_of(path)?)).await;
        for url in loaded.bundle.saas.values_mut() {
            url.value = offers::in_full(&model.controller, &url.value);
        }
        let (bundle, faults) = (loaded.bundle, loaded.faults);
        if !faults.is_empty() {
            return Err(bundle::refuse(faults));
        }
        let machines = self.map_machines.unwrap_or_default();
        let call = calls::DiffBundle { bundle, machines, annotations: self.annotations };
        match model.call(&call).await? {
            Comparison::Diff(diff) => self.output.show(&diff),
            Comparison::Faults(faults) => Err(bundle::refuse(faults)),
        }
    }
}
