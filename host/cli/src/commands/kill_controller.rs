use std::{path::PathBuf, time::Duration};

use clap::Args;
use coven_model::{ControllerName, ControllerUuid, Refusal, text};

use super::destroy_controller::{destroy_models, forget};
use crate::{
    arguments::{self, CloudRegion},
    backup::host::Host,
    bootstrap::Footprint,
    error::{Error, Result},
    files::Controllers,
    here::Here,
    session::Controller,
    ui::{self, prompt::Confirm},
};

/// Destroy a controller and its machines, even if it is dead or its bootstrap was cut short
#[derive(Args)]
#[command(
    after_help = "It first asks the controller to destroy its models. Failing that, it removes
every instance with the controller's mark from the cloud that was bootstrapped.

Examples:
  coven kill-controller prod
  coven kill-controller prod --cloud aws/eu-west-1 --cloud lab-maas
  coven kill-controller 0e6f1b9c-3f0a-4c5e-9d57-2b1f5a7c8e90 --cloud lab-maas"
)]
pub struct KillController {
    /// The controller, or the UUID of one that this client has forgotten
    name: ControllerName,
    /// Clear it out of another cloud in this client's files too. May be repeated
    #[arg(long, value_name = "CLOUD[/REGION]")]
    cloud: Vec<CloudRegion>,
    /// With a UUID, the plugin for those clouds, if it is not built in
    #[arg(long, value_name = "FILE", requires = "cloud")]
    plugin: Option<PathBuf>,
    /// How long the controller has to destroy its models itself
    #[arg(short, long, default_value = "5m", value_parser = arguments::duration)]
    timeout: Duration,
    /// Go on even if a migration needs it. That model may lose its agents or its instances
    #[arg(long)]
    abandon_migrations: bool,
    #[command(flatten)]
    confirm: Confirm,
}

impl KillController {
    pub async fn run(self) -> Result {
        let here = Here::named(&self.name)?;
        let footprint = Footprint::load(&here.footprint())?;
        let controller = match Controller::open(Some(&self.name)) {
            Err(_) if let (None, Ok(uuid)) = (&footprint, self.name.as_str().parse()) => {
                return self.sweep(uuid).await;
            }
            Err(_) if footprint.is_some() => None,
            opened => Some(opened?),
        };
        if self.plugin.is_some() {
            return Err(Error::usage(
                "--plugin goes with a UUID",
                "run it again with that afterwards",
            ));
        }
        if footprint.is_none() && !self.cloud.is_empty() {
            let message = format!("this client did not bootstrap controller \"{}\"", self.name);
            return Err(Refusal::conflict(message).hint("run it without --cloud").into());
        }
        let warning = format!("This destroys controller \"{}\" and all its machines.", self.name);
        self.confirm.by_name(&warning, "controller", self.name.as_str())?;
        let mut orderly = true;
        if let Some(controller) = &controller {
            match self.ask(controller, &here).await {
                Ok(None) => {}
                Ok(Some(needed)) => {
                    let hint = "let the migration finish, or add --abandon-migrations";
                    return Err(needed.hint(hint).into());
                }
                Err(Error::Refused(why)) => {
                    ui::warn(why.at("the controller did not destroy its models"));
                    orderly = false;
                }
                Err(other) => return Err(other),
            }
        }
        let nodes = controller.map(|it| it.account.nodes).unwrap_or_default();
        if !orderly && !nodes.is_empty() {
            ui::warn(format!(
                "its data stays in etcd and S3, and a node that this client did not add would go on \
                 running its models; its nodes were at {}",
                nodes.join(", ")
            ));
        }
        here.stop().await?;
        crate::cluster::erase_machines(&here).await?;
        if let Some(footprint) = &footprint {
            if !here.dev_cloud().exists() {
                footprint.erase().await?;
            }
            for place in &self.cloud {
                footprint.elsewhere(place.clone()).erase().await?;
            }
            if !orderly {
                let given = self.cloud.iter().map(|place| &place.cloud);
                ui::warn(format!(
                    "only these clouds were cleaned: {}; for each other that it used, run \
                     `coven kill-controller {} --cloud CLOUD`",
                    text::list([&footprint.cloud].into_iter().chain(given)),
                    footprint.controller
                ));
            }
        }
        if let Some(host) = Host::load(&here)?
            && let Err(why) = host.uninstall().await
        {
            ui::warn(why.at(format_args!("the controller may still be on {}", host.host)));
        }
        forget(&self.name, &here).await
    }

    /// Removes what a controller that is gone has left on some clouds.
    async fn sweep(&self, uuid: ControllerUuid) -> Result {
        if let Some((name, _)) =
            Controllers::load()?.controllers.iter().find(|(_, it)| it.uuid == uuid)
        {
            return Err(Error::usage(format!("that is controller \"{name}\""), "give its name"));
        }
        if self.cloud.is_empty() {
            return Err(Error::usage("a UUID needs --cloud", "name each cloud that it used"));
        }
        let warning = format!("This destroys every machine of controller {uuid} on those clouds.");
        self.confirm.by_name(&warning, "controller", self.name.as_str())?;
        for place in &self.cloud {
            Footprint { plugin: self.plugin.clone(), ..Footprint::on(place.clone(), uuid) }
                .erase()
                .await?;
            ui::note(format!("Cloud \"{}\" has nothing left of it", place.cloud));
        }
        Ok(())
    }

    /// Has it destroy its models, or gives the reason why it must stay.
    async fn ask(&self, controller: &Controller, here: &Here) -> Result<Option<Refusal>> {
        if controller.account.here {
            here.start(controller).await?;
        }
        let needed = controller.needed_for_migration().await?;
        if needed.is_some() && !self.abandon_migrations {
            return Ok(needed);
        }
        let how = coven_api::calls::DestroyModel { force: true, storage: Default::default() };
        destroy_models(controller, true, how, Some(self.timeout)).await.map(|()| None)
    }
}
