//! The charms and bundles that `airgap import` loaded.

use serde::{Deserialize, Serialize};

use super::Registry;
use crate::{AppName, Digest, Refusal, charmhub::Carried};

/// What a name stands for on this controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Imported {
    /// A charm of the site's own, which hides any of that name in the store.
    Local(Digest),
    /// Stands in for the store while that is turned off. The last came most recently.
    Store(Vec<Carried>),
}

impl Imported {
    pub fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::Local(archive) => vec![*archive],
            Self::Store(carried) => carried.iter().flat_map(Carried::blobs).collect(),
        }
    }
}

impl Registry {
    /// Earlier revisions from the store are kept, since a bundle may ask for them by number.
    pub fn import_charm(&mut self, name: AppName, new: Imported) {
        let merged = match (self.charms.get(&name), new) {
            (Some(Imported::Store(old)), Imported::Store(new)) => {
                let kept = old.iter().filter(|carried| !new.contains(carried));
                Imported::Store(kept.chain(&new).cloned().collect())
            }
            (_, new) => new,
        };
        self.charms.insert(name, merged);
    }

    pub fn remove_imported_charm(&mut self, name: &AppName) -> Result<(), Refusal> {
        if !self.charms.contains(name) {
            return Err(Refusal::not_found(format!("imported charm \"{name}\""))
                .hint("`coven airgap list` lists them")
                .suggest(name.as_str(), self.charms.keys()));
        }
        self.charms.remove(name);
        Ok(())
    }
}
