//! Taking down what coven set up for itself: a cluster, or the model of a relay.

use crate::{Model, Refusal, cluster::NodeId, registry::Registry, text};

impl Registry {
    /// Removes every node but the one that is to wipe the cluster's records.
    pub fn dissolve_cluster(&mut self, last: NodeId) -> Result<(), Refusal> {
        if !self.models.is_empty() {
            let names = text::list(self.models.values().map(|claim| &claim.name));
            return Err(Refusal::conflict(format!("the controller still has models: {names}")));
        }
        self.nodes.retain(|id, _| *id == last);
        Ok(())
    }
}

impl Model {
    /// For a model that was made for a relay. Only with `force` may it hold anything else.
    pub fn destroy_with_relay(&mut self, force: bool) -> Result<(), Refusal> {
        if !force && (self.machines.len() > 1 || !self.applications.is_empty()) {
            let message = format!("model \"{}\" holds more than the relay", self.info.name);
            return Err(Refusal::conflict(message).hint("to destroy all of it, add --force"));
        }
        // No agent could see an orderly removal through, since its way out goes too.
        self.destroy(true);
        Ok(())
    }
}
