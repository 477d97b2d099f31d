//! A charm or a bundle as the store has it, and the choice among those that were imported.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::{Channel, Release, StoreQuery};
use crate::{
    Arch, Base, Digest, Refusal, RefusalKind, ResourceName,
    resource::{Resource, Resources},
    text,
};

/// How many channels a hint lists.
const MAX_LISTED: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Charm,
    Bundle,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Charm => "charm",
            Self::Bundle => "bundle",
        })
    }
}

/// One revision, with the resources that its channel gives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub kind: Kind,
    pub release: Release,
    /// All that it runs on. Empty if it names none.
    pub bases: Vec<Base>,
    pub archive: Digest,
    pub size: u64,
    /// Only those that are files.
    pub resources: Resources,
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} \"{}\"", self.kind, self.release.name)
    }
}

/// A package that was carried over an air gap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Carried {
    pub package: Package,
    /// Whether it was its channel's own revision, rather than one that was asked for by number.
    pub current: bool,
    /// Whether the store chose its track.
    pub default_track: bool,
    /// Revisions of its resources that a bundle asks for by number.
    pub other_resources: Resources,
}

impl Carried {
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let resources = self.package.resources.values().chain(self.other_resources.values());
        resources.map(|resource| resource.blob).chain([self.package.archive])
    }

    pub fn resource(&self, name: &ResourceName, revision: u32) -> Option<Resource> {
        let both = [&self.package.resources, &self.other_resources];
        let mut named = both.into_iter().filter_map(|resources| resources.get(name));
        named.find(|resource| resource.revision == Some(revision)).copied()
    }

    fn channel(&self) -> &Channel {
        &self.package.release.origin.channel
    }

    fn places(&self) -> Vec<Place> {
        let (channel, arch) = (self.channel(), self.package.release.origin.arch);
        let place = |base| Place { channel: channel.clone(), base, arch: Some(arch) };
        match self.package.bases.is_empty() {
            true => vec![place(None)],
            false => self.package.bases.iter().cloned().map(Some).map(place).collect(),
        }
    }
}

/// Answers as the store would, from what was carried of one name. The last came most recently.
pub fn choose(carried: &[Carried], query: &StoreQuery) -> Result<Package, Refusal> {
    let in_latest = |it: &&Carried| it.channel().track() == Some("latest");
    let default = carried.iter().rfind(|it| it.default_track);
    let default = default.or(carried.iter().find(in_latest)).or(carried.last());
    let track = default.and_then(|it| it.channel().track()).unwrap_or("latest");
    let channel = query.channel.clone().unwrap_or_default().or_track(track);
    let fits = |it: &&Carried| {
        let Package { kind, release, bases, .. } = &it.package;
        let runs = query.base.as_ref().is_none_or(|base| bases.is_empty() || bases.contains(base));
        let built = release.origin.arch == query.arch();
        match query.revision {
            Some(revision) => release.revision == revision && (built || query.arch.is_none()),
            None => channel.receives(it.channel()) && (*kind == Kind::Bundle || runs && built),
        }
    };
    let rank = |it: &&Carried| {
        let base = it.package.release.base.as_ref().filter(|_| query.base.is_none());
        (channel.receives(it.channel()), it.current, it.channel().clone(), base.map(preference))
    };
    let Some(found) = carried.iter().filter(fits).max_by_key(rank) else {
        let Some(revision) = query.revision else {
            return Err(not_released(query, carried.iter().flat_map(Carried::places)));
        };
        let held = BTreeSet::from_iter(carried.iter().map(|it| it.package.release.revision));
        let what = format!("revision {revision} of \"{}\" for {}", query.name, query.arch());
        return Err(Refusal::not_found(what).hint(format!("there is {}", text::list(held))));
    };
    let mut package = found.package.clone();
    if query.revision.is_none() || query.channel.is_some() {
        package.release.origin.channel = channel;
    }
    package.release.base = query.base.clone().or(package.release.base);
    Ok(package)
}

/// The greatest is the base to take where none is asked for: the default, else the newest LTS.
pub fn preference(base: &Base) -> (bool, bool, bool, Base) {
    let year = base.channel().strip_suffix(".04").and_then(|year| year.parse::<u8>().ok());
    let is_lts = year.is_some_and(|year| year.is_multiple_of(2));
    (*base == Base::default(), base.name() == "ubuntu", is_lts, base.clone())
}

/// Where a charm has a release. None stands for any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub channel: Channel,
    pub base: Option<Base>,
    pub arch: Option<Arch>,
}

/// Says that nothing answers a query, and what there is instead.
pub fn not_released(query: &StoreQuery, places: impl IntoIterator<Item = Place>) -> Refusal {
    let (name, arch) = (&query.name, query.arch());
    let (mut channels, mut other_arches) = (BTreeMap::<_, BTreeSet<Base>>::new(), BTreeSet::new());
    for place in places {
        match place.arch.filter(|built| *built != arch) {
            Some(other) => drop(other_arches.insert(other)),
            None => channels.entry(place.channel).or_default().extend(place.base),
        }
    }
    let channel = query.channel.clone().unwrap_or_default();
    let base = query.base.as_ref().map(|base| format!("{base} on ")).unwrap_or_default();
    let message = format!("\"{name}\" has no release in channel {channel} for {base}{arch}");
    let listed = channels.iter().take(MAX_LISTED).map(|(channel, bases)| match bases.is_empty() {
        true => channel.to_string(),
        false => format!("{channel} ({})", text::list(bases)),
    });
    let more = if channels.len() > MAX_LISTED { " and more" } else { "" };
    Refusal::new(RefusalKind::NotFound, message).hint(if !channels.is_empty() {
        format!("it has {}{more}; choose with --channel and --base", text::list(listed))
    } else if !other_arches.is_empty() {
        format!("it is built for {}", text::list(other_arches))
    } else {
        format!("`coven info {name}` lists its channels")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::charmhub::Origin;

    fn carried(revision: u32, channel: &str, base: &str, arch: Arch) -> Carried {
        let (name, base) = ("db".parse().unwrap(), base.parse::<Base>().unwrap());
        let origin = Origin { id: "id".into(), channel: channel.parse().unwrap(), arch };
        let package = Package {
            kind: Kind::Charm,
            release: Release { name, revision, base: Some(base.clone()), origin },
            bases: vec![base],
            archive: Digest::of(revision.to_string()),
            size: 1,
            resources: Resources::new(),
        };
        Carried { package, current: true, default_track: false, other_resources: [].into() }
    }

    fn ask(name: &str, channel: Option<&str>) -> Result<String, Refusal> {
        let all = [
            Carried { default_track: true, ..carried(1, "14/stable", "ubuntu@22.04", Arch::Amd64) },
            carried(2, "14/stable", "ubuntu@22.04", Arch::Amd64),
            carried(3, "14/stable", "ubuntu@20.04", Arch::Amd64),
            carried(4, "14/stable", "ubuntu@22.04", Arch::Arm64),
            carried(5, "14/edge", "ubuntu@22.04", Arch::Amd64),
            carried(6, "16/stable", "ubuntu@24.04", Arch::Amd64),
            Carried { current: false, ..carried(7, "14/stable", "ubuntu@22.04", Arch::Amd64) },
        ];
        let channel = channel.map(|channel| channel.parse().unwrap());
        let found = choose(&all, &StoreQuery { channel, ..name.parse().unwrap() })?.release;
        Ok(format!("{} {}", found.revision, found.origin.channel))
    }

    #[test]
    fn what_was_carried_is_chosen_as_the_store_would() {
        for (name, channel, found) in [
            ("db", None, "2 14/stable"),
            ("focal/db", None, "3 14/stable"),
            ("arm64/db", None, "4 14/stable"),
            ("db", Some("beta"), "2 14/beta"),
            ("db", Some("edge"), "5 14/edge"),
            ("db", Some("16"), "6 16/stable"),
            ("db-7", None, "7 14/stable"),
            ("db-1", Some("edge"), "1 14/edge"),
        ] {
            assert_eq!(ask(name, channel).unwrap(), found, "{name} {channel:?}");
        }
    }

    #[test]
    fn a_miss_says_what_there_is() {
        let hint = |name| ask(name, None).unwrap_err().hint.unwrap();
        assert!(hint("noble/db").starts_with("it has 14/stable (ubuntu@20.04, ubuntu@22.04), "));
        assert_eq!(hint("s390x/db"), "it is built for amd64, arm64");
        assert_eq!(hint("db-9"), "there is 1, 2, 3, 4, 5, 6, 7");
    }

    #[test]
    fn the_default_base_comes_before_newer_ones_and_an_lts_before_the_rest() {
        let best = |bases: &[&str]| {
            bases.iter().map(|base| base.parse().unwrap()).max_by_key(preference).unwrap()
        };
        assert_eq!(best(&["ubuntu@26.04", "ubuntu@24.04"]).channel(), "24.04");
        assert_eq!(best(&["ubuntu@20.04", "ubuntu@23.04", "ubuntu@22.04"]).channel(), "22.04");
    }
}
