//! How one owner's records lie in etcd: as a snapshot, and the commits that have followed it.
//!
//! | Key, under `data/OWNER/` | Holds |
//! |---|---|
//! | `head` | The number of the last commit |
//! | `base` | The number of the last commit that the snapshot includes |
//! | `log/NUMBER/PART` | A commit |
//! | `snapshot/NUMBER/PART` | All records, as of a commit |
//!
//! So a commit of any number of records is one small transaction. One that is too large for that
//! is written part by part, and counts only once `head` names it. Each part is encrypted by itself.

use coven_model::records::{Change, Stored};
use prost::Message;

use super::{
    Shared,
    client::SLOW,
    slug,
    wire::{self, Operation, Page, Pair, Range, get, put},
};
use crate::{Error, Owner};

/// Well under the 1.5 MiB that etcd takes in one request by default.
const PART_BYTES: usize = 512 << 10;

/// How many parts are read at once.
const PAGE: i64 = 64;

/// Counts an owner's commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub(super) u64);

/// One instant of the whole cluster, at which several owners can be read.
#[derive(Clone, Copy, Debug)]
pub struct Moment(i64);

/// The value of `head` and of `base`.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Mark {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    /// What all commits up to this one would cost to read, in bytes.
    #[prost(uint64, tag = "2")]
    pub weight: u64,
    /// In `base`, the size of the snapshot.
    #[prost(uint64, tag = "3")]
    pub bytes: u64,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Entry {
    #[prost(message, repeated, tag = "1")]
    rows: Vec<Row>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Row {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "vec", optional, tag = "2")]
    value: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Log,
    Snapshot,
}

pub fn encode(changes: impl IntoIterator<Item = Change>) -> Vec<u8> {
    let rows = changes.into_iter().map(|Change { key, value }| Row { key, value });
    Entry { rows: rows.collect() }.encode_to_vec()
}

impl Shared {
    pub(super) fn data_of(&self, owner: Owner) -> String {
        self.at(&format!("data/{}", slug(owner)))
    }

    pub(super) fn head_of(&self, owner: Owner) -> Range {
        Range::one(format!("{}/head", self.data_of(owner)))
    }

    pub(super) fn base_of(&self, owner: Owner) -> Range {
        Range::one(format!("{}/base", self.data_of(owner)))
    }

    pub(super) fn part_key(&self, owner: Owner, kind: Kind, number: u64, part: usize) -> String {
        let kind = match kind {
            Kind::Log => "log",
            Kind::Snapshot => "snapshot",
        };
        format!("{}/{kind}/{number:016x}/{part:06x}", self.data_of(owner))
    }

    /// The parts of the entries from `first` up to, but without, `end`.
    pub(super) fn entries(&self, owner: Owner, kind: Kind, first: u64, end: u64) -> Range {
        Range::between(self.part_key(owner, kind, first, 0), self.part_key(owner, kind, end, 0))
    }

    /// What puts each part of an entry. There is at least one.
    pub(super) fn parts(
        &self,
        owner: Owner,
        (kind, number): (Kind, u64),
        entry: &[u8],
    ) -> Result<Vec<Operation>, Error> {
        let chunks = entry.chunks(PART_BYTES).chain(entry.is_empty().then_some(entry));
        let part = |(place, chunk)| {
            let key = self.part_key(owner, kind, number, place);
            let sealed = self.key.seal("etcd", &key, chunk).map_err(Error::io(&self.place()))?;
            Ok(put(key, sealed, 0))
        };
        chunks.enumerate().map(part).collect()
    }

    /// With the revision at which it was written. A key that is missing is a mark of 0.
    pub(super) fn mark_in(&self, found: &[Pair]) -> Result<(Mark, i64), Error> {
        let Some(pair) = found.first() else { return Ok(Default::default()) };
        let mark = Mark::decode(&*pair.value).map_err(|_| self.damaged(&pair.key))?;
        Ok((mark, pair.modified))
    }

    pub(super) fn version_in(&self, head: &[Pair]) -> Result<Version, Error> {
        self.mark_in(head).map(|(mark, _)| Version(mark.number))
    }

    fn damaged(&self, what: &str) -> Error {
        Error::damaged(&self.place(), format!("{what} is missing, altered, or under another key"))
    }

    pub async fn now(&self) -> Result<Moment, Error> {
        let done = self.client.read(vec![get(self.head_of(Owner::Registry))]).await?;
        Ok(Moment(done.revision()))
    }

    /// An owner's records, whichever node holds it. With no `moment`, as they are now.
    pub async fn read(
        &self,
        owner: Owner,
        moment: Option<Moment>,
    ) -> Result<(Stored, Version), Error> {
        let revision = moment.map_or(0, |moment| moment.0);
        let marks = [self.head_of(owner), self.base_of(owner)];
        let done = self.client.read(marks.map(|it| get(Range { revision, ..it })).into()).await?;
        let revision = moment.map_or(done.revision(), |moment| moment.0);
        let ((head, _), (base, _)) = (self.mark_in(done.found(0))?, self.mark_in(done.found(1))?);
        let mut stored = Stored::new();
        let snapshots = (Kind::Snapshot, base.number.max(1), base.number + 1);
        for (kind, first, end) in [snapshots, (Kind::Log, base.number + 1, head.number + 1)] {
            if first < end {
                let range =
                    Range { revision, limit: PAGE, ..self.entries(owner, kind, first, end) };
                let entries = self.fetch(range).await?;
                if entries.len() as u64 != end - first {
                    return Err(self.damaged(&format!("a commit of {owner}")));
                }
                entries.iter().try_for_each(|entry| self.replay(owner, entry, &mut stored))?;
            }
        }
        Ok((stored, Version(head.number)))
    }

    /// Joins the parts in a range into entries.
    async fn fetch(&self, mut range: Range) -> Result<Vec<Vec<u8>>, Error> {
        let mut entries = Vec::<Vec<u8>>::new();
        loop {
            let page: Page = self.client.call(wire::RANGE, range.clone(), SLOW).await?;
            for Pair { key, value, .. } in page.pairs {
                let part = self.key.open("etcd", &key, &value).ok_or_else(|| self.damaged(&key))?;
                match entries.last_mut().filter(|_| !key.ends_with("/000000")) {
                    Some(entry) => entry.extend(part),
                    None => entries.push(part),
                }
                range.key = key + "\0";
            }
            if !page.more {
                return Ok(entries);
            }
        }
    }

    fn replay(&self, owner: Owner, entry: &[u8], stored: &mut Stored) -> Result<(), Error> {
        let entry =
            Entry::decode(entry).map_err(|_| self.damaged(&format!("a part of {owner}")))?;
        for Row { key, value } in entry.rows {
            match value {
                Some(value) => stored.insert(key, value),
                None => stored.remove(&key),
            };
        }
        Ok(())
    }
}
