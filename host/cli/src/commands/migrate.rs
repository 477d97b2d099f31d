use std::time::{Duration, Instant};

use clap::Args;
use coven_api::calls::{
    self, AbortMigration, ExpectModel, ListMigrations, Outgoing, ShowController,
};
use coven_model::{
    CloudName, ControllerName, CredentialName, ModelName, ModelUuid, Refusal, Whereabouts,
    migration::{Mapping, Phase},
};

use crate::{
    error::{Error, Result},
    files::Controllers,
    here::Here,
    session::{Controller, Model, ModelId, ModelRef},
    ui::{self, Progress},
};

/// Move a model to another controller, while its workloads run on
#[derive(Args)]
#[command(after_help = "You must be a superuser of both controllers. If the migration is under way
already, this follows it.

Examples:
  coven migrate staging central --dry-run
  coven migrate old:staging central
  coven migrate staging central --cloud lab-maas --credential ops
  coven migrate staging --abort")]
pub struct Migrate {
    /// The model, as [CONTROLLER:][OWNER/]NAME or a UUID
    model: ModelRef,
    /// The controller to move it to
    #[arg(required_unless_present = "abort")]
    target: Option<ControllerName>,
    /// The model's name at the target [default: the same]
    #[arg(long)]
    name: Option<ModelName>,
    /// The cloud's name at the target. If the target has such a cloud, its definition is used
    #[arg(long, value_name = "NAME")]
    cloud: Option<CloudName>,
    /// The credential's name at the target. If the target has such a credential, that is used
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// Make every check and have every agent try the target, but move nothing
    #[arg(long)]
    dry_run: bool,
    /// Return once the migration has started
    #[arg(long, conflicts_with = "dry_run")]
    no_wait: bool,
    /// Stop a migration that has not been decided, or drop the target's inactive copy
    #[arg(long, conflicts_with_all = ["target", "name", "cloud", "credential", "dry_run", "no_wait"])]
    abort: bool,
}

/// The two controllers.
struct Route {
    source: Controller,
    target: Controller,
}

impl Migrate {
    pub async fn run(self) -> Result {
        let Some(wanted) = &self.model.model else {
            return Err(Error::usage("no model is named", "write it as CONTROLLER:MODEL"));
        };
        let source = Controller::open(self.model.controller.as_ref())?;
        let Some(target) = &self.target else { return abort(&source, wanted).await };
        let route = Route { source, target: Controller::open(Some(target))? };
        let mapping = Mapping {
            name: self.name.clone(),
            cloud: self.cloud.clone(),
            credential: self.credential.clone(),
        };
        let under_way = route.under_way(wanted).await?.filter(|_| !self.dry_run);
        let (uuid, name) = match under_way {
            Some(found) if mapping == Mapping::default() => (found.model, found.name),
            Some(found) => {
                let message = format!("the migration of model \"{}\" has begun", found.name);
                let hint = "to follow it, leave out --name, --cloud and --credential";
                return Err(Refusal::conflict(message).hint(hint).into());
            }
            None => {
                let model = route.source.model(Some(wanted)).await?;
                if self.dry_run {
                    return route.rehearse(&model, &mapping).await;
                }
                route.depart(&model, &mapping).await?;
                (model.summary.uuid, model.summary.name)
            }
        };
        if self.no_wait {
            ui::note(format!("Started to migrate model \"{name}\" to controller \"{target}\""));
            return Ok(());
        }
        route.follow(uuid).await?;
        route.announce(uuid).await
    }
}

impl Route {
    async fn under_way(&self, wanted: &ModelId) -> Result<Option<Outgoing>> {
        let all = self.source.call(&ListMigrations {}).await?.outgoing;
        let stays = |it: &Outgoing| it.dry_run || it.failure.is_some();
        Ok(all.into_iter().find(|it| {
            wanted.names(it.model, &it.owner, &it.name, &self.source.account.user)
                && it.target.uuid == self.target.account.uuid
                && !it.phase.is_over()
                && !stays(it)
        }))
    }

    async fn start(&self, model: ModelUuid, mapping: &Mapping, dry_run: bool) -> Result {
        let Self { source, target } = self;
        // The source may have no route to the address that this client uses.
        let mut addresses = target.call(&ShowController {}).await?.addresses;
        addresses.retain(|address| !target.account.endpoint.addresses.contains(address));
        addresses.extend_from_slice(&target.account.endpoint.addresses);
        let expect =
            ExpectModel { model, source: source.name.clone(), mapping: mapping.clone(), dry_run };
        let ticket = target.call(&expect).await?;
        let target = Whereabouts {
            name: target.name.clone(),
            uuid: target.account.uuid,
            addresses,
            ca_certificate: target.account.endpoint.ca_certificate.clone(),
        };
        source.call(&calls::Migrate { model, target, ticket, dry_run }).await
    }

    async fn rehearse(&self, model: &Model, mapping: &Mapping) -> Result {
        let (uuid, name) = (model.summary.uuid, &model.summary.name);
        self.start(uuid, mapping, true).await?;
        let after = self.follow(uuid).await?.after;
        if let Some(relay) = after {
            self.start(relay, &Mapping { name: None, ..mapping.clone() }, true).await?;
            self.follow(relay).await?;
        }
        let along = if after.is_some() { ", with the model of its relay" } else { "" };
        ui::note(format!(
            "Model \"{name}\" can move to controller \"{}\"{along}",
            self.target.name
        ));
        Ok(())
    }

    /// A relay's model goes first, but only once the model behind it is known to be able to follow.
    async fn depart(&self, model: &Model, mapping: &Mapping) -> Result {
        let uuid = model.summary.uuid;
        let relays = self.source.call(&calls::ListRelays {}).await?;
        let own = relays.into_iter().find(|relay| relay.cloud == model.summary.cloud);
        if own.and_then(|relay| relay.model).is_some_and(|home| home.uuid != uuid) {
            self.start(uuid, mapping, true).await?;
            if let Some(relay) = self.follow(uuid).await?.after {
                self.start(relay, &Mapping { name: None, ..mapping.clone() }, false).await?;
                self.follow(relay).await?;
                self.announce(relay).await?;
            }
        }
        let is_on_dev = model.summary.cloud_type.as_str() == super::bootstrap::DEV;
        if is_on_dev && self.source.account.here && self.target.account.here {
            Here::of(&self.source)?.lend_dev_clouds(&Here::of(&self.target)?)?;
        }
        self.start(uuid, mapping, false).await
    }

    /// Waits until the migration is over, and fails if it has.
    async fn follow(&self, model: ModelUuid) -> Result<Outgoing> {
        let (mut progress, started) = (Progress::new(), Instant::now());
        loop {
            let all = self.source.call(&ListMigrations {}).await.map_err(|error| match error {
                Error::Refused(why) => {
                    why.hint("the migration goes on; the same command follows it again").into()
                }
                other => other,
            })?;
            let found = all.outgoing.into_iter().find(|it| it.model == model);
            let found = found.ok_or_else(|| Refusal::conflict("the model has come back"))?;
            match (found.phase, found.failure.clone()) {
                (Phase::Withdrawn, Some(why)) => {
                    let (name, source) = (&found.name, &self.source.name);
                    return Err(why.at(format!("model \"{name}\" stays on \"{source}\"")).into());
                }
                (Phase::Withdrawn | Phase::Done, _) => return Ok(found),
                _ => progress.step(format!("Model \"{}\": {}", found.name, found.progress)),
            }
            let pause = started.elapsed() / 10;
            tokio::time::sleep(pause.clamp(Duration::from_millis(25), Duration::from_secs(1)))
                .await;
        }
    }

    /// A client that had the model selected keeps it selected.
    async fn announce(&self, uuid: ModelUuid) -> Result {
        let all = self.source.call(&ListMigrations {}).await?.outgoing;
        let old = all.into_iter().find(|it| it.model == uuid).map(|it| (it.owner, it.name));
        let Model { summary, .. } = self.target.model(Some(&ModelId::Uuid(uuid))).await?;
        Controllers::update(|known| {
            let account = known.controllers.get_mut(&self.source.name);
            let was_current = account.and_then(|account| {
                account.current_model.take_if(|it| Some((it.owner.clone(), it.name.clone())) == old)
            });
            if was_current.is_some()
                && known.current.as_ref() == Some(&self.source.name)
                && let Some(account) = known.controllers.get_mut(&self.target.name)
            {
                account.current_model = Some((&summary).into());
                known.current = Some(self.target.name.clone());
            }
            Ok(())
        })?;
        ui::note(format!(
            "Migrated model \"{}\" to controller \"{}\"",
            summary.name, self.target.name
        ));
        Ok(())
    }
}

async fn abort(controller: &Controller, wanted: &ModelId) -> Result {
    let all = controller.call(&ListMigrations {}).await?;
    let incoming = all.incoming.iter().map(|it| (it.model, &it.owner, &it.name));
    let outgoing = all.outgoing.iter().filter(|it| !it.phase.is_over());
    let mut open = incoming.chain(outgoing.map(|it| (it.model, &it.owner, &it.name)));
    let user = &controller.account.user;
    let found = open.find(|(uuid, owner, name)| wanted.names(*uuid, owner, name, user));
    let (model, _, name) = found.ok_or_else(|| {
        Refusal::conflict(format!("model \"{}:{wanted}\" is not being migrated", controller.name))
            .hint("`coven status` shows one that is under way")
    })?;
    controller.call(&AbortMigration { model }).await?;
    ui::note(format!("Aborted the migration of model \"{name}\""));
    Ok(())
}
