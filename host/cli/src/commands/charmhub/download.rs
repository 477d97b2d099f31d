use std::path::{Path, PathBuf};

use clap::Args;
use coven_charmhub::{Charmhub, File, StoreResource};
use coven_model::{
    Arch, Base, Digest, Refusal,
    charmhub::{Channel, Kind, StoreQuery},
    resource::ResourceKind,
};
use serde::Serialize;

use crate::{
    charms,
    error::{Result, cannot},
    store::{self, StoreFlag},
    ui::{self, Listing, Progress, Table},
};

/// Which revision is meant.
#[derive(Args)]
#[command(about = None, long_about = None)]
struct Choice {
    /// Its name on Charmhub
    name: StoreQuery,
    /// The channel, as [TRACK/]RISK[/BRANCH] [default: stable]
    #[arg(long)]
    channel: Option<Channel>,
    /// The revision [default: the channel's]
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    /// The operating system, such as ubuntu@24.04
    #[arg(long)]
    base: Option<Base>,
    /// The architecture [default: amd64]
    #[arg(long)]
    arch: Option<Arch>,
}

impl Choice {
    fn query(self) -> Result<StoreQuery, Refusal> {
        let query = charms::narrow(self.name, self.channel, self.revision)?;
        Ok(StoreQuery { base: self.base.or(query.base), arch: self.arch.or(query.arch), ..query })
    }
}

/// Download a charm or a bundle from Charmhub
#[derive(Args)]
#[command(after_help = "Examples:
  coven download postgresql --channel 14/stable --resources
  coven download postgresql - > postgresql.charm")]
pub struct Download {
    #[command(flatten)]
    choice: Choice,
    /// Write it to standard output
    #[arg(value_name = "-", value_parser = ["-"], hide_possible_values = true)]
    #[arg(conflicts_with_all = ["filepath", "resources"])]
    to_stdout: Option<String>,
    /// The file to write [default: NAME_rREVISION.charm, or .bundle]
    #[arg(long, value_name = "FILE")]
    filepath: Option<PathBuf>,
    /// Download its file resources too, beside it
    #[arg(long)]
    resources: bool,
    /// Do not show progress
    #[arg(long)]
    no_progress: bool,
    #[command(flatten)]
    store: StoreFlag,
}

impl Download {
    pub async fn run(self) -> Result {
        let (query, store) = (self.choice.query()?, self.store.open().await?);
        let progress = || (!self.no_progress).then(Progress::new);
        let located = store.locate(&query).await?;
        let (package, release) = (&located.package, &located.package.release);
        let (name, revision, channel) = (&release.name, release.revision, &release.origin.channel);
        let platform =
            release.base.as_ref().map(|it| format!(" for {it} on {}", release.origin.arch));
        let platform = platform.unwrap_or_default();
        ui::note(format!("Fetching {package}, revision {revision} in channel {channel}{platform}"));
        if self.to_stdout.is_some() {
            let scratch = std::env::temp_dir();
            let checked = store::fetch(&store, &located.archive, &scratch, progress()).await?;
            return ui::print_bytes(checked.reopen().map_err(cannot("read", "the download"))?);
        }

        let path = self.filepath.unwrap_or(format!("{name}_r{revision}.{}", package.kind).into());
        let path = if path.starts_with(".") { path } else { Path::new(".").join(path) };
        save(&store, &located.archive, &path, progress()).await?;
        let mut command = format!("coven deploy {}", path.display());
        let files = located.resources.iter().filter(|it| it.kind == ResourceKind::File);
        for resource in files.filter(|_| self.resources) {
            let beside = path.with_file_name(file_name(resource));
            save(&store, &resource.file(), &beside, progress()).await?;
            command += &format!(" --resource {}={}", resource.name, beside.display());
        }
        ui::note(format!("Deploy it with:\n  {command}"));
        Ok(())
    }
}

/// The file appears whole and checked, or not at all.
async fn save(store: &Charmhub, file: &File, path: &Path, progress: Option<Progress>) -> Result {
    let draft = store::fetch(store, file, path.parent().unwrap_or(path), progress).await?;
    draft.persist(path).map_err(|failure| cannot("write", path.display())(failure.error))?;
    Ok(())
}

/// The store's words choose neither the directory nor what a shell makes of the name.
fn file_name(resource: &StoreResource) -> String {
    let name = format!("resource_{}_r{}_{}", resource.name, resource.revision, resource.filename);
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c);
    name.trim_end_matches('_').replace(is_odd, "_")
}

/// List the resources that a charm has on Charmhub
#[derive(Args)]
#[command(
    visible_alias = "list-charm-resources",
    after_help = "Example:\n  coven charm-resources etcd --channel edge"
)]
pub struct CharmResources {
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    store: StoreFlag,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    r#type: ResourceKind,
    path: &'a str,
    description: &'a str,
    revision: u32,
    /// Its SHA-256.
    fingerprint: Digest,
    size: u64,
    origin: &'static str,
}

impl CharmResources {
    pub async fn run(self) -> Result {
        let query = self.choice.query()?;
        let located = self.store.open().await?.locate(&query).await?;
        if located.package.kind == Kind::Bundle {
            let message = format!("\"{}\" is a bundle, and only charms have resources", query.name);
            return Err(Refusal::invalid(message).into());
        }
        let rows = Vec::from_iter(located.resources.iter().map(|it| Row {
            name: &it.name,
            r#type: it.kind,
            path: &it.filename,
            description: &it.description,
            revision: it.revision,
            fingerprint: it.file().digest(),
            size: it.file().size(),
            origin: "store",
        }));
        self.listing.show(&rows, || {
            if rows.is_empty() {
                ui::note("No resources to display.");
                return String::new();
            }
            let mut table = Table::new(&["Resource", "Revision"]);
            rows.iter().for_each(|row| table.row([row.name.into(), row.revision.into()]));
            table.to_string()
        })
    }
}
