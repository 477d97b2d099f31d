//! Making an application from a charm.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AddUnits, Command, Configure, Context};
use crate::{
    AppName, Base, Digest, Model, Refusal, ResourceName, UnitName,
    charm::{Charm, CharmUrl, Role},
    charmhub::{Channel, CharmSource, ResolvedCharm},
    config::Settings,
    constraints::Constraints,
    placement::Placement,
    resource::Wanted,
    spaces,
    state::{Application, Data, Exposure, Life, Machine, RelationEnd, StoredCharm},
    storage, text,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deploy {
    pub charm: CharmSource,
    /// By default, the charm's name.
    pub application: Option<AppName>,
    pub base: Option<Base>,
    #[serde(default)]
    pub config: Settings,
    #[serde(default)]
    pub constraints: Constraints,
    #[serde(default)]
    pub resources: BTreeMap<ResourceName, Wanted>,
    /// May be 0.
    pub units: u32,
    #[serde(default)]
    pub placement: Vec<Placement>,
    /// Allows a base that the charm does not list, and any `lxd-profile.yaml`.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub storage: storage::Directives,
    /// Lets its units read the credential of the model's cloud.
    #[serde(default)]
    pub trust: bool,
    #[serde(default)]
    pub bindings: spaces::Bindings,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Deployed {
    pub application: AppName,
    pub charm: CharmUrl,
    /// None for a local charm.
    pub channel: Option<Channel>,
    pub base: Base,
    pub units: Vec<UnitName>,
}

impl Deploy {
    /// Its charm, which in the store is the one for the base and architecture that it will run on.
    pub fn source(&self, model: &Model) -> CharmSource {
        let mut source = self.charm.clone();
        if let CharmSource::Store(query) = &mut source {
            let of_machine = self.placement.iter().find_map(|placement| match placement {
                Placement::Machine(id) | Placement::Container { host: Some(id), .. } => {
                    model.machines.get(id)?.arch()
                }
                _ => None,
            });
            query.arch = query.arch.or(self.constraints.hardware().arch).or(of_machine);
            query.base = self.wanted_base(model);
        }
        source
    }

    /// The first that it is placed on.
    fn machine<'a>(&self, model: &'a Model) -> Option<&'a Machine> {
        self.placement.iter().find_map(|placement| match placement {
            Placement::Machine(id) => model.machines.get(id),
            _ => None,
        })
    }

    /// `resolved` is what its `charm` stands for.
    pub fn apply(
        self,
        resolved: ResolvedCharm,
        model: &mut Model,
        context: Context<'_>,
    ) -> Result<Deployed, Refusal> {
        model.require_alive()?;
        let charm = &resolved.charm;
        check_runnable(charm)?;
        charm.check_lxd_profile(self.force)?;
        let name = self.application.clone().unwrap_or_else(|| resolved.name().clone());
        if model.applications.contains(&name) {
            model.live_application(&name)?;
            return Err(Refusal::conflict(format!("application \"{name}\" already exists")).hint(
                format!("give another name after the charm, or run `coven add-unit {name}`"),
            ));
        }
        if model.remotes.contains(&name) {
            return Err(Refusal::conflict(format!("SAAS \"{name}\" already exists"))
                .hint("give the application another name"));
        }
        storage::check(charm, &self.storage)?;
        spaces::check(&name, charm, &self.bindings)?;
        let base = self.choose_base(&resolved, model)?;
        let constraints = fit_constraints(self.constraints, charm, model, context)?;
        for (endpoint, spec) in charm.endpoints.iter().filter(|(_, e)| e.role == Role::Peer) {
            let end =
                RelationEnd { app: name.clone(), endpoint: endpoint.clone(), role: spec.role };
            model.add_relation(end.clone(), end, spec.interface.clone(), spec.scope);
        }
        let url = model.store_charm(&resolved)?;
        let application = Application {
            life: Life::Alive,
            created: context.now,
            charm: url.clone(),
            origin: resolved.origin(),
            base: base.clone(),
            resources: Default::default(),
            edition: Default::default(),
            config: Default::default(),
            constraints,
            exposure: Exposure::default(),
            storage: self.storage,
            trust: self.trust,
            status: None,
            leader: None,
            term: 0,
            leader_settings: Data::new(),
        };
        model.applications.insert(name.clone(), application);
        model.attach_resources(&name, resolved.resources.clone())?;
        Configure { application: name.clone(), set: self.config, reset: Vec::new() }
            .apply(model, context)?;
        let units = match self.units {
            0 if self.placement.is_empty() => Vec::new(),
            // One is what a client asks for by default.
            1 if self.placement.is_empty() && model.is_subordinate(&name) => Vec::new(),
            count => AddUnits { application: name.clone(), count, placement: self.placement }
                .apply(model, context)?,
        };
        let channel = resolved.origin().map(|origin| origin.channel);
        Ok(Deployed { application: name, charm: url, channel, base, units })
    }

    /// The base asked for, else that of the machine named, else the model's.
    fn wanted_base(&self, model: &Model) -> Option<Base> {
        let in_name = match &self.charm {
            CharmSource::Store(query) => query.base.as_ref(),
            CharmSource::Archive(_) => None,
        };
        let of_machine = self.machine(model).map(|machine| &machine.base);
        let given = self.base.as_ref().or(in_name).or(of_machine);
        given.cloned().or_else(|| model.info.config.default_base())
    }

    /// The base that is wanted, else the one that the store chose, else the charm's first.
    fn choose_base(&self, resolved: &ResolvedCharm, model: &Model) -> Result<Base, Refusal> {
        let charm = &resolved.charm;
        let supported = |base: &Base| charm.bases.is_empty() || charm.bases.contains(base);
        match self.wanted_base(model).or_else(|| resolved.release.as_ref()?.base.clone()) {
            None => Ok(charm.bases.first().cloned().unwrap_or_default()),
            Some(base) if self.force || supported(&base) => Ok(base),
            Some(base) => {
                Err(Refusal::invalid(format!("charm \"{}\" does not support {base}", charm.name))
                    .hint(format!(
                        "it supports {}; choose with --base, or insist with --force",
                        text::list(&charm.bases)
                    )))
            }
        }
    }
}

/// Checks an application's constraints, and keeps a charm that is built for certain architectures
/// from landing on another.
pub(crate) fn fit_constraints(
    constraints: Constraints,
    charm: &Charm,
    model: &Model,
    context: Context<'_>,
) -> Result<Constraints, Refusal> {
    if charm.subordinate {
        let refusal =
            || crate::subordinates::follows_principals(&charm.name, "give it constraints");
        return constraints.is_empty().then_some(constraints).ok_or_else(refusal);
    }
    context.manifest.check_constraints(&constraints)?;
    let wanted = constraints.over(&model.info.constraints).hardware().arch;
    match (wanted, charm.architectures.first()) {
        (Some(arch), Some(_)) if !charm.architectures.contains(&arch) => {
            Err(Refusal::invalid(format!("charm \"{}\" is not built for {arch}", charm.name))
                .hint(format!("it is built for {}", text::list(&charm.architectures))))
        }
        (None, Some(&arch)) => Ok(constraints.with_arch(arch)),
        _ => Ok(constraints),
    }
}

fn check_runnable(charm: &Charm) -> Result<(), Refusal> {
    let Some(reason) = &charm.unmet_assumption else { return Ok(()) };
    Err(Refusal::unsupported(format!("cannot deploy charm \"{}\": {reason}", charm.name)))
}

impl Model {
    /// A local archive that the model has already keeps its revision.
    pub(crate) fn store_charm(&mut self, resolved: &ResolvedCharm) -> Result<CharmUrl, Refusal> {
        let (name, archive) = (resolved.name(), resolved.archive);
        let revision = resolved.release.as_ref().map(|release| release.revision);
        let url = CharmUrl {
            name: name.clone(),
            in_store: revision.is_some(),
            revision: revision.unwrap_or_else(|| self.local_revision(name, archive)),
        };
        match self.charms.get(&url) {
            Some(stored) if stored.archive == archive => {}
            Some(_) => {
                return Err(Refusal::conflict(format!("this model has a different {url} already"))
                    .hint("it came from another store: use that store, or another model"));
            }
            None => {
                let stored = StoredCharm { charm: resolved.charm.clone(), archive };
                self.charms.insert(url.clone(), stored);
            }
        }
        Ok(url)
    }

    fn local_revision(&mut self, name: &AppName, archive: Digest) -> u32 {
        let is_same = |url: &CharmUrl| url.name == *name && !url.in_store;
        let held = self.charms.iter().find(|(url, held)| is_same(url) && held.archive == archive);
        held.map(|(url, _)| url.revision).unwrap_or_else(|| {
            let next = self.local_revisions.get_or_default(name.clone());
            *next += 1;
            *next - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        Arch,
        status::tests::world::{World, read},
    };

    #[test]
    fn the_store_is_asked_for_the_architecture_of_a_machine_that_has_not_started() {
        let mut world = World::new(0);
        let arm = Constraints::default().with_arch(Arch::Arm64);
        let id = world.model.add_machine(Base::default(), &arm, None, world.now).unwrap();
        for to in [id.to_string(), format!("lxd:{id}")] {
            let charm = json!({"store": {"name": "db"}});
            let deploy: Deploy = read(json!({"charm": charm, "units": 1, "placement": [to]}));
            assert_eq!(json!(deploy.source(&world.model))["store"]["arch"], "arm64");
        }
    }
}
