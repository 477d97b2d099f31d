//! Where the API listens.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::getuid;
use sha2::{Digest, Sha256};
use tokio::net::UnixListener;

const NAME: &str = "api.sock";
/// The kernel has 108 bytes for a socket's path and a final zero.
const LONGEST: usize = 107;

/// The API's socket: `api.sock` in `dir`, unless that path is too long for a socket.
pub fn socket(dir: &Path) -> PathBuf {
    let usual = std::path::absolute(dir.join(NAME)).unwrap_or_else(|_| dir.join(NAME));
    if usual.as_os_str().len() <= LONGEST {
        return usual;
    }
    // Not $TMPDIR, on which the server and a client might disagree.
    let digest = Sha256::digest(usual.as_os_str().as_bytes());
    format!("/tmp/coven-{}-{}/{NAME}", getuid().as_raw(), hex::encode(&digest[..12])).into()
}

/// The caller holds the lock on `dir`, so any socket there is a dead server's.
pub fn listen(dir: &Path) -> Result<UnixListener> {
    remove(dir);
    let path = socket(dir);
    let failed = || format!("cannot listen on {}", path.display());
    if let Some(elsewhere) = outside(dir, &path) {
        DirBuilder::new().mode(0o700).recursive(true).create(elsewhere).with_context(failed)?;
        ensure!(
            is_private(elsewhere),
            "{} is not a directory private to this user",
            elsewhere.display()
        );
        symlink(&path, dir.join(NAME)).with_context(failed)?;
    }
    let listener = UnixListener::bind(&path).with_context(failed)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600)).with_context(failed)?;
    Ok(listener)
}

/// Removes whichever of the socket, its link and its directory exist.
pub fn remove(dir: &Path) {
    let _ = fs::remove_file(dir.join(NAME));
    let path = socket(dir);
    if let Some(elsewhere) = outside(dir, &path).filter(|elsewhere| is_private(elsewhere)) {
        let _ = fs::remove_file(&path);
        let _ = fs::remove_dir(elsewhere);
    }
}

fn outside<'a>(dir: &Path, socket: &'a Path) -> Option<&'a Path> {
    socket.parent().filter(|parent| *parent != dir)
}

fn is_private(dir: &Path) -> bool {
    fs::symlink_metadata(dir)
        .is_ok_and(|it| it.is_dir() && it.uid() == getuid().as_raw() && it.mode() & 0o077 == 0)
}
