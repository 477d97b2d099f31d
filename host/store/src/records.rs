//! Sealed records in an open redb database, with a table for each owner.

use std::{
    collections::BTreeMap,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use coven_model::records::Stored;
use redb::{
    Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition, TableError,
    TableHandle, WriteTransaction,
};

use crate::{Error, Owner, seal::Key, writer::Edit};

/// Owners keep their state in memory, so the cache only has to serve commits.
const CACHE_BYTES: usize = 32 << 20;

/// Names both a table and its one record, which tells a wrong key from a damaged value.
const KEY_CHECK: &str = "key check";

fn table(name: &str) -> TableDefinition<'_, &'static str, &'static [u8]> {
    TableDefinition::new(name)
}

pub struct Records {
    database: Database,
    key: Key,
    /// For messages.
    path: PathBuf,
}

impl Records {
    pub fn open(disk: impl StorageBackend, key: Key, path: &Path) -> Result<Self, Error> {
        let database = guarded(path, || {
            let mut builder = Database::builder();
            builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
            Ok(builder.create_with_backend(disk)?)
        })?;
        Ok(Self { database, key, path: path.into() })
    }

    pub fn mark_key(&self) -> Result<(), Error> {
        self.write(|transaction| {
            let sealed = self.key.seal(KEY_CHECK, KEY_CHECK, b"")?;
            transaction.open_table(table(KEY_CHECK))?.insert(KEY_CHECK, &*sealed)?;
            Ok(())
        })
    }

    pub fn key_fits(&self) -> Result<bool, Error> {
        guarded(&self.path, || {
            let checks = self.database.begin_read()?.open_table(table(KEY_CHECK))?;
            let sealed = checks.get(KEY_CHECK)?;
            Ok(sealed
                .and_then(|check| self.key.open(KEY_CHECK, KEY_CHECK, check.value()))
                .is_some())
        })
    }

    pub fn load(&self, owner: Owner) -> Result<Stored, Error> {
        let name = owner.to_string();
        guarded(&self.path, || {
            let rows = match self.database.begin_read()?.open_table(table(&name)) {
                Err(TableError::TableDoesNotExist(_)) => return Ok(Stored::new()),
                opened => opened?,
            };
            let mut stored = Stored::new();
            for row in rows.iter()? {
                let (key, sealed) = row?;
                let key = key.value();
                let value = self.key.open(&name, key, sealed.value()).ok_or_else(|| {
                    redb::Error::Corrupted(format!("record {key} of {name} does not decrypt"))
                })?;
                stored.insert(key.into(), value);
            }
            Ok(stored)
        })
    }

    pub fn load_all(&self) -> Result<BTreeMap<Owner, Stored>, Error> {
        let owners: Vec<_> = guarded(&self.path, || {
            let reading = self.database.begin_read()?;
            Ok(reading.list_tables()?.filter_map(|table| Owner::named(table.name())).collect())
        })?;
        owners.into_iter().map(|owner| Ok((owner, self.load(owner)?))).collect()
    }

    /// Makes the edits in order, in one durable transaction.
    pub fn apply<'a>(&self, edits: impl Iterator<Item = (Owner, &'a Edit)>) -> Result<(), Error> {
        self.write(|transaction| {
            for (owner, edit) in edits {
                let name = owner.to_string();
                let Edit::Change(changes) = edit else {
                    transaction.delete_table(table(&name))?;
                    continue;
                };
                let mut rows = transaction.open_table(table(&name))?;
                for change in changes {
                    let key = change.key.as_str();
                    match &change.value {
                        Some(value) => rows.insert(key, &*self.key.seal(&name, key, value)?)?,
                        None => rows.remove(key)?,
                    };
                }
            }
            Ok(())
        })
    }

    fn write(
        &self,
        edit: impl FnOnce(&WriteTransaction) -> Result<(), redb::Error>,
    ) -> Result<(), Error> {
        guarded(&self.path, || {
            let mut transaction = self.database.begin_write()?;
            // With one phase, recovery trusts a checksum that is not cryptographic, over keys that
            // charms and plugins have a say in.
            transaction.set_two_phase_commit(true);
            edit(&transaction)?;
            Ok(transaction.commit()?)
        })
    }
}

/// Runs redb, which may panic on a file that was altered behind its back.
fn guarded<T>(path: &Path, run: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, Error> {
    let outcome = catch_unwind(AssertUnwindSafe(run))
        .map_err(|_| Error::damaged(path, "its structure is inconsistent"))?;
    outcome.map_err(|error| match error {
        redb::Error::Io(error) => match error.kind() {
            io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
                Error::damaged(path, error)
            }
            _ => Error::io(path)(error),
        },
        redb::Error::Corrupted(cause) => Error::damaged(path, cause),
        redb::Error::TableDoesNotExist(_) | redb::Error::UpgradeRequired(_) => {
            Error::damaged(path, error)
        }
        redb::Error::DatabaseAlreadyOpen => Error::Locked(path.into()),
        _ => Error::Io { path: path.into(), cause: error.to_string() },
    })
}
