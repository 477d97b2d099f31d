//! The values of `--resource`, and the uploading of files.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use coven_api::MAX_BLOB;
use coven_model::{Digest, Refusal, ResourceName, resource::Wanted};

use crate::{
    binaries::measure,
    error::{Result, cannot},
    session::Controller,
    ui::Progress,
};

/// Files smaller than this upload too quickly to be worth a word.
const LARGE: u64 = 8 << 20;

/// From this size, even finding a file's digest takes long enough to be worth one.
const HUGE: u64 = 256 << 20;

/// Where a resource is to come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    File(PathBuf),
    Revision(u32),
}

pub type Sources = BTreeMap<ResourceName, Source>;

/// Reads each `NAME=PATH` or `NAME=REVISION`.
pub fn parse(items: &[String]) -> Result<Sources, Refusal> {
    let mut sources = Sources::new();
    for item in items {
        let given = item.split_once('=').filter(|(_, value)| !value.is_empty());
        let (name, value) = given.ok_or_else(|| {
            Refusal::invalid(format!("{item:?} is not a resource"))
                .hint("write it as NAME=PATH or NAME=REVISION")
        })?;
        let name: ResourceName = name.trim().parse()?;
        let source = value.parse().map_or_else(|_| Source::File(value.into()), Source::Revision);
        if sources.insert(name.clone(), source).is_some() {
            return Err(Refusal::invalid(format!("resource \"{name}\" is given twice")));
        }
    }
    Ok(sources)
}

/// Uploads those that are files, once it has seen that they all are there.
pub async fn upload(
    controller: &Controller,
    sources: Sources,
) -> Result<BTreeMap<ResourceName, Wanted>> {
    for (name, source) in &sources {
        if let Source::File(path) = source {
            size_of(path, &path.to_string_lossy())
                .map_err(|refusal| refusal.at(format!("resource \"{name}\"")))?;
        }
    }
    let mut all = BTreeMap::new();
    for (name, source) in sources {
        let wanted = match source {
            Source::File(path) => {
                Wanted::Upload(upload_file(controller, &path, &path.to_string_lossy()).await?)
            }
            Source::Revision(revision) => Wanted::Revision(revision),
        };
        all.insert(name, wanted);
    }
    Ok(all)
}

/// Streams a file to the controller. `shown` is what to call it.
pub async fn upload_file(controller: &Controller, file: &Path, shown: &str) -> Result<Digest> {
    let size = size_of(file, shown)?;
    let mut progress = (size >= LARGE).then(Progress::new);
    if let Some(progress) = progress.as_mut().filter(|_| size >= HUGE) {
        progress.step(format!("Reading {shown}"));
    }
    let (digest, size) = measure(file).map_err(cannot("read", shown))?;
    let meter = progress.as_mut().map(|bar| bar.transfer(format!("Uploading {shown}"), size));
    let report = move |sent| meter.iter().for_each(|meter| meter(sent));
    controller.upload(&digest, file, report).await.map(|()| digest)
}

/// A file is read twice, for its digest and then to be sent, so a pipe or a device will not do.
fn size_of(file: &Path, shown: &str) -> Result<u64, Refusal> {
    let found = file.metadata().map_err(cannot("read", shown))?;
    if !found.is_file() {
        return Err(Refusal::invalid(format!("{shown} is not a regular file")));
    }
    if found.len() > MAX_BLOB {
        return Err(Refusal::invalid(format!("{shown} is over {} GiB", MAX_BLOB >> 30)));
    }
    Ok(found.len())
}
