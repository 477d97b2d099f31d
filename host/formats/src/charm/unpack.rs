//! From an archive to a directory.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use coven_model::Refusal;

use super::{archive::Archive, layout::Kind};

const HOOKS: [&str; 16] = [
    "install",
    "start",
    "stop",
    "remove",
    "config-changed",
    "upgrade-charm",
    "update-status",
    "pre-series-upgrade",
    "post-series-upgrade",
    "leader-elected",
    "leader-deposed",
    "leader-settings-changed",
    "secret-changed",
    "secret-expired",
    "secret-remove",
    "secret-rotate",
];
const HOOK_ENDINGS: [&str; 7] = [
    "-relation-created",
    "-relation-joined",
    "-relation-changed",
    "-relation-departed",
    "-relation-broken",
    "-storage-attached",
    "-storage-detaching",
];

/// Unpacks a charm into `dir`, over whatever is at the same paths, and leaves the rest alone.
/// Nothing is synced, and after an error it can be run again.
///
/// Returns the charm's files and links, sorted, relative to `dir`.
pub fn unpack(archive: &Path, dir: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let Archive { layout, mut files } = Archive::open(archive)?;
    let failed = |path: &Path, error| {
        Refusal::unavailable(format!("cannot write {}: {error}", path.display()))
    };
    fs::create_dir_all(dir).map_err(|error| failed(dir, error))?;
    let mut unpacked = Vec::new();
    for (name, kind) in layout.iter() {
        let path = dir.join(name);
        let failed = |error| failed(&path, error);
        make_way(&path, kind).map_err(failed)?;
        match kind {
            Kind::Directory => {
                fs::create_dir_all(&path).map_err(failed)?;
                continue;
            }
            Kind::Link { target } => symlink(target, &path).map_err(failed)?,
            Kind::File { mode, .. } => {
                let mode = mode & 0o775 | if is_hook(name) { 0o700 } else { 0o600 };
                let file = File::options().write(true).create_new(true).mode(mode).open(&path);
                files.copy(name, &mut file.map_err(failed)?)?;
            }
        }
        unpacked.push(name.into());
    }
    Ok(unpacked)
}

/// Removes what is at `path`, so that nothing is written through a link that was left there.
fn make_way(path: &Path, kind: &Kind) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(old) if !old.is_dir() => fs::remove_file(path),
        Ok(_) if *kind == Kind::Directory => Ok(()),
        Ok(_) => fs::remove_dir_all(path),
    }
}

fn is_hook(path: &str) -> bool {
    let name = path.strip_prefix("hooks/").filter(|name| !name.contains('/'));
    path == "dispatch"
        || name.is_some_and(|name| {
            HOOKS.contains(&name) || HOOK_ENDINGS.iter().any(|ending| name.ends_with(ending))
        })
}
