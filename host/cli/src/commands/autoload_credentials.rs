use clap::Args;
use coven_api::calls::{CredentialSet, ListCredentials, SaveCredentials};
use coven_model::{CloudType, Refusal};

use super::{add_cloud, add_credential};
use crate::{
    clouds::{
        self, Place, Target,
        discover::{self, Found},
    },
    error::{Error, Result},
    ui::{self, prompt},
};

/// Find credentials in the environment, in clouds' own tools' files and in Juju's, and add them
///
/// It asks about each one. A cloud that is missing is added along with its credential.
#[derive(Args)]
#[command(after_help = "Examples:
  coven autoload-credentials
  coven autoload-credentials ec2 --local --no-prompt")]
pub struct AutoloadCredentials {
    /// Only those for this type of cloud
    #[arg(value_name = "TYPE")]
    kind: Option<CloudType>,
    /// Add them all without asking
    #[arg(long, short = 'y', alias = "yes")]
    no_prompt: bool,
    /// Also update those that are there already
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    target: Target,
}

impl AutoloadCredentials {
    pub async fn run(self) -> Result {
        let first = self.target.first()?;
        let manifests = match &self.kind {
            Some(kind) => vec![first.manifest(kind).await?],
            None => first.manifests().await?,
        };
        let mut found = discover::all(&manifests, first.clouds().await?);
        found.retain(|it| self.kind.as_ref().is_none_or(|kind| it.definition.kind == *kind));
        if found.is_empty() {
            ui::note("No credentials were found. Add one with `coven add-credential CLOUD`");
        }
        let mut failures = 0;
        for place in self.target.places()? {
            for each in &found {
                let Some(replace) = self.agree(&place, each).await? else { continue };
                match add(&place, each, replace).await {
                    Err(Error::Refused(refusal)) => {
                        failures += 1;
                        ui::warn(refusal);
                    }
                    done => done?,
                }
            }
        }
        match failures {
            0 => Ok(()),
            _ => {
                let message = format!("{} could not be added", ui::count(failures, "credential"));
                Err(Refusal::invalid(message).into())
            }
        }
    }

    /// If it is to be added, whether that replaces another.
    async fn agree(&self, place: &Place, found: &Found) -> Result<Option<bool>> {
        let Found { source, cloud, name, .. } = found;
        ui::note(format!("Found credential \"{name}\" for cloud \"{cloud}\" in {source}"));
        let wanted = ListCredentials {
            cloud: Some(cloud.clone()),
            name: Some(name.clone()),
            secrets: false,
        };
        let exists = !place.credentials(&wanted).await?.is_empty();
        if exists && !self.replace {
            ui::note(format!("There is one of that name on {place}; --replace would update it"));
            return Ok(None);
        }
        if self.no_prompt {
            return Ok(Some(exists));
        }
        let verb = if exists { "Update" } else { "Add" };
        let answer = prompt::line(&format!("{verb} {cloud}/{name} on {place}? [y/N] "))?;
        let answer = answer.ok_or_else(|| {
            Refusal::invalid("the input ended before the last question")
                .hint("in a script, give --no-prompt")
        })?;
        Ok(["y", "yes"].contains(&&*answer.to_lowercase()).then_some(exists))
    }
}

async fn add(place: &Place, found: &Found, replace: bool) -> Result {
    let Found { cloud, definition, name, .. } = found;
    let manifest = place.manifest(&definition.kind).await?;
    let credential = clouds::admit(&manifest, definition, name, found.credential.clone())?;
    if place.clouds().await?.iter().all(|it| it.name != *cloud) {
        add_cloud::add(place, cloud, definition.clone()).await?;
    }
    let set = CredentialSet {
        cloud: cloud.clone(),
        credentials: [(name.clone(), credential)].into(),
        preference: found.preference.clone(),
        replace,
    };
    add_credential::save(place, &SaveCredentials { set, region: None, force: false }).await
}
