//! Which blobs the records name. Any other is deleted in time.

use std::collections::BTreeSet;

use crate::{AppName, Digest, MachineId, Model, charm::CharmUrl, registry::Registry};

impl Model {
    /// Every blob that this model needs.
    pub fn blobs(&self) -> BTreeSet<Digest> {
        self.applications
            .keys()
            .flat_map(|app| self.blobs_of(app))
            .chain(self.agent_blobs())
            .collect()
    }

    /// An application's charm, and its resources.
    fn blobs_of(&self, name: &AppName) -> impl Iterator<Item = Digest> + use<'_> {
        self.applications.get(name).into_iter().flat_map(|app| {
            let archive = self.charms.get(&app.charm).map(|stored| stored.archive);
            archive.into_iter().chain(app.resources.values().map(|resource| resource.blob))
        })
    }

    /// Whether a machine has joined, and a blob is its next agent, or one of its units' own.
    pub fn may_download(&self, id: MachineId, blob: Digest) -> bool {
        let joined = self.machines.get(&id).filter(|machine| machine.agent.is_some());
        let units = joined.into_iter().flat_map(|machine| &machine.units);
        units.flat_map(|unit| self.blobs_of(&unit.app)).any(|own| own == blob)
            || self.wanted_agent(id).is_some_and(|wanted| wanted.digest == blob)
    }

    /// Drops a charm's record, unless an application has that charm.
    pub(crate) fn release_charm(&mut self, url: &CharmUrl) {
        if !self.applications.values().any(|app| app.charm == *url) {
            self.charms.remove(url);
        }
    }
}

impl Registry {
    /// Every blob that the controller needs besides its models'.
    pub fn blobs(&self) -> BTreeSet<Digest> {
        let plugins = self.plugins.values().flatten().map(|release| &release.digest);
        let imported = self.charms.values().flat_map(|imported| imported.blobs());
        let arriving = self.arrivals.values().flat_map(|arrival| &arrival.blobs);
        plugins.chain(arriving).chain(self.agents.values()).copied().chain(imported).collect()
    }
}
