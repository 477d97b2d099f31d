//! What the controller has seen of a model's agents and cloud since it started. None is stored.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    AttemptKey, MachineId, Timestamp,
    agent::MachineView,
    boot::BootReport,
    provider::{CloudError, Instance},
};

#[derive(Clone, Debug)]
pub struct Observed {
    /// When the controller began to look. An agent not heard from since may be on its way back.
    pub since: Timestamp,
    pub agents: imbl::OrdMap<MachineId, Contact>,
    /// To the agents that were timed, which only a probe's is.
    pub round_trips: imbl::OrdMap<MachineId, Duration>,
    pub cloud: Sight,
    /// Of each machine that has containers.
    pub hosts: imbl::OrdMap<MachineId, Sight>,
    /// Attempts that were started, but that the listings have stopped showing or never showed.
    pub absent: imbl::OrdMap<AttemptKey, Absence>,
    /// The last boot log read for each attempt whose agent has not joined.
    pub boot_logs: imbl::OrdMap<AttemptKey, BootLog>,
    /// Whether the cloud's firewall has yet to be brought in line with the model.
    pub firewall_pending: bool,
    /// The consumed offers with which exchanges are failing, by the digest of their tokens.
    pub outages: imbl::OrdMap<crate::Digest, Outage>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub error: crate::Refusal,
    /// How many tries in a row have failed.
    pub count: u32,
    pub since: Timestamp,
    pub retry_at: Timestamp,
}

/// What was seen of one place that has instances: the model's cloud, or a host of containers.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    /// The last listing that succeeded.
    pub listing: Option<Arc<Listing>>,
    /// What it is failing at. Each entry goes when its task next succeeds.
    pub troubles: BTreeMap<Task, Trouble>,
}

impl Observed {
    pub fn new(since: Timestamp) -> Self {
        Self {
            since,
            agents: imbl::OrdMap::new(),
            round_trips: imbl::OrdMap::new(),
            cloud: Sight::default(),
            hosts: imbl::OrdMap::new(),
            absent: imbl::OrdMap::new(),
            boot_logs: imbl::OrdMap::new(),
            firewall_pending: false,
            outages: imbl::OrdMap::new(),
        }
    }

    /// Of a host or, with none, of the cloud.
    pub fn at(&self, host: Option<MachineId>) -> &Sight {
        static UNSEEN: Sight = Sight { listing: None, troubles: BTreeMap::new() };
        host.map_or(&self.cloud, |host| self.hosts.get(&host).unwrap_or(&UNSEEN))
    }

    pub fn at_mut(&mut self, host: Option<MachineId>) -> &mut Sight {
        match host {
            Some(host) => self.hosts.entry(host).or_default(),
            None => &mut self.cloud,
        }
    }

    pub fn is_connected(&self, machine: MachineId) -> bool {
        self.agents.get(&machine).is_some_and(|contact| contact.connected)
    }

    /// Since when a machine's agent has been away, unless it is connected.
    pub fn silent_since(&self, machine: MachineId) -> Option<Timestamp> {
        match self.agents.get(&machine) {
            Some(contact) => (!contact.connected).then_some(contact.since),
            None => Some(self.since),
        }
    }

    /// Takes in one reading of an attempt's boot log. A failed one keeps what was known before.
    pub fn saw_boot_log(&mut self, key: AttemptKey, log: Result<&str, CloudError>, now: Timestamp) {
        let seen = self.boot_logs.entry(key).or_default();
        if let Ok(text) = &log {
            seen.report = BootReport::parse(text);
            let first = seen.failing.map_or(now, |(first, _)| first);
            seen.failing = seen.report.is_failing().then_some((first, now));
        }
        seen.error = log.err();
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BootLog {
    pub report: BootReport,
    /// The first and the last of the readings in a row that have shown first boot failing.
    pub failing: Option<(Timestamp, Timestamp)>,
    /// Why the last reading failed, if it did.
    pub error: Option<CloudError>,
}

#[derive(Clone, Debug)]
pub struct Contact {
    pub connected: bool,
    /// When it connected, or was lost.
    pub since: Timestamp,
    /// The address of the controller, or of a relay, that it dialled.
    pub via: String,
    /// The view for which it last said that it has no hook left to run.
    /// The machine has settled while this equals [`crate::agent::view`].
    pub idle_with: Option<Arc<MachineView>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// When it was asked for.
    pub at: Timestamp,
    /// The instances with the model's mark. More than one for a key are duplicates.
    pub instances: BTreeMap<AttemptKey, Vec<Instance>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Absence {
    pub since: Timestamp,
    /// Whether it has lasted long enough, over enough listings, to call the instance gone.
    pub certain: bool,
}

/// Work on the cloud that belongs to no one machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    List,
    Zones,
    Firewall,
    Stop,
    Adopt,
    CleanUp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub error: CloudError,
    /// How many tries in a row have failed.
    pub count: u32,
    pub since: Timestamp,
    pub retry_at: Timestamp,
}
