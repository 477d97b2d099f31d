use std::time::Duration;

use clap::Args;
use coven_api::calls::{DestroyModel, ListModels, ListRelays, ModelSummary};
use coven_model::{ControllerName, Refusal, RefusalKind, state::Life, text};

use super::destroy_model::wait_until_gone;
use crate::{
    arguments::{self, Force, StorageFate},
    backup::{self, host::Host},
    bootstrap::Footprint,
    cluster,
    error::{Error, Result},
    files::Controllers,
    here::Here,
    relay,
    session::{Controller, Model},
    ui::{self, count, prompt::Confirm},
};

/// Destroy a controller, leaving no process or file of it
#[derive(Args)]
#[command(after_help = "Example:\n  coven destroy-controller dev --destroy-all-models")]
pub struct DestroyController {
    /// The controller
    name: ControllerName,
    /// Destroy its models too, with their applications and machines
    #[arg(long)]
    destroy_all_models: bool,
    /// Give up, and keep the controller, if its models take longer than this to go
    #[arg(long, value_name = "TIMEOUT", value_parser = arguments::duration)]
    model_timeout: Option<Duration>,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    storage: StorageFate,
    #[command(flatten)]
    confirm: Confirm,
}

impl DestroyController {
    pub async fn run(self) -> Result {
        let controller = Controller::open(Some(&self.name))?;
        let here = Here::named(&self.name)?;
        if !controller.account.here {
            let footprint = Footprint::load(&here.footprint())?;
            if footprint.is_none() && Host::load(&here)?.is_none() {
                let message = format!("this client did not bootstrap \"{}\"", self.name);
                return Err(Refusal::conflict(message)
                    .hint("destroy it from the client that did")
                    .into());
            }
            if self.agree(&controller).await? {
                self.destroy_models(&controller).await?;
                cluster::erase_machines(&here).await?;
                if let Some(footprint) = footprint {
                    footprint.erase().await?;
                }
            }
        } else if here.state().exists() {
            // With no state, an earlier run got as far as removing it, or someone did so by hand.
            let controller = here.follow(controller)?;
            // Only a running controller can clear its machines out of their clouds.
            let started = here.start(&controller).await?;
            let agreed = self.agree(&controller).await;
            if agreed.is_err() && started {
                here.stop().await?;
            }
            if agreed? {
                self.destroy_models(&controller).await?;
                cluster::erase_machines(&here).await?;
            }
        }
        if let Some(host) = Host::load(&here)? {
            host.uninstall().await?;
        }
        forget(&self.name, &here).await
    }

    async fn destroy_models(&self, controller: &Controller) -> Result {
        let how = DestroyModel { force: self.force.force, storage: self.storage.chosen() };
        destroy_models(controller, self.destroy_all_models, how, self.model_timeout).await
    }

    /// Says whether its models go too. Those of a restored copy may still be the old controller's.
    async fn agree(&self, controller: &Controller) -> Result<bool> {
        if backup::is_held(controller).await? {
            let warning =
                format!("This removes the restored \"{}\", and touches no cloud.", self.name);
            return self
                .confirm
                .by_name(&warning, "controller", self.name.as_str())
                .map(|()| false);
        }
        controller.needed_for_migration().await?.map_or(Ok(()), Err)?;
        let models = doomed_models(controller, self.destroy_all_models).await?;
        let warning = format!(
            "This destroys controller \"{}\", with {} and {}.",
            self.name,
            count(models.len(), "model"),
            count(models.iter().map(|model| model.machines.len()).sum(), "machine")
        );
        self.confirm.by_name(&warning, "controller", self.name.as_str()).map(|()| true)
    }
}

/// Removes what this client has of a controller that is gone.
pub async fn forget(name: &ControllerName, here: &Here) -> Result {
    here.remove().await?;
    if here.dev_cloud().exists() {
        ui::note("Its dev cloud runs on, until the controller that took its models is destroyed");
    }
    Controllers::update(|known| {
        known.forget(name);
        Ok(())
    })?;
    ui::note(format!("Destroyed controller \"{name}\""));
    Ok(())
}

/// As in Juju, a model with nothing in it goes without `--destroy-all-models`.
async fn doomed_models(controller: &Controller, all: bool) -> Result<Vec<ModelSummary>> {
    let mut models = controller.call(&ListModels {}).await?;
    for own in controller.call(&ListRelays {}).await?.into_iter().filter_map(|relay| relay.model) {
        models.retain(|model| model.uuid != own.uuid);
    }
    let in_use = |model: &&ModelSummary| {
        model.life == Life::Alive && (model.applications > 0 || !model.machines.is_empty())
    };
    let in_use = text::list(models.iter().filter(in_use).map(|model| &model.name));
    if in_use.is_empty() || all {
        return Ok(models);
    }
    Err(Refusal::conflict(format!(
        "controller \"{}\" has models in use: {in_use}",
        controller.name
    ))
    .hint("to destroy them too, add --destroy-all-models")
    .into())
}

pub async fn destroy_models(
    controller: &Controller,
    all: bool,
    how: DestroyModel,
    timeout: Option<Duration>,
) -> Result {
    // It looks again at the end, since someone may have added a model meanwhile.
    loop {
        let models = doomed_models(controller, all).await?;
        if models.is_empty() {
            // Relays go last, since the models' agents need them to the end.
            for found in controller.call(&ListRelays {}).await? {
                relay::remove(controller, found.cloud, how.force, timeout).await?;
            }
            return cluster::dissolve(controller).await;
        }
        let uuids: Vec<_> = models.iter().map(|model| model.uuid).collect();
        for summary in models {
            let model = Model { controller: controller.clone(), summary };
            match model.call(&how).await {
                Err(Error::Refused(gone)) if gone.kind == RefusalKind::NotFound => {}
                result => result?,
            }
        }
        wait_until_gone(controller, &uuids, timeout).await?;
    }
}
