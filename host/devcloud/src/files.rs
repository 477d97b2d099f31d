//! The cloud's files. They survive a killed server, but are not synced: a dev machine is
//! disposable.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Replaces the file in one step.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("new");
    fs::write(&draft, serde_json::to_vec_pretty(value)?)
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let failed = || format!("cannot read {}", path.display());
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => serde_json::from_slice(&bytes.with_context(failed)?).with_context(failed),
    }
}

/// Where a machine's `path` is on this computer. Makes the directories that lead to it.
pub fn place(root: &Path, path: &Path) -> Result<PathBuf> {
    let file = root.join(relative(path)?);
    fs::create_dir_all(file.parent().unwrap_or(root))
        .with_context(|| format!("cannot make the directory of {path:?}"))?;
    Ok(file)
}

/// A machine's `path`, relative to its root.
pub fn relative(path: &Path) -> Result<&Path> {
    if path.file_name().is_none() || path.components().any(|part| part == Component::ParentDir) {
        bail!("{path:?} is not a file inside the machine");
    }
    Ok(path.strip_prefix("/").unwrap_or(path))
}

/// The last `limit` bytes of a file, which need not exist.
pub fn tail(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if path.exists() {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(limit)))?;
        file.take(limit).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// Removes a tree, even where a workload made parts of it read-only.
pub fn remove_tree(dir: &Path) -> Result<()> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unlock(dir).and_then(|()| fs::remove_dir_all(dir))
        }
        removed => removed,
    }
    .with_context(|| format!("cannot remove {}", dir.display()))
}

fn unlock(dir: &Path) -> io::Result<()> {
    fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    for entry in dir.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            unlock(&entry.path())?;
        }
    }
    Ok(())
}
