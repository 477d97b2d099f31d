//! What an air-gap file holds, and what a controller has kept of those that it imported.

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;
use coven_api::calls::{Imports, ListImports, RemoveImport};
use coven_model::{AppName, Digest, registry::Fingerprint};
use serde::Serialize;

use super::archive;
use crate::{
    error::{Result, cannot},
    session::ControllerFlag,
    ui::{self, Document},
};

/// Verify an air-gap file, and show who signed it and the digest of all that is in it
#[derive(Args)]
#[command(after_help = "Example:\n  coven airgap inspect site.tar")]
pub struct Inspect {
    /// A file that `coven airgap export` wrote
    file: PathBuf,
    #[command(flatten)]
    output: Document,
}

#[derive(Serialize)]
struct Inspection {
    /// The audit log names an import by this.
    index: Digest,
    signers: BTreeSet<Fingerprint>,
    plugins: std::collections::BTreeMap<String, Digest>,
    #[serde(flatten)]
    rest: Imports,
}

impl Inspect {
    pub async fn run(self) -> Result {
        let scratch = tempfile::tempdir().map_err(cannot("make", "a temporary directory"))?;
        let archive::Unpacked { json, signers, index, .. } =
            archive::unpack(&self.file, scratch.path())?;
        let plugins = index.plugins.into_iter().map(|(name, plugin)| (name, plugin.blob)).collect();
        let rest = Imports::new(index.agents, &index.charms);
        self.output.show(&Inspection { index: Digest::of(json), signers, plugins, rest })
    }
}

/// Show the digests of the charms that were imported, and of the agents that new models get
#[derive(Args)]
#[command(after_help = "Example:\n  coven airgap list")]
pub struct List {
    #[command(flatten)]
    output: Document,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl List {
    pub async fn run(self) -> Result {
        self.output.show(&self.controller.open()?.call(&ListImports {}).await?)
    }
}

/// Withdraw an imported charm or bundle. The applications that have it keep it
#[derive(Args)]
#[command(after_help = "Example:\n  coven airgap remove postgresql")]
pub struct Remove {
    /// Its name
    name: AppName,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Remove {
    pub async fn run(self) -> Result {
        self.controller.open()?.call(&RemoveImport { name: self.name.clone() }).await?;
        ui::note(format!("Removed \"{}\", which can no longer be deployed by name", self.name));
        Ok(())
    }
}
