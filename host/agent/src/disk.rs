//! Files that survive a crash.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{OpenOptionsExt, symlink},
    path::Path,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::Mutex;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    data: T,
}

/// Does slow work off the main thread. Jobs run in order, even if their callers are cancelled,
/// so an evicted unit's last write cannot land after its files are deleted.
pub async fn run<T: Send + 'static>(job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    let job = move || {
        let _turn = turn;
        job()
    };
    tokio::task::spawn_blocking(job).await?
}

/// Reads what [`save`] wrote, if it ever did.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || {
        let Some(bytes) = if_found(fs::read(path))? else { return Ok(None) };
        let Stored::<serde::de::IgnoredAny> { format, .. } = serde_json::from_slice(&bytes)?;
        if format > FORMAT {
            bail!("a newer agent wrote it, in format {format}");
        }
        Ok(Some(serde_json::from_slice::<Stored<T>>(&bytes)?.data))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces a private file, whole or not at all.
pub async fn save(path: &Path, data: &impl Serialize) -> Result<()> {
    let (path, bytes) = (path.to_owned(), serde_json::to_vec(&Stored { format: FORMAT, data })?);
    run(move || replace(&path, &bytes).with_context(|| format!("cannot write {}", path.display())))
        .await
}

pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(&draft, path)?;
    path.parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}

/// Deletes a file or a whole directory, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let is_directory = path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let removed = if is_directory { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if_found(removed).map(drop).with_context(|| format!("cannot delete {}", path.display()))
}

/// Fills a directory with links to one file.
pub fn link_all<'a>(
    directory: &Path,
    names: impl IntoIterator<Item = &'a str>,
    target: &Path,
) -> Result<()> {
    let link = || {
        fs::create_dir_all(directory)?;
        for path in names.into_iter().map(|name| directory.join(name)) {
            if !path.read_link().is_ok_and(|found| found == target) {
                if_found(fs::remove_file(&path))?;
                symlink(target, path)?;
            }
        }
        io::Result::Ok(())
    };
    link().with_context(|| format!("cannot make links in {}", directory.display()))
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_record_reads_back_unless_it_is_newer_or_damaged() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("record.json");
        assert_eq!(load::<u8>(&path).unwrap(), None);
        save(&path, &7).await.unwrap();
        assert_eq!(load::<u8>(&path).unwrap(), Some(7));
        for (text, why) in [(r#"{"format":2,"data":[]}"#, "a newer agent"), ("", "EOF")] {
            fs::write(&path, text).unwrap();
            assert!(format!("{:#}", load::<u8>(&path).unwrap_err()).contains(why));
        }
    }
}
