use std::fmt;

use serde::{Deserialize, Serialize};

/// A processor architecture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Arch {
    #[default]
    Amd64,
    Arm64,
    Ppc64el,
    S390x,
    Riscv64,
}

impl Arch {
    /// Reads Debian's name for an architecture, the kernel's or Azure's: `amd64`, `x86_64`, `x64`.
    pub fn parse(name: &str) -> Option<Self> {
        match name {
            "amd64" | "x86_64" | "x64" => Some(Self::Amd64),
            "arm64" | "aarch64" | "Arm64" => Some(Self::Arm64),
            "ppc64el" | "ppc64le" => Some(Self::Ppc64el),
            "s390x" => Some(Self::S390x),
            "riscv64" => Some(Self::Riscv64),
            _ => None,
        }
    }

    /// Debian's name, which constraints use: `amd64`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
            Self::Ppc64el => "ppc64el",
            Self::S390x => "s390x",
            Self::Riscv64 => "riscv64",
        }
    }

    /// The name that `uname -m` prints: `x86_64`.
    pub fn kernel_name(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
            Self::Ppc64el => "ppc64le",
            Self::S390x | Self::Riscv64 => self.name(),
        }
    }
}

/// What a machine has, or the least that it must have.
///
/// It displays as constraints do: `arch=amd64 cores=2 mem=4096M`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Hardware {
    pub arch: Option<Arch>,
    pub cores: Option<u32>,
    pub memory_mib: Option<u64>,
    pub root_disk_mib: Option<u64>,
}

impl Hardware {
    /// Replaces the architecture.
    #[must_use]
    pub fn with_arch(self, arch: Option<Arch>) -> Self {
        Self { arch, ..self }
    }

    /// Replaces the number of cores.
    #[must_use]
    pub fn with_cores(self, cores: Option<u32>) -> Self {
        Self { cores, ..self }
    }

    /// Replaces the memory.
    #[must_use]
    pub fn with_memory_mib(self, memory_mib: Option<u64>) -> Self {
        Self { memory_mib, ..self }
    }

    /// Replaces the size of the root disk.
    #[must_use]
    pub fn with_root_disk_mib(self, root_disk_mib: Option<u64>) -> Self {
        Self { root_disk_mib, ..self }
    }

    /// Whether this is enough. A field left unset here fits any need, as does the disk of an
    /// instance type whose root volume is sized separately.
    pub fn satisfies(&self, at_least: &Hardware) -> bool {
        self.arch.zip(at_least.arch).is_none_or(|(has, needs)| has == needs)
            && self.cores.is_none_or(|has| Some(has) >= at_least.cores)
            && self.memory_mib.is_none_or(|has| Some(has) >= at_least.memory_mib)
            && self.root_disk_mib.is_none_or(|has| Some(has) >= at_least.root_disk_mib)
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.arch.map(|arch| format!("arch={}", arch.name())),
            self.cores.map(|cores| format!("cores={cores}")),
            self.memory_mib.map(|mib| format!("mem={mib}M")),
            self.root_disk_mib.map(|mib| format!("root-disk={mib}M")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// An instance type, or flavor, as [`cheapest`] compares it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(clippy::exhaustive_structs, reason = "a helper's argument, and no part of the contract")]
pub struct Offer {
    /// What an instance of this type has.
    pub hardware: Hardware,
    /// A price or a rank, in any unit. Leave it 0 where the cloud publishes none.
    pub cost: u64,
}

/// The cheapest type that is enough. Ties go to the least memory, then cores, then disk, then the
/// first.
///
/// ```
/// use coven_sdk::{Hardware, Offer, cheapest};
///
/// let memory = |mib| Hardware::default().with_memory_mib(Some(mib));
/// let flavors = [("large", 8192), ("tiny", 512), ("small", 2048)];
/// let offer = |&(_, mib): &(&str, u64)| Offer { hardware: memory(mib), cost: 0 };
/// let pick = |mib| cheapest(flavors, &memory(mib), offer);
/// assert_eq!(pick(1024), Some(("small", 2048)));
/// assert_eq!(pick(9000), None);
/// ```
pub fn cheapest<T>(
    types: impl IntoIterator<Item = T>,
    at_least: &Hardware,
    offer: impl Fn(&T) -> Offer,
) -> Option<T> {
    types
        .into_iter()
        .map(|candidate| (offer(&candidate), candidate))
        .filter(|(offer, _)| offer.hardware.satisfies(at_least))
        .min_by_key(|(Offer { hardware, cost }, _)| {
            (*cost, hardware.memory_mib, hardware.cores, hardware.root_disk_mib)
        })
        .map(|(_, candidate)| candidate)
}
