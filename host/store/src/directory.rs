//! The files of a store: its lock, format version, key and database.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use redb::backends::FileBackend;

use crate::{
    Error,
    records::Records,
    seal::{self, Key},
};

/// Covers all that is stored: these files, the records' keys and values, and the blobs.
pub const FORMAT: u32 = 1;

pub const FORMAT_FILE: &str = "store.format";
pub const KEY_FILE: &str = "store.key";
pub const DATABASE_FILE: &str = "store.redb";
/// Follows the version in the format file, once the records are a cluster's.
const MOVED: &str = "etcd";

const LOCK_FILE: &str = "store.lock";

/// A store's directory, held by this process alone.
pub struct Directory {
    path: PathBuf,
    key: Key,
    _lock: Lock,
}

/// Keeps any other controller out of a directory.
pub struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough while a child that has not yet run its program shares the file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Directory {
    pub fn open(dir: &Path) -> Result<Self, Error> {
        // Before anything is touched, and again under the lock, when it can no longer change.
        has_format(dir)?;
        create_private_dir(dir)?;
        let lock = lock(dir)?;
        // The format file is made last, so without it the store is new, or was never finished.
        let finished = has_format(dir)?;
        let database = dir.join(DATABASE_FILE);
        if !database.try_exists().map_err(Error::io(&database))? {
            if finished {
                return Err(Error::damaged(dir, format!("{DATABASE_FILE} is missing")));
            }
            create_database(dir)?;
        }
        if !finished {
            write_whole(&dir.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())?;
        }
        Ok(Self { path: dir.into(), key: read_key(&dir.join(KEY_FILE))?, _lock: lock })
    }

    pub fn records(&self) -> Result<Records, Error> {
        let path = self.path.join(DATABASE_FILE);
        let file = File::options().read(true).write(true).open(&path).map_err(Error::io(&path))?;
        // redb would make a new database in an empty file.
        if file.metadata().map_err(Error::io(&path))?.len() == 0 {
            return Err(Error::damaged(&path, "it is empty"));
        }
        let records = Records::open(FileBackend::new(file), self.key.clone(), &path)?;
        match records.key_fits()? {
            true => Ok(records),
            false => Err(Error::WrongKey(self.path.join(KEY_FILE))),
        }
    }
}

/// None if the directory has no format yet, and otherwise whether its records have moved.
fn read_format(dir: &Path) -> Result<Option<bool>, Error> {
    let path = dir.join(FORMAT_FILE);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(Error::io(&path))?,
    };
    let text = String::from_utf8_lossy(&bytes);
    let (version, place) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
    match (version.parse(), place) {
        (Ok(FORMAT), "" | MOVED) => Ok(Some(place == MOVED)),
        (Ok(found), _) if found > FORMAT => {
            Err(Error::NewerFormat { dir: dir.into(), found, supported: FORMAT })
        }
        _ => Err(Error::damaged(&path, "it does not hold a format version")),
    }
}

fn has_format(dir: &Path) -> Result<bool, Error> {
    match read_format(dir)? {
        Some(true) => Err(Error::Moved(dir.into())),
        found => Ok(found.is_some()),
    }
}

pub fn has_moved(dir: &Path) -> Result<bool, Error> {
    Ok(read_format(dir)? == Some(true))
}

/// From this one step on, no store opens in the directory, whatever database it has.
pub fn mark_moved(dir: &Path) -> Result<(), Error> {
    create_private_dir(dir)?;
    write_whole(&dir.join(FORMAT_FILE), format!("{FORMAT} {MOVED}\n").as_bytes())
}

/// Takes the lock of a directory whose records have moved.
pub fn lock_moved(dir: &Path) -> Result<Lock, Error> {
    lock(dir)
}

fn lock(dir: &Path) -> Result<Lock, Error> {
    let path = dir.join(LOCK_FILE);
    let file = create_private_file(&path)?;
    match file.try_lock() {
        Ok(()) => Ok(Lock(file)),
        Err(TryLockError::WouldBlock) => Err(Error::Locked(dir.into())),
        Err(TryLockError::Error(error)) => Err(Error::io(&path)(error)),
    }
}

fn read_key(path: &Path) -> Result<Key, Error> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(Error::MissingKey(path.into()));
        }
        read => read.map_err(Error::io(path))?,
    };
    Ok(Key::new(&bytes.try_into().map_err(|_| Error::WrongKey(path.into()))?))
}

fn create_database(dir: &Path) -> Result<(), Error> {
    let key_path = dir.join(KEY_FILE);
    // A key that is there may belong to a database that someone is about to put back.
    if !key_path.try_exists().map_err(Error::io(&key_path))? {
        let secret: [u8; seal::KEY_LEN] = seal::random().map_err(Error::io(&key_path))?;
        write_whole(&key_path, &secret)?;
    }
    let key = read_key(&key_path)?;
    let path = dir.join(DATABASE_FILE);
    create_whole(&path, |file| Records::open(FileBackend::new(file), key, &path)?.mark_key())
}

/// Replaces a file in one durable step. Only its owner can read it.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    create_whole(path, |mut file| {
        file.write_all(bytes).and_then(|()| file.sync_all()).map_err(Error::io(path))
    })
}

/// Makes a file appear only once `fill` has written and synced it.
fn create_whole(path: &Path, fill: impl FnOnce(File) -> Result<(), Error>) -> Result<(), Error> {
    let draft = path.with_added_extension("new");
    fill(create_private_file(&draft)?)?;
    fs::rename(&draft, path).map_err(Error::io(path))?;
    sync_name(path)
}

fn create_private_file(path: &Path) -> Result<File, Error> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(true).mode(0o600);
    options.open(path).map_err(Error::io(path))
}

pub fn create_private_dir(dir: &Path) -> Result<(), Error> {
    let missing = dir.ancestors().take_while(|dir| dir.file_name().is_some() && !dir.exists());
    let missing: Vec<_> = missing.collect();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(Error::io(dir))?;
    fs::set_permissions(dir, Permissions::from_mode(0o700)).map_err(Error::io(dir))?;
    missing.into_iter().try_for_each(sync_name)
}

/// Makes a new name durable, by syncing the directory that holds it.
pub fn sync_name(path: &Path) -> Result<(), Error> {
    let dir = path.parent().filter(|dir| *dir != Path::new("")).unwrap_or(Path::new("."));
    File::open(dir).and_then(|dir| dir.sync_all()).map_err(Error::io(dir))
}
