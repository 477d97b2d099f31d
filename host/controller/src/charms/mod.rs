//! Turns the name of a charm into blobs that the controller holds.

mod catalogue;
mod downloads;

use std::collections::BTreeMap;

use coven_model::{
    Refusal, RefusalKind, ResourceName,
    charmhub::{CharmSource, Kind, Resolved, ResolvedCharm, StoreBundle, StoreQuery},
    resource::{Resource, Wanted},
};

use self::{catalogue::Found, downloads::fetch};
pub use self::{catalogue::resource, downloads::Downloads};
use crate::{blocking, http::ModelCaller};

/// Fetches a charm without its resources, or a bundle.
pub async fn look_up(request: &ModelCaller, source: &CharmSource) -> Result<Resolved, Refusal> {
    open(request, &find(request, source).await?).await
}

/// Fetches a bundle, but not a charm.
pub async fn bundle(
    request: &ModelCaller,
    query: &StoreQuery,
) -> Result<Option<StoreBundle>, Refusal> {
    match catalogue::find(request, query).await {
        Ok(found) if found.package().is_some_and(|package| package.kind == Kind::Bundle) => {
            match open(request, &found).await? {
                Resolved::Bundle(bundle) => Ok(Some(bundle)),
                Resolved::Charm(_) => Ok(None),
            }
        }
        // It may be a charm for another base or architecture, which only its deploy can tell.
        Err(refusal) if refusal.kind != RefusalKind::NotFound => Err(refusal),
        _ => Ok(None),
    }
}

/// Fetches a charm with its resources: those that are wanted, and the store's for the rest.
pub async fn resolve(
    request: &ModelCaller,
    source: &CharmSource,
    wanted: &BTreeMap<ResourceName, Wanted>,
) -> Result<ResolvedCharm, Refusal> {
    let found = find(request, source).await?;
    let mut resolved = match open(request, &found).await? {
        Resolved::Charm(charm) => *charm,
        Resolved::Bundle(bundle) => {
            return Err(Refusal::invalid(format!("\"{}\" is a bundle, not a charm", bundle.name)));
        }
    };
    wanted.keys().try_for_each(|name| resolved.charm.file_resource(name).map(drop))?;
    for (name, wanted) in wanted {
        let given = match *wanted {
            Wanted::Upload(blob) => request.caller.uploaded(blob)?,
            Wanted::Revision(_) if resolved.release.is_none() => {
                let message = format!("resource \"{name}\" of a local charm has no revisions");
                return Err(Refusal::invalid(message).hint("give the path of a file"));
            }
            Wanted::Revision(revision) => {
                resource(request, resolved.name(), name, revision).await?
            }
        };
        resolved.resources.insert(name.clone(), given);
    }
    let released = found.package().map(|package| package.resources.clone()).unwrap_or_default();
    for (name, released) in released {
        if !wanted.contains_key(&name) && resolved.charm.file_resource(&name).is_ok() {
            fetch_released(request, &found, released).await?;
            resolved.resources.insert(name, released);
        }
    }
    let blobs = resolved.resources.values().map(|resource| resource.blob);
    request.caller.controller.require_blobs(blobs.chain([resolved.archive]))?;
    Ok(resolved)
}

async fn find(request: &ModelCaller, source: &CharmSource) -> Result<Found, Refusal> {
    match source {
        CharmSource::Archive(archive) => {
            request.caller.require_own_blob(*archive).map(|()| Found::Local(*archive))
        }
        CharmSource::Store(query) => catalogue::find(request, query).await,
    }
}

/// Fetches the archive, unless the store's description of it shows that it could never run.
async fn open(request: &ModelCaller, found: &Found) -> Result<Resolved, Refusal> {
    let archive = match found {
        Found::Local(archive) => *archive,
        Found::Imported(package) => package.archive,
        Found::Remote(remote) => {
            let (store, located) = &**remote;
            if let Some(reason) = coven_formats::charm::unmet_assumption(&located.metadata) {
                let message = format!("cannot deploy {}: {reason}", located.package);
                return Err(Refusal::unsupported(message));
            }
            fetch(request, store, &located.archive).await?;
            located.package.archive
        }
    };
    let (path, package) = (request.caller.controller.blob(archive)?, found.package().cloned());
    blocking(move || {
        let Some(package) = package else {
            let charm = coven_formats::charm::read(&path)?;
            return Ok(Resolved::Charm(Box::new(ResolvedCharm::local(charm, archive))));
        };
        let place = package.to_string();
        let read = match package.kind {
            Kind::Charm => coven_formats::charm::read(&path).map(|charm| {
                let local = ResolvedCharm::local(charm, archive);
                Resolved::Charm(Box::new(ResolvedCharm { release: Some(package.release), ..local }))
            }),
            Kind::Bundle => coven_formats::bundle::from_store(package, &path).map(Resolved::Bundle),
        };
        read.map_err(|refusal| refusal.at(place))
    })
    .await
}

/// Those of an imported charm are here already.
async fn fetch_released(
    request: &ModelCaller,
    found: &Found,
    resource: Resource,
) -> Result<(), Refusal> {
    if let Found::Remote(remote) = found
        && let Some(listed) = remote.1.resources.iter().find(|it| it.record() == resource)
    {
        fetch(request, &remote.0, &listed.file()).await?;
    }
    Ok(())
}
