use clap::Args;
use coven_api::calls::{self, CredentialSet, ListCredentials, SaveCredentials};
use coven_formats::credentials::CloudCredentials;
use coven_model::{CloudName, CredentialName, Refusal, registry::Preference, text};

use crate::{
    arguments,
    clouds::{self, Place, Target, ask, local},
    error::{Error, Result},
    session::ModelFlag,
    ui,
};

/// The flags that adding and updating share.
#[derive(Args)]
#[command(about = None, long_about = None)]
struct Source {
    /// A credentials.yaml, or - for stdin [default: ask]
    #[arg(short, long)]
    file: Option<String>,
    /// The region to try it in, which becomes your default for the cloud
    #[arg(long)]
    region: Option<String>,
    /// Keep it whatever the cloud says of it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    target: Target,
}

impl Source {
    async fn save(self, cloud: CloudName, name: Option<CredentialName>, replace: bool) -> Result {
        let (first, places) = (self.target.first()?, self.target.places()?);
        let defined = first.cloud(&cloud).await?.cloud;
        defined.region(self.region.as_deref())?;
        let manifest = first.manifest(&defined.kind).await?;
        let section = match &self.file {
            Some(path) => from_file(path, &cloud, name.as_ref())?,
            None => {
                let credentials = [ask::credential(&manifest, &defined, name)?].into();
                CloudCredentials { credentials, ..Default::default() }
            }
        };
        let preference = Preference {
            credential: section.default_credential,
            region: self.region.clone().or(section.default_region),
        };
        let mut set =
            CredentialSet { cloud, credentials: section.credentials, preference, replace };
        for (name, credential) in &mut set.credentials {
            *credential = clouds::admit(&manifest, &defined, name, credential.clone())?;
            if places.len() > 1 && manifest.auth_type(&credential.auth_type)?.needs_enrolment() {
                return Err(Error::usage(
                    format!("credential \"{name}\" works once, so it cannot go to both places"),
                    "give --controller or --local, and get a token for each",
                ));
            }
        }
        let request = SaveCredentials { set, region: self.region, force: self.force };
        for place in &places {
            save(place, &request).await?;
        }
        Ok(())
    }
}

pub async fn save(place: &Place, request: &SaveCredentials) -> Result {
    let warnings = place.save_credentials(request).await?;
    let CredentialSet { cloud, credentials, replace, .. } = &request.set;
    let done = if *replace { "updated on" } else { "added to" };
    for name in credentials.keys() {
        ui::note(format!("Credential \"{name}\" for cloud \"{cloud}\" {done} {place}"));
    }
    warnings.iter().for_each(ui::warn);
    Ok(())
}

/// What a file has for a cloud: all of it, or only the credential of that name.
fn from_file(
    path: &str,
    cloud: &CloudName,
    name: Option<&CredentialName>,
) -> Result<CloudCredentials> {
    let (file, bytes) = arguments::file_or_stdin(path)?;
    let mut all = coven_formats::credentials::read(file, &bytes)?;
    all.retain(|_, section| !section.credentials.is_empty());
    let mut section = all.remove(cloud).ok_or_else(|| {
        let hint = match all.is_empty() {
            true => "nest it as credentials, then cloud, then name, then attributes".to_owned(),
            false => format!("it has credentials for {}", text::list(all.keys())),
        };
        Refusal::invalid(format!("{file} has no credential for cloud \"{cloud}\"")).hint(hint)
    })?;
    let Some(name) = name else { return Ok(section) };
    let found = section.credentials.remove_entry(name).ok_or_else(|| {
        Refusal::invalid(format!("{file} has no credential \"{name}\" for cloud \"{cloud}\""))
            .hint(format!("it has {}", text::list(section.credentials.keys())))
    })?;
    section.default_credential.take_if(|default| default != name);
    Ok(CloudCredentials { credentials: [found].into(), ..section })
}

/// Add credentials for a cloud, from a file or by answering questions
#[derive(Args)]
#[command(after_help = "Examples:
  coven add-credential aws
  coven add-credential lab -f credentials.yaml
  coven add-credential lab -f credentials.yaml --local")]
pub struct AddCredential {
    /// The cloud. One that a plugin knows needs no `add-cloud`
    cloud: CloudName,
    /// The credential's name [default: all that the file has for the cloud]
    name: Option<CredentialName>,
    #[command(flatten)]
    source: Source,
}

impl AddCredential {
    pub async fn run(self) -> Result {
        self.source.save(self.cloud, self.name, false).await
    }
}

/// Replace a credential. A controller first tries the new one on the cloud
#[derive(Args)]
#[command(
    visible_alias = "update-credentials",
    after_help = "Examples:
  coven update-credential aws ops
  coven update-credential lab ops -f credentials.yaml"
)]
pub struct UpdateCredential {
    /// The cloud
    cloud: CloudName,
    /// The credential [default: all that the file has for the cloud]
    name: Option<CredentialName>,
    #[command(flatten)]
    source: Source,
}

impl UpdateCredential {
    pub async fn run(self) -> Result {
        // Nobody should type a secret only to hear that the name was wrong.
        if let (Some(name), None) = (&self.name, &self.source.file) {
            let place = self.source.target.first()?;
            let wanted = ListCredentials {
                cloud: Some(self.cloud.clone()),
                name: Some(name.clone()),
                secrets: false,
            };
            if place.credentials(&wanted).await?.is_empty() {
                return Err(missing(&place, &self.cloud, name).into());
            }
        }
        self.source.save(self.cloud, self.name, true).await
    }
}

pub fn missing(place: &Place, cloud: &CloudName, name: &CredentialName) -> Refusal {
    let mut refusal = Refusal::not_found(format!("credential \"{name}\" for cloud \"{cloud}\""));
    refusal.message += &format!(" on {place}");
    refusal.hint(format!("`coven credentials{}` lists yours", place.flag()))
}

/// Remove a credential that no model uses
#[derive(Args)]
#[command(after_help = "Examples:
  coven remove-credential aws ops
  coven remove-credential aws ops --local")]
pub struct RemoveCredential {
    /// The cloud
    cloud: CloudName,
    /// The credential
    name: CredentialName,
    #[command(flatten)]
    target: Target,
}

impl RemoveCredential {
    pub async fn run(self) -> Result {
        let request = calls::RemoveCredential { cloud: self.cloud, name: self.name };
        let calls::RemoveCredential { cloud, name } = &request;
        for place in self.target.places()? {
            match &place {
                Place::Controller(controller) => controller.call(&request).await?,
                Place::Client => local::remove_credential(cloud, name)?,
            }
            ui::note(format!("Credential \"{name}\" for cloud \"{cloud}\" removed from {place}"));
        }
        Ok(())
    }
}

/// Have a model use another of your credentials
#[derive(Args)]
#[command(after_help = "Examples:
  coven set-credential -m production aws ops")]
pub struct SetCredential {
    /// The model's cloud
    cloud: CloudName,
    /// A credential on the controller
    name: CredentialName,
    /// Use it whatever the cloud says of it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    model: ModelFlag,
}

impl SetCredential {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let request =
            calls::SetCredential { cloud: self.cloud, name: self.name, force: self.force };
        let warnings = model.call(&request).await?;
        ui::note(format!(
            "Model \"{}\" on controller \"{}\" now uses credential \"{}\"",
            model.summary.name, model.controller.name, request.name
        ));
        warnings.iter().for_each(ui::warn);
        Ok(())
    }
}
