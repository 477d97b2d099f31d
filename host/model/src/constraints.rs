//! What a machine must offer.

use std::{collections::BTreeMap, fmt, str::FromStr};

use crate::{Arch, Refusal, config, provider::Hardware, spaces::Space, text, wire::as_text};

#[derive(Clone, Copy)]
enum Kind {
    Arch,
    Count,
    Size,
    Flag,
    List,
    Spaces,
    Text,
}

const KEYS: [(&str, Kind); 15] = [
    ("allocate-public-ip", Kind::Flag),
    ("arch", Kind::Arch),
    ("container", Kind::Text),
    ("cores", Kind::Count),
    ("cpu-power", Kind::Count),
    ("image-id", Kind::Text),
    ("instance-role", Kind::Text),
    ("instance-type", Kind::Text),
    ("mem", Kind::Size),
    ("root-disk", Kind::Size),
    ("root-disk-source", Kind::Text),
    ("spaces", Kind::Spaces),
    ("tags", Kind::List),
    ("virt-type", Kind::Text),
    ("zones", Kind::List),
];

/// The constraints that an instance type already decides.
const SIZED_BY_TYPE: [&str; 3] = ["cores", "cpu-power", "mem"];

const HARDWARE: [&str; 4] = ["arch", "cores", "mem", "root-disk"];

const MAX_TEXT: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(untagged)]
pub enum Constraint {
    /// `key=`, which cancels an inherited value.
    Cleared,
    Arch(Arch),
    Count(u32),
    Mib(u64),
    Flag(bool),
    List(Vec<String>),
    Text(String),
}

/// Written as on the command line: `mem=4G cores=2`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints(BTreeMap<&'static str, Constraint>);

impl Constraints {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The constraints that have a value.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Constraint)> {
        self.0.iter().filter(|(_, value)| **value != Constraint::Cleared).map(|(k, v)| (*k, v))
    }

    fn has(&self, key: &str) -> bool {
        self.iter().any(|(name, _)| name == key)
    }

    /// These, with `inherited` for each key that they neither set nor conflict with.
    pub fn over(&self, inherited: &Self) -> Self {
        let sized = SIZED_BY_TYPE.iter().any(|key| self.has(key));
        let conflicts = |key: &str| match key {
            "instance-type" => sized,
            _ => SIZED_BY_TYPE.contains(&key) && self.has("instance-type"),
        };
        let mut merged = inherited.0.clone();
        merged.retain(|key, _| !conflicts(key));
        merged.extend(self.0.clone());
        merged.retain(|_, value| *value != Constraint::Cleared);
        Self(merged)
    }

    pub fn with_arch(mut self, arch: Arch) -> Self {
        self.0.insert("arch", Constraint::Arch(arch));
        self
    }

    /// Those that mean the same on any cloud, and so in a container.
    pub fn only_hardware(mut self) -> Self {
        self.0.retain(|key, _| HARDWARE.contains(key));
        self
    }

    pub fn hardware(&self) -> Hardware {
        let mut hardware = Hardware::default();
        for entry in self.iter() {
            match entry {
                ("arch", Constraint::Arch(arch)) => hardware.arch = Some(*arch),
                ("cores", Constraint::Count(cores)) => hardware.cores = Some(*cores),
                ("mem", Constraint::Mib(size)) => hardware.memory_mib = Some(*size),
                ("root-disk", Constraint::Mib(size)) => hardware.root_disk_mib = Some(*size),
                _ => {}
            }
        }
        hardware
    }

    /// The zones to keep to. None listed means any.
    pub fn zones(&self) -> &[String] {
        match self.0.get("zones") {
            Some(Constraint::List(zones)) => zones,
            _ => &[],
        }
    }

    /// What a plugin gets as text: all but the hardware, the one space, and the zones, which the
    /// host chooses from.
    pub fn others(&self) -> BTreeMap<String, String> {
        self.iter()
            .filter(|(key, _)| !HARDWARE.contains(key) && !["spaces", "zones"].contains(key))
            .map(|(key, value)| (key.to_owned(), value.to_string()))
            .collect()
    }
}

/// Reads a size such as `512`, `4G` or `1.5T` as MiB.
pub(crate) fn mebibytes(text: &str) -> Option<u64> {
    let text = text.strip_suffix("iB").or_else(|| text.strip_suffix('B')).unwrap_or(text);
    let (number, power) = ['M', 'G', 'T', 'P']
        .into_iter()
        .zip(0..)
        .find_map(|(unit, power)| Some((text.strip_suffix(unit)?, power)))
        .unwrap_or((text, 0));
    let plain = number.chars().all(|c| c.is_ascii_digit() || c == '.');
    let size = (number.parse::<f64>().ok().filter(|_| plain)? * 1024f64.powi(power)).ceil();
    (size < 2f64.powi(50)).then_some(size as u64)
}

impl Kind {
    fn parse(self, key: &str, text: &str) -> Result<Constraint, Refusal> {
        let (value, expected) = match self {
            _ if text.is_empty() => return Ok(Constraint::Cleared),
            Self::Arch => return text.parse().map(Constraint::Arch),
            Self::Text => return Ok(Constraint::Text(text.into())),
            Self::Count => (text.parse().ok().map(Constraint::Count), "a whole number"),
            Self::Size => (mebibytes(text).map(Constraint::Mib), "a size such as 512M or 4G"),
            Self::Flag => (config::boolean(text).map(Constraint::Flag), "true or false"),
            Self::Spaces => {
                text.split(',').try_for_each(|name| name.parse::<Space>().map(drop))?;
                return Ok(Constraint::List(vec![Space.to_string()]));
            }
            Self::List => {
                let items: Vec<String> = text.split(',').map(String::from).collect();
                let whole = items.iter().all(|item| !item.is_empty());
                (whole.then_some(Constraint::List(items)), "names with commas between")
            }
        };
        value.ok_or_else(|| {
            Refusal::invalid(format!("constraint {key:?} takes {expected}, not {text:?}"))
        })
    }
}

impl FromStr for Constraints {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        if given.len() > MAX_TEXT {
            return Err(Refusal::invalid(format!(
                "the constraints are over {MAX_TEXT} bytes long"
            )));
        }
        let stray = |c: char| c == '\\' || (c.is_control() && !c.is_whitespace());
        if given.replace("\\ ", "").contains(stray) {
            return Err(Refusal::invalid("constraints may hold no control character or backslash")
                .hint("a backslash only goes before a space that is part of a value"));
        }
        let mut constraints = Self::default();
        for word in given.replace("\\ ", "\0").split_whitespace() {
            let word = word.replace('\0', " ");
            let (key, value) = word.split_once('=').ok_or_else(|| {
                Refusal::invalid(format!("constraint {word:?} has no value"))
                    .hint("write constraints like \"mem=4G cores=2\"")
            })?;
            let key = if key == "cpu-cores" { "cores" } else { key };
            let names = KEYS.map(|(name, _)| name);
            let (key, kind) = KEYS.into_iter().find(|(name, _)| *name == key).ok_or_else(|| {
                Refusal::invalid(format!("unknown constraint {key:?}"))
                    .hint(format!("use any of {}", text::list(names)))
                    .suggest(key, names)
            })?;
            if constraints.0.insert(key, kind.parse(key, value)?).is_some() {
                return Err(Refusal::invalid(format!("constraint {key:?} is given twice")));
            }
        }
        match SIZED_BY_TYPE.iter().find(|key| constraints.has(key)) {
            Some(key) if constraints.has("instance-type") => Err(Refusal::invalid(format!(
                "constraint {key:?} conflicts with \"instance-type\""
            ))
            .hint("an instance type has its own size, so give only one of them")),
            _ => Ok(constraints),
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cleared => Ok(()),
            Self::Arch(arch) => arch.fmt(f),
            Self::Count(count) => count.fmt(f),
            Self::Mib(size) => write!(f, "{size}M"),
            Self::Flag(flag) => flag.fmt(f),
            Self::List(items) => f.write_str(&items.join(",")),
            Self::Text(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |(key, value): (_, &Constraint)| {
            format!("{key}={}", value.to_string().replace(' ', "\\ "))
        };
        f.write_str(&self.0.iter().map(word).collect::<Vec<_>>().join(" "))
    }
}

as_text!(Constraints, "mem=4G cores=2");

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Constraints {
        text.parse().unwrap()
    }

    #[test]
    fn constraints_print_as_they_read_back() {
        let constraints = read(" mem=1.5G  cpu-cores=2 tags=a,^b image-id=my\\ image zones=");
        let shown = "cores=2 image-id=my\\ image mem=1536M tags=a,^b zones=";
        assert_eq!(constraints.to_string(), shown);
        assert_eq!(read(shown), constraints);
    }

    #[test]
    fn bad_constraints_are_refused() {
        for bad in [
            "mem",
            "mem=-1",
            "mem=inf",
            "mem=1e9P",
            "cores=1 cpu-cores=2",
            "memory=1G",
            "tags=a,,b",
            "arch=vax",
            "image-id=a\\",
            "image-id=a\0",
            "instance-type=big mem=1G",
        ] {
            assert!(bad.parse::<Constraints>().is_err(), "{bad}");
        }
    }

    #[test]
    fn an_applications_constraints_override_the_models_key_by_key() {
        let model = read("mem=4G cores=2 tags=a");
        assert_eq!(read("cores=8 tags=").over(&model), read("cores=8 mem=4G"));
        assert_eq!(read("instance-type=big").over(&model), read("instance-type=big tags=a"));
        assert_eq!(read("mem=1G").over(&read("instance-type=big")), read("mem=1G"));
    }
}
