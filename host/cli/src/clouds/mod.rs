//! The two places that keep clouds and credentials: a controller, and this client's files.

pub mod ask;
pub mod discover;
pub mod local;

use std::{fmt, path::PathBuf};

use clap::Args;
use coven_api::calls::{
    CloudSummary, CredentialSummary, ListCloudTypes, ListClouds, ListCredentials, SaveCredentials,
    Warnings,
};
use coven_model::{
    CloudName, CloudType, ControllerName, CredentialName, Refusal, Secret,
    cloud::{Cloud, Credential},
    manifest::Manifest,
};

use crate::{error::Result, files::Controllers, plugin_file::PluginFile, session::Controller};

/// The flags of a command that acts on a controller or on this client.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Target {
    /// The controller to act on [default: the current one]
    #[arg(short, long, value_name = "NAME")]
    controller: Option<ControllerName>,
    /// Act on this computer's files, which `bootstrap` reads. With --controller, act on both
    #[arg(long, visible_alias = "client")]
    local: bool,
    /// With --local, the plugin for a type of cloud that is not built in. It is read, and not run
    #[arg(long, value_name = "FILE", requires = "local")]
    plugin: Option<PathBuf>,
}

impl Target {
    /// Whether this client stands in, unasked, for a controller that there is not yet.
    pub fn falls_back(&self) -> Result<bool> {
        let known = Controllers::load()?;
        Ok(!self.local
            && self.controller.is_none()
            && known.controllers.is_empty()
            && Controller::current(&known)?.is_none())
    }

    /// The place that is acted on first.
    pub fn first(&self) -> Result<Place> {
        local::use_plugin(self.plugin.as_deref().map(PluginFile::without_signatures).transpose()?);
        if self.falls_back()? || (self.local && self.controller.is_none()) {
            return Ok(Place::Client);
        }
        Ok(Place::Controller(Box::new(Controller::open(self.controller.as_ref())?)))
    }

    /// Whether no flag says where to act.
    pub fn is_unspoken(&self) -> bool {
        !self.local && self.controller.is_none()
    }

    /// A controller comes first, as it is the likelier to refuse.
    pub fn places(&self) -> Result<Vec<Place>> {
        let also = (self.local && self.controller.is_some()).then_some(Place::Client);
        Ok([self.first()?].into_iter().chain(also).collect())
    }
}

pub enum Place {
    Controller(Box<Controller>),
    Client,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Controller(controller) => write!(f, "controller \"{}\"", controller.name),
            Self::Client => f.write_str("this client"),
        }
    }
}

impl Place {
    /// What a suggested command needs, to act here.
    pub fn flag(&self) -> &'static str {
        match self {
            Self::Controller(_) => "",
            Self::Client => " --local",
        }
    }

    pub async fn manifests(&self) -> Result<Vec<Manifest>> {
        match self {
            Self::Controller(controller) => controller.call(&ListCloudTypes {}).await,
            Self::Client => Ok(local::plugins()?.iter().map(|it| it.manifest.clone()).collect()),
        }
    }

    pub async fn manifest(&self, kind: &CloudType) -> Result<Manifest> {
        let found = self.manifests().await?.into_iter().find(|it| it.cloud_type == *kind);
        let missing = || format!("{self} has no plugin for clouds of type \"{kind}\"");
        let hint = match self {
            Self::Controller(_) => "add one with `coven plugin add FILE`",
            Self::Client => "give its file with --plugin",
        };
        Ok(found.ok_or_else(|| Refusal::unsupported(missing()).hint(hint))?)
    }

    pub async fn clouds(&self) -> Result<Vec<CloudSummary>> {
        match self {
            Self::Controller(controller) => controller.call(&ListClouds {}).await,
            Self::Client => Ok(local::clouds()?),
        }
    }

    pub async fn cloud(&self, name: &CloudName) -> Result<CloudSummary> {
        Ok(pick(self.clouds().await?, name, self)?)
    }

    pub async fn credentials(&self, wanted: &ListCredentials) -> Result<Vec<CredentialSummary>> {
        match self {
            Self::Controller(controller) => controller.call(wanted).await,
            Self::Client => Ok(local::credentials(wanted)?),
        }
    }

    pub async fn save_credentials(&self, request: &SaveCredentials) -> Result<Warnings> {
        match self {
            Self::Controller(controller) => controller.call(request).await,
            Self::Client => Ok(local::save_credentials(request.set.clone()).map(|()| Vec::new())?),
        }
    }
}

fn pick(
    mut all: Vec<CloudSummary>,
    name: &CloudName,
    place: &Place,
) -> Result<CloudSummary, Refusal> {
    if let Some(found) = all.iter().position(|cloud| cloud.name == *name) {
        return Ok(all.swap_remove(found));
    }
    let mut refusal = Refusal::not_found(format!("cloud \"{name}\""));
    refusal.message += &format!(" on {place}");
    let flag = place.flag();
    let is_local = || local::clouds().is_ok_and(|all| all.iter().any(|it| it.name == *name));
    if matches!(place, Place::Controller(_)) && is_local() {
        return Err(refusal.hint(format!(
            "this client has it: give --local, or copy it over with `coven add-cloud {name}`"
        )));
    }
    let jujus = match discover::juju_dir().join("clouds.yaml").exists() {
        true => format!("; `coven autoload-credentials{flag}` takes Juju's"),
        false => String::new(),
    };
    Err(refusal
        .hint(format!(
            "`coven clouds{flag}` lists them, and `coven add-cloud{flag}` adds one{jujus}"
        ))
        .suggest(name.as_str(), all.iter().map(|cloud| &cloud.name)))
}

/// Reads the files that a credential names, and checks it against its plugin's schema.
pub fn admit(
    manifest: &Manifest,
    cloud: &Cloud,
    name: &CredentialName,
    credential: Credential,
) -> Result<Credential, Refusal> {
    with_files(manifest, credential)
        .and_then(|credential| manifest.admit_credential(cloud, credential))
        .map_err(|why| why.at(format_args!("credential \"{name}\"")))
}

/// Gives each attribute that names a file the text of that file.
pub fn with_files(manifest: &Manifest, mut credential: Credential) -> Result<Credential, Refusal> {
    let Ok(auth) = manifest.auth_type(&credential.auth_type) else { return Ok(credential) };
    for attribute in auth.attributes.iter().filter(|attribute| attribute.file) {
        let Some(value) = credential.attributes.get_mut(&attribute.name) else { continue };
        let given = value.expose().trim();
        let path = home_path(given);
        if given.contains('\n') || !(path.is_file() || given.contains(['/', '.'])) {
            continue;
        }
        // What was given may be the secret itself, so it is not repeated.
        let text = coven_formats::read_file(&path).ok().and_then(|it| String::from_utf8(it).ok());
        let text = text.ok_or_else(|| {
            Refusal::invalid(format!("attribute {:?} names no text file", attribute.name))
                .hint("give the path of a file that you can read, or the text that it holds")
        })?;
        *value = Secret::new(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    }
    Ok(credential)
}

/// Reads a leading `~/` as a shell would.
fn home_path(path: &str) -> PathBuf {
    let under_home = path.strip_prefix("~/").zip(std::env::home_dir());
    under_home.map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}
