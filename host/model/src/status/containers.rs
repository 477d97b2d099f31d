//! What holds up a container on the side of its host.

use super::{
    Code, Inputs,
    diagnose::{BLIP, trouble_finding},
    finding::{Cause, Finding},
    words::sentence,
};
use crate::{
    MachineId, Timestamp,
    containers::HostState,
    state::{Entity, Life, Machine},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostTrouble {
    /// The host has a problem of its own, and its agent is not connected.
    Down,
    SetUp {
        gave_up: bool,
    },
    Profile,
    /// Calls to the host's LXD fail.
    Calls {
        gave_up: bool,
    },
}

impl HostTrouble {
    pub fn code(self) -> Code {
        match self {
            Self::Down => Code::HostDown,
            _ => Code::LxdFailed,
        }
    }

    pub fn is_fatal(self) -> bool {
        matches!(self, Self::SetUp { gave_up: true } | Self::Calls { gave_up: true })
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::Down => "the host is not up.",
            Self::SetUp { .. } => "LXD could not be set up on the host.",
            Self::Profile => "LXD on the host does not take the container's profile.",
            Self::Calls { .. } => "LXD on the host fails to do what is asked.",
        }
    }

    /// `all` is the machines, as a command's arguments.
    pub fn next(self, all: &str) -> String {
        let retry = format!("`coven retry-provisioning {all}`");
        match self {
            Self::Down => "mend the host first.".into(),
            Self::SetUp { gave_up: true } => format!(
                "mend the host's network, or settle for NAT with `coven model-config \
                 container-networking-method=local`. Then run {retry}."
            ),
            Self::Calls { gave_up: true } => format!("mend that on the host, then run {retry}."),
            Self::Profile => "mend the charm's lxd-profile.yaml, or what it needs of the host. \
                              coven keeps trying."
                .into(),
            _ => "mend that on the host. coven keeps trying.".into(),
        }
    }
}

/// Lays at a host's door what would otherwise be put down to the model's cloud.
pub fn blame_host(finding: Finding) -> Finding {
    match finding.cause {
        Cause::Cloud { gave_up, .. } => {
            Finding { cause: Cause::OnHost(HostTrouble::Calls { gave_up }), ..finding }
        }
        _ => finding,
    }
}

impl Inputs<'_> {
    /// For a container.
    pub(super) fn host_finding(&self, id: MachineId, machine: &Machine) -> Option<Finding> {
        let host = id.host()?;
        let found = |trouble, since, seen| {
            Finding::new(Some(Entity::Machine(id)), Cause::OnHost(trouble), since).seen([seen])
        };
        if !self.observed.is_connected(host) {
            let is_leaving = machine.life == Life::Dying && machine.units.is_empty();
            let needs_host = is_leaving || !self.observed.is_connected(id);
            let own = self.machine_finding(host, self.model.machines.get(&host)?);
            let own = own.filter(|_| needs_host)?;
            let seen = format!("Machine {host}: {}.", own.cause.brief());
            return Some(found(HostTrouble::Down, own.since, seen));
        }
        let (trouble, why, since) = self.host_failure(id)?;
        let seen = sentence(format_args!("Machine {host} reports: {why}"));
        (trouble.is_fatal() || self.has_lasted(since, BLIP)).then(|| found(trouble, since, seen))
    }

    /// What the agent of a container's host says that it cannot do for it.
    fn host_failure(&self, id: MachineId) -> Option<(HostTrouble, &str, Timestamp)> {
        let host = self.model.hosts.get(&id.host()?)?;
        if let HostState::Failed { why, gave_up } = &host.state {
            return Some((HostTrouble::SetUp { gave_up: *gave_up }, why, host.since));
        }
        let (why, since) = self.model.profiles.get(&id)?.failure.as_ref()?;
        self.model.pending_profile(id).map(|_| (HostTrouble::Profile, why.as_str(), *since))
    }

    /// Hosts whose LXD keeps failing at work that belongs to no one container.
    pub(super) fn failing_hosts(&self) -> impl Iterator<Item = Finding> {
        self.model.hosts.keys().filter_map(|&host| {
            let mut tasks = self.observed.at(Some(host)).troubles.keys();
            let (task, trouble) =
                tasks.find_map(|&task| Some((task, self.lasting_trouble(Some(host), task)?)))?;
            Some(blame_host(trouble_finding(Some(Entity::Machine(host)), task, trouble)))
        })
    }

    /// What a container is waiting for on its host or, failing that, who can reach it.
    pub(super) fn container_message(&self, id: MachineId, machine: &Machine) -> Option<String> {
        let host = id.host().filter(|_| machine.life == Life::Alive)?;
        let state = &self.model.hosts.get(&host)?.state;
        Some(match (self.host_failure(id), state, &machine.setback) {
            _ if machine.agent.is_none() && !self.observed.is_connected(host) => {
                format!("waiting for machine {host}")
            }
            (Some((HostTrouble::Profile, why, _)), ..) => {
                format!("cannot apply its profile: {why}")
            }
            (Some((_, why, _)), ..) => format!("machine {host} cannot set up LXD: {why}"),
            (_, HostState::Waiting, _) => format!("waiting for machine {host} to set up LXD"),
            (_, HostState::Working(step), _) => format!("waiting for machine {host}: {step}"),
            (_, _, Some(setback)) if setback.retry_at.is_none() => setback.error.message.clone(),
            _ if self.observed.is_connected(id) && self.model.is_behind_nat(id) => {
                format!("behind NAT: only machine {host} and its containers can reach it")
            }
            _ => return None,
        })
    }
}
