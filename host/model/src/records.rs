//! State as records: cheap to copy, and able to say what changed since a copy was taken.
//!
//! A record's key is `table/` and its key in JSON, and its value is JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut, RangeBounds},
    sync::Arc,
};

use imbl::ordmap::DiffItem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Orders an owner's states. A restore starts a new epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Revision {
    pub epoch: u32,
    pub counter: u64,
}

/// Sets one record or, with no value, deletes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub key: String,
    pub value: Option<Vec<u8>>,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("record {0} is missing")]
    Missing(&'static str),
    #[error("record {0} is of a kind that this version of coven does not know")]
    Unknown(String),
    /// The parser's own message is left out, since it may quote a secret.
    #[error("record {0} is malformed")]
    Malformed(String),
}

/// Stored records by key, which tables take theirs out of.
pub type Stored = BTreeMap<String, Vec<u8>>;

/// The state of one owner: a model, or the registry.
pub trait Records: Clone + Sized {
    fn load(stored: Stored) -> Result<Self, RecordError>;

    /// What differs from `before`, which this was copied from; with none, everything.
    /// Moves the revision on if anything does. The cost follows the size of the change.
    fn take_changes(&mut self, before: Option<&Self>) -> Result<Vec<Change>, RecordError>;

    fn revision(&self) -> Revision;
}

fn encode(key: &str, value: &impl Serialize) -> Result<Vec<u8>, RecordError> {
    serde_json::to_vec(value).map_err(|_| RecordError::Malformed(key.into()))
}

fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, RecordError> {
    serde_json::from_slice(bytes).map_err(|_| RecordError::Malformed(key.into()))
}

/// A table of exactly one record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct One<V>(Arc<V>);

impl<V: PartialEq + Serialize + DeserializeOwned> One<V> {
    pub fn new(value: V) -> Self {
        Self(Arc::new(value))
    }

    pub(crate) fn load(name: &'static str, stored: &mut Stored) -> Result<Self, RecordError> {
        let bytes = stored.remove(name).ok_or(RecordError::Missing(name))?;
        decode(name, &bytes).map(Self::new)
    }

    pub(crate) fn take_changes(
        &mut self,
        name: &str,
        before: Option<&Self>,
        changes: &mut Vec<Change>,
    ) -> Result<(), RecordError> {
        if !before.is_some_and(|old| Arc::ptr_eq(&old.0, &self.0) || old.0 == self.0) {
            changes.push(Change { key: name.into(), value: Some(encode(name, &*self.0)?) });
        }
        Ok(())
    }
}

impl<V> Deref for One<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.0
    }
}

impl<V: Clone> DerefMut for One<V> {
    fn deref_mut(&mut self) -> &mut V {
        Arc::make_mut(&mut self.0)
    }
}

/// A sorted map whose copies share their records.
#[derive(Clone, Debug)]
pub struct Table<K: Ord, V> {
    rows: imbl::OrdMap<K, Arc<V>>,
    touched: BTreeSet<K>,
}

impl<K: Ord, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: imbl::OrdMap::new(), touched: BTreeSet::new() }
    }
}

impl<K: Ord, V: PartialEq> PartialEq for Table<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.rows == other.rows
    }
}

impl<K: Ord + Clone, V: Clone> Table<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.rows.get(key).map(Arc::as_ref)
    }

    pub fn contains(&self, key: &K) -> bool {
        self.rows.contains_key(key)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.rows.iter().map(|(key, value)| (key, value.as_ref()))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &K> {
        self.rows.keys()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> {
        self.rows.values().map(Arc::as_ref)
    }

    pub fn range(&self, keys: impl RangeBounds<K>) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.rows.range(keys).map(|(key, value)| (key, value.as_ref()))
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let value = self.rows.get_mut(key)?;
        self.touched.insert(key.clone());
        Some(Arc::make_mut(value))
    }

    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.touched.insert(key.clone());
        Arc::make_mut(self.rows.entry(key).or_default())
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.touched.insert(key.clone());
        self.rows.insert(key, Arc::new(value));
    }

    pub fn retain(&mut self, keep: impl Fn(&K, &V) -> bool) {
        let unwanted = self.iter().filter(|(key, value)| !keep(key, value));
        for key in unwanted.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.remove(&key);
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<Arc<V>> {
        let value = self.rows.remove(key)?;
        self.touched.insert(key.clone());
        Some(value)
    }
}

impl<K: Ord, V: PartialEq> Table<K, V> {
    /// Each row that differs, as it was and as it is. Rows that the two share cost nothing.
    pub fn changes_from<'a>(
        &'a self,
        before: &'a Self,
    ) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
        before.rows.diff(&self.rows).map(|item| match item {
            DiffItem::Add(key, new) => (key, None, Some(&**new)),
            DiffItem::Update { old: (key, old), new: (_, new) } => {
                (key, Some(&**old), Some(&**new))
            }
            DiffItem::Remove(key, old) => (key, Some(&**old), None),
        })
    }

    pub fn keys_changed_from<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a K> {
        self.changes_from(before).map(|(key, ..)| key)
    }
}

impl<K, V> Table<K, V>
where
    K: Ord + Clone + Serialize + DeserializeOwned,
    V: Clone + PartialEq + Serialize + DeserializeOwned,
{
    pub(crate) fn load(name: &'static str, stored: &mut Stored) -> Result<Self, RecordError> {
        let prefix = format!("{name}/");
        let mut table = Self::default();
        for (key, bytes) in stored.extract_if(.., |key, _| key.starts_with(&prefix)) {
            let row = decode(&key, &key.as_bytes()[prefix.len()..])?;
            table.rows.insert(row, Arc::new(decode(&key, &bytes)?));
        }
        Ok(table)
    }

    pub(crate) fn take_changes(
        &mut self,
        name: &str,
        before: Option<&Self>,
        changes: &mut Vec<Change>,
    ) -> Result<(), RecordError> {
        let mut touched = std::mem::take(&mut self.touched);
        if before.is_none() {
            touched.extend(self.keys().cloned());
        }
        for row in touched {
            let value = self.get(&row);
            if before.and_then(|table| table.get(&row)) != value {
                let key = format!("{name}/{}", String::from_utf8_lossy(&encode(name, &row)?));
                let value = value.map(|value| encode(&key, value)).transpose()?;
                changes.push(Change { key, value });
            }
        }
        Ok(())
    }
}

/// Declares an owner's state. The names of its fields are part of the stored format.
macro_rules! records {
    ($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$doc:meta])* pub $field:ident: $table:ty,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            revision: $crate::records::One<$crate::Revision>,
            $($(#[$doc])* pub $field: $table,)*
        }

        impl $name {
            pub(crate) fn start_epoch(&mut self, epoch: u32) {
                self.revision.epoch = epoch;
            }
        }

        impl $crate::records::Records for $name {
            fn load(
                mut stored: $crate::records::Stored,
            ) -> Result<Self, $crate::records::RecordError> {
                let loaded = Self {
                    revision: $crate::records::One::load("revision", &mut stored)?,
                    $($field: <$table>::load(stringify!($field), &mut stored)?,)*
                };
                match stored.into_keys().next() {
                    Some(key) => Err($crate::records::RecordError::Unknown(key)),
                    None => Ok(loaded),
                }
            }

            fn take_changes(
                &mut self,
                before: Option<&Self>,
            ) -> Result<Vec<$crate::records::Change>, $crate::records::RecordError> {
                let mut changes = Vec::new();
                $(self.$field.take_changes(
                    stringify!($field),
                    before.map(|old| &old.$field),
                    &mut changes,
                )?;)*
                if !changes.is_empty() {
                    self.revision.counter += 1;
                    self.revision.take_changes("revision", None, &mut changes)?;
                }
                Ok(changes)
            }

            fn revision(&self) -> $crate::Revision {
                *self.revision
            }
        }
    };
}
pub(crate) use records;
