//! What an operator asks for with `--storage`.

use std::{collections::BTreeMap, fmt, str::FromStr};

use super::{Kind, MAX_COUNT, Spec};
use crate::{
    Refusal, StorageName, charm::Charm, constraints::mebibytes, text, wire::as_text, wire::named,
};

named! {
    /// Where storage comes from.
    Pool { Rootfs = "rootfs" }
}

impl FromStr for Pool {
    type Err = Refusal;

    fn from_str(name: &str) -> Result<Self, Refusal> {
        Self::ALL.iter().copied().find(|pool| pool.as_str() == name).ok_or_else(|| {
            let name = text::shorten(name, 80);
            Refusal::unsupported(format!("coven does not have the storage pool {name:?}"))
                .hint("leave the pool out to use rootfs, a directory on the machine's own disk")
        })
    }
}

/// Reads a size such as `512M` or `10G`.
pub fn size_mib(given: &str) -> Result<u64, Refusal> {
    mebibytes(given).ok_or_else(|| {
        Refusal::invalid(format!("{:?} is not a size", text::shorten(given, 80)))
            .hint("write it like 512M or 10G")
    })
}

/// Written `POOL,COUNT,SIZE`, in any order and with any of them left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Directive {
    pub pool: Option<Pool>,
    pub count: Option<u32>,
    pub size_mib: Option<u64>,
}

pub type Directives = BTreeMap<StorageName, Directive>;

impl Directive {
    /// How many instances a new unit gets.
    pub(super) fn initial_count(given: Option<&Self>, spec: &Spec) -> u32 {
        given.map_or(spec.least, |directive| directive.count.unwrap_or(spec.least.max(1)))
    }
}

impl FromStr for Directive {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        let mut directive = Self::default();
        for part in given.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (what, repeated) = if part.starts_with(|c: char| c.is_ascii_alphabetic()) {
                ("pool", directive.pool.replace(part.parse()?).is_some())
            } else if part.bytes().all(|byte| byte.is_ascii_digit()) {
                let count = part.parse().ok().filter(|count| *count <= MAX_COUNT);
                let count = count.ok_or_else(|| {
                    Refusal::invalid(format!("the count of storage is over {MAX_COUNT}"))
                        .hint("a size needs its unit, as in 512M or 10G")
                })?;
                ("count", directive.count.replace(count).is_some())
            } else {
                ("size", directive.size_mib.replace(size_mib(part)?).is_some())
            };
            if repeated {
                return Err(Refusal::invalid(format!("the storage's {what} is given twice"))
                    .hint("write it like rootfs,2,10G"));
            }
        }
        Ok(directive)
    }
}

impl fmt::Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.pool.map(|pool| pool.to_string()),
            self.count.map(|count| count.to_string()),
            self.size_mib.map(|size| format!("{size}M")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}

as_text!(Directive as StorageDirective, "rootfs,2,10G");

pub(super) fn spec_of<'a>(charm: &'a Charm, name: &StorageName) -> Result<&'a Spec, Refusal> {
    charm.storage.get(name).ok_or_else(|| {
        let hint = match charm.storage.is_empty() {
            true => "it takes no storage".to_owned(),
            false => format!("it has {}", text::list(charm.storage.keys())),
        };
        Refusal::invalid(format!("charm \"{}\" has no storage \"{name}\"", charm.name))
            .hint(hint)
            .suggest(name.as_str(), charm.storage.keys())
    })
}

impl Spec {
    /// Checks that a unit can have so many instances, of that size.
    pub fn allows(
        &self,
        name: &StorageName,
        count: u32,
        size_mib: Option<u64>,
    ) -> Result<(), Refusal> {
        let Self { least, minimum_mib, .. } = *self;
        let most = self.most.unwrap_or(MAX_COUNT).min(MAX_COUNT);
        let lacking = match self.kind {
            Kind::Block => Some("a block device"),
            Kind::Filesystem => self.shared.then_some("shared between units"),
        };
        let fault = match (lacking, size_mib) {
            (Some(what), _) if count > 0 => {
                let message = format!("storage \"{name}\" is {what}, which coven does not have");
                return Err(Refusal::unsupported(message)
                    .hint("coven gives a unit filesystem storage on its machine's own disk"));
            }
            _ if count < least => format!("needs a count of at least {least}, not {count}"),
            _ if count > most => format!("allows a count of at most {most}, not {count}"),
            (_, Some(size)) if size < minimum_mib => {
                format!("needs at least {minimum_mib}M, not {size}M")
            }
            _ => return Ok(()),
        };
        Err(Refusal::invalid(format!("storage \"{name}\" {fault}"))
            .hint("the charm's metadata.yaml says what it takes"))
    }
}

/// Checks one of an application's directives against its charm.
pub fn check_directive(
    charm: &Charm,
    name: &StorageName,
    directive: &Directive,
) -> Result<(), Refusal> {
    let spec = spec_of(charm, name)?;
    spec.allows(name, Directive::initial_count(Some(directive), spec), directive.size_mib)
}

/// Checks that the units of a charm can have all that it, and these, ask for.
pub fn check(charm: &Charm, directives: &Directives) -> Result<(), Refusal> {
    directives.iter().try_for_each(|(name, directive)| check_directive(charm, name, directive))?;
    charm.storage.iter().try_for_each(|(name, spec)| spec.allows(name, spec.least, None))
}
