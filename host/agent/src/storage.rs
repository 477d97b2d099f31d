//! Makes and deletes the directories that are the machine's storage.

use std::{
    convert::Infallible,
    fs,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use coven_api::agent::backoff;
use coven_model::{
    agent::Request,
    log::Level,
    storage::{Chore, Directory, Location, Report},
};
use tokio::time::timeout;

use crate::{disk, machine::Machine};

/// Does the chores in each view, and goes on trying those that fail.
pub async fn tend(machine: &Machine) -> Infallible {
    let (mut failures, mut complaints) = (0_u32, Vec::new());
    loop {
        let shown = machine.link.view(0).await;
        let earlier = std::mem::take(&mut complaints);
        for (id, chore) in &shown.view.storage {
            let (root, chore) = (machine.layout.at(""), chore.clone());
            // Not a turn of `disk::run`: hooks would wait for as long as a large delete takes.
            let done = tokio::task::spawn_blocking(move || carry_out(&root, &chore)).await;
            let report = done.unwrap_or_else(|crash| Err(crash.into())).unwrap_or_else(|error| {
                complaints.push(id.clone());
                if !earlier.contains(id) {
                    machine.logs.say(Level::Error, format!("storage {id}: {error:#}"));
                }
                Report::Failed(format!("{error:#}"))
            });
            // The controller turns down no report but that of a machine which it has forgotten.
            let _ = machine.link.request(Request::Storage { id: id.clone(), report }).await;
        }
        let next = machine.link.view(shown.number);
        if shown.view.storage.is_empty() {
            failures = 0;
            next.await;
        } else {
            failures = failures.saturating_add(1);
            let _ = timeout(backoff(failures), next).await;
        }
    }
}

fn carry_out(root: &Path, chore: &Chore) -> Result<Report> {
    match chore {
        Chore::Make { location, least_mib } => make(root, location, *least_mib)
            .map(Report::Made)
            .with_context(|| format!("cannot make {location}")),
        Chore::Delete { location, stamp } => {
            delete(&location.below(root), stamp.as_deref()).map(|()| Report::Deleted)
        }
    }
}

fn make(root: &Path, location: &Location, least_mib: u64) -> Result<Directory> {
    let path = location.below(root);
    let nearest = path.ancestors().find(|above| above.exists()).unwrap_or(root).canonicalize()?;
    if !nearest.starts_with(root.canonicalize()?) {
        bail!("a link on the way to it leads out of the machine");
    }
    let disk = rustix::fs::statvfs(&nearest)?;
    let size_mib = disk.f_blocks.saturating_mul(disk.f_frsize) >> 20;
    if size_mib < least_mib {
        bail!("its disk has {size_mib}M, and {least_mib}M is asked for");
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let stamp = match fs::create_dir(&path) {
        Ok(()) => stamp_of(&path),
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => None,
        Err(error) => return Err(error.into()),
    };
    Ok(Directory { path: path.to_string_lossy().into_owned(), size_mib, stamp })
}

/// Tells a directory from whatever later takes its place. A device's number may change at boot.
fn stamp_of(path: &Path) -> Option<String> {
    let found = path.symlink_metadata().ok().filter(fs::Metadata::is_dir)?;
    let born = found.created().ok().and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
    Some(format!("{}/{}", found.ino(), born.unwrap_or_default().as_nanos()))
}

/// Deletes only the very directory that [`make`] created.
fn delete(path: &Path, stamp: Option<&str>) -> Result<()> {
    if stamp.is_none() || stamp_of(path).as_deref() != stamp {
        return Ok(());
    }
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    if let Some(mount) = mount_within(&path.canonicalize()?, &mounts) {
        bail!("cannot delete {}: something is mounted on {}", path.display(), mount.display());
    }
    disk::remove(path)
}

fn mount_within(path: &Path, mounts: &str) -> Option<PathBuf> {
    let points = mounts.lines().filter_map(|line| line.split(' ').nth(1));
    let unescape = |point: &str| PathBuf::from(point.replace("\\040", " ").replace("\\134", "\\"));
    points.map(unescape).find(|point| point.starts_with(path))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn make_at(root: &Path, location: &str) -> Result<Directory> {
        make(root, &location.parse().unwrap(), 0)
    }

    fn is_deleted(made: &Directory) -> bool {
        delete(Path::new(&made.path), made.stamp.as_deref()).unwrap();
        !Path::new(&made.path).exists()
    }

    #[test]
    fn only_a_directory_that_was_made_here_is_deleted() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let made = make_at(root, "/srv/data").unwrap();
        assert_eq!(Path::new(&made.path), root.join("srv/data"));
        fs::write(root.join("srv/data/rows"), "").unwrap();
        assert!(!is_deleted(&make_at(root, "/srv").unwrap()));
        assert!(is_deleted(&made) && root.join("srv").exists());

        let replaced = make_at(root, "/srv/logs").unwrap();
        fs::rename(&replaced.path, root.join("moved")).unwrap();
        fs::create_dir(&replaced.path).unwrap();
        assert!(!is_deleted(&replaced));
    }

    #[test]
    fn what_cannot_be_made_says_why() {
        let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let root = root.path();
        symlink(outside.path(), root.join("out")).unwrap();
        fs::write(root.join("file"), "").unwrap();
        let why = |made: Result<Directory>| made.unwrap_err().to_string();
        assert!(why(make_at(root, "/out/data")).contains("leads out of the machine"));
        assert!(!outside.path().join("data").exists());
        assert!(why(make_at(root, "/file")).contains("exists"));
        assert!(why(make(root, &"/big".parse().unwrap(), 1 << 49)).contains("is asked for"));
    }

    #[test]
    fn a_mount_below_a_directory_is_noticed() {
        let mounts = "/dev/a / ext4 rw 0 0\n/dev/b /srv/my\\040data/nfs nfs rw 0 0\n";
        assert_eq!(mount_within(Path::new("/srv/my"), mounts), None);
        assert_eq!(
            mount_within(Path::new("/srv/my data"), mounts),
            Some("/srv/my data/nfs".into())
        );
    }
}
