//! The names of machines, and of the containers on them.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use crate::{Refusal, ids::plain_number, wire::as_text};

/// A kind of container. Its name is the cloud type of the plugin that starts such containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ContainerType {
    Lxd,
}

impl ContainerType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Lxd => "lxd",
        }
    }

    pub(crate) fn named(text: &str) -> Option<Self> {
        [Self::Lxd].into_iter().find(|kind| kind.as_str() == text)
    }
}

impl FromStr for ContainerType {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        Self::named(text).ok_or_else(|| Refusal::invalid(format!("{text:?} is no container type")))
    }
}

as_text!(ContainerType, "lxd");

impl fmt::Display for ContainerType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A machine, such as `0`, or a container on one, such as `0/lxd/1`. Containers sort straight
/// after their host, and do not nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MachineId {
    number: u32,
    container: Option<(ContainerType, u32)>,
}

impl MachineId {
    pub const fn new(number: u32) -> Self {
        Self { number, container: None }
    }

    /// Its own number or, for a container, its host's.
    pub fn number(self) -> u32 {
        self.number
    }

    /// Names a container on this machine.
    pub const fn container(self, kind: ContainerType, number: u32) -> Self {
        Self { number: self.number, container: Some((kind, number)) }
    }

    /// The machine that it is a container on, if it is one.
    pub fn host(self) -> Option<Self> {
        self.container.map(|_| Self::new(self.number))
    }

    pub fn container_type(self) -> Option<ContainerType> {
        self.container.map(|(kind, _)| kind)
    }

    /// Every id that a container on this machine can have. For a container, no other than its own.
    pub(crate) fn with_containers(self) -> RangeInclusive<Self> {
        match self.container {
            Some(_) => self..=self,
            None => self..=self.container(ContainerType::Lxd, u32::MAX),
        }
    }

    /// The form used in host names, such as `0-lxd-1`.
    pub fn slug(self) -> String {
        self.to_string().replace('/', "-")
    }

    /// The form used in paths and logs, such as `machine-0-lxd-1`.
    pub fn tag(self) -> String {
        format!("machine-{}", self.slug())
    }
}

impl FromStr for MachineId {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parsed = || match text.splitn(3, '/').collect::<Vec<_>>()[..] {
            [number] => plain_number(number).map(Self::new),
            [host, kind, number] => {
                let host = Self::new(plain_number(host)?);
                Some(host.container(ContainerType::named(kind)?, plain_number(number)?))
            }
            _ => None,
        };
        parsed().ok_or_else(|| {
            Refusal::invalid(format!("{text:?} is not a valid machine id"))
                .hint("a machine is named by its number, such as 0, and a container like 0/lxd/1")
        })
    }
}

impl fmt::Display for MachineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.container {
            Some((kind, number)) => f.pad(&format!("{}/{kind}/{number}", self.number)),
            None => self.number.fmt(f),
        }
    }
}

as_text!(MachineId, "0/lxd/1");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containers_sort_after_their_host_and_have_one_spelling() {
        let texts = ["2", "2/lxd/0", "2/lxd/9", "2/lxd/10", "10"];
        let ids = texts.map(|text| text.parse::<MachineId>().unwrap());
        assert!(ids.is_sorted());
        assert_eq!(ids.map(|id| id.to_string()), texts);
        assert_eq!((ids[2].host(), ids[2].tag().as_str()), (Some(ids[0]), "machine-2-lxd-9"));
        for bad in ["", "01", "0/lxd", "0/lxd/", "0/lxd/01", "0/kvm/0", "0/lxd/0/lxd/0", "db/0"] {
            assert!(bad.parse::<MachineId>().is_err(), "{bad}");
        }
    }
}
