//! Containers on machines.
//!
//! A container is a machine like any other, whose cloud is the LXD of its host. The host's agent
//! sets that up and keeps a profile for each container. Only then is an attempt begun.

mod host;
mod profile;
mod removal;

use std::collections::BTreeMap;

pub use self::{
    host::{Bridge, Host, HostReport, HostState, HostView, Networking, ProfileState},
    profile::{LxdProfile, MAX_PROFILE},
};
use crate::{
    ContainerType, MachineId, Model, ModelUuid, Refusal, Timestamp, UnitName,
    config::Settings,
    state::{Activity, Life, Machine},
};

/// The key under which a plugin that asks for it gets the profile of a machine's charms, in JSON.
pub const PROFILE_EXTRA: &str = "coven.lxd-profile";

/// How the names of a model's profiles begin.
pub fn profile_prefix(model: ModelUuid) -> String {
    format!("coven-{:06x}-", model.0.as_u128() & 0xff_ffff)
}

pub fn profile_name(model: ModelUuid, container: MachineId) -> String {
    profile_prefix(model) + &container.slug()
}

impl Model {
    /// The machines of the model's cloud or, given a host, the containers on it.
    pub fn machines_at(
        &self,
        host: Option<MachineId>,
    ) -> impl Iterator<Item = (&MachineId, &Machine)> {
        let every = || MachineId::new(0)..=*MachineId::new(u32::MAX).with_containers().end();
        let ids = host.map_or_else(every, MachineId::with_containers);
        self.machines.range(ids).filter(move |(id, _)| id.host() == host)
    }

    pub fn containers_on(&self, host: MachineId) -> impl Iterator<Item = (&MachineId, &Machine)> {
        self.machines_at(Some(host))
    }

    pub(crate) fn next_container(
        &mut self,
        host: MachineId,
        kind: ContainerType,
        now: Timestamp,
    ) -> Result<MachineId, Refusal> {
        if self.machine(host)?.life != Life::Alive {
            return Err(Refusal::conflict(format!("machine {host} is being removed")));
        }
        let mut record = self.hosts.get(&host).cloned().unwrap_or_else(|| Host::new(kind, now));
        let id = host.container(kind, record.next);
        record.next += 1;
        self.hosts.insert(host, record);
        Ok(id)
    }

    /// A container is in its host's zone.
    pub fn zone_of(&self, id: MachineId) -> Option<&str> {
        self.machines.get(&id.host().unwrap_or(id))?.actual_zone()
    }

    /// What a container is attached to, once its host is set up.
    pub fn bridge_of(&self, container: MachineId) -> Option<&Bridge> {
        match &self.hosts.get(&container.host()?)?.state {
            HostState::Ready(bridge) => Some(bridge),
            _ => None,
        }
    }

    /// Whether only its host, and the containers there, can reach a machine.
    pub fn is_behind_nat(&self, id: MachineId) -> bool {
        self.bridge_of(id).is_some_and(|bridge| bridge.networking == Networking::Local)
    }

    /// What the charms on a machine ask for, in the order of their applications.
    pub(crate) fn charm_profiles(&self, machine: &Machine) -> LxdProfile {
        let mut all = LxdProfile::default();
        let charms = machine.units.iter().filter_map(|unit| self.charm_of(&unit.app).ok());
        charms.for_each(|charm| all.merge(&charm.lxd_profile));
        all
    }

    fn wanted_profile(&self, container: MachineId) -> Option<LxdProfile> {
        let parent = self.bridge_of(container)?.name.as_str();
        let nic = [("type", "nic"), ("nictype", "bridged"), ("name", "eth0"), ("parent", parent)];
        let nic = BTreeMap::from(nic.map(|(key, value)| (key.into(), value.into())));
        let mut profile = LxdProfile {
            config: [("boot.autostart".into(), "true".into())].into(),
            devices: [("eth0".into(), nic)].into(),
        };
        profile.merge(&self.charm_profiles(self.machines.get(&container)?));
        Some(profile)
    }

    fn applied_profile(&self, container: MachineId) -> Option<&LxdProfile> {
        self.profiles.get(&container)?.applied.as_ref()
    }

    /// The profile that a container's host is ready to apply, and has yet to.
    pub(crate) fn pending_profile(&self, container: MachineId) -> Option<LxdProfile> {
        self.machines.get(&container).filter(|m| m.life == Life::Alive)?;
        let wanted = self.wanted_profile(container)?;
        (self.applied_profile(container) != Some(&wanted)).then_some(wanted)
    }

    /// Whether nothing on a machine's host, if it has one, keeps an attempt from beginning.
    pub(crate) fn host_is_ready_for(&self, id: MachineId) -> bool {
        id.host().is_none() || (self.bridge_of(id).is_some() && self.pending_profile(id).is_none())
    }

    /// Whether a new unit's first hook must wait for its charm's profile.
    pub(crate) fn awaits_profile(&self, name: &UnitName) -> bool {
        let awaits = || {
            let unit = self.units.get(name)?;
            let applied = self.applied_profile(unit.machine)?;
            let is_new = unit.activity == Activity::Allocating && unit.life == Life::Alive;
            let lacking = is_new && !applied.includes(&self.charm_of(&name.app).ok()?.lxd_profile);
            Some(lacking && self.pending_profile(unit.machine).is_some())
        };
        awaits().unwrap_or(false)
    }

    /// The options for the plugin that starts a container.
    pub fn container_options(&self, container: MachineId) -> Settings {
        let profiles = format!("default,{}", profile_name(self.info.uuid, container));
        let images = self.info.config.container_images();
        let images = images.map(|url| ("lxd-image-server".into(), url.into()));
        [("lxd-profiles".into(), profiles)].into_iter().chain(images).collect()
    }
}
