//! `resource-get`.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use coven_api::agent::backoff;
use coven_model::{
    Digest, ResourceName,
    agent::Update,
    resource::{Resource, ResourceKind, ResourceView},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;

use super::{
    Context,
    call::{Call, Error, Reply},
    table::Tool,
};
use crate::disk;

/// A download waits for the controller by itself, so these are for transfers that break off.
const TRIES: u32 = 5;

pub const TOOLS: &[Tool] = &[Tool {
    name: "resource-get",
    operands: "NAME",
    purpose: "Downloads a resource, unless this unit has it already, and prints its path.",
    flags: &[],
    call: |args| Ok(Call::ResourceGet { name: args.required("resource name")?.parse()? }),
}];

/// A file as it was when it had been checked. A charm may move or change it afterwards.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    blob: Digest,
    file: PathBuf,
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(file: &Path, blob: Digest) -> Option<Self> {
        let found = file.symlink_metadata().ok()?;
        let modified = (found.mtime(), found.mtime_nsec());
        Some(Self { blob, file: file.into(), inode: found.ino(), size: found.len(), modified })
    }
}

impl Context<'_> {
    pub(super) async fn resource_get(&self, name: ResourceName) -> Reply {
        let mut failures = 0;
        loop {
            // Only the present content may be downloaded, and that can change during a hook.
            let shown = self.machine.link.view(0).await;
            let view = shown.view.units.get(self.unit).unwrap_or(self.view);
            let (filename, resource) = supplied(&name, view.resources.get(&name))?;
            match self.fetch(&name, filename, resource.blob).await {
                Ok(path) => {
                    let fetched = Update::Fetched { name, resource };
                    self.machine.link.update(self.unit, vec![fetched]).await?;
                    return Ok(json!(path.to_string_lossy()));
                }
                Err(error) if failures + 1 == TRIES => {
                    return Err(Error::Failed(format!(
                        "cannot download resource \"{name}\": {error:#}"
                    )));
                }
                Err(_) => failures += 1,
            }
            sleep(backoff(failures)).await;
        }
    }

    async fn fetch(&self, name: &ResourceName, filename: &str, blob: Digest) -> Result<PathBuf> {
        // No resource's name starts with a dot.
        let all = self.machine.layout.home(self.unit).join("resources");
        let (stamp, draft) = (all.join(format!(".{name}.json")), all.join(format!(".{name}.part")));
        let dir = all.join(name.as_str());
        let file = dir.join(filename);
        // A stamp that cannot be read only costs a download.
        let held = disk::load::<Stamp>(&stamp).unwrap_or_default();
        if held.is_some() && held == Stamp::of(&file, blob) {
            return Ok(file);
        }
        fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        if let Err(error) = self.machine.link.download(&blob, &draft).await {
            return disk::remove(&draft).and(Err(error));
        }
        // This can take long, and every unit's records would wait behind it in `disk::run`.
        tokio::fs::File::open(&draft).await?.sync_data().await?;
        let target = file.clone();
        let publish = move || {
            held.iter().try_for_each(|old| disk::remove(&old.file))?;
            fs::rename(&draft, &target)
                .with_context(|| format!("cannot write {}", target.display()))?;
            Stamp::of(&target, blob).with_context(|| format!("{} has gone", target.display()))
        };
        let fresh = disk::run(publish).await?;
        disk::save(&stamp, &fresh).await?;
        Ok(file)
    }
}

fn supplied<'a>(
    name: &ResourceName,
    view: Option<&'a ResourceView>,
) -> Result<(&'a str, Resource), Error> {
    let why = match view {
        None => "the charm's metadata.yaml does not declare it",
        Some(ResourceView { kind: ResourceKind::OciImage, .. }) => {
            "it is an OCI image, and coven has file resources only"
        }
        Some(ResourceView { content: None, .. }) => "supply it with `coven attach-resource`",
        Some(ResourceView { content: Some(resource), filename, .. }) => {
            return Ok((filename, *resource));
        }
    };
    Err(Error::Failed(format!("resource \"{name}\" not found: {why}")))
}
