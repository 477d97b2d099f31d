//! Finds the instance types that fit, cheapest first.

use std::time::Duration;

use coven_sdk::xml::Element;
use coven_sdk::{Arch, Error, Hardware, Result, Spec, cached};
use serde::{Deserialize, Serialize};

use crate::{Ec2, api};

/// What a machine gets with no `mem` constraint. Few charms run in less.
const USUAL_MEMORY_MIB: u64 = 2048;
const CACHE_FOR: Duration = Duration::from_secs(3600);

/// The families to choose from, each with a rough relative price for a GiB of memory: within a
/// family, price follows memory. EC2's API has no prices.
const FAMILIES: [(&str, u64); 16] = [
    ("t3a", 94),
    ("t3", 104),
    ("t4g", 84),
    ("c5", 213),
    ("c6a", 191),
    ("c6g", 170),
    ("c6i", 212),
    ("m5", 121),
    ("m6a", 108),
    ("m6g", 96),
    ("m6i", 120),
    ("m7i", 126),
    ("r5", 80),
    ("r6a", 71),
    ("r6g", 63),
    ("r6i", 79),
];

#[derive(Serialize, Deserialize)]
pub struct InstanceType {
    pub name: String,
    pub arch: Option<Arch>,
    cores: u32,
    pub memory_mib: u64,
}

impl InstanceType {
    fn read(node: Element) -> Result<Self> {
        let mut architectures = node.all("processorInfo/supportedArchitectures/item");
        Ok(Self {
            name: api::text(node, "instanceType")?,
            arch: architectures.find_map(|item| Arch::parse(item.text()?)),
            cores: api::number(node, "vCpuInfo/defaultVCpus").unwrap_or(0),
            memory_mib: api::number(node, "memoryInfo/sizeInMiB").unwrap_or(0),
        })
    }

    fn hardware(&self) -> Hardware {
        Hardware::default()
            .with_arch(self.arch)
            .with_cores(Some(self.cores))
            .with_memory_mib(Some(self.memory_mib))
    }

    fn cost(&self) -> u64 {
        let family = self.name.split('.').next();
        let known = FAMILIES.iter().find(|(name, _)| Some(*name) == family);
        known.map_or(u64::MAX, |(_, rate)| self.memory_mib.saturating_mul(*rate))
    }
}

impl Ec2 {
    pub(crate) fn instance_type(&self, name: &str) -> Result<InstanceType> {
        let action = self.action("DescribeInstanceTypes").filter("instance-type", [name]);
        let found = action.items("instanceTypeSet", InstanceType::read)?;
        found.into_iter().find(|each| each.name == name).ok_or_else(|| {
            Error::invalid(format!("this region has no instance type {name:?}"))
                .with_hint("change the `instance-type` constraint, or use `cores` and `mem`")
        })
    }

    /// The whole list is megabytes long, so this asks only for [`FAMILIES`].
    pub(crate) fn usual_instance_types(&self, arch: Arch) -> Result<Vec<InstanceType>> {
        cached(&self.cache_key(&format!("types {}", arch.name())), CACHE_FOR, || {
            (self.action("DescribeInstanceTypes").set("MaxResults", 100))
                .filter("instance-type", FAMILIES.map(|(name, _)| format!("{name}.*")))
                .filter("processor-info.supported-architecture", [arch_name(arch)])
                .filter("bare-metal", [false])
                .items("instanceTypeSet", InstanceType::read)
        })
    }

    /// The names of the types that a zone has.
    pub(crate) fn offerings(&self, zone: &str) -> Result<Vec<String>> {
        cached(&self.cache_key(&format!("offerings {zone}")), CACHE_FOR, || {
            (self.action("DescribeInstanceTypeOfferings").set("MaxResults", 1000))
                .set("LocationType", "availability-zone")
                .filter("location", [zone])
                .items("instanceTypeOfferingSet", |item| api::text(item, "instanceType"))
        })
    }
}

fn arch_name(arch: Arch) -> &'static str {
    if arch == Arch::Amd64 { arch.kernel_name() } else { arch.name() }
}

/// Those that are enough for the machine and run its image, cheapest first. There is at least one.
pub fn fitting(mut types: Vec<InstanceType>, spec: &Spec, arch: Arch) -> Result<Vec<InstanceType>> {
    let named = spec.constraints.get("instance-type");
    let memory_mib = spec.at_least.memory_mib.or(named.is_none().then_some(USUAL_MEMORY_MIB));
    let needs = Hardware::default()
        .with_arch(Some(arch))
        .with_cores(spec.at_least.cores)
        .with_memory_mib(memory_mib);
    types.retain(|each| each.hardware().satisfies(&needs));
    types.sort_by_key(InstanceType::cost);
    match named {
        _ if !types.is_empty() => Ok(types),
        Some(name) => Err(Error::invalid(format!("instance type {name} does not have {needs}"))
            .with_hint("change the `instance-type` constraint, or the others")),
        None => Err(Error::invalid(format!("no common instance type has {needs}"))
            .with_hint("ask for less, or name a type with the `instance-type` constraint")),
    }
}
