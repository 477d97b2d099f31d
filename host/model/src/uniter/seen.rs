//! What a unit has been told so far, and how each hook moves that on.

use std::{collections::BTreeMap, net::IpAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Hook, RelationEvent, upgrade::Upgrade};
use crate::{
    AppName, Digest, EndpointName, RelationId, SignedDuration, Timestamp, UnitName,
    agent::{UnitView, Update, Writes},
    secrets::{SecretHook, Told},
    state::{Activity, HookFailure, WorkloadState},
    storage::StorageId,
};

const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(5);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(5);

/// The durable record that an agent keeps of one unit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Seen {
    pub(super) phase: Phase,
    /// From `pre-series-upgrade` until `post-series-upgrade`.
    pub(super) machine_upgrading: bool,
    /// Whether the machine has rebooted since `start` last ran.
    pub(super) rebooted: bool,
    /// Whether a hook has asked for a reboot that has not happened yet.
    pub(super) reboot_due: bool,
    /// The storage from `attached` until `detaching`.
    pub(super) storage: std::collections::BTreeSet<StorageId>,
    pub(super) upgrade: Upgrade,
    pub(super) config: Option<Digest>,
    pub(super) leadership: Option<Leadership>,
    /// The relations from `created` until `broken`.
    pub(super) relations: BTreeMap<RelationId, KnownRelation>,
    pub(super) secrets: Told,
    pub(super) current: Option<Run>,
    pub(super) failure: Option<HookFailure>,
    /// The number of the last `resolved` that was acted on.
    pub(super) resolutions: u64,
    sequence: u64,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Phase {
    #[default]
    New,
    Installed,
    Started,
    Stopped,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Leadership {
    Leader { term: u64 },
    Follower { settings: Digest },
}

impl Leadership {
    pub(super) fn of(view: &UnitView) -> Self {
        view.term.map_or_else(|| Self::following(view), |term| Self::Leader { term })
    }

    fn following(view: &UnitView) -> Self {
        Self::Follower { settings: Digest::of(serde_json::json!(view.leader_settings).to_string()) }
    }
}

/// Stands for everything whose change fires `config-changed`.
pub(super) fn config_digest(view: &UnitView, address: IpAddr) -> Digest {
    let all = serde_json::json!([view.config, view.trust, view.proxies, view.epoch, address]);
    Digest::of(all.to_string())
}

/// A relation as the charm knows it, which it does even when the controller has forgotten it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct KnownRelation {
    pub endpoint: EndpointName,
    pub remote_app: AppName,
    /// The version of each unit's bag, which is none between `joined` and the first `changed`.
    pub members: BTreeMap<UnitName, Option<u64>>,
    pub(super) app_version: u64,
}

/// A hook that has begun, and is not yet done with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) hook: Hook,
    news: News,
    pub(super) stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Stage {
    Running,
    Committing(Writes),
    Failed,
}

/// What a hook tells its charm. It is taken before the hook, so a change during it fires again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum News {
    Nothing,
    Phase(Phase),
    Upgraded,
    MachineUpgrading(bool),
    Config(Digest),
    Leadership(Leadership),
    Secret(SecretHook),
    Attached(StorageId),
    Detached(StorageId),
    Created(RelationId, KnownRelation),
    Member(RelationId, UnitName, Option<u64>),
    AppBag(RelationId, u64),
    Departed(RelationId, UnitName),
    Broken(RelationId),
}

impl News {
    fn of(hook: &Hook, view: &UnitView, address: IpAddr) -> Self {
        match hook {
            Hook::Install => Self::Phase(Phase::Installed),
            Hook::Start => Self::Phase(Phase::Started),
            Hook::PreSeriesUpgrade(_) => Self::MachineUpgrading(true),
            Hook::PostSeriesUpgrade => Self::MachineUpgrading(false),
            Hook::Stop => Self::Phase(Phase::Stopped),
            Hook::Remove => Self::Phase(Phase::Removed),
            Hook::UpdateStatus => Self::Nothing,
            Hook::UpgradeCharm => Self::Upgraded,
            Hook::ConfigChanged => Self::Config(config_digest(view, address)),
            Hook::LeaderElected => Self::Leadership(Leadership::of(view)),
            Hook::LeaderSettingsChanged => Self::Leadership(Leadership::following(view)),
            Hook::Secret(hook) => Self::Secret(hook.clone()),
            Hook::Storage { id, attached: true } => Self::Attached(id.clone()),
            Hook::Storage { id, attached: false } => Self::Detached(id.clone()),
            Hook::Relation { id, event, .. } => Self::of_relation(*id, event, view),
        }
    }

    fn of_relation(id: RelationId, event: &RelationEvent, view: &UnitView) -> Self {
        let relation = view.relations.get(&id);
        match event {
            RelationEvent::Created => relation.map_or(Self::Nothing, |relation| {
                let known = KnownRelation {
                    endpoint: relation.endpoint.clone(),
                    remote_app: relation.remote_app.clone(),
                    members: BTreeMap::new(),
                    app_version: 0,
                };
                Self::Created(id, known)
            }),
            RelationEvent::Joined(unit) => Self::Member(id, unit.clone(), None),
            RelationEvent::Changed(unit) => {
                let bag = relation.and_then(|relation| relation.members.get(unit));
                Self::Member(id, unit.clone(), Some(bag.map_or(0, |bag| bag.version)))
            }
            RelationEvent::AppChanged => {
                Self::AppBag(id, relation.map_or(0, |relation| relation.remote_app_bag.version))
            }
            RelationEvent::Departed(unit) => Self::Departed(id, unit.clone()),
            RelationEvent::Broken => Self::Broken(id),
        }
    }
}

/// Why a hook failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// Such as "exit status 1".
    pub reason: String,
    pub output: Vec<String>,
    pub at: Timestamp,
    /// The model's `automatically-retry-hooks`.
    pub retry: bool,
    /// A random number from 0 to 1.
    pub jitter: f64,
}

impl Seen {
    /// Whether a hook has begun and has no outcome yet.
    pub fn is_running(&self) -> bool {
        self.current.as_ref().is_some_and(|run| run.stage == Stage::Running)
    }

    pub fn failure(&self) -> Option<&HookFailure> {
        self.failure.as_ref()
    }

    /// The relations as the present hook finds them: a joiner is in, a leaver is out, and one
    /// that is being broken is still there.
    pub fn known_relations(&self) -> BTreeMap<RelationId, KnownRelation> {
        let mut during = Self { relations: self.relations.clone(), ..Self::default() };
        match self.current.as_ref().map(|run| &run.news) {
            None | Some(News::Broken(_)) => {}
            Some(news) => during.learn(news.clone()),
        }
        during.relations
    }

    /// Notes that the machine has rebooted, so that a unit that had started gets `start` again.
    pub fn reboot(&mut self) {
        let starting = self.current.as_ref().is_some_and(|run| run.hook == Hook::Start);
        self.rebooted = self.phase == Phase::Started || starting;
        self.reboot_due = false;
    }

    /// Notes that the running hook has asked for a reboot, which is forgotten if the hook fails.
    pub fn ask_for_reboot(&mut self) {
        self.reboot_due = true;
    }

    /// Notes that the hook was killed at its own wish. It is still due, and so runs again.
    pub fn cut_short(&mut self) {
        (self.current, self.failure) = (None, None);
    }

    /// Notes that a hook is about to run, and returns what to tell the controller.
    pub fn begin(&mut self, hook: Hook, view: &UnitView, address: IpAddr) -> Vec<Update> {
        let mut updates = vec![Update::Failure(self.failure.clone())];
        let maintenance = match hook {
            Hook::Stop => Some("stopping charm software"),
            Hook::Remove => Some("cleaning up prior to charm deletion"),
            _ => None,
        };
        updates.extend(maintenance.map(|message| Update::Workload {
            state: WorkloadState::Maintenance,
            message: message.into(),
        }));
        if hook != Hook::UpdateStatus {
            let remote = hook.remote_unit().cloned();
            updates.push(Update::Activity(Activity::Executing { hook: hook.to_string(), remote }));
        }
        self.secrets.forget_settled(&view.secrets);
        self.rebooted &= hook != Hook::Start;
        self.resolutions = view.resolution.number;
        self.current =
            Some(Run { news: News::of(&hook, view, address), hook, stage: Stage::Running });
        updates
    }

    /// Notes that the hook exited with 0. Its writes, if any, get their sequence number here, and
    /// it is not done until they are [`Self::committed`].
    pub fn succeeded(&mut self, writes: Writes, view: &UnitView) {
        let Some(writes) = self.number(writes, view) else { return self.committed() };
        if let Some(run) = &mut self.current {
            run.stage = Stage::Committing(writes);
        }
    }

    /// Gives the writes of a hook or a task their sequence number, unless they change nothing.
    pub fn number(&mut self, writes: Writes, view: &UnitView) -> Option<Writes> {
        if writes == (Writes { term: writes.term, ..Writes::default() }) {
            return None;
        }
        self.sequence = self.sequence.max(view.committed) + 1;
        Some(Writes { sequence: self.sequence, ..writes })
    }

    /// Notes that the controller has the hook's writes.
    pub fn committed(&mut self) {
        self.failure = None;
        if let Some(run) = self.current.take() {
            self.learn(run.news);
        }
    }

    /// Notes that the hook failed, was cut short, or had its writes refused.
    pub fn failed(&mut self, fault: Fault) {
        let Some(run) = &mut self.current else { return };
        run.stage = Stage::Failed;
        self.reboot_due = false;
        let (count, since) =
            self.failure.as_ref().map_or((0, fault.at), |failure| (failure.count, failure.since));
        let delay = (FIRST_RETRY * (1 << count.min(8))).min(LONGEST_RETRY);
        let delay = delay.mul_f64(1.0 - fault.jitter.clamp(0.0, 1.0) / 10.0);
        self.failure = Some(HookFailure {
            hook: run.hook.to_string(),
            reason: fault.reason,
            output: fault.output,
            count: count.saturating_add(1),
            since,
            next_retry: fault.at.checked_add(delay).ok().filter(|_| fault.retry),
            resolutions: self.resolutions,
        });
    }

    /// Counts the failed hook as done.
    pub fn skip(&mut self, view: &UnitView) {
        self.resolutions = view.resolution.number;
        self.committed();
    }

    /// What to tell the controller when there is nothing to do.
    pub fn at_rest(&self) -> Vec<Update> {
        vec![Update::Failure(self.failure.clone()), Update::Activity(Activity::Idle)]
    }

    fn learn(&mut self, news: News) {
        match news {
            News::Nothing => {}
            News::Phase(phase) => self.phase = phase,
            News::Upgraded => self.upgrade.upgraded(self.config.is_some()),
            News::Config(digest) => {
                self.config = Some(digest);
                self.upgrade.configured();
            }
            News::MachineUpgrading(begun) => self.machine_upgrading = begun,
            News::Leadership(leadership) => self.leadership = Some(leadership),
            News::Secret(hook) => self.secrets.learn(&hook),
            News::Attached(id) => drop(self.storage.insert(id)),
            News::Detached(id) => drop(self.storage.remove(&id)),
            News::Created(id, known) => drop(self.relations.insert(id, known)),
            News::Broken(id) => drop(self.relations.remove(&id)),
            News::Member(id, unit, version) => {
                self.relations.entry(id).and_modify(|known| {
                    known.members.insert(unit, version);
                });
            }
            News::AppBag(id, version) => {
                self.relations.entry(id).and_modify(|known| known.app_version = version);
            }
            News::Departed(id, unit) => {
                self.relations.entry(id).and_modify(|known| {
                    known.members.remove(&unit);
                });
            }
        }
    }
}
