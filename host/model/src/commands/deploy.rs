//! Making an application from a charm.

use serde::{Deserialize, Serialize};

use super::{AddUnits, Command, Configure, Context};
use crate::{
    AppName, Base, Digest, Model, Refusal, UnitName,
    charm::{Charm, CharmUrl, Role},
    config::Settings,
    constraints::Constraints,
    placement::Placement,
    state::{Application, Data, Exposure, Life, RelationEnd, StoredCharm},
    text,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deploy {
    /// The charm, uploaded as a blob.
    pub archive: Digest,
    /// By default, the charm's name.
    pub application: Option<AppName>,
    pub base: Option<Base>,
    #[serde(default)]
    pub config: Settings,
    #[serde(default)]
    pub constraints: Constraints,
    /// May be 0.
    pub units: u32,
    #[serde(default)]
    pub placement: Vec<Placement>,
    /// Allows a base that the charm does not list.
    #[serde(default)]
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deployed {
    pub application: AppName,
    pub charm: CharmUrl,
    pub base: Base,
    pub units: Vec<UnitName>,
}

impl Deploy {
    /// `charm` is what the archive holds.
    pub fn apply(
        self,
        charm: Charm,
        model: &mut Model,
        context: Context<'_>,
    ) -> Result<Deployed, Refusal> {
        model.require_alive()?;
        check_runnable(&charm)?;
        let name = self.application.clone().unwrap_or_else(|| charm.name.clone());
        if model.applications.contains(&name) {
            model.live_application(&name)?;
            return Err(Refusal::conflict(format!("application \"{name}\" already exists")).hint(
                format!("give another name after the charm, or run `coven add-unit {name}`"),
            ));
        }
        let base = self.choose_base(&charm, model)?;
        let constraints = fit_constraints(self.constraints, &charm, model, context)?;
        for (endpoint, spec) in charm.endpoints.iter().filter(|(_, e)| e.role == Role::Peer) {
            let end =
                RelationEnd { app: name.clone(), endpoint: endpoint.clone(), role: spec.role };
            model.add_relation(end.clone(), end, spec.interface.clone(), spec.scope);
        }
        let url = model.store_charm(charm, self.archive);
        let application = Application {
            life: Life::Alive,
            created: context.now,
            charm: url.clone(),
            base: base.clone(),
            resources: Default::default(),
            edition: Default::default(),
            config: Default::default(),
            constraints,
            exposure: Exposure::default(),
            status: None,
            leader: None,
            term: 0,
            leader_settings: Data::new(),
        };
        model.applications.insert(name.clone(), application);
        Configure { application: name.clone(), set: self.config, reset: Vec::new() }
            .apply(model, context)?;
        let units = match self.units {
            0 if self.placement.is_empty() => Vec::new(),
            count => AddUnits { application: name.clone(), count, placement: self.placement }
                .apply(model, context)?,
        };
        Ok(Deployed { application: name, charm: url, base, units })
    }

    /// The base asked for, else that of the machine named, else the model's, else the charm's first.
    fn choose_base(&self, charm: &Charm, model: &Model) -> Result<Base, Refusal> {
        let supported = |base: &Base| charm.bases.is_empty() || charm.bases.contains(base);
        let of_machine = self.placement.iter().find_map(|placement| match placement {
            Placement::Machine(id) => Some(model.machines.get(id)?.base.clone()),
            _ => None,
        });
        let chosen = self.base.clone().or(of_machine).or_else(|| model.info.config.default_base());
        match chosen {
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
pub(super) fn fit_constraints(
    constraints: Constraints,
    charm: &Charm,
    model: &Model,
    context: Context<'_>,
) -> Result<Constraints, Refusal> {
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
    let needed_storage = charm.storage.iter().find(|(_, least)| **least > 0);
    let reason = match (&charm.unmet_assumption, needed_storage) {
        (Some(reason), _) => reason.clone(),
        _ if charm.subordinate => "coven does not have subordinate charms yet".into(),
        (_, Some((name, _))) => format!("it needs storage {name:?}, which coven does not have yet"),
        _ => return Ok(()),
    };
    Err(Refusal::unsupported(format!("cannot deploy charm \"{}\": {reason}", charm.name)))
}

impl Model {
    /// An archive that the model has already keeps its revision.
    fn store_charm(&mut self, charm: Charm, archive: Digest) -> CharmUrl {
        let revisions = || self.charms.iter().filter(|(url, _)| url.name == charm.name);
        if let Some((url, _)) = revisions().find(|(_, stored)| stored.archive == archive) {
            return url.clone();
        }
        let revision = revisions().next_back().map_or(0, |(url, _)| url.revision + 1);
        let url = CharmUrl { name: charm.name.clone(), revision };
        self.charms.insert(url.clone(), StoredCharm { charm, archive });
        url
    }
}
