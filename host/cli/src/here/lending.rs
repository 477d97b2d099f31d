//! A dev cloud lives in its controller's directory, and its machines cannot leave that. So when a
//! model on it moves, the cloud is lent, and lasts until its last user is destroyed.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use coven_model::Refusal;

use super::Here;
use crate::error::cannot;

/// In a controller's directory. It holds an empty file for each lender, named as that is.
const LENDERS: &str = "lenders";

pub(super) fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Here {
    /// The controllers, destroyed or not, whose dev clouds this one uses.
    pub(super) fn lenders(&self) -> Vec<Self> {
        let sibling =
            |note: PathBuf| Some(Self { dir: self.dir.with_file_name(note.file_name()?) });
        entries(&self.dir.join(LENDERS)).filter_map(sibling).collect()
    }

    pub(super) fn lends_dev_cloud(&self) -> bool {
        let mut all = self.dir.parent().into_iter().flat_map(entries).map(|dir| Self { dir });
        all.any(|other| other.lenders().iter().any(|lender| lender.dir == self.dir))
    }

    /// Lends its own, and those that it was lent.
    pub fn lend_dev_clouds(&self, to: &Self) -> Result<(), Refusal> {
        let (notes, lenders) = (to.dir.join(LENDERS), self.lenders());
        let homes = lenders.iter().chain([self]);
        let homes = homes.filter(|home| home.dir != to.dir && home.dev_cloud().exists());
        let write = || -> io::Result<()> {
            fs::create_dir_all(&notes)?;
            for name in homes.filter_map(|home| home.dir.file_name()) {
                File::create(notes.join(name))?;
            }
            File::open(&notes)?.sync_all()
        };
        write().map_err(cannot("write in", notes.display()))
    }

    pub(super) fn remove_all_but_dev_cloud(&self) -> Result<(), Refusal> {
        for path in entries(&self.dir).filter(|path| *path != self.dev_cloud()) {
            let removed =
                if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            removed.map_err(cannot("remove", path.display()))?;
        }
        Ok(())
    }
}
