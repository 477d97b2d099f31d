//! Where a name is looked for: among what was imported, and in the model's store if that is on.

use coven_charmhub::{Charmhub, Located};
use coven_model::{
    AppName, Digest, Refusal, RefusalKind, ResourceName,
    charmhub::{self, Package, StoreQuery},
    registry::Imported,
    resource::Resource,
};

use super::downloads::fetch;
use crate::http::ModelCaller;

/// What a name stands for. Nothing of it has been fetched yet.
pub enum Found {
    /// A charm that was imported as a file.
    Local(Digest),
    Imported(Box<Package>),
    Remote(Box<(Charmhub, Located)>),
}

impl Found {
    pub fn package(&self) -> Option<&Package> {
        match self {
            Self::Local(_) => None,
            Self::Imported(package) => Some(package),
            Self::Remote(remote) => Some(&remote.1.package),
        }
    }
}

/// None while the store is turned off. There is no other way to a client.
fn store(request: &ModelCaller) -> Result<Option<Charmhub>, Refusal> {
    let controller = &request.caller.controller;
    let is_on = controller.registry.read().trust.policy.charmhub;
    is_on.then(|| controller.downloads.client(&request.live.state.read().info.config)).transpose()
}

fn turned_off(what: impl std::fmt::Display) -> Refusal {
    let message = format!("{what} was not imported, and Charmhub is turned off on this controller");
    Refusal::new(RefusalKind::NotFound, message).hint(
        "bring it in with `coven airgap import`, or run `coven controller-config charmhub=true`",
    )
}

pub async fn find(request: &ModelCaller, query: &StoreQuery) -> Result<Found, Refusal> {
    let (name, registry) = (&query.name, request.caller.controller.registry.read());
    let arch = query.arch.or(request.live.state.read().info.constraints.hardware().arch);
    let query = &StoreQuery { arch, ..query.clone() };
    let suggest = |refusal: Refusal| refusal.suggest(name.as_str(), registry.charms.keys());
    match (registry.charms.get(name), store(request)?) {
        (Some(Imported::Local(_)), _) if query.channel.is_some() || query.revision.is_some() => {
            Err(Refusal::invalid(format!(
                "charm \"{name}\" was imported as a file, and has no channels or revisions"
            ))
            .hint("leave them out, or export it with `coven airgap export --store`"))
        }
        (Some(Imported::Local(archive)), _) => Ok(Found::Local(*archive)),
        (Some(Imported::Store(carried)), None) => match charmhub::choose(carried, query) {
            Ok(package) => Ok(Found::Imported(Box::new(package))),
            Err(why) => Err(why.at("Charmhub is turned off, and among what was imported")),
        },
        (None, None) => Err(suggest(turned_off(format_args!("\"{name}\"")))),
        (imported, Some(store)) => match store.locate(query).await {
            Ok(located) => Ok(Found::Remote(Box::new((store, located)))),
            Err(why) if imported.is_none() => Err(suggest(why)),
            Err(why) if why.kind == RefusalKind::Unavailable => Err(why.hint(
                "to use what was imported instead, run `coven controller-config charmhub=false`",
            )),
            Err(why) => Err(why),
        },
    }
}

/// Fetches one revision of a resource of a charm in the store.
pub async fn resource(
    request: &ModelCaller,
    charm: &AppName,
    name: &ResourceName,
    revision: u32,
) -> Result<Resource, Refusal> {
    if let Some(store) = store(request)? {
        let found = store.resource(charm, name, revision).await?;
        fetch(request, &store, &found.file()).await?;
        return Ok(found.record());
    }
    let found = match request.caller.controller.registry.read().charms.get(charm) {
        Some(Imported::Store(carried)) => carried.iter().find_map(|it| it.resource(name, revision)),
        _ => None,
    };
    found.ok_or_else(|| turned_off(format!("revision {revision} of resource \"{name}\"")))
}
