//! The jobs: each makes its calls to the cloud, and records the answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use coven_model::{
    AttemptKey, InstanceId, MachineId, Refusal, Secret, Timestamp, firewall,
    log::Level,
    migration::Remnant,
    observed::Listing,
    provider::{CloudError, ErrorKind, MODEL_GROUP, Owner, Progress, Started},
    provision::{self, Draft},
};
use coven_sandbox::Provider;

use super::{MODULE, schedule::Outcome};
use crate::{clouds::Access, controller::Controller, live_model::LiveModel, random};

/// The most attempts that are begun in one commit. Each holds some KiB of user-data.
const BEGIN_AT_ONCE: usize = 500;

#[derive(Clone)]
pub struct Worker {
    pub controller: Arc<Controller>,
    pub live: Arc<LiveModel>,
    /// The machine whose containers it works on. With none, it works on the cloud.
    pub host: Option<MachineId>,
    pub access: Access,
}

/// What one call to the plugin's `stop` is to remove.
#[derive(Default)]
pub struct Removal {
    /// Attempts of which nothing is to be left, and which the call will confirm stopped.
    pub abandoned: BTreeSet<AttemptKey>,
    /// Keys under which a listing showed something that must go.
    pub listed: BTreeSet<AttemptKey>,
    pub keep: Vec<InstanceId>,
}

/// A failure of the controller's own, such as a full disk, which is retried like a cloud's.
pub fn own_fault(refusal: Refusal) -> CloudError {
    CloudError { hint: refusal.hint, ..CloudError::new(ErrorKind::Transient, refusal.message) }
}

pub async fn drop_model(
    controller: Arc<Controller>,
    live: Arc<LiveModel>,
) -> Result<Outcome, CloudError> {
    controller.drop_model(&live).await.map(|()| Outcome::Done).map_err(own_fault)
}

impl Worker {
    pub async fn begin(self, machines: Vec<MachineId>) -> Result<Outcome, CloudError> {
        let zones = match self.host {
            Some(_) => Vec::new(),
            None => self.access.provider.zones().await?,
        };
        let drafts = machines.into_iter().take(BEGIN_AT_ONCE).map(|id| self.draft(id));
        let drafts = drafts.collect::<Result<Vec<_>, _>>()?;
        let begun =
            self.live.state.record(move |m| provision::begin(m, drafts, &zones, Timestamp::now()));
        begun.await.map(|()| Outcome::Done).map_err(own_fault)
    }

    fn draft(&self, machine: MachineId) -> Result<Draft, CloudError> {
        let (model, manifest) = (self.live.state.read(), self.access.plugin.manifest());
        let token = random::token().map_err(own_fault)?;
        let mut boot = self.controller.registry.read().first_boot(&model, machine, token.clone());
        boot.report.clone_from(&manifest.boot_report);
        let user_data = boot.user_data();
        let limit = manifest.limits.user_data_bytes as usize;
        if user_data.len() > limit {
            let message =
                format!("first boot takes {} bytes, over the cloud's {limit}", user_data.len());
            let hint = Some("remove some of the model's SSH keys or `ca-certificates`".into());
            return Err(CloudError { hint, ..CloudError::new(ErrorKind::Invalid, message) });
        }
        Ok(Draft {
            machine,
            key: random::attempt_key().map_err(own_fault)?,
            token,
            user_data: Secret::new(user_data),
            groups: Vec::from_iter(self.access.provider.has_firewall().then(|| MODEL_GROUP.into())),
            jitter: fastrand::f64(),
        })
    }

    /// Takes one step of an attempt, from where its record stands now.
    pub async fn start(self, id: MachineId, key: AttemptKey) -> Result<Outcome, CloudError> {
        let attempt = self.live.state.read().machines.get(&id).and_then(|m| m.attempt.clone());
        let Some(mut attempt) = attempt.filter(|a| a.spec.key == key && a.started.is_none()) else {
            return Ok(Outcome::Advanced);
        };
        attempt.spec.extra.retain(|key, _| self.access.plugin.manifest().extras.contains(key));
        let answer = self.provider_for(id).start(&attempt.spec, &attempt.memo).await;
        let outcome = match &answer {
            Ok(Started::Working { memo, .. }) if *memo == attempt.memo => Outcome::Waiting,
            Ok(Started::Working { .. }) => Outcome::Advanced,
            Ok(Started::Done(instance)) => {
                self.live.log.note(
                    Level::Info,
                    MODULE,
                    format!("machine {id} is instance {instance}"),
                );
                Outcome::Done
            }
            // The machine's record says when to try again.
            Err(error) => {
                self.live.log.note(
                    Level::Warning,
                    MODULE,
                    format!("cannot start machine {id}: {error}"),
                );
                Outcome::Advanced
            }
        };
        let recorded = self.live.state.record(move |model| {
            provision::record_start(model, id, &key, answer, fastrand::f64(), Timestamp::now());
        });
        recorded.await.map(|()| outcome).map_err(own_fault)
    }

    /// Each container has options of its own.
    fn provider_for(&self, id: MachineId) -> Provider {
        if self.host.is_none() {
            return self.access.provider.clone();
        }
        let options = self.live.state.read().container_options(id);
        self.controller.provider(&self.access.connection, &self.live, options)
    }

    pub async fn list(self) -> Result<Outcome, CloudError> {
        // Only what had started before the cloud was asked can be missed in its answer.
        let (model, at) = (self.live.state.read(), Timestamp::now());
        let mut fleets = self.access.provider.instances(Owner::Model).await?;
        fleets.retain(|f| (f.controller, f.model) == (model.info.controller, model.info.uuid));
        let mut instances = BTreeMap::<_, Vec<_>>::new();
        for instance in fleets.into_iter().flat_map(|fleet| fleet.instances) {
            instances.entry(instance.key.clone()).or_default().push(instance);
        }
        let listing = Arc::new(Listing { at, instances });
        let (shown, host) = (listing.clone(), self.host);
        let recorded = self.live.state.record(move |m| provision::record_listing(m, host, &shown));
        recorded.await.map_err(own_fault)?;
        self.live.note(|observed| provision::observe_listing(observed, &model, host, listing));
        Ok(Outcome::Done)
    }

    pub async fn read_boot_log(
        self,
        key: AttemptKey,
        id: InstanceId,
    ) -> Result<Outcome, CloudError> {
        let log = self.access.provider.boot_log(&id).await;
        let log = log.as_deref().map_err(CloudError::clone);
        self.live.note(|observed| observed.saw_boot_log(key, log, Timestamp::now()));
        Ok(Outcome::Done)
    }

    /// A group is recorded before it is made, so that a crash cannot leave one behind.
    /// One that fails does not keep the others from being set.
    pub async fn set_firewall(self) -> Result<Outcome, CloudError> {
        let groups =
            firewall::outstanding(&self.live.state.read(), &self.live.applied_groups.lock());
        let names: Vec<String> = groups.keys().cloned().collect();
        let recorded =
            self.live.state.record(|m| names.into_iter().for_each(|n| m.groups.insert(n, ())));
        recorded.await.map_err(own_fault)?;
        let mut outcome = Ok(Outcome::Done);
        for (name, group) in groups {
            match self.set_group(name, group).await {
                Ok(Progress::Done) => {}
                Ok(Progress::Working(_)) => outcome = outcome.and(Ok(Outcome::Waiting)),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    async fn set_group(
        &self,
        name: String,
        group: firewall::Group,
    ) -> Result<Progress, CloudError> {
        // Until the call is done, the group may be anywhere between what it was and what it will be.
        self.live.applied_groups.lock().remove(&name);
        let progress =
            self.access.provider.set_ingress(&name, &group.instances, &group.rules).await?;
        match progress {
            Progress::Working(_) => {}
            Progress::Done if group.rules.is_empty() => {
                let forget = self.live.state.record(move |model| drop(model.groups.remove(&name)));
                forget.await.map_err(own_fault)?;
            }
            Progress::Done => drop(self.live.applied_groups.lock().insert(name, group)),
        }
        Ok(progress)
    }

    pub async fn stop(self, removal: Removal) -> Result<Outcome, CloudError> {
        let keys = Vec::from_iter(removal.abandoned.union(&removal.listed).cloned());
        if self.access.provider.stop(&keys, &removal.keep).await? != Progress::Done {
            return Ok(Outcome::Waiting);
        }
        let gone = Vec::from_iter(removal.abandoned);
        let recorded = self.live.state.record(move |m| provision::record_stopped(m, &gone));
        recorded.await.map(|()| Outcome::Done).map_err(own_fault)
    }

    pub async fn adopt(self) -> Result<Outcome, CloudError> {
        if self.access.provider.adopt().await? != Progress::Done {
            return Ok(Outcome::Waiting);
        }
        let marks = Remnant::Marks(self.host);
        let recorded = self.live.state.record(move |model| drop(model.remnants.remove(&marks)));
        recorded.await.map(|()| Outcome::Done).map_err(own_fault)
    }

    pub async fn clean_up(self) -> Result<Outcome, CloudError> {
        match self.access.provider.clean_up().await? {
            Progress::Working(_) => Ok(Outcome::Waiting),
            Progress::Done => drop_model(self.controller, self.live).await,
        }
    }
}
