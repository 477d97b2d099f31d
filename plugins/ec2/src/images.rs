//! Finds a base's AMI.

use std::time::Duration;

use coven_sdk::xml::Element;
use coven_sdk::{Arch, Base, Error, Result, Spec, cached};
use serde::{Deserialize, Serialize};

use crate::{Ec2, api};

/// Canonical's names. Releases from 23.10 are under `hvm-ssd-gp3`.
const UBUNTU: &str = "ubuntu/images/hvm-ssd*/ubuntu-*-{version}-{arch}-server-*";

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub id: String,
    pub arch: Arch,
    pub root_device: String,
    pub root_disk_gib: u64,
    created: String,
}

impl Image {
    /// `None` for an architecture that coven has no agent for.
    fn read(node: Element) -> Result<Option<Self>> {
        let Some(arch) = node.text_at("architecture").and_then(Arch::parse) else {
            return Ok(None);
        };
        let root_device = node.text_at("rootDeviceName").unwrap_or("/dev/sda1");
        let mut disks = node.all("blockDeviceMapping/item");
        let root = disks.find(|disk| disk.text_at("deviceName") == Some(root_device));
        Ok(Some(Self {
            id: api::text(node, "imageId")?,
            arch,
            root_device: root_device.to_owned(),
            root_disk_gib: root.and_then(|disk| api::number(disk, "ebs/volumeSize")).unwrap_or(1),
            created: node.text_at("creationDate").unwrap_or_default().to_owned(),
        }))
    }
}

impl Ec2 {
    pub(crate) fn image(&self, spec: &Spec, arch: Option<Arch>) -> Result<Image> {
        if let Some(id) = spec.constraints.get("image-id") {
            return self.image_by_id(id, arch);
        }
        let (base, arch) = (Base::parse(&spec.base)?, arch.unwrap_or_default());
        let advice = "set the model's `image-owner` and `image-name`, or the `image-id` constraint";
        let pattern =
            self.target.config.get("image-name").or((base.os == "ubuntu").then_some(UBUNTU));
        let Some(pattern) = pattern else {
            let problem = format!("this plugin knows no image for {}", spec.base);
            return Err(Error::invalid(problem).with_hint(advice));
        };
        let name = base.image_name(pattern, arch)?;
        // Never without an owner: anyone can publish an image under any name.
        let owner = self.target.config.get("image-owner").unwrap_or(self.canonical());
        let key = self.cache_key(&format!("image {owner} {name} {}", arch.name()));
        cached(&key, Duration::from_secs(300), || {
            let images = (self.action("DescribeImages").list("Owner", [owner]))
                .filter("name", [&name])
                .filter("state", ["available"])
                .items("imagesSet", Image::read)?;
            let fitting = images.into_iter().flatten().filter(|image| image.arch == arch);
            fitting.max_by(|a, b| a.created.cmp(&b.created)).ok_or_else(|| {
                let problem = format!("account {owner} has no {} image named {name}", arch.name());
                Error::invalid(problem).with_hint(advice)
            })
        })
    }

    fn image_by_id(&self, id: &str, arch: Option<Arch>) -> Result<Image> {
        let action = self.action("DescribeImages").list("ImageId", [id]);
        let Some(image) = action.items("imagesSet", Image::read)?.into_iter().flatten().next()
        else {
            return Err(Error::invalid(format!("this region has no image {id:?}"))
                .with_hint("change the `image-id` constraint: each region has its own ids"));
        };
        match arch.filter(|arch| *arch != image.arch) {
            None => Ok(image),
            Some(needs) => Err(Error::invalid(format!(
                "image {id} is {}, not {}",
                image.arch.name(),
                needs.name()
            ))
            .with_hint("change the `arch`, `instance-type` or `image-id` constraint")),
        }
    }

    /// Canonical's account in this region's partition.
    fn canonical(&self) -> &'static str {
        match self.target.region.as_deref().unwrap_or_default() {
            region if region.starts_with("cn-") => "837727238323",
            region if region.starts_with("us-gov-") => "513442679011",
            _ => "099720109477",
        }
    }
}
