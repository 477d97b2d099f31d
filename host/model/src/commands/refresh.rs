//! Giving an application another charm, or other resources.

mod fit;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Configure, Context, deploy::fit_constraints};
use crate::{
    AppName, Base, Model, Refusal, ResourceName, UnitName,
    charm::{Charm, CharmUrl, Role},
    charmhub::{Channel, CharmSource, ResolvedCharm, StoreQuery},
    config::Settings,
    resource::{ResourceKind, Resources, Wanted},
    spaces,
    state::{Activity, Life, RelationEnd},
};

/// An application that is being removed may be refreshed too, to mend the hook that holds it up.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Refresh {
    pub application: AppName,
    /// By default its own, in the store. What a query leaves out stays as it is.
    pub charm: Option<CharmSource>,
    /// Allows a charm of another name.
    #[serde(default)]
    pub switch: bool,
    pub channel: Option<Channel>,
    pub revision: Option<u32>,
    /// For the units that are added from now on.
    pub base: Option<Base>,
    #[serde(default)]
    pub config: Settings,
    #[serde(default)]
    pub resources: BTreeMap<ResourceName, Wanted>,
    /// With none, it stays as it is.
    pub trust: Option<bool>,
    #[serde(default)]
    pub storage: crate::storage::Directives,
    #[serde(default)]
    pub bindings: spaces::Bindings,
    /// Allows an `lxd-profile.yaml` that asks for more than a charm may.
    #[serde(default)]
    pub force: bool,
    /// Allows a charm that does not list the base.
    #[serde(default)]
    pub force_base: bool,
    /// Has units that are in error take the files at once.
    #[serde(default)]
    pub force_units: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Refreshed {
    pub charm: CharmUrl,
    /// None for a local charm.
    pub channel: Option<Channel>,
    /// False if the store had nothing new.
    pub upgrades: bool,
    /// Options that were set, and that the new charm lacks.
    pub dropped_options: Vec<String>,
    /// Units that will keep their files until they are resolved.
    pub waiting: Vec<UnitName>,
}

impl Refresh {
    /// Asks for a charm, and for nothing else.
    pub fn new(application: AppName, charm: Option<CharmSource>) -> Self {
        Self {
            application,
            charm,
            switch: false,
            channel: None,
            revision: None,
            base: None,
            config: Settings::new(),
            resources: BTreeMap::new(),
            trust: None,
            storage: Default::default(),
            bindings: spaces::Bindings::new(),
            force: false,
            force_base: false,
            force_units: false,
        }
    }

    /// Names the charm in full.
    pub fn source(&self, model: &Model) -> Result<CharmSource, Refusal> {
        let name = &self.application;
        let app = model.application(name)?;
        let own = app.store_query();
        let query = match (&self.charm, &own) {
            (Some(CharmSource::Archive(_)), _)
                if self.channel.is_some() || self.revision.is_some() =>
            {
                return Err(Refusal::invalid("a local charm has no channel or revision to choose"));
            }
            (Some(CharmSource::Archive(archive)), _) => return Ok(CharmSource::Archive(*archive)),
            (Some(CharmSource::Store(query)), _) | (None, Some(query)) => query.clone(),
            (None, None) => {
                return Err(Refusal::invalid(format!("application \"{name}\" has a local charm"))
                    .hint("give the new one with --path, or name one in the store with --switch"));
            }
        };
        let arch = own.as_ref().and_then(|own| own.arch);
        let arch = arch.or(app.constraints.over(&model.info.constraints).hardware().arch);
        let followed = own.filter(|own| own.name == query.name).and_then(|own| own.channel);
        Ok(CharmSource::Store(StoreQuery {
            name: query.name,
            channel: self.channel.clone().or(query.channel).or(followed),
            revision: self.revision.or(query.revision),
            base: self.base.clone().or(query.base).or_else(|| Some(app.base.clone())),
            arch: query.arch.or(arch),
        }))
    }

    /// The uploaded resources that will stay, so that the store need not be asked for them.
    pub fn kept_uploads(&self, model: &Model, charm: &Charm) -> Result<Resources, Refusal> {
        let mut kept = model.application(&self.application)?.resources.clone();
        kept.retain(|name, resource| {
            resource.revision.is_none() && !self.resources.contains_key(name) && takes(charm, name)
        });
        Ok(kept)
    }

    /// `resolved` is what [`Self::source`] stands for.
    pub fn apply(
        self,
        resolved: ResolvedCharm,
        model: &mut Model,
        context: Context<'_>,
    ) -> Result<Refreshed, Refusal> {
        let (name, charm) = (&self.application, &resolved.charm);
        let before = model.application(name)?.clone();
        let refuse = |refusal: Refusal| refusal.at(format!("cannot refresh \"{name}\""));
        fit::check(&self, &resolved, model).map_err(refuse)?;
        let is_accepted = charm.lxd_profile == model.charm_of(name)?.lxd_profile;
        charm.check_lxd_profile(self.force || is_accepted).map_err(refuse)?;
        spaces::check(name, charm, &self.bindings)?;
        let carried = fit::carry_config(&self, charm, model).map_err(refuse)?;
        let constraints =
            fit_constraints(before.constraints.clone(), charm, model, context).map_err(refuse)?;
        let mut resources = resolved.resources.clone();
        resources.extend(self.kept_uploads(model, charm)?);

        let had = model.charm_of(name)?.storage.clone();
        let (url, bindings) = (model.store_charm(&resolved)?, charm.bindings());
        let app = model.application_mut(name)?;
        app.charm = url.clone();
        app.origin = resolved.origin();
        app.base = self.base.clone().unwrap_or(before.base);
        app.constraints = constraints;
        app.config = carried.kept;
        app.trust = self.trust.unwrap_or(before.trust);
        app.exposure.to_space.retain(|endpoint| endpoint.iter().all(|it| bindings.contains(it)));
        app.exposure.endpoints.retain(|endpoint, _| bindings.contains(endpoint));
        app.resources.retain(|resource, _| takes(charm, resource));
        // Someone who sends the same archive again wants to see it run, as in Juju.
        if url != before.charm || resolved.release.is_none() {
            model.next_edition(name)?;
        }
        model.release_charm(&before.charm);
        model.attach_resources(name, resources)?;
        Configure { application: name.clone(), set: carried.set, reset: Vec::new() }
            .apply(model, context)?;
        model.refit_peers(name, charm, before.life);
        model.refit_units(name, &before.charm)?;
        model
            .refit_storage(name, |it| !had.contains_key(it), &self.storage, context.now)
            .map_err(refuse)?;

        let edition = &mut model.application_mut(name)?.edition;
        let upgrades = edition.number != before.edition.number;
        if self.force_units {
            edition.forced = edition.number;
        }
        let failed = model.units_of(name).filter(|(_, unit)| unit.unresolved_failure().is_some());
        let waiting = failed.filter(|_| upgrades && !self.force_units);
        Ok(Refreshed {
            charm: url,
            channel: resolved.origin().map(|origin| origin.channel),
            upgrades,
            dropped_options: carried.dropped,
            waiting: waiting.map(|(unit, _)| unit.clone()).collect(),
        })
    }
}

fn takes(charm: &Charm, name: &ResourceName) -> bool {
    charm.resources.get(name).is_some_and(|spec| spec.kind == ResourceKind::File)
}

impl Model {
    /// Ends the peer relations that the charm has dropped, and begins those that it has gained.
    fn refit_peers(&mut self, app: &AppName, charm: &Charm, life: Life) {
        let mut peers = charm.endpoints.clone();
        peers.retain(|_, spec| spec.role == Role::Peer);
        let present =
            self.relations_of(app).filter(|(_, r, _)| r.is_peer() && r.life == Life::Alive);
        let present: Vec<_> = present.map(|(id, _, end)| (id, end.endpoint.clone())).collect();
        for (id, endpoint) in present {
            match peers.remove(&endpoint).zip(self.relations.get_mut(&id)) {
                Some((spec, relation)) => relation.interface = spec.interface,
                None => self.remove_relation(id, false),
            }
        }
        for (endpoint, spec) in peers.into_iter().filter(|_| life == Life::Alive) {
            let end = RelationEnd { app: app.clone(), endpoint, role: spec.role };
            self.add_relation(end.clone(), end, spec.interface, spec.scope);
        }
    }

    /// Notes which charm each unit is coming from, and forgets the resources that have gone.
    fn refit_units(&mut self, name: &AppName, old: &CharmUrl) -> Result<(), Refusal> {
        let app = self.application(name)?.clone();
        let begun = self.units_of(name).filter(|(_, unit)| unit.activity != Activity::Allocating);
        for unit in begun.map(|(unit, _)| unit.clone()).collect::<Vec<_>>() {
            let unit = self.unit_mut(&unit)?;
            let held = unit.upgrading_from.take().unwrap_or_else(|| old.clone());
            unit.upgrading_from = Some(held).filter(|held| *held != app.charm);
            unit.resources.retain(|resource, _| app.resources.contains_key(resource));
        }
        Ok(())
    }
}
