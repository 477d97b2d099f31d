//! The sizes of virtual machine that the subscription may have in the region.

use std::time::Duration;

use coven_sdk::{Arch, Error, ErrorKind, Hardware, Offer, Result, Spec, cached, cheapest};
use serde::{Deserialize, Serialize};

use crate::Azure;
use crate::arm::Call;

const SKUS_API: &str = "2021-07-01";
const DEFAULT_MEMORY_MIB: u64 = 2048;

#[derive(Debug, Serialize, Deserialize)]
pub struct Size {
    pub name: String,
    pub hardware: Hardware,
    pub zones: Vec<String>,
    /// Whether it may be chosen without being named: it boots generation 2 images, is not
    /// confidential, and is not being retired.
    ordinary: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sku {
    resource_type: String,
    #[serde(default)]
    name: String,
    location_info: Option<Vec<Zones>>,
    capabilities: Option<Vec<Capability>>,
    restrictions: Option<Vec<Restriction>>,
}

#[derive(Deserialize)]
struct Zones {
    zones: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Capability {
    name: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Restriction {
    r#type: String,
    restriction_info: Option<Zones>,
}

impl Sku {
    fn capability(&self, name: &str) -> Option<&str> {
        let found = self.capabilities.iter().flatten().find(|each| each.name == name);
        found.map(|each| each.value.as_str())
    }

    fn size(&self) -> Option<Size> {
        let restrictions = self.restrictions.as_deref().unwrap_or_default();
        if self.resource_type != "virtualMachines"
            || restrictions.iter().any(|each| each.r#type == "Location")
        {
            return None;
        }
        let closed: Vec<&String> = (restrictions.iter())
            .filter_map(|each| each.restriction_info.as_ref()?.zones.as_ref())
            .flatten()
            .collect();
        let zones =
            self.location_info.iter().flatten().flat_map(|info| info.zones.iter().flatten());
        let cores = self.capability("vCPUsAvailable").or(self.capability("vCPUs"))?;
        let memory_gib: f64 = self.capability("MemoryGB")?.parse().ok()?;
        let arch = Arch::parse(self.capability("CpuArchitectureType").unwrap_or("x64"))?;
        Some(Size {
            name: self.name.clone(),
            hardware: Hardware::default()
                .with_arch(Some(arch))
                .with_cores(Some(cores.parse().ok()?))
                .with_memory_mib(Some((memory_gib * 1024.0) as u64)),
            zones: zones.filter(|zone| !closed.contains(zone)).cloned().collect(),
            ordinary: self.capability("HyperVGenerations").is_some_and(|all| all.contains("V2"))
                && self.capability("ConfidentialComputingType").is_none()
                && self.capability("RetirementDateUtc").is_none(),
        })
    }
}

impl Size {
    /// Resource Manager gives no prices. A core costs about as much as 8 GiB, a burstable size
    /// less than the others, and one with GPUs or large local disks far more.
    fn offer(&self) -> Offer {
        let Hardware { cores, memory_mib, .. } = self.hardware;
        let bulk = u64::from(cores.unwrap_or(0)) * 8192 + memory_mib.unwrap_or(0);
        let series = self.name.strip_prefix("Standard_").unwrap_or_default();
        let rate = match series.split(|c: char| c.is_ascii_digit()).next() {
            Some("B") => 3,
            Some("D" | "DS" | "E" | "F") => 4,
            _ => 40,
        };
        Offer { hardware: self.hardware, cost: bulk.saturating_mul(rate) }
    }
}

impl Azure {
    pub(crate) fn sizes(&self) -> Result<Vec<Size>> {
        let Self { subscription, location, .. } = self;
        cached(&format!("sizes {subscription} {location}"), Duration::from_secs(3600), || {
            let request = self.in_subscription("GET", SKUS_API);
            let request = request.path("providers/Microsoft.Compute/skus");
            let skus: Vec<Sku> =
                request.query("$filter", format!("location eq '{location}'")).all()?;
            let sizes: Vec<Size> = skus.iter().filter_map(Sku::size).collect();
            if sizes.is_empty() {
                let message = format!("the subscription can have no virtual machine in {location}");
                return Err(Error::invalid(message).with_hint("check the region's name"));
            }
            Ok(sizes)
        })
    }
}

pub fn choose<'a>(sizes: &'a [Size], spec: &Spec, zone: Option<&String>) -> Result<&'a Size> {
    let named = spec.constraints.get("instance-type");
    let mut needs = spec.at_least;
    if named.is_none() {
        needs.arch.get_or_insert(Arch::Amd64);
        needs.memory_mib.get_or_insert(DEFAULT_MEMORY_MIB);
    }
    let candidates = sizes.iter().filter(|size| match named {
        Some(name) => [name.to_owned(), format!("Standard_{name}")]
            .iter()
            .any(|name| size.name.eq_ignore_ascii_case(name)),
        None => size.ordinary,
    });
    let fitting: Vec<&Size> = candidates.filter(|size| size.hardware.satisfies(&needs)).collect();
    let named = named.map(|name| format!("instance-type={name}")).unwrap_or_default();
    let wanted = format!("{named} {needs}");
    let wanted = wanted.trim();
    if fitting.is_empty() {
        let message = format!("no size that the subscription may have here fits `{wanted}`");
        return Err(Error::invalid(message).with_hint("see `az vm list-skus --location REGION`"));
    }
    let in_zone = fitting.into_iter().filter(|size| zone.is_none_or(|z| size.zones.contains(z)));
    cheapest(in_zone, &needs, |size| size.offer()).ok_or_else(|| {
        let zone = zone.map_or("", String::as_str);
        Error::new(ErrorKind::NoCapacity, format!("zone {zone} has no size that fits `{wanted}`"))
    })
}
