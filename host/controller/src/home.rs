//! Where a controller keeps its records: in its own directory, or with its cluster.

use std::sync::Arc;

use coven_model::{Model, ModelUuid, Refusal, registry::Registry};
use coven_store::{Owner as Key, Shelf, Store};

use crate::{
    cluster::Cluster,
    controller::between_nodes,
    data_dir::DataDir,
    owner::{self, Source},
};

#[derive(Clone)]
pub enum Home {
    Alone(Store),
    Cluster(Arc<Cluster>),
}

impl Home {
    /// Takes the directory's lock. It does not yet reach for etcd.
    pub fn open(dir: &DataDir) -> Result<Self, Refusal> {
        Ok(match dir.open_membership()? {
            Some((membership, lock)) => Self::Cluster(Cluster::new(membership, lock)?),
            None => Self::Alone(dir.open_store()?),
        })
    }

    pub fn cluster(&self) -> Option<&Arc<Cluster>> {
        match self {
            Self::Alone(_) => None,
            Self::Cluster(cluster) => Some(cluster),
        }
    }

    pub async fn open_registry(&self) -> Result<(Source, Registry), Refusal> {
        let (source, stored) = match self {
            Self::Alone(store) => {
                let shelf = Shelf::Local(store.clone(), Key::Registry);
                (Source::Own(shelf.clone()), shelf.load().await?)
            }
            Self::Cluster(cluster) => {
                cluster.shared.check_format().await?;
                let (stored, version) = cluster.shared.read(Key::Registry, None).await?;
                cluster.note_registry(version);
                (Source::Borrowed(cluster.clone()), stored)
            }
        };
        Ok((source, owner::decode(stored).await?))
    }

    /// In a cluster, this makes the model this node's.
    pub async fn shelf(&self, model: ModelUuid) -> Result<Shelf, Refusal> {
        match self {
            Self::Alone(store) => Ok(Shelf::Local(store.clone(), Key::Model(model))),
            Self::Cluster(cluster) => {
                let tenure = cluster.shared.claim(cluster.lease()?, Key::Model(model)).await?;
                tenure.map(Shelf::Shared).ok_or_else(|| between_nodes(model))
            }
        }
    }

    pub async fn load_model(&self, model: ModelUuid) -> Result<(Shelf, Model), Refusal> {
        let shelf = self.shelf(model).await?;
        let model = owner::decode(shelf.load().await?).await?;
        Ok((shelf, model))
    }

    pub async fn erase(&self, model: ModelUuid) -> Result<(), Refusal> {
        let key = Key::Model(model);
        match self {
            Self::Alone(store) => store.erase(key).await?,
            Self::Cluster(cluster) => cluster.shared.erase(cluster.lease()?, key).await?,
        }
        Ok(())
    }
}
