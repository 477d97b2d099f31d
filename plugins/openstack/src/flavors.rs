//! Chooses a flavor, and where the root disk lives.

use std::collections::BTreeMap;
use std::time::Duration;

use coven_sdk::{Error, Hardware, Offer, Result, Spec, cached, cheapest};
use serde::{Deserialize, Serialize};

use crate::OpenStack;
use crate::api::Call;
use crate::images::Image;

/// What a machine gets with no `mem` constraint, if a flavor has it. Few charms run in less.
const USUAL_MEMORY_MIB: u64 = 2048;
const USUAL_VOLUME_GIB: u64 = 20;

#[derive(Serialize, Deserialize)]
pub struct Flavor {
    pub id: String,
    name: String,
    vcpus: u32,
    ram: u64,
    /// 0 for a flavor that boots from a volume.
    disk: u64,
    #[serde(default, rename = "OS-FLV-DISABLED:disabled")]
    disabled: bool,
    #[serde(default)]
    extra_specs: BTreeMap<String, String>,
}

impl OpenStack {
    pub(crate) fn flavors(&self) -> Result<Vec<Flavor>> {
        cached(&self.catalog.cache_key("flavors"), Duration::from_secs(60), || {
            self.catalog.compute("GET", "flavors/detail").list("flavors")
        })
    }
}

impl Flavor {
    fn offer(&self, on_volume: bool) -> Offer {
        // Nova has no prices, but a GPU or a bare-metal node is dear.
        let special =
            |key: &String| key.starts_with("pci_passthrough:") || key.starts_with("resources:");
        let hardware = Hardware::default()
            .with_cores(Some(self.vcpus))
            .with_memory_mib(Some(self.ram))
            .with_root_disk_mib((!on_volume).then_some(self.disk.saturating_mul(1024)));
        Offer { hardware, cost: self.extra_specs.keys().any(special).into() }
    }
}

/// The smallest flavor that is enough, and the size in GiB of a root volume if it needs one.
pub fn choose<'a>(
    flavors: &'a [Flavor],
    spec: &Spec,
    image: &Image,
) -> Result<(&'a Flavor, Option<u64>)> {
    let named = spec.constraints.get("instance-type");
    let usable = (flavors.iter().filter(|flavor| !flavor.disabled))
        .filter(|flavor| named.is_none_or(|name| flavor.name == name || flavor.id == name));
    if let Some(name) = named.filter(|_| usable.clone().next().is_none()) {
        let names: Vec<_> = flavors.iter().map(|flavor| flavor.name.as_str()).collect();
        return Err(Error::invalid(format!("there is no flavor {name:?}"))
            .with_hint(format!("set `instance-type` to one of: {}", names.join(", "))));
    }

    let disk_mib = image.min_disk_mib().max(spec.at_least.root_disk_mib.unwrap_or(0));
    let memory_mib = image.min_ram.max(spec.at_least.memory_mib.unwrap_or(0));
    let needs = Hardware::default()
        .with_cores(spec.at_least.cores)
        .with_memory_mib((memory_mib > 0).then_some(memory_mib))
        .with_root_disk_mib(Some(disk_mib));
    let usual_mib = needs.memory_mib.max(spec.at_least.memory_mib.or(Some(USUAL_MEMORY_MIB)));
    let usual = needs.with_memory_mib(usual_mib);
    let source = spec.constraints.get("root-disk-source");
    let on_volume = |flavor: &Flavor| source.map_or(flavor.disk == 0, |source| source == "volume");
    if let Some(other) = source.filter(|source| !["local", "volume"].contains(source)) {
        return Err(Error::invalid(format!("`root-disk-source` cannot be {other:?}"))
            .with_hint("on OpenStack it is `local` or `volume`"));
    }
    // A volume is billed apart and needs Cinder, so it is the last resort.
    let pick = |needs: &Hardware, volume: bool| {
        let kind = usable.clone().filter(|flavor| on_volume(flavor) == volume);
        cheapest(kind, needs, |flavor| flavor.offer(volume))
    };
    let tries = [(&usual, false), (&usual, true), (&needs, false), (&needs, true)];
    let Some(flavor) = tries.into_iter().find_map(|(needs, volume)| pick(needs, volume)) else {
        let problem = match named {
            Some(name) => format!("flavor {name:?} does not have {needs}"),
            None => format!("no flavor has {needs}"),
        };
        return Err(Error::invalid(format!("{problem}, which the constraints and the image need"))
            .with_hint("ask for less, or for `root-disk-source=volume`"));
    };
    let least_gib = if spec.at_least.root_disk_mib.is_some() { 1 } else { USUAL_VOLUME_GIB };
    Ok((flavor, on_volume(flavor).then(|| disk_mib.div_ceil(1024).max(least_gib))))
}
