//! What a machine runs: its operating system and its architecture.

use std::{fmt, str::FromStr};

use crate::{Refusal, wire::as_text};

const SERIES: [(&str, &str); 9] = [
    ("trusty", "14.04"),
    ("xenial", "16.04"),
    ("bionic", "18.04"),
    ("focal", "20.04"),
    ("jammy", "22.04"),
    ("noble", "24.04"),
    ("plucky", "25.04"),
    ("questing", "25.10"),
    ("resolute", "26.04"),
];

/// An operating system and release, such as `ubuntu@24.04`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Base {
    name: String,
    channel: String,
}

impl Base {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn channel(&self) -> &str {
        &self.channel
    }

    /// Its Ubuntu code name.
    pub fn series(&self) -> Option<&'static str> {
        let found =
            SERIES.iter().find(|(_, channel)| self.name == "ubuntu" && self.channel == *channel);
        found.map(|(name, _)| *name)
    }

    /// Whether it is a later release of the same system.
    pub fn is_later_than(&self, other: &Self) -> bool {
        let numbers = |base: &Self| -> Vec<Option<u32>> {
            base.channel.split('.').map(|part| part.parse().ok()).collect()
        };
        self.name == other.name && numbers(self) > numbers(other)
    }

    /// The Ubuntu code names that coven knows.
    pub fn series_names() -> impl Iterator<Item = &'static str> {
        SERIES.into_iter().map(|(name, _)| name)
    }

    /// The base that an Ubuntu code name stands for.
    pub fn from_series(series: &str) -> Option<Self> {
        let (_, channel) = SERIES.iter().find(|(name, _)| *name == series)?;
        Some(Self { name: "ubuntu".into(), channel: (*channel).into() })
    }
}

impl Default for Base {
    fn default() -> Self {
        Self { name: "ubuntu".into(), channel: "24.04".into() }
    }
}

impl FromStr for Base {
    type Err = Refusal;

    /// A risk after the release, as in `ubuntu@24.04/stable`, is dropped.
    fn from_str(text: &str) -> Result<Self, Refusal> {
        let plain = |part: &str| {
            (1..=32).contains(&part.len())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-')
        };
        let release = text.split_once('/').map_or(text, |(release, _risk)| release);
        match release.split_once('@') {
            Some((name, channel)) if plain(name) && plain(channel) => {
                Ok(Self { name: name.to_ascii_lowercase(), channel: channel.into() })
            }
            _ => {
                let example = Self::from_series(text).unwrap_or_default();
                Err(Refusal::invalid(format!("{text:?} is not a valid base"))
                    .hint(format!("write it like {example}")))
            }
        }
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.channel)
    }
}

as_text!(Base, "ubuntu@24.04");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    Amd64,
    Arm64,
    Ppc64el,
    S390x,
    Riscv64,
}

impl Arch {
    pub const ALL: [Self; 5] =
        [Self::Amd64, Self::Arm64, Self::Ppc64el, Self::S390x, Self::Riscv64];

    /// The architecture that this code was compiled for.
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") {
        Self::Arm64
    } else if cfg!(target_arch = "powerpc64") {
        Self::Ppc64el
    } else if cfg!(target_arch = "s390x") {
        Self::S390x
    } else if cfg!(target_arch = "riscv64") {
        Self::Riscv64
    } else {
        Self::Amd64
    };

    /// Debian's name, which Juju uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
            Self::Ppc64el => "ppc64el",
            Self::S390x => "s390x",
            Self::Riscv64 => "riscv64",
        }
    }

    /// What `uname -m` prints.
    pub fn kernel_name(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
            Self::Ppc64el => "ppc64le",
            Self::S390x | Self::Riscv64 => self.as_str(),
        }
    }
}

impl FromStr for Arch {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let known = Self::ALL.into_iter().find(|a| a.as_str() == text || a.kernel_name() == text);
        known.ok_or_else(|| {
            Refusal::invalid(format!("{text:?} is not an architecture"))
                .hint(format!("use one of {}", crate::text::list(Self::ALL)))
        })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

as_text!(Arch, "amd64");
