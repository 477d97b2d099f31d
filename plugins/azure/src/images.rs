//! Chooses an image: the user's, or Canonical's from the marketplace.

use coven_sdk::{Arch, Base, Error, Result, Spec};
use serde::{Deserialize, Serialize};

/// Azure's `imageReference`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Image {
    Marketplace { publisher: String, offer: String, sku: String, version: String },
    Own { id: String },
}

impl Image {
    /// `pattern` is the model's `image-name`.
    pub fn choose(spec: &Spec, arch: Arch, pattern: Option<&str>) -> Result<Self> {
        if let Some(name) = spec.constraints.get("image-id") {
            return Self::parse(name);
        }
        let base = Base::parse(&spec.base)?;
        match pattern {
            Some(pattern) => Self::parse(&base.image_name(pattern, arch)?),
            None => Self::parse(&canonical(base, arch)?),
        }
    }

    fn parse(name: &str) -> Result<Self> {
        match name.split(':').collect::<Vec<_>>()[..] {
            [id] if id.starts_with("/subscriptions/") => Ok(Self::Own { id: id.to_owned() }),
            [publisher, offer, sku, version] => Ok(Self::Marketplace {
                publisher: publisher.to_owned(),
                offer: offer.to_owned(),
                sku: sku.to_owned(),
                version: version.to_owned(),
            }),
            _ => Err(Error::invalid(format!("{name:?} does not name an image on Azure"))
                .with_hint("write PUBLISHER:OFFER:SKU:VERSION, or a whole resource id")),
        }
    }
}

/// The URN of a generation 2 image. Canonical changed how it names them with 24.04.
fn canonical(base: Base, arch: Arch) -> Result<String> {
    let code_name = base.code_name()?;
    let version = base.version.replace('.', "_");
    let is_arm = arch == Arch::Arm64;
    match base.version {
        "20.04" | "22.04" => {
            let kind = if is_arm { "arm64" } else { "gen2" };
            Ok(format!("Canonical:0001-com-ubuntu-server-{code_name}:{version}-lts-{kind}:latest"))
        }
        old if old < "24.04" => {
            Err(Error::invalid(format!("this plugin knows no image for ubuntu@{old}"))
                .with_hint("name one with the `image-id` constraint"))
        }
        new => {
            let year = new.strip_suffix(".04").and_then(|year| year.parse::<u8>().ok());
            let lts = if year.is_some_and(|year| year.is_multiple_of(2)) { "-lts" } else { "" };
            let sku = if is_arm { "server-arm64" } else { "server" };
            Ok(format!("Canonical:ubuntu-{version}{lts}:{sku}:latest"))
        }
    }
}
