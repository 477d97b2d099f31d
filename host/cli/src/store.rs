//! This client's own way to Charmhub, which needs no controller.

use std::{io::Write, path::Path};

use clap::Args;
use coven_api::calls::{ShowSettings, ShowTrust};
use coven_charmhub::{Charmhub, File};
use coven_model::{
    Hasher, Refusal,
    model_config::{CHARMHUB_URL, DEFAULT_CHARMHUB},
};
use tempfile::NamedTempFile;

use crate::{
    error::{Result, cannot},
    session::{Controller, Model, ModelRef, variable},
    ui::Progress,
};

/// The mirror that this user's environment names.
pub fn from_environment() -> Option<String> {
    let url = std::env::var("CHARMHUB_URL").ok()?;
    Some(url.trim().to_owned()).filter(|url| !url.is_empty())
}

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct StoreFlag {
    /// The store to ask [default: $CHARMHUB_URL, the current model's charmhub-url, or Charmhub]
    #[arg(long, value_name = "URL")]
    charmhub_url: Option<String>,
}

impl StoreFlag {
    pub fn is_given(&self) -> bool {
        self.charmhub_url.is_some()
    }

    /// Unless the flag names a store, a current controller that has it turned off is obeyed.
    pub async fn open(&self) -> Result<Charmhub> {
        if let Some(url) = &self.charmhub_url {
            return Ok(Charmhub::new(url.trim(), None, Vec::new())?);
        }
        let (mut url, mut authorities) = (None, None);
        if let Some((controller, is_on)) = current_controller().await {
            if !is_on {
                let message =
                    format!("Charmhub is turned off on controller \"{}\"", controller.name);
                return Err(Refusal::forbidden(message)
                    .hint("to ask a store from this client all the same, give --charmhub-url")
                    .into());
            }
            if let Some(model) = current_model(&controller).await {
                let config = model.call(&ShowSettings {}).await?.config;
                let text = |key| config.get(key).map(|setting| setting.value.to_string());
                url = text(CHARMHUB_URL);
                authorities = text("ca-certificates").filter(|pem| !pem.is_empty());
            }
        }
        let url = from_environment().or(url).unwrap_or_else(|| DEFAULT_CHARMHUB.into());
        Ok(Charmhub::new(&url, authorities.as_deref(), Vec::new())?)
    }
}

/// With whether it has the store on. None if there is none, or it does not answer.
async fn current_controller() -> Option<(Controller, bool)> {
    let controller = Controller::open(None).ok()?;
    let trust = controller.client.call(&ShowTrust {}).await.ok()?;
    Some((controller, trust.policy.charmhub))
}

async fn current_model(controller: &Controller) -> Option<Model> {
    let named = variable::<ModelRef>("MODEL").ok()?.and_then(|(_, named)| named.model);
    controller.model(named.as_ref()).await.ok()
}

/// Gives a temporary file in `dir`, once it holds all of the download and has the right digest.
pub async fn fetch(
    store: &Charmhub,
    file: &File,
    dir: &Path,
    mut progress: Option<Progress>,
) -> Result<NamedTempFile, Refusal> {
    let unwritable = cannot("write in", dir.display());
    let mut draft = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
        .tempfile_in(dir)
        .map_err(&unwritable)?;
    let step = format!("Downloading {}", file.what);
    let meter = progress.as_mut().map(|progress| progress.transfer(step, file.size()));
    let (mut download, mut hasher) = (store.download(file).await?, Hasher::default());
    while let Some(chunk) = download.chunk().await.map_err(|why| file.failed(why))? {
        hasher.update(&chunk);
        draft.write_all(&chunk).map_err(&unwritable)?;
        meter.iter().for_each(|meter| meter(download.received()));
    }
    match hasher.finish() {
        found if found == file.digest() => Ok(draft),
        found => Err(file.mismatch(found)),
    }
}
