//! Turns the name of a charm into blobs that the controller holds.

use std::collections::BTreeMap;

use coven_model::{
    AppName, Refusal, ResourceName,
    charmhub::{CharmSource, Resolved, ResolvedCharm},
    resource::{Resource, Wanted},
};

use crate::{blocking, http::ModelCaller};

/// Fetches a charm without its resources, or a bundle.
pub async fn look_up(request: &ModelCaller, source: &CharmSource) -> Result<Resolved, Refusal> {
    let controller = &request.caller.controller;
    let archive = match source {
        CharmSource::Archive(archive) => *archive,
        CharmSource::Store(query) => {
            let registry = controller.registry.read();
            *registry.charms.get(&query.name).ok_or_else(|| {
                no_store(&query.name).suggest(query.name.as_str(), registry.charms.keys())
            })?
        }
    };
    let path = controller.blob(archive)?;
    let charm = blocking(move || coven_formats::charm::read(&path)).await?;
    Ok(Resolved::Charm(Box::new(ResolvedCharm::local(charm, archive))))
}

/// Fetches a charm with its resources: those that are wanted, and the store's for the rest.
pub async fn resolve(
    request: &ModelCaller,
    source: &CharmSource,
    wanted: &BTreeMap<ResourceName, Wanted>,
) -> Result<ResolvedCharm, Refusal> {
    let mut resolved = match look_up(request, source).await? {
        Resolved::Charm(charm) => *charm,
        Resolved::Bundle(bundle) => {
            return Err(Refusal::invalid(format!("\"{}\" is a bundle", bundle.name)));
        }
    };
    for (name, wanted) in wanted {
        resolved.charm.file_resource(name)?;
        let found = match *wanted {
            Wanted::Upload(blob) => request.caller.controller.uploaded(blob)?,
            Wanted::Revision(revision) => {
                resource(request, resolved.name(), name, revision).await?
            }
        };
        resolved.resources.insert(name.clone(), found);
    }
    Ok(resolved)
}

/// Fetches one revision of a resource of a charm in the store.
pub async fn resource(
    _: &ModelCaller,
    charm: &AppName,
    _: &ResourceName,
    _: u32,
) -> Result<Resource, Refusal> {
    Err(no_store(charm))
}

fn no_store(name: &AppName) -> Refusal {
    let message =
        format!("cannot deploy \"{name}\": coven does not fetch charms from Charmhub yet");
    Refusal::unsupported(message)
        .hint("download the charm, and give its path, starting with . or /")
}
