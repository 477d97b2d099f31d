//! A charm's zip file, with its paths and sizes checked.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::File,
    io::{self, BufReader, Read, Write},
    path::Path,
};

use coven_model::Refusal;
use zip::ZipArchive;

use super::layout::{self, Kind, Layout};
use crate::encoding;

/// Real charms pack to about a third of their size. One that unpacks to more than both of these
/// is taken for a zip bomb.
const MAX_RATIO: u64 = 100;
const ALWAYS_ALLOWED: u64 = 64 << 20;

type Zip = ZipArchive<BufReader<File>>;

pub struct Archive {
    pub layout: Layout,
    pub files: Files,
}

pub struct Files {
    zip: Zip,
    indexes: BTreeMap<String, usize>,
}

fn damaged(cause: impl Display) -> Refusal {
    Refusal::invalid(format!("the charm is not a sound zip archive: {cause}"))
        .hint("pack or download it again")
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self, Refusal> {
        let unreadable =
            |error| Refusal::invalid(format!("cannot read {}: {error}", path.display()));
        let file = File::open(path).map_err(unreadable)?;
        let packed = file.metadata().map_err(unreadable)?.len();
        let mut zip = Zip::new(BufReader::new(file)).map_err(damaged)?;
        if zip.has_duplicate_names() {
            return Err(damaged("two entries have the same name"));
        }
        let (mut layout, mut indexes) = (Layout::default(), BTreeMap::new());
        for index in 0..zip.len() {
            let entry = zip.by_index_data(index).map_err(damaged)?;
            let name = entry.name().map_err(damaged)?.into_owned();
            let size = entry.size();
            let kind = if entry.is_dir() {
                Kind::Directory
            } else if !entry.is_symlink() {
                Kind::File { size, mode: entry.unix_mode().unwrap_or(0o644) }
            } else if size <= layout::MAX_PATH as u64 {
                let mut target = Vec::new();
                copy(&mut zip, index, &name, &mut target)?;
                Kind::Link { target: String::from_utf8(target).map_err(damaged)? }
            } else {
                return Err(layout::refuse(&name, "is a link to a path that is too long"));
            };
            indexes.insert(layout.add(&name, kind)?, index);
        }
        if layout.size() > ALWAYS_ALLOWED.max(packed.saturating_mul(MAX_RATIO)) {
            let what = format!("the charm unpacks to more than {MAX_RATIO} times its size");
            return Err(Refusal::invalid(what).hint("leave out large files of repeated bytes"));
        }
        layout.check_links()?;
        Ok(Self { layout, files: Files { zip, indexes } })
    }

    pub fn has(&self, path: &str) -> bool {
        self.layout.resolve(path).is_ok_and(|path| self.files.indexes.contains_key(&path))
    }

    /// A file that is not there is empty.
    pub fn text_file(&mut self, name: &str) -> Result<Vec<u8>, Refusal> {
        let mut bytes = Vec::new();
        if let Some(&index) = self.files.indexes.get(&self.layout.resolve(name)?) {
            let size = self.files.zip.by_index_data(index).map_err(damaged)?.size();
            encoding::check_size(size).map_err(|refusal| refusal.at(name))?;
            copy(&mut self.files.zip, index, name, &mut bytes)?;
        }
        Ok(bytes)
    }

    /// Holds every file to its size and checksum.
    pub fn verify(&mut self) -> Result<(), Refusal> {
        let mut files = self.layout.iter().filter(|(_, kind)| matches!(kind, Kind::File { .. }));
        files.try_for_each(|(path, _)| self.files.copy(path, &mut io::sink()))
    }
}

impl Files {
    pub fn copy(&mut self, path: &str, to: &mut impl Write) -> Result<(), Refusal> {
        let index = self.indexes.get(path).ok_or_else(|| layout::refuse(path, "is missing"))?;
        copy(&mut self.zip, *index, path, to)
    }
}

/// Writes no more than the size that the entry declares, which is what the limits were held to.
fn copy(zip: &mut Zip, index: usize, path: &str, to: &mut impl Write) -> Result<(), Refusal> {
    let unsound = |cause: &dyn Display| damaged(format_args!("{path:?}: {cause}"));
    let mut entry = zip.by_index(index).map_err(|error| unsound(&error))?;
    let mut left = entry.size();
    let mut buffer = [0; 32 << 10];
    loop {
        let read = entry.read(&mut buffer).map_err(|error| unsound(&error))?;
        if read as u64 > left || (read == 0 && left > 0) {
            return Err(unsound(&"its size is not as declared"));
        }
        if read == 0 {
            return Ok(());
        }
        left -= read as u64;
        to.write_all(&buffer[..read])
            .map_err(|error| Refusal::unavailable(format!("cannot write {path:?}: {error}")))?;
    }
}
