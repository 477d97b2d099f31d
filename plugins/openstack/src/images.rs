//! Finds a base's image in Glance.

use coven_sdk::{Arch, Base, Error, Result, Spec};
use serde::Deserialize;

use crate::OpenStack;
use crate::api::Call;

#[derive(Deserialize)]
pub struct Image {
    pub id: String,
    architecture: Option<String>,
    #[serde(default)]
    min_disk: u64,
    #[serde(default)]
    pub min_ram: u64,
    virtual_size: Option<u64>,
    #[serde(default)]
    visibility: String,
    owner: Option<String>,
}

impl Image {
    pub fn arch(&self) -> Option<Arch> {
        self.architecture.as_deref().and_then(Arch::parse)
    }

    pub fn min_disk_mib(&self) -> u64 {
        let unpacked = self.virtual_size.unwrap_or(0).div_ceil(1 << 20);
        self.min_disk.saturating_mul(1024).max(unpacked).max(1)
    }
}

impl OpenStack {
    pub(crate) fn image(&self, spec: &Spec) -> Result<Image> {
        if let Some(id) = spec.constraints.get("image-id") {
            return self.image_by_id(id, spec.at_least.arch);
        }
        let base = Base::parse(&spec.base)?;
        let arch = spec.at_least.arch.unwrap_or_default();
        let request = self.catalog.images().query("status", "active");
        let (request, wanted) = match self.target.config.get("image-name") {
            Some(pattern) => {
                let name = base.image_name(pattern, arch)?;
                (request.query("name", &name), format!("named {name:?}"))
            }
            None => (
                request.query("os_distro", base.os).query("os_version", base.version),
                format!("with os_distro={} and os_version={}", base.os, base.version),
            ),
        };
        let by_name = self.target.config.get("image-name").is_some();
        let images: Vec<Image> = request.query("sort", "created_at:desc").list("images")?;
        let fits = |image: &Image| match image.architecture {
            Some(_) => image.arch() == Some(arch),
            None => by_name || arch == Arch::Amd64,
        };
        // Any tenant can publish a community image, and an administrator sees everyone's own.
        let trusted = |image: &Image| {
            matches!(image.visibility.as_str(), "public" | "shared")
                || image.owner.as_ref() == Some(&self.catalog.project)
        };
        images.into_iter().find(|image| fits(image) && trusted(image)).ok_or_else(|| {
            Error::invalid(format!("Glance has no active {} image {wanted}", arch.kernel_name()))
                .with_hint(
                    "upload one, or set the model's `image-name` or the `image-id` constraint",
                )
        })
    }

    fn image_by_id(&self, id: &str, arch: Option<Arch>) -> Result<Image> {
        let Some(reply) = self.catalog.images().segment(id).unless_gone()? else {
            return Err(Error::invalid(format!("Glance has no image {id:?}"))
                .with_hint("`openstack image list` shows the ids that `image-id` can take"));
        };
        let image: Image = reply.json()?;
        match image.arch().zip(arch).filter(|(has, needs)| has != needs) {
            None => Ok(image),
            Some((has, needs)) => {
                Err(Error::invalid(format!("image {id} is {}, not {}", has.name(), needs.name()))
                    .with_hint("change the `arch` or the `image-id` constraint"))
            }
        }
    }
}
