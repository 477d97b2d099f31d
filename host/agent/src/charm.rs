//! A unit's charm directory, in which the charm keeps files of its own.

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Context, Result};
use coven_formats::charm;
use coven_model::{UnitName, agent::UnitView};
use serde::{Deserialize, Serialize};

use crate::{disk, layout::Layout, machine::Machine};

const INVENTORY: &str = "charm-files.json";

/// What in the directory came from archives.
#[derive(Default, Serialize, Deserialize)]
struct Inventory {
    /// Until it is `whole`, those of every archive that may have left something behind.
    paths: BTreeSet<String>,
    whole: bool,
}

/// Reads the record that [`CharmFiles`] would.
pub fn check(layout: &Layout, unit: &UnitName) -> Result<()> {
    disk::load::<Inventory>(&layout.home(unit).join(INVENTORY)).map(drop)
}

pub struct CharmFiles<'a> {
    machine: &'a Machine,
    unit: &'a UnitName,
}

impl<'a> CharmFiles<'a> {
    pub fn of(machine: &'a Machine, unit: &'a UnitName) -> Self {
        Self { machine, unit }
    }

    fn inventory(&self) -> PathBuf {
        self.machine.layout.home(self.unit).join(INVENTORY)
    }

    fn load(&self) -> Result<Inventory> {
        Ok(disk::load(&self.inventory())?.unwrap_or_default())
    }

    /// Whether the last [`Self::replace`] ran to its end. If not, no hook may run.
    pub fn are_whole(&self) -> Result<bool> {
        Ok(self.load()?.whole)
    }

    /// Puts the view's charm in place of any other. It may be cut short at any point, and be run
    /// again for the same charm or another.
    pub async fn replace(&self, view: &UnitView) -> Result<()> {
        let home = self.machine.layout.home(self.unit);
        let archive = home.join("download.charm");
        fs::create_dir_all(&home).with_context(|| format!("cannot make {}", home.display()))?;
        let downloaded = self.machine.link.download(&view.archive, &archive).await;
        downloaded.with_context(|| format!("cannot download {}", view.charm))?;
        let unpacked = self.unpack(archive, view.charm.revision).await;
        unpacked.with_context(|| format!("cannot unpack {}", view.charm))
    }

    async fn unpack(&self, archive: PathBuf, revision: u32) -> Result<()> {
        let listed = archive.clone();
        let new = disk::run(move || Ok(charm::paths(&listed)?)).await?;
        let both = Inventory { paths: &self.load()?.paths | &new, whole: false };
        disk::save(&self.inventory(), &both).await?;

        let layout = &self.machine.layout;
        // A guest shares its filesystem, and all that is waiting to be written, with its host.
        let (dir, sync) = (layout.charm(self.unit), layout.guest_root().is_none());
        let swap = move || {
            charm::prune(&dir, &both.paths, &new)?;
            charm::unpack(&archive, &dir)?;
            disk::remove(&dir.join("revision"))?;
            fs::write(dir.join("revision"), revision.to_string())?;
            disk::remove(&archive)?;
            if sync {
                rustix::fs::syncfs(fs::File::open(&dir)?)?;
            }
            Ok(Inventory { paths: new, whole: true })
        };
        let done = disk::run(swap).await?;
        disk::save(&self.inventory(), &done).await
    }
}
