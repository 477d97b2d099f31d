//! Taking away what an earlier charm put in a directory.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use coven_model::Refusal;

use super::archive::Archive;

/// Python's own, and of no use once its sources have gone. Left there, it would keep an old
/// package's directory alive, and that would shadow a module of the same name.
const BYTECODE: &str = "__pycache__";

/// The files, links and directories in a charm.
pub fn paths(archive: &Path) -> Result<BTreeSet<String>, Refusal> {
    Ok(Archive::open(archive)?.layout.iter().map(|(path, _)| path.into()).collect())
}

/// Deletes from `dir` those of the `old` [`paths`] that are not among the `new`. A directory stays
/// if it holds anything else, and no link is followed. After an error it can be run again.
pub fn prune(dir: &Path, old: &BTreeSet<String>, new: &BTreeSet<String>) -> Result<(), Refusal> {
    // Backwards, so that a directory comes after what it holds.
    for name in old.iter().rev().filter(|name| !new.contains(*name)) {
        let path = dir.join(name);
        if !is_reached_directly(dir, name) {
            continue;
        }
        match remove(&path) {
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) =>
            {
                let message = format!("cannot delete {}: {error}", path.display());
                return Err(Refusal::unavailable(message));
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn is_reached_directly(dir: &Path, name: &str) -> bool {
    name.match_indices('/').all(|(end, _)| is_directory(&dir.join(&name[..end])))
}

fn remove(path: &Path) -> io::Result<()> {
    if !is_directory(path) {
        return fs::remove_file(path);
    }
    if is_directory(&path.join(BYTECODE)) {
        fs::remove_dir_all(path.join(BYTECODE))?;
    }
    fs::remove_dir(path)
}
