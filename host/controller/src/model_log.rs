//! A model's log: lines of JSON in at most two files, the older of which is dropped when the
//! newer fills. A cursor counts the bytes ever written, and each file is named for its first.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, BufRead, BufReader, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::Arc,
};

use coven_api::calls::{LogPage, LogPosition};
use coven_model::{
    Model, Timestamp,
    log::{Filter, Level, Line, MAX_MESSAGE},
    text,
};
use parking_lot::Mutex;
use tokio::sync::watch;

const FILE_SIZE: u64 = 32 << 20;

/// The most bytes of messages in one page.
const PAGE_SIZE: usize = 1 << 20;

pub struct ModelLog {
    dir: PathBuf,
    model: watch::Receiver<Arc<Model>>,
    files: Mutex<Files>,
    end: watch::Sender<u64>,
}

#[derive(Default)]
struct Files {
    /// Where each begins, oldest first.
    starts: VecDeque<u64>,
    newest: Option<File>,
    erased: bool,
}

impl ModelLog {
    pub fn open(dir: PathBuf, model: watch::Receiver<Arc<Model>>) -> Self {
        let found = fs::read_dir(&dir).into_iter().flatten().filter_map(|entry| {
            let entry = entry.ok()?;
            Some((entry.file_name().to_str()?.parse::<u64>().ok()?, entry.metadata().ok()?.len()))
        });
        let found: std::collections::BTreeMap<u64, u64> = found.collect();
        let end = found.last_key_value().map_or(0, |(start, size)| start + size);
        let files = Files { starts: found.into_keys().collect(), ..Files::default() };
        Self { dir, model, files: Mutex::new(files), end: watch::Sender::new(end) }
    }

    /// Logs a line of the controller's own.
    pub fn note(&self, level: Level, module: &str, message: impl ToString) {
        let (entity, module) = ("controller-0".into(), module.into());
        self.add([Line {
            at: Timestamp::now(),
            entity,
            level,
            module,
            message: message.to_string(),
        }]);
    }

    /// Keeps the lines that the model's `logging-config` asks for. A full disk loses them.
    pub fn add(&self, lines: impl IntoIterator<Item = Line>) {
        let levels = self.model.borrow().info.config.log_levels();
        let mut bytes = Vec::new();
        for mut line in lines.into_iter().filter(|line| levels.keeps(&line.module, line.level)) {
            line.message = text::excerpt(&line.message, MAX_MESSAGE);
            line.module = text::excerpt(&line.module, 256);
            bytes.extend(serde_json::to_vec(&line).unwrap_or_default());
            bytes.push(b'\n');
        }
        let mut files = self.files.lock();
        if !bytes.is_empty() && !files.erased && self.append(&mut files, &bytes).is_err() {
            files.newest = None;
        }
    }

    fn append(&self, files: &mut Files, bytes: &[u8]) -> io::Result<()> {
        let end = *self.end.borrow();
        let start = files.starts.back().copied().filter(|start| end - start < FILE_SIZE);
        if start.is_none() {
            files.newest = None;
            files.starts.push_back(end);
            while let Some(oldest) =
                (files.starts.len() > 2).then(|| files.starts.pop_front()).flatten()
            {
                fs::remove_file(self.path(oldest))?;
            }
        }
        let start = start.unwrap_or(end);
        let file = match &mut files.newest {
            Some(file) => file,
            closed => {
                fs::create_dir_all(&self.dir)?;
                let mut file = File::options().create(true).append(true).open(self.path(start))?;
                // Ends any line that a crash or a full disk cut short.
                file.write_all(b"\n")?;
                closed.insert(file)
            }
        };
        file.write_all(bytes)?;
        self.end.send_replace(start + file.stream_position()?);
        Ok(())
    }

    fn path(&self, start: u64) -> PathBuf {
        self.dir.join(start.to_string())
    }

    pub fn erase(&self) {
        *self.files.lock() = Files { erased: true, ..Files::default() };
        let _ = fs::remove_dir_all(&self.dir);
    }

    pub async fn grown_past(&self, cursor: u64) {
        let _ = self.end.subscribe().wait_for(|end| *end > cursor).await;
    }

    /// Blocks on the disk.
    pub fn read(&self, from: LogPosition, filter: &Filter) -> io::Result<LogPage> {
        let end = *self.end.borrow();
        let from = match from {
            LogPosition::Cursor(cursor) => cursor,
            LogPosition::Last(count) => {
                let mut last = VecDeque::new();
                self.scan(0, end, filter, |at, _| {
                    last.push_back(at);
                    last.drain(..last.len().saturating_sub(count));
                    true
                })?;
                last.front().copied().unwrap_or(end)
            }
        };
        let (mut lines, mut size) = (Vec::new(), 0);
        let cursor = self.scan(from, end, filter, |_, line| {
            size += line.message.len() + 128;
            lines.push(line);
            size < PAGE_SIZE
        })?;
        Ok(LogPage { lines, cursor, more: cursor < end })
    }

    /// So many of the latest lines, or as many as can be read. Blocks on the disk.
    pub fn tail(&self, count: usize) -> Vec<Line> {
        let (mut lines, mut next) = (Vec::new(), Some(LogPosition::Last(count)));
        while let Some(Ok(page)) = next.map(|from| self.read(from, &Filter::default())) {
            lines.extend(page.lines);
            next = page.more.then_some(LogPosition::Cursor(page.cursor));
        }
        lines
    }

    /// Shows `visit` each matching line and its place, until it says no more. Gives where it stopped.
    fn scan(
        &self,
        from: u64,
        end: u64,
        filter: &Filter,
        mut visit: impl FnMut(u64, Line) -> bool,
    ) -> io::Result<u64> {
        let starts = self.files.lock().starts.clone();
        for start in starts {
            let mut file = match File::open(self.path(start)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let mut at = from.clamp(start, end.max(start));
            file.seek(SeekFrom::Start(at - start))?;
            for bytes in BufReader::new(io::Read::take(file, end.saturating_sub(at))).split(b'\n') {
                let bytes = bytes?;
                let next = at + bytes.len() as u64 + 1;
                let line = serde_json::from_slice(&bytes).ok().filter(|line| filter.matches(line));
                if line.is_some_and(|line| !visit(at, line)) {
                    return Ok(next);
                }
                at = next;
            }
        }
        Ok(end)
    }
}
