//! Charms, as archives and as directories. These functions block.

mod actions;
mod archive;
mod assumes;
mod layout;
mod lxd_profile;
mod metadata;
mod pack;
mod prune;
mod resources;
mod storage;
#[cfg(test)]
mod tests;
mod unpack;

use std::{fmt::Display, path::Path};

use coven_model::{Refusal, charm::Charm};

use self::archive::Archive;
pub use self::{
    layout::{MAX_ENTRIES, MAX_UNPACKED},
    pack::pack,
    prune::{paths, prune},
    unpack::unpack,
};
use crate::yaml::Document;

/// Reads what a charm says about itself, and checks that the whole archive can be unpacked.
pub fn read(archive: &Path) -> Result<Charm, Refusal> {
    let mut archive = Archive::open(archive)?;
    if !archive.has("metadata.yaml") {
        return Err(no_metadata("the archive", archive.has("charmcraft.yaml")));
    }
    let mut document = |name| Document::parse_published(name, &archive.text_file(name)?);
    let mut charm = metadata::read(
        &document("metadata.yaml")?.root(),
        &document("manifest.yaml")?.root(),
        &document("config.yaml")?.root(),
    )?;
    charm.actions = actions::read(&document("actions.yaml")?.root())?;
    charm.lxd_profile = lxd_profile::read(&document("lxd-profile.yaml")?.root())?;
    archive.verify()?;
    Ok(charm)
}

/// Why coven could never run a charm, as far as its `metadata.yaml` alone can be read and tells.
pub fn unmet_assumption(metadata: &str) -> Option<String> {
    let document = Document::parse_published("metadata.yaml", metadata.as_bytes()).ok()?;
    assumes::unmet(&document.root().map().ok()?).ok()?
}

/// The text of a bundle that is packed as the store packs one.
pub(crate) fn bundle_yaml(archive: &Path) -> Result<String, Refusal> {
    const NAME: &str = "bundle.yaml";
    let mut archive = Archive::open(archive)?;
    if !archive.has(NAME) {
        return Err(Refusal::invalid(format!("the archive has no {NAME}")));
    }
    crate::encoding::decode(NAME, &archive.text_file(NAME)?)
}

fn no_metadata(place: impl Display, has_charmcraft: bool) -> Refusal {
    match has_charmcraft {
        true => unbuilt(place),
        false => Refusal::invalid(format!("{place} is not a charm: it has no metadata.yaml"))
            .hint("a charm has metadata.yaml at its top level"),
    }
}

fn unbuilt(place: impl Display) -> Refusal {
    Refusal::invalid(format!("{place} is the source of a charm, and has not been packed"))
        .hint("run `charmcraft pack` on it, and deploy the .charm file that it makes")
}
