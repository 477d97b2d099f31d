use clap::Args;
use coven_api::calls::{self, CredentialSet, Prospect, SaveCredentials};
use coven_model::{CloudName, CredentialName, Refusal, cloud::Cloud, text};

use super::{add_credential, check_cloud};
use crate::{
    arguments,
    clouds::{self, Place, Target, ask, local},
    error::{Error, Result},
    ui,
};

/// Add a cloud, from a file or by answering questions
#[derive(Args)]
#[command(after_help = "Examples:
  coven add-cloud
  coven add-cloud lab -f clouds.yaml
  coven add-cloud lab clouds.yaml --local")]
pub struct AddCloud {
    /// The cloud's name. With no file, this client's cloud of that name is copied, if it has one
    name: Option<CloudName>,
    /// The same as --file
    #[arg(value_name = "FILE", conflicts_with = "file")]
    path: Option<String>,
    /// A clouds.yaml that defines it, or - for stdin
    #[arg(short, long)]
    file: Option<String>,
    /// Which of this client's credentials for it to copy to the controller
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// Juju needs this to mix types of cloud, which coven always allows
    #[arg(long, hide = true)]
    force: bool,
    #[command(flatten)]
    target: Target,
}

impl AddCloud {
    pub async fn run(self) -> Result {
        let first = self.target.first()?;
        let to_controller = matches!(first, Place::Controller(_));
        if self.credential.is_some() && !to_controller {
            return Err(Error::usage(
                "--credential copies a credential to a controller, and this acts on none",
                "leave it out",
            ));
        }
        let (name, cloud) = match (self.file.or(self.path), self.name) {
            (Some(path), name) => from_file(&path, name)?,
            (None, name) => match name.as_ref().filter(|_| to_controller).map(own).transpose()? {
                Some(Some(found)) => found,
                _ => ask::cloud(&first.manifests().await?, name)?,
            },
        };
        if self.credential.is_some() {
            local::choose_credential(&name, self.credential.as_ref())?;
        }
        for place in self.target.places()? {
            add(&place, &name, cloud.clone()).await?;
        }
        let mut has_credential = false;
        if to_controller {
            match copy_credential(&first, &name, self.credential.as_ref()).await {
                Ok(copied) => has_credential = copied,
                Err(Error::Refused(refusal)) if self.credential.is_none() => {
                    ui::warn(format!("no credential was copied: {refusal}"));
                }
                Err(error) => return Err(error),
            }
        }
        if let Place::Controller(controller) = &first {
            let (cloud, config) = (name.clone(), Default::default());
            let prospect = Prospect { cloud, region: None, credential: None, config };
            check_cloud::warn_about(controller, prospect).await;
        }
        let flag = first.flag();
        let auth_types = first.cloud(&name).await?.cloud.auth_types;
        if !has_credential && !auth_types.iter().any(|auth_type| auth_type == "empty") {
            ui::note(format!("Next, add a credential with `coven add-credential{flag} {name}`"));
        }
        Ok(())
    }
}

pub async fn add(place: &Place, name: &CloudName, cloud: Cloud) -> Result {
    let warnings = match place {
        Place::Controller(it) => it.call(&calls::AddCloud { name: name.clone(), cloud }).await?,
        Place::Client => local::save_cloud(name, cloud, false)?,
    };
    ui::note(format!("Cloud \"{name}\" added to {place}"));
    warnings.iter().for_each(ui::warn);
    Ok(())
}

/// This client's own definition of a cloud, if it has one.
fn own(name: &CloudName) -> Result<Option<(CloudName, Cloud)>> {
    let found = local::clouds()?.into_iter().find(|it| it.name == *name && !it.built_in);
    if found.is_some() {
        ui::note(format!("Using this client's definition of cloud \"{name}\""));
    }
    Ok(found.map(|found| (found.name, found.cloud)))
}

/// The cloud of that name in a file, or else its only one.
fn from_file(path: &str, name: Option<CloudName>) -> Result<(CloudName, Cloud)> {
    let (file, bytes) = arguments::file_or_stdin(path)?;
    let mut clouds = coven_formats::clouds::read(file, &bytes)?;
    let found = match &name {
        Some(name) => clouds.remove_entry(name),
        None if clouds.len() == 1 => clouds.pop_first(),
        None => None,
    };
    let refusal = || match name {
        _ if clouds.is_empty() => Refusal::invalid(format!("{file} defines no cloud")),
        Some(name) => Refusal::invalid(format!("{file} does not define cloud \"{name}\""))
            .hint(format!("it has {}", text::list(clouds.keys()))),
        None => Refusal::invalid(format!("{file} defines several clouds"))
            .hint(format!("name one of {}", text::list(clouds.keys()))),
    };
    Ok(found.ok_or_else(refusal)?)
}

/// Says whether this client had one to copy.
async fn copy_credential(
    to: &Place,
    cloud: &CloudName,
    name: Option<&CredentialName>,
) -> Result<bool> {
    let Some((name, credential)) = local::choose_credential(cloud, name)? else { return Ok(false) };
    let manifest = to.manifest(&to.cloud(cloud).await?.cloud.kind).await?;
    let set = CredentialSet {
        cloud: cloud.clone(),
        credentials: [(name, clouds::with_files(&manifest, credential)?)].into(),
        preference: Default::default(),
        replace: false,
    };
    add_credential::save(to, &SaveCredentials { set, region: None, force: false }).await?;
    Ok(true)
}

/// Replace the definition of a cloud
#[derive(Args)]
#[command(after_help = "Examples:
  coven update-cloud lab -f clouds.yaml
  coven update-cloud lab --local -f clouds.yaml")]
pub struct UpdateCloud {
    /// The cloud
    name: CloudName,
    /// A clouds.yaml that defines it, or - for stdin [default: this client's definition]
    #[arg(short, long)]
    file: Option<String>,
    /// Go on even if a model's instances are not found under the new definition
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    target: Target,
}

impl UpdateCloud {
    pub async fn run(self) -> Result {
        let found = match (&self.file, self.target.first()?) {
            (Some(path), _) => Some(from_file(path, Some(self.name))?),
            (None, Place::Controller(_)) => own(&self.name)?,
            (None, Place::Client) => None,
        };
        let (name, cloud) = found.ok_or_else(|| {
            Error::usage("there is no definition to update it with", "give a file with -f")
        })?;
        let request = calls::UpdateCloud { name, cloud, force: self.force };
        for place in self.target.places()? {
            let warnings = match &place {
                Place::Controller(controller) => controller.call(&request).await?,
                Place::Client => local::save_cloud(&request.name, request.cloud.clone(), true)?,
            };
            ui::note(format!("Cloud \"{}\" updated on {place}", request.name));
            warnings.iter().for_each(ui::warn);
        }
        Ok(())
    }
}

/// Remove a cloud that no model uses
#[derive(Args)]
#[command(after_help = "Examples:
  coven remove-cloud lab
  coven remove-cloud lab --local")]
pub struct RemoveCloud {
    /// The cloud. On a controller, its credentials go with it
    name: CloudName,
    #[command(flatten)]
    target: Target,
}

impl RemoveCloud {
    pub async fn run(self) -> Result {
        let request = calls::RemoveCloud { name: self.name };
        for place in self.target.places()? {
            let credentials = match &place {
                Place::Controller(controller) => controller.call(&request).await?.credentials,
                Place::Client => local::remove_cloud(&request.name).map(|()| 0)?,
            };
            let with = match credentials {
                0 => String::new(),
                count => format!(", with {}", ui::count(count, "credential")),
            };
            ui::note(format!("Cloud \"{}\" removed from {place}{with}", request.name));
        }
        Ok(())
    }
}
