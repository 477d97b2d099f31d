//! A machine that has containers: what its agent is asked to set up, and how far it has got.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{LxdProfile, MAX_PROFILE};
use crate::{
    ContainerType, MachineId, Model, Refusal, Timestamp,
    state::{Entity, Event, Origin, Side},
    text,
};

/// The most bytes of an agent's own words that are kept.
const MAX_WORDS: usize = 1000;

/// The most that the profiles of one container's charms may hold together.
const MAX_MERGED: usize = 64 * MAX_PROFILE;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Host {
    pub kind: ContainerType,
    /// The number of its next container.
    pub next: u32,
    /// Whether its network takes addresses that the cloud did not give it. None until the
    /// controller has asked the cloud's plugin.
    pub may_bridge: Option<bool>,
    pub state: HostState,
    pub since: Timestamp,
}

impl Host {
    pub(super) fn new(kind: ContainerType, now: Timestamp) -> Self {
        Self { kind, next: 0, may_bridge: None, state: HostState::Waiting, since: now }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum HostState {
    Waiting,
    /// With what the agent is doing.
    Working(String),
    /// Unless it gave up, the agent keeps trying.
    Failed {
        why: String,
        gave_up: bool,
    },
    Ready(Bridge),
}

/// What a host's containers are attached to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bridge {
    pub name: String,
    pub networking: Networking,
}

/// By the values of `container-networking-method`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Networking {
    /// Containers join their host's own network.
    Provider,
    /// Containers are behind NAT on their host.
    Local,
}

/// How a container's profile stands in its host's LXD.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfileState {
    pub applied: Option<LxdProfile>,
    /// Why the last change failed, and since when changes have.
    pub failure: Option<(String, Timestamp)>,
}

/// What a host's agent has to do for its containers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct HostView {
    /// Present while LXD and the network are to be set up.
    pub set_up: Option<Networking>,
    /// The profile of any other may be deleted.
    pub containers: BTreeSet<MachineId>,
    /// Those that have yet to be applied.
    pub profiles: BTreeMap<MachineId, LxdProfile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostReport {
    State(HostState),
    Profile { container: MachineId, outcome: Result<LxdProfile, String> },
}

fn tidy(words: &str) -> String {
    text::excerpt(words, MAX_WORDS)
}

impl Model {
    pub(crate) fn host_view(&self, id: MachineId) -> Option<HostView> {
        let host = self.hosts.get(&id)?;
        let containers: BTreeSet<_> = self.containers_on(id).map(|(id, _)| *id).collect();
        let by_default = |may| if may { Networking::Provider } else { Networking::Local };
        let set_up = match host.state {
            HostState::Ready(_) | HostState::Failed { gave_up: true, .. } => None,
            _ if containers.is_empty() => None,
            _ => self.info.config.container_networking().or(host.may_bridge.map(by_default)),
        };
        let pending = |id: &MachineId| Some((*id, self.pending_profile(*id)?));
        let profiles = containers.iter().filter_map(pending).collect();
        Some(HostView { set_up, containers, profiles })
    }

    /// `cloud_bridges` is what the manifest of the model's cloud says.
    pub fn decide_bridging(&mut self, id: MachineId, cloud_bridges: bool) {
        let manual = self.machines.get(&id).is_some_and(|m| m.origin != Origin::Cloud);
        if let Some(host) = self.hosts.get_mut(&id) {
            host.may_bridge = Some(manual || cloud_bridges);
        }
    }

    /// Whether the agent of a container's host has given up setting it up.
    pub(crate) fn host_gave_up(&self, container: MachineId) -> bool {
        let host = container.host().and_then(|host| self.hosts.get(&host));
        host.is_some_and(|host| matches!(host.state, HostState::Failed { gave_up: true, .. }))
    }

    pub(crate) fn retry_host(&mut self, container: MachineId, now: Timestamp) {
        if let Some(host) = container.host().and_then(|host| self.hosts.get_mut(&host)) {
            (host.state, host.since) = (HostState::Waiting, now);
        }
    }

    pub(crate) fn hear_host(
        &mut self,
        from: MachineId,
        report: HostReport,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        match report {
            HostReport::State(state) => self.set_host_state(from, state, now),
            HostReport::Profile { container, .. } if container.host() != Some(from) => {
                Err(Refusal::forbidden(format!("machine {from} has no container {container}")))
            }
            HostReport::Profile { outcome: Ok(profile), .. } if profile.size() > MAX_MERGED => {
                Err(Refusal::invalid("the profile is too large"))
            }
            HostReport::Profile { container, .. } if !self.machines.contains(&container) => Ok(()),
            HostReport::Profile { container, outcome } => {
                let state = self.profiles.get_or_default(container);
                let since = state.failure.take().map_or(now, |(_, since)| since);
                match outcome {
                    Ok(profile) => state.applied = Some(profile),
                    Err(why) => state.failure = Some((tidy(&why), since)),
                }
                Ok(())
            }
        }
    }

    fn set_host_state(
        &mut self,
        id: MachineId,
        mut state: HostState,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let no_host = || Refusal::forbidden(format!("machine {id} has no containers"));
        let host = self.hosts.get_mut(&id).ok_or_else(no_host)?;
        let (lead, words) = match &mut state {
            HostState::Waiting => return Err(Refusal::invalid("only an operator starts afresh")),
            HostState::Working(step) => ("", step),
            HostState::Failed { why, .. } => ("cannot set up LXD: ", why),
            HostState::Ready(bridge) => ("LXD is ready, on bridge ", &mut bridge.name),
        };
        *words = tidy(words);
        let event = Event::new(now, Side::MachineAgent, "started", format!("{lead}{words}"));
        if std::mem::discriminant(&host.state) != std::mem::discriminant(&state) {
            host.since = now;
        }
        if host.state != state {
            host.state = state;
            self.record(Entity::Machine(id), event);
        }
        Ok(())
    }
}
