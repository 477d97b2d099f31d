//! What a bootstrap may have made on a cloud. It is written down before anything is made.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use coven_model::{
    AttemptKey, CloudName, ControllerUuid, CredentialName, ModelUuid, Refusal, config::Settings,
    provider::Owner,
};
use serde::{Deserialize, Serialize};

use super::{Direct, finish, insist};
use crate::{
    arguments::CloudRegion,
    clouds::local,
    error::cannot,
    plugin_file::PluginFile,
    ui::{Progress, count},
};

/// It holds no secret: the credential is looked up again, and so may be replaced meanwhile.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Footprint {
    pub controller: ControllerUuid,
    /// The mark of the controller's own machine, which belongs to no model.
    pub model: ModelUuid,
    pub cloud: CloudName,
    pub region: Option<String>,
    pub credential: Option<CredentialName>,
    pub config: Settings,
    /// The attempts at the controller's machine.
    pub keys: Vec<AttemptKey>,
    /// What the cloud was told to trust, for this controller alone.
    pub certificate: Option<String>,
    /// A copy of the plugin that the bootstrap was given, and vetted.
    pub plugin: Option<PathBuf>,
}

impl Footprint {
    pub fn load(path: &Path) -> Result<Option<Self>, Refusal> {
        if !path.exists() {
            return Ok(None);
        }
        let bytes = fs::read(path).map_err(cannot("read", path.display()))?;
        serde_json::from_slice(&bytes)
            .map_err(|e| Refusal::invalid(e.to_string()).at(path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<(), Refusal> {
        let save = || crate::files::replace(path, &serde_json::to_vec_pretty(self)?);
        save().map_err(cannot("write", path.display()))
    }

    /// A controller's doings on a cloud that this client knows, and did not bootstrap it on.
    pub fn on(CloudRegion { cloud, region }: CloudRegion, controller: ControllerUuid) -> Self {
        let (model, config, keys) = (ModelUuid(uuid::Uuid::new_v4()), Settings::new(), Vec::new());
        let (credential, certificate, plugin) = (None, None, None);
        Self { controller, model, cloud, region, credential, config, keys, certificate, plugin }
    }

    pub fn elsewhere(&self, place: CloudRegion) -> Self {
        Self { plugin: self.plugin.clone(), ..Self::on(place, self.controller) }
    }

    /// Removes the controller's machine, every instance with its mark, and what their models made.
    pub async fn erase(&self) -> Result<(), Refusal> {
        let erased = self.try_erase().await;
        erased.map_err(|why| why.at(format_args!("cannot clean up on cloud \"{}\"", self.cloud)))
    }

    /// The start of another machine of the same controller, under a mark of its own.
    pub fn sibling(&self) -> Self {
        let model = ModelUuid(uuid::Uuid::new_v4());
        Self { model, keys: Vec::new(), certificate: None, ..self.clone() }
    }

    /// Removes only the one machine of the controller that this stands for.
    pub async fn erase_machine(&self) -> Result<(), Refusal> {
        if !self.keys.is_empty() {
            let own = self.direct()?.provider(self.model);
            finish(async || own.stop(&self.keys, &[]).await).await?;
            finish(async || own.clean_up().await).await?;
        }
        Ok(())
    }

    pub fn direct(&self) -> Result<Direct, Refusal> {
        local::use_plugin(self.plugin.as_deref().map(PluginFile::without_signatures).transpose()?);
        let place = CloudRegion { cloud: self.cloud.clone(), region: self.region.clone() };
        let place = local::resolve(&place, self.credential.as_ref())?;
        Direct::of(&place, self)
    }

    async fn try_erase(&self) -> Result<(), Refusal> {
        let direct = self.direct()?;
        let own = direct.provider(self.model);
        let mut progress = Progress::new();
        // The controller goes first, so that it cannot start anything behind us.
        if !self.keys.is_empty() {
            progress.step("Removing the controller's machine");
            finish(async || own.stop(&self.keys, &[]).await).await?;
        }
        let mut models = BTreeMap::from([(self.model, Vec::new())]);
        for fleet in insist(async || own.instances(Owner::Controller).await).await? {
            if fleet.controller == self.controller {
                let keys = fleet.instances.into_iter().map(|instance| instance.key);
                models.entry(fleet.model).or_default().extend(keys);
            }
        }
        for (model, keys) in models {
            let provider = direct.provider(model);
            if !keys.is_empty() {
                progress
                    .step(format!("Removing {} of model {model}", count(keys.len(), "instance")));
                finish(async || provider.stop(&keys, &[]).await).await?;
            }
            finish(async || provider.clean_up().await).await?;
        }
        if let Some(certificate) = &self.certificate {
            insist(async || own.withdraw(certificate).await).await?;
        }
        Ok(())
    }
}
