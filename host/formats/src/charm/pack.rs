//! From a directory to an archive.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

use coven_model::Refusal;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use zip::{DateTime, ZipWriter, write::SimpleFileOptions};

use super::layout::{self, Kind, Layout};
use crate::encoding;

const IGNORE_FILE: &str = ".jujuignore";
const IGNORED: [&str; 9] =
    [".git", ".svn", ".hg", ".bzr", ".tox", "/build/", "/revision", "/version", IGNORE_FILE];

fn cannot(verb: &str, path: &Path, error: impl Display) -> Refusal {
    Refusal::invalid(format!("cannot {verb} {}: {error}", path.display()))
}

/// Packs a charm's directory into the file `out`.
///
/// The same files give the same bytes: times and owners are left out, and of a file's mode only
/// whether it is executable is kept.
pub fn pack(dir: &Path, out: &Path) -> Result<(), Refusal> {
    fs::read_dir(dir).map_err(|error| cannot("read", dir, error))?;
    let has = |name| dir.join(name).exists();
    if !has("metadata.yaml") {
        return Err(super::no_metadata(dir.display(), has("charmcraft.yaml")));
    }
    if has("charmcraft.yaml") && !has("dispatch") && !has("hooks") {
        return Err(super::unbuilt(dir.display()));
    }
    let layout = list(dir, out)?;
    let file = File::create(out).map_err(|error| cannot("write", out, error))?;
    write(dir, &layout, file).inspect_err(|_| drop(fs::remove_file(out)))
}

fn ignore_rules(dir: &Path) -> Result<Gitignore, Refusal> {
    let path = dir.join(IGNORE_FILE);
    let bytes = if path.exists() { encoding::read_file(&path)? } else { Vec::new() };
    let text = encoding::decode(IGNORE_FILE, &bytes)?;
    let mut rules = GitignoreBuilder::new(".");
    for (index, line) in IGNORED.into_iter().enumerate().chain(text.lines().enumerate()) {
        let refuse =
            |error| Refusal::invalid(format!("{IGNORE_FILE}: line {}: {error}", index + 1));
        rules.add_line(None, line).map_err(refuse)?;
    }
    rules.build().map_err(|error| cannot("use", &path, error))
}

fn list(dir: &Path, out: &Path) -> Result<Layout, Refusal> {
    let ignored = ignore_rules(dir)?;
    let identity = |file: &fs::Metadata| (file.dev(), file.ino());
    let out = fs::metadata(out).ok().as_ref().map(identity);
    let mut layout = Layout::default();
    let mut unread = vec![dir.to_owned()];
    while let Some(parent) = unread.pop() {
        for entry in fs::read_dir(&parent).map_err(|error| cannot("read", &parent, error))? {
            let path = entry.map_err(|error| cannot("read", &parent, error))?.path();
            let unreadable = |error| cannot("read", &path, error);
            let found = fs::symlink_metadata(&path).map_err(unreadable)?;
            let name = path.strip_prefix(dir).unwrap_or(&path);
            if ignored.matched(name, found.is_dir()).is_ignore() || out == Some(identity(&found)) {
                continue;
            }
            let name = utf8(name)?;
            let kind = if found.is_dir() {
                unread.push(path.clone());
                Kind::Directory
            } else if found.is_symlink() {
                Kind::Link { target: utf8(&fs::read_link(&path).map_err(unreadable)?)?.into() }
            } else if found.is_file() {
                let mode = if found.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
                Kind::File { size: found.len(), mode }
            } else {
                return Err(layout::refuse(name, "is not a file, a directory or a link")
                    .hint("remove it, or list it in .jujuignore"));
            };
            layout.add(name, kind)?;
        }
    }
    layout.check_links()?;
    Ok(layout)
}

fn utf8(path: &Path) -> Result<&str, Refusal> {
    path.to_str().ok_or_else(|| layout::refuse(&path.to_string_lossy(), "is not named in UTF-8"))
}

fn write(dir: &Path, layout: &Layout, out: File) -> Result<(), Refusal> {
    let mut zip = ZipWriter::new(BufWriter::new(out));
    let options = SimpleFileOptions::default().last_modified_time(DateTime::DEFAULT);
    let mut add = |name: &str, kind: &Kind| -> io::Result<()> {
        match kind {
            Kind::Directory => zip.add_directory(name, options.unix_permissions(0o755))?,
            Kind::Link { target } => zip.add_symlink(name, target, options)?,
            Kind::File { mode, .. } => {
                zip.start_file(name, options.unix_permissions(*mode))?;
                io::copy(&mut File::open(dir.join(name))?, &mut zip)?;
            }
        }
        Ok(())
    };
    for (name, kind) in layout.iter() {
        add(name, kind).map_err(|error| cannot("pack", &dir.join(name), error))?;
    }
    let finished = zip.finish().map_err(io::Error::from).and_then(|mut out| out.flush());
    finished.map_err(|error| cannot("pack", dir, error))
}
