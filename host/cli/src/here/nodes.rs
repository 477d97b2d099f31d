//! The nodes that this client has added to a controller. Each has a directory like the controller's.

use std::fs;

use coven_model::{Refusal, Timestamp, cluster::NodeId};

use super::{Here, lending::entries};
use crate::error::cannot;

const NODES: &str = "nodes";

impl Here {
    pub fn node(&self, id: NodeId) -> Self {
        Self { dir: self.dir.join(NODES).join(id.to_string()) }
    }

    pub fn nodes(&self) -> Vec<Self> {
        entries(&self.dir.join(NODES)).map(|dir| Self { dir }).collect()
    }

    /// The log of whichever of the controller's processes on this computer has this id.
    pub fn log_of(&self, pid: u32) -> Option<std::path::PathBuf> {
        self.nodes().iter().chain([self]).find(|it| it.pid() == Some(pid)).map(Self::log)
    }

    /// Whether its process runs on this computer.
    pub fn has_state(&self) -> bool {
        self.state().exists()
    }

    /// A restored controller is alone, and the old one's nodes are not to start with it.
    pub fn set_nodes_aside(&self) -> Result<(), Refusal> {
        let nodes = self.dir.join(NODES);
        let aside = format!("replaced-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S"));
        match nodes.exists() {
            true => fs::rename(&nodes, nodes.with_extension(aside))
                .map_err(cannot("move", nodes.display())),
            false => Ok(()),
        }
    }

    /// For a node's directory.
    pub fn erase(&self) -> Result<(), Refusal> {
        match self.dir.exists() {
            true => fs::remove_dir_all(&self.dir).map_err(cannot("remove", self.dir.display())),
            false => Ok(()),
        }
    }
}
