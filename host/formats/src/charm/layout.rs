//! The rules for the paths in a charm, which hold alike for packing and unpacking.

use std::collections::BTreeMap;

use coven_model::{Refusal, text};

/// The most files, directories and links in a charm.
pub const MAX_ENTRIES: usize = 200_000;

/// The most that a charm's files may add up to, in bytes.
pub const MAX_UNPACKED: u64 = 4 << 30;

/// Linux's own limits.
pub const MAX_PATH: usize = 4095;
pub const MAX_NAME: usize = 255;
const MAX_LINK_HOPS: usize = 40;

const MAX_DEPTH: usize = 100;

#[derive(Debug, PartialEq)]
pub enum Kind {
    Directory,
    File { size: u64, mode: u32 },
    Link { target: String },
}

/// A charm's entries by path. Each has its directories before it.
#[derive(Default)]
pub struct Layout {
    entries: BTreeMap<String, Kind>,
    size: u64,
}

pub fn refuse(path: &str, what: &str) -> Refusal {
    Refusal::invalid(format!("{:?} in the charm {what}", text::shorten(path, 200)))
}

impl Layout {
    /// Returns the path that the name stands for.
    pub fn add(&mut self, name: &str, kind: Kind) -> Result<String, Refusal> {
        let parts: Vec<_> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if name.starts_with('/') || parts.contains(&"..") {
            return Err(refuse(name, "leads outside it"));
        }
        if name.len() > MAX_PATH
            || parts.len() > MAX_DEPTH
            || parts.iter().any(|part| part.len() > MAX_NAME || part.contains('\0'))
            || (parts.is_empty() && kind != Kind::Directory)
        {
            return Err(refuse(name, "is too long, too deep or not a valid path"));
        }
        if let Kind::File { size, .. } = kind {
            self.size = self.size.saturating_add(size);
        }
        for depth in 1..parts.len() {
            self.insert(parts[..depth].join("/"), Kind::Directory)?;
        }
        let path = parts.join("/");
        if !path.is_empty() {
            self.insert(path.clone(), kind)?;
        }
        if self.entries.len() > MAX_ENTRIES || self.size > MAX_UNPACKED {
            let limit = format!("{MAX_ENTRIES} entries or {} GiB", MAX_UNPACKED >> 30);
            return Err(Refusal::invalid(format!("the charm has more than {limit}"))
                .hint("list what it does not need in .jujuignore"));
        }
        Ok(path)
    }

    fn insert(&mut self, path: String, kind: Kind) -> Result<(), Refusal> {
        match (self.entries.get(&path), &kind) {
            (None, _) => drop(self.entries.insert(path, kind)),
            (Some(Kind::Directory), Kind::Directory) => {}
            _ => return Err(refuse(&path, "is there twice, or is both a directory and not one")),
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Kind)> {
        self.entries.iter().map(|(path, kind)| (path.as_str(), kind))
    }

    /// What its files add up to, in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn check_links(&self) -> Result<(), Refusal> {
        let mut links = self.iter().filter(|(_, kind)| matches!(kind, Kind::Link { .. }));
        links.try_for_each(|(path, _)| self.resolve(path).map(drop))
    }

    /// Follows links as the kernel will, since one can change where another's `..` leads.
    pub fn resolve(&self, path: &str) -> Result<String, Refusal> {
        let escapes = || {
            refuse(path, "is a link that leads outside it")
                .hint("replace the link with a copy, or list it in .jujuignore")
        };
        let mut ahead: Vec<_> = path.rsplit('/').collect();
        let (mut here, mut hops) = (Vec::new(), 0);
        while let Some(part) = ahead.pop() {
            match part {
                "" | "." => continue,
                ".." => drop(here.pop().ok_or_else(escapes)?),
                _ => here.push(part),
            }
            if here.len() > MAX_DEPTH {
                return Err(refuse(path, "is a link that leads too deep"));
            }
            let Some(Kind::Link { target }) = self.entries.get(&here.join("/")) else { continue };
            hops += 1;
            if hops > MAX_LINK_HOPS {
                return Err(refuse(path, "is a link that leads in a circle"));
            }
            if target.is_empty() || target.starts_with('/') || target.contains('\0') {
                return Err(escapes());
            }
            here.pop();
            ahead.extend(target.rsplit('/'));
        }
        Ok(here.join("/"))
    }
}
