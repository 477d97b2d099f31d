//! Where a bundle comes from, and the files that it may name.

use std::{
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use coven_model::{
    Refusal,
    bundle::Placed,
    charmhub::{Package, Release, StoreBundle},
    config::MAX_VALUE,
    text,
};

use super::Reader;
use crate::{charm, read_file, yaml::Node};

/// In a bundle's directory or archive.
pub const FILE_NAME: &str = "bundle.yaml";

/// The most that the includes of a bundle and its overlays may add up to, in bytes.
pub const MAX_INCLUDED: usize = 8 << 20;

/// The largest archive from the store whose other files a bundle can use, in bytes.
const MAX_ENCODED: usize = 4 << 20;

/// The text of a bundle or an overlay.
pub struct Source {
    /// What to call it in messages.
    pub name: String,
    pub bytes: Vec<u8>,
    reach: Reach,
}

enum Reach {
    /// The operator's own file may name any other. Relative paths start here.
    Anywhere(PathBuf),
    /// An archive may be a stranger's, so it reaches only what was unpacked here.
    Within(PathBuf),
    Nowhere,
}

/// Whether a file is the zip archive of a bundle, as against a charm's.
pub fn is_archive(path: &Path) -> bool {
    let zip =
        File::open(path).ok().and_then(|file| zip::ZipArchive::new(BufReader::new(file)).ok());
    zip.is_some_and(|zip| {
        let has = |name: &str| {
            [name, &format!("./{name}")].iter().any(|name| zip.index_for_name(name).is_some())
        };
        has(FILE_NAME) && !has("metadata.yaml")
    })
}

/// Reads the archive that the store has for a bundle.
pub fn from_store(package: Package, path: &Path) -> Result<StoreBundle, Refusal> {
    let Package { release: Release { name, revision, origin, .. }, archive, .. } = package;
    let (yaml, packed) = (charm::bundle_yaml(path)?, encode_archive(path));
    Ok(StoreBundle { name, revision, channel: origin.channel, archive, yaml, packed })
}

/// The archive of a bundle from the store, as text for [`Source::encoded`], unless it is large.
fn encode_archive(path: &Path) -> Option<String> {
    let bytes = read_file(path).ok().filter(|bytes| bytes.len() <= MAX_ENCODED)?;
    Some(BASE64_STANDARD.encode(bytes))
}

impl Source {
    /// A file, or a directory with a `bundle.yaml`.
    pub fn local(path: &Path) -> Result<Self, Refusal> {
        let file = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
        let reach = Reach::Anywhere(file.parent().unwrap_or(Path::new("")).to_owned());
        Ok(Self { name: file.display().to_string(), bytes: read_file(&file)?, reach })
    }

    /// Unpacks it into `scratch`, which must last for as long as its files are needed.
    pub fn archive(path: &Path, scratch: &Path) -> Result<Self, Refusal> {
        let name = format!("{}/{FILE_NAME}", path.display());
        charm::unpack(path, scratch).map_err(|mut refusal| {
            refusal.message = refusal.message.replace("the charm", "the bundle");
            refusal.at(path.display())
        })?;
        let root = scratch.canonicalize().map_err(|error| cannot_read(&name, &error))?;
        Ok(Self { name, bytes: read_file(&root.join(FILE_NAME))?, reach: Reach::Within(root) })
    }

    /// Like [`Self::archive`], for what [`StoreBundle::packed`] holds.
    pub fn encoded(name: String, encoded: &str, scratch: &Path) -> Result<Self, Refusal> {
        let (path, failed) =
            (scratch.join("packed"), |why: String| Refusal::invalid(why).at(&name));
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|error| failed(error.to_string()))?;
        std::fs::write(&path, bytes).map_err(|error| failed(error.to_string()))?;
        Ok(Self { name, ..Self::archive(&path, &scratch.join("files"))? })
    }

    /// The text alone of one from the store, which can then name no file at all.
    pub fn published(name: String, text: String) -> Self {
        Self { name, bytes: text.into_bytes(), reach: Reach::Nowhere }
    }

    /// A file or a directory that it names.
    pub(super) fn find(&self, given: &str) -> Result<PathBuf, Refusal> {
        let shown = text::shorten(given, 200);
        let outside = || {
            Refusal::forbidden(format!("{shown:?} is outside the bundle"))
                .hint("a packed bundle may not read your files; name yours in an --overlay")
        };
        match &self.reach {
            Reach::Anywhere(directory) => {
                let path = directory.join(given.strip_prefix("./").unwrap_or(given));
                let path = if path.as_os_str().is_empty() { ".".into() } else { path };
                let found = path.metadata().map_err(|error| {
                    cannot_read(&text::shorten(&path.to_string_lossy(), 400), &error)
                })?;
                match found.is_file() || found.is_dir() {
                    true => Ok(path),
                    false => Err(Refusal::invalid(format!("{shown} is not a regular file"))),
                }
            }
            Reach::Within(_) if given.starts_with('/') => Err(outside()),
            Reach::Within(root) => match root.join(given).canonicalize() {
                Ok(path) if path.starts_with(root) => Ok(path),
                Err(error) if !given.contains("..") => Err(cannot_read(&shown, &error)),
                _ => Err(outside()),
            },
            Reach::Nowhere => Err(outside()),
        }
    }

    pub(super) fn find_file(&self, given: &str) -> Result<PathBuf, Refusal> {
        Some(self.find(given)?).filter(|path| path.is_file()).ok_or_else(|| {
            Refusal::invalid(format!("{:?} is a directory", text::shorten(given, 200)))
        })
    }

    /// What was uploaded to the controller is the operator's too.
    pub(super) fn allow_held(&self) -> Result<(), Refusal> {
        match self.reach {
            Reach::Anywhere(_) => Ok(()),
            _ => Err(Refusal::forbidden("a packed bundle may not name what you have uploaded")
                .hint("name it in an --overlay")),
        }
    }
}

fn cannot_read(name: &str, error: &std::io::Error) -> Refusal {
    Refusal::invalid(format!("cannot read {name}: {error}"))
        .hint("a relative path starts at the file that holds it")
}

impl Reader<'_> {
    /// The value of an option or an annotation, which may be the content of a file.
    pub(super) fn optional_text(&mut self, node: &Node) -> Option<Placed<String>> {
        let given = self.optional(node, Node::text)?;
        let text = match given.value.split_once("://") {
            Some(("include-file", path)) => self.include(path).and_then(|bytes| {
                let text = String::from_utf8(bytes).map_err(|_| {
                    Refusal::invalid(format!("{path} is not UTF-8 text")).hint(
                        "save it as UTF-8, or use include-base64:// if the charm expects that",
                    )
                })?;
                Ok(text.trim_start_matches('\u{feff}').to_owned())
            }),
            Some(("include-base64", path)) => {
                self.include(path).map(|bytes| BASE64_STANDARD.encode(bytes))
            }
            _ => Ok(given.value.to_owned()),
        };
        let text = text.and_then(|text| match text.len() > MAX_VALUE {
            true => Err(Refusal::invalid(format!("the value is over {} MiB", MAX_VALUE >> 20))),
            false => Ok(text),
        });
        self.out.faults.check(&given.place, text).map(|text| given.place.holding(text))
    }

    fn include(&mut self, given: &str) -> Result<Vec<u8>, Refusal> {
        let path = self.source.find_file(given.trim())?;
        let size = path.metadata().map_or(0, |found| found.len());
        *self.included = self.included.saturating_add(size.try_into().unwrap_or(usize::MAX));
        if *self.included > MAX_INCLUDED {
            return Err(Refusal::invalid(format!(
                "the includes come to over {} MiB",
                MAX_INCLUDED >> 20
            ))
            .hint("give a large file to its charm as a resource"));
        }
        read_file(&path)
    }
}
