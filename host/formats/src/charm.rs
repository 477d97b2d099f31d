//! Charms, as archives and as directories. These functions block.

mod actions;
mod archive;
mod assumes;
mod layout;
mod metadata;
mod pack;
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
    archive.verify()?;
    Ok(charm)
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
