//! The audit log: lines of JSON in two files, the older of which is dropped when the newer fills.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use coven_api::calls::ReadAuditLog;
use coven_model::{audit::Entry, cluster::NodeId};
use parking_lot::Mutex;

const FILE_SIZE: u64 = 32 << 20;

pub struct AuditLog {
    newer: PathBuf,
    older: PathBuf,
    file_size: u64,
    open: Mutex<Option<File>>,
}

impl AuditLog {
    pub fn new(path: PathBuf) -> Self {
        let older = path.with_extension("log.1");
        Self { newer: path, older, file_size: FILE_SIZE, open: Mutex::default() }
    }

    /// The change was made already, so a full disk can only lose its entry.
    pub fn add(&self, entry: &Entry) {
        let mut open = self.open.lock();
        match self.append(open.take(), entry) {
            Ok(file) => *open = Some(file),
            Err(error) => tracing::error!("cannot audit {} by {}: {error}", entry.call, entry.user),
        }
    }

    fn append(&self, open: Option<File>, entry: &Entry) -> io::Result<File> {
        let mut file = open.map_or_else(|| self.open_newer(), Ok)?;
        if file.metadata()?.len() >= self.file_size {
            fs::rename(&self.newer, &self.older)?;
            file = self.open_newer()?;
        }
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        file.write_all(&line).map(|()| file)
    }

    fn open_newer(&self) -> io::Result<File> {
        let mut file = File::options().create(true).append(true).mode(0o600).open(&self.newer)?;
        if file.metadata()?.len() > 0 {
            // Ends any line that a crash or a full disk cut short.
            file.write_all(b"\n")?;
        }
        Ok(file)
    }

    fn inherited(&self) -> PathBuf {
        self.newer.with_extension("inherited")
    }

    /// Keeps the entries of a node that is being removed. It blocks.
    pub fn inherit(&self, from: NodeId, entries: &[Entry]) -> io::Result<()> {
        let mut lines = Vec::new();
        for entry in entries {
            serde_json::to_writer(&mut lines, entry)?;
            lines.push(b'\n');
        }
        fs::create_dir_all(self.inherited())?;
        coven_store::write_whole(&self.inherited().join(format!("{from}.log")), &lines)
            .map_err(io::Error::other)
    }

    /// Blocks on the disk.
    pub fn read(&self, query: &ReadAuditLog) -> io::Result<Vec<Entry>> {
        let files = {
            let _no_renaming = self.open.lock();
            [File::open(&self.older), File::open(&self.newer)]
        };
        let mut entries = last_in(files, query)?;
        for file in fs::read_dir(self.inherited()).into_iter().flatten() {
            entries.extend(last_in([File::open(file?.path())], query)?);
            entries.sort_by_key(|entry| entry.at);
        }
        Ok(entries.split_off(entries.len().saturating_sub(query.limit)))
    }
}

fn last_in(
    files: impl IntoIterator<Item = io::Result<File>>,
    query: &ReadAuditLog,
) -> io::Result<Vec<Entry>> {
    let mut last = VecDeque::new();
    for file in files {
        let file = match file {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened?,
        };
        for line in BufReader::new(file).split(b'\n') {
            let entry: Option<Entry> = serde_json::from_slice(&line?).ok();
            last.extend(entry.filter(|entry| query.wants(entry)));
            last.drain(..last.len().saturating_sub(query.limit));
        }
    }
    Ok(last.into())
}

#[cfg(test)]
mod tests {
    use coven_model::{Timestamp, UserName};

    use super::*;

    #[test]
    fn the_oldest_entries_make_way_and_a_torn_one_harms_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("audit.log");
        fs::write(&path, "{\"at\":").unwrap();
        let log = AuditLog { file_size: 1000, ..AuditLog::new(path) };
        let add = |number: u32| {
            log.add(&Entry {
                at: Timestamp::UNIX_EPOCH,
                user: UserName::admin(),
                call: number.to_string(),
                model: None,
                about: Default::default(),
                refused: None,
            });
        };
        let calls = |limit| -> Vec<u32> {
            let query = ReadAuditLog { user: None, owner: None, model: None, since: None, limit };
            log.read(&query).unwrap().iter().map(|entry| entry.call.parse().unwrap()).collect()
        };
        add(0);
        assert_eq!(calls(10), [0]);
        (1..500).for_each(add);
        assert_eq!(calls(10), Vec::from_iter(490..500));
        let sizes =
            fs::read_dir(dir.path()).unwrap().map(|it| it.unwrap().metadata().unwrap().len());
        assert!((1000..2200).contains(&sizes.sum::<u64>()));
    }
}
