//! `default-credential` and `default-region`.

use clap::Args;
use coven_api::calls::{CredentialSet, ListCredentials, ResetPreference, SaveCredentials};
use coven_model::{
    CloudName, CredentialName,
    registry::{Preference, Preferred},
};

use crate::{
    clouds::{Place, Target, local},
    error::Result,
    ui,
};

/// Show or choose the credential that your new models on a cloud use
#[derive(Args)]
#[command(
    aliases = ["set-default-credential", "set-default-credentials"],
    after_help = "Examples:\n  coven default-credential aws\n  coven default-credential aws ops --local"
)]
pub struct DefaultCredential {
    /// The cloud
    cloud: CloudName,
    /// The credential to use from now on
    name: Option<CredentialName>,
    /// Forget the choice
    #[arg(long, conflicts_with = "name")]
    reset: bool,
    #[command(flatten)]
    target: Target,
}

impl DefaultCredential {
    pub async fn run(self) -> Result {
        for place in self.target.places()? {
            place.cloud(&self.cloud).await?;
            if self.reset {
                reset(&place, &self.cloud, Preferred::Credential).await?;
            } else if self.name.is_some() {
                let preference = Preference { credential: self.name.clone(), region: None };
                prefer(&place, &self.cloud, preference).await?;
            }
            let all =
                ListCredentials { cloud: Some(self.cloud.clone()), name: None, secrets: false };
            let chosen = place.credentials(&all).await?.into_iter().find(|it| it.is_default);
            show(&place, &self.cloud, "credential", chosen.map(|it| it.name.to_string()))?;
        }
        Ok(())
    }
}

/// Show or choose the region that your new models on a cloud are in
#[derive(Args)]
#[command(
    alias = "set-default-region",
    after_help = "Examples:\n  coven default-region aws\n  coven default-region aws eu-west-1 --local"
)]
pub struct DefaultRegion {
    /// The cloud
    cloud: CloudName,
    /// The region to use from now on
    region: Option<String>,
    /// Forget the choice
    #[arg(long, conflicts_with = "region")]
    reset: bool,
    #[command(flatten)]
    target: Target,
}

impl DefaultRegion {
    pub async fn run(self) -> Result {
        for place in self.target.places()? {
            place.cloud(&self.cloud).await?.cloud.region(self.region.as_deref())?;
            if self.reset {
                reset(&place, &self.cloud, Preferred::Region).await?;
            } else if self.region.is_some() {
                let preference = Preference { credential: None, region: self.region.clone() };
                prefer(&place, &self.cloud, preference).await?;
            }
            show(&place, &self.cloud, "region", place.cloud(&self.cloud).await?.default_region)?;
        }
        Ok(())
    }
}

async fn prefer(place: &Place, cloud: &CloudName, preference: Preference) -> Result {
    let set =
        CredentialSet { cloud: cloud.clone(), credentials: [].into(), preference, replace: false };
    place.save_credentials(&SaveCredentials { set, region: None, force: false }).await.map(drop)
}

async fn reset(place: &Place, cloud: &CloudName, what: Preferred) -> Result {
    match place {
        Place::Controller(controller) => {
            controller.call(&ResetPreference { cloud: cloud.clone(), what }).await
        }
        Place::Client => Ok(local::reset_preference(cloud, what)?),
    }
}

fn show(place: &Place, cloud: &CloudName, what: &str, chosen: Option<String>) -> Result {
    ui::print(match chosen {
        Some(name) => format!("The default {what} for cloud \"{cloud}\" on {place} is {name:?}."),
        None => format!("Cloud \"{cloud}\" has no default {what} on {place}."),
    })
}
