//! `coven airgap ...`

mod archive;
mod contents;
mod from_store;

use std::{
    collections::BTreeMap,
    fmt::Display,
    path::{Path, PathBuf},
};

use clap::{ArgGroup, Args, Subcommand};
use coven_api::calls::{AirgapIndex, ImportAirgap};
use coven_model::{Digest, Refusal, registry::Imported, text};

use self::from_store::{Gatherer, Spec};
use super::plugin::consent::Consent;
use crate::{
    binaries,
    bundle::Given,
    error::{Error, Result, cannot},
    plugin_file::{PluginFile, signing_key},
    session::ControllerFlag,
    store::StoreFlag,
    ui::{self, Progress},
};

/// Carry plugins, agents and charms to a site with no internet, in one signed file
#[derive(Args)]
#[command(after_help = "Examples:
  coven airgap export site.tar --key release --plugin acme.wasm --charm ./db.charm
  coven airgap import site.tar")]
pub struct Airgap {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Export(Box<Export>),
    Inspect(contents::Inspect),
    Import(Import),
    List(contents::List),
    Remove(contents::Remove),
}

impl Airgap {
    pub async fn run(self) -> Result {
        match self.command {
            Command::Export(command) => command.run().await,
            Command::Inspect(command) => command.run().await,
            Command::Import(command) => command.run().await,
            Command::List(command) => command.run().await,
            Command::Remove(command) => command.run().await,
        }
    }
}

/// Pack plugins, agents and charms into one file, under a signed index
#[derive(Args)]
#[command(
    group = ArgGroup::new("content").args(["plugin", "agent", "charm", "store", "bundle"]).multiple(true).required(true),
    after_help = "Examples:
  coven airgap export site.tar --key release --plugin acme.wasm --charm ./db.charm
  coven airgap export site.tar --key release --store postgresql,channel=14/stable"
)]
struct Export {
    /// The file to write
    file: PathBuf,
    /// The OpenSSH private key that signs the index
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// A plugin, with its signatures in FILE.sig. May be repeated
    #[arg(long, value_name = "FILE")]
    plugin: Vec<PathBuf>,
    /// A coven-agent of the controller's version. May be repeated, once for each architecture
    #[arg(long, value_name = "FILE")]
    agent: Vec<PathBuf>,
    /// A .charm file or a charm's directory. May be repeated
    #[arg(long, value_name = "PATH")]
    charm: Vec<PathBuf>,
    /// A charm on Charmhub with its resources, or a bundle there with its charms. The keys are
    /// channel, revision, base and arch. May be repeated
    #[arg(long, value_name = "NAME[,KEY=VALUE...]")]
    store: Vec<Spec>,
    /// A bundle of your own, whose charms and resources on Charmhub to pack. May be repeated
    #[arg(long, value_name = "PATH")]
    bundle: Vec<PathBuf>,
    #[command(flatten)]
    charmhub: StoreFlag,
}

impl Export {
    async fn run(self) -> Result {
        let key = signing_key(&self.key)?;
        let scratch = tempfile::tempdir().map_err(cannot("make", "a temporary directory"))?;
        let mut files = BTreeMap::new();
        let mut include = |path: &Path| -> Result<Digest, Refusal> {
            let (digest, _) = binaries::measure(path).map_err(cannot("read", path.display()))?;
            files.insert(digest, path.to_owned());
            Ok(digest)
        };
        let (mut plugins, mut agents, mut charms) = Default::default();
        for path in &self.plugin {
            let plugin = PluginFile::read(path)?;
            if plugin.signers.is_empty() {
                let message = format!("{} is not signed", path.display());
                return Err(Refusal::invalid(message).hint("`coven plugin sign` signs it").into());
            }
            include(path)?;
            list(&mut plugins, "plugin", plugin.inspection.manifest.name.clone(), plugin.signed())?;
        }
        for path in &self.agent {
            list(&mut agents, "the agent for", binaries::architecture(path)?, include(path)?)?;
        }
        for (number, given) in self.charm.iter().enumerate() {
            let mut path = given.clone();
            if given.is_dir() {
                path = scratch.path().join(format!("{number}.charm"));
                coven_formats::charm::pack(given, &path)?;
            }
            let digest = include(&path)?;
            let charm = coven_formats::charm::read(&path).map_err(|why| why.at(given.display()))?;
            list(&mut charms, "charm", charm.name, Imported::Local(digest))?;
        }
        if !self.store.is_empty() || !self.bundle.is_empty() {
            let mut gatherer = Gatherer::new(self.charmhub.open().await?, scratch.path());
            for Spec(query) in &self.store {
                gatherer.add(query).await?;
            }
            for path in &self.bundle {
                gatherer.add_charms_of(Given::Path(path), None).await?;
            }
            for (name, carried) in gatherer.carried {
                list(&mut charms, "charm", name, Imported::Store(carried))?;
            }
            files.extend(gatherer.files);
        } else if self.charmhub.is_given() {
            let message = "--charmhub-url is for --store and --bundle";
            return Err(Error::usage(message, "run the command without it"));
        }
        if files.is_empty() {
            return Err(Refusal::invalid("the bundle takes nothing from Charmhub").into());
        }

        let index = AirgapIndex { format: AirgapIndex::FORMAT, plugins, agents, charms };
        let json = format!("{:#}\n", serde_json::json!(index));
        let signatures = key.sign(AirgapIndex::NAMESPACE, json.as_bytes())?;
        archive::write(&self.file, &json, &signatures, &files)
            .map_err(cannot("write", self.file.display()))?;
        ui::note(format!("Exported {} to {}", contents(&index), self.file.display()));
        Ok(())
    }
}

fn list<K: Ord + Display, V>(
    table: &mut BTreeMap<K, V>,
    noun: &str,
    name: K,
    entry: V,
) -> Result<(), Refusal> {
    if table.contains_key(&name) {
        return Err(Refusal::invalid(format!("{noun} \"{name}\" is given twice")));
    }
    table.insert(name, entry);
    Ok(())
}

fn contents(index: &AirgapIndex) -> String {
    let plugins = index.plugins.keys().map(|name| format!("plugin {name:?}"));
    let agents = index.agents.keys().map(|arch| format!("the agent for {arch}"));
    let charms = index.charms.iter().map(|(name, imported)| match imported {
        Imported::Local(_) => format!("charm \"{name}\""),
        Imported::Store(carried) => text::list(carried.iter().map(|carried| {
            format!("{} revision {}", carried.package, carried.package.release.revision)
        })),
    });
    text::list(plugins.chain(agents).chain(charms))
}

/// Verify an air-gap file, and load all that is in it or nothing
#[derive(Args)]
#[command(after_help = "Example:\n  coven airgap import site.tar")]
struct Import {
    /// A file that `coven airgap export` wrote
    file: PathBuf,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Import {
    async fn run(self) -> Result {
        let controller = self.controller.open()?;
        let scratch = tempfile::tempdir().map_err(cannot("make", "a temporary directory"))?;
        let archive::Unpacked { json, signatures, signers, index, files } =
            archive::unpack(&self.file, scratch.path())?;
        let mut progress = Progress::new();
        progress.step(format!("Uploading {}", ui::count(files.len(), "file")));
        for (digest, path) in &files {
            controller.upload(digest, path, drop).await?;
        }
        drop(progress);
        let request =
            |terms| ImportAirgap { index: json.clone(), signatures: signatures.clone(), terms };
        self.consent.call(&controller, request).await?;
        ui::note(format!("Imported {}, signed by {}", contents(&index), text::list(signers)));
        Ok(())
    }
}
