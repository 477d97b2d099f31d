use std::{fs, io};

use clap::Args;
use coven_builtins::{PLACEHOLDER, PROJECT};
use coven_model::{CloudType, Refusal, manifest};
use flate2::read::GzDecoder;

use crate::{
    error::{Result, cannot},
    ui,
};

/// Start a provider in a new directory, which builds with no network
///
/// It begins as a working provider for the dev cloud's API, with unit tests.
#[derive(Args)]
#[command(after_help = "Examples:\n  coven plugin new acme")]
pub struct New {
    /// The name of the plugin, its type of cloud and its directory
    name: String,
}

impl New {
    pub fn run(self) -> Result {
        let Self { name } = self;
        manifest::check_name("plugin name", &name)?;
        name.parse::<CloudType>()?;
        if coven_builtins::ALL.iter().any(|(built_in, _)| *built_in == name) {
            let refusal = Refusal::conflict(format!("{name:?} is the name of a built-in plugin"));
            return Err(refusal.hint("choose another name").into());
        }
        if fs::symlink_metadata(&name).is_ok() {
            let refusal = Refusal::conflict(format!("./{name} already exists"));
            return Err(refusal.hint("choose another name, or run this somewhere else").into());
        }
        create(&name).map_err(cannot("create", format!("./{name}")))?;
        ui::note(format_args!("Created the plugin {name:?} in ./{name}"));
        ui::note(format_args!(
            "Edit its plugin.toml and src/, then run `coven plugin build {name}`"
        ));
        Ok(())
    }
}

/// The directory appears whole or not at all.
fn create(name: &str) -> io::Result<()> {
    let draft = tempfile::tempdir_in(".")?;
    let project = draft.path().join(name);
    for archive in PROJECT {
        let mut archive = tar::Archive::new(GzDecoder::new(archive));
        archive.set_preserve_mtime(false);
        archive.unpack(&project)?;
    }
    for file in ["plugin.toml", "Cargo.toml", "Cargo.lock"].map(|file| project.join(file)) {
        fs::write(&file, fs::read_to_string(&file)?.replace(PLACEHOLDER, name))?;
    }
    fs::rename(project, name)
}
