//! The standard error of a controller or an agent, which is a file where there is no journal.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

const LIMIT: u64 = 16 << 20;

/// If standard error is a large file, moves what it holds to `NAME.log.old`.
pub fn trim() {
    // A journal, a pipe or a terminal has no such path, and a failure has nowhere to be told.
    let _ = fs::canonicalize("/proc/self/fd/2").and_then(|path| set_aside(&path, LIMIT));
}

/// It copies and empties, since other processes have the file open too.
fn set_aside(log: &Path, limit: u64) -> io::Result<()> {
    let found = log.metadata()?;
    // A writer that does not append leaves a hole, which counts in the length but takes no room.
    if found.is_file() && found.len().min(found.blocks() * 512) > limit {
        fs::copy(log, log.with_extension("log.old"))?;
        fs::File::options().write(true).open(log)?.set_len(0)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_large_log_is_set_aside_under_its_writer() {
        let dir = tempfile::tempdir().unwrap();
        let log = dir.path().join("a.log");
        let mut writer = fs::File::options().create(true).append(true).open(&log).unwrap();
        for line in ["one ", "two ", "six "] {
            writer.write_all(line.as_bytes()).unwrap();
            writer.sync_all().unwrap();
            set_aside(&log, 5).unwrap();
        }
        let text = |name| fs::read_to_string(dir.path().join(name)).unwrap();
        assert_eq!(["a.log.old", "a.log"].map(text), ["one two ", "six "]);
    }
}
