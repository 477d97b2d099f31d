//! The state of a running controller at one instant.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use coven_model::{
    Digest, Model, ModelUuid, Refusal, Timestamp, UserName, records::Records, registry::Registry,
};
use coven_store::Blobs;

use super::archive::{About, Item};
use crate::controller::Controller;

/// A model that is being added has its claim a moment before it runs.
const TRIES: usize = 100;
const PAUSE: Duration = Duration::from_millis(50);

pub struct Snapshot {
    about: About,
    registry: Arc<Registry>,
    models: Vec<Arc<Model>>,
    /// While this lives, they are not collected.
    blobs: Arc<BTreeSet<Digest>>,
}

impl Snapshot {
    /// Holds all that was acknowledged before the call. Outside a cluster it comes from memory, so
    /// it can be had even when the disk is full or the database damaged.
    pub async fn take(controller: &Controller, user: UserName) -> Result<Self, Refusal> {
        for _ in 0..TRIES {
            let found = match controller.home.cluster() {
                Some(cluster) => Some(cluster.at_one_moment().await?),
                None => at_one_instant(controller),
            };
            let Some((registry, models)) = found else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            registry.require_no_departure()?;
            let mut blobs = registry.blobs();
            blobs.extend(models.iter().flat_map(|model| model.blobs()));
            let about = About {
                uuid: registry.info.uuid,
                name: registry.info.name.clone(),
                version: env!("CARGO_PKG_VERSION").into(),
                store_format: coven_store::FORMAT,
                taken: Timestamp::now(),
                user,
                listen: controller.listen,
            };
            return Ok(Self { about, registry, models, blobs: controller.blobs.pin(blobs) });
        }
        Err(Refusal::unavailable("a model is being added or moved").hint("try again after that"))
    }

    pub async fn require_blobs(&self, blobs: &Blobs) -> Result<(), Refusal> {
        for &blob in self.blobs.iter() {
            if !blobs.fetch(blob).await? {
                let lost = format!("the controller has lost {}", blobs.path(blob).display());
                return Err(Refusal::unavailable(lost)
                    .hint("put it back, or upload that charm, resource, plugin or agent again"));
            }
        }
        Ok(())
    }

    /// With no `blobs`, the list has only the records. It blocks.
    pub fn write(&self, to: &mut dyn Write, blobs: Option<&Blobs>) -> io::Result<()> {
        Item::About(self.about.clone()).write(to)?;
        write_records(to, None, Registry::clone(&self.registry))?;
        for model in &self.models {
            write_records(to, Some(model.info.uuid), Model::clone(model))?;
        }
        if let Some(blobs) = blobs {
            for &digest in self.blobs.iter() {
                let mut file = File::open(blobs.path(digest))?;
                Item::Blob { digest, size: file.metadata()?.len() }.write(to)?;
                io::copy(&mut file, to)?;
            }
        }
        Item::End.write(to)?;
        to.flush()
    }
}

/// No owner can publish a state while it is borrowed, and all are borrowed at once.
fn at_one_instant(controller: &Controller) -> Option<(Arc<Registry>, Vec<Arc<Model>>)> {
    let registry = controller.registry.watch();
    let models: Vec<_> = controller.models().iter().map(|live| live.state.watch()).collect();
    let registry = registry.borrow();
    let models: Vec<_> = models.iter().map(|model| model.borrow()).collect();
    let claimed = models.iter().filter(|model| registry.models.contains(&model.info.uuid));
    let claimed: Vec<Arc<Model>> = claimed.map(|model| Arc::clone(model)).collect();
    (claimed.len() == registry.models.len()).then(|| (Arc::clone(&registry), claimed))
}

fn write_records(
    to: &mut dyn Write,
    model: Option<ModelUuid>,
    mut state: impl Records,
) -> io::Result<()> {
    for change in state.take_changes(None).map_err(io::Error::other)? {
        let Some(value) = change.value else { continue };
        Item::Record { model, key: change.key, size: value.len() as u64 }.write(to)?;
        to.write_all(&value)?;
    }
    Ok(())
}
