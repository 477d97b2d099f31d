//! Which charms and resources a bundle needs, beyond those that the model has.

use std::collections::BTreeMap;

use super::{
    Application, Bundle, CharmRef, DeployBundle, Faults, Host, MachineKey, Placed, Supply,
};
use crate::{
    AppName, Arch, Base, Model, Refusal, ResourceName,
    charmhub::{Channel, CharmSource, StoreQuery},
    commands::{Deploy, Refresh},
    resource::{Resource, Wanted},
    state,
};

impl Bundle {
    /// What deploying it to a new model asks of the store: each charm, with the revisions of the
    /// resources that it pins.
    pub fn store_charms(&self) -> Vec<(StoreQuery, BTreeMap<ResourceName, u32>)> {
        let of = |app: &Application| {
            let (query, (base, arch)) = (app.store_query()?, self.first_machine(app));
            let query = StoreQuery {
                base: self.base_of(app).cloned().or(base),
                arch: query.arch.or(app.arch()).or(arch),
                ..query
            };
            let pinned = app.resources.iter().filter_map(|(name, supply)| match supply.value {
                Supply::Ready(Wanted::Revision(revision)) => Some((name.clone(), revision)),
                _ => None,
            });
            Some((query, pinned.collect()))
        };
        self.applications.values().filter_map(of).collect()
    }

    /// The base and the architecture of the first machine that an application is placed on, as
    /// far as they are given. A container has a base of its own.
    fn first_machine(&self, app: &Application) -> (Option<Base>, Option<Arch>) {
        let first = app
            .first_machine()
            .and_then(|(key, contained)| Some((self.machines.get(&key)?, contained)));
        let Some((machine, contained)) = first else { return (None, None) };
        let arch = machine.constraints.as_ref().and_then(|given| given.value.hardware().arch);
        (machine.base.clone().filter(|_| !contained), arch)
    }
}

impl Application {
    fn arch(&self) -> Option<Arch> {
        self.constraints.as_ref()?.value.hardware().arch
    }

    /// With whether the unit is in a container there.
    fn first_machine(&self) -> Option<(MachineKey, bool)> {
        self.to.iter().find_map(|target| match target.value.host {
            Host::Machine(key) => Some((key, target.value.contained)),
            _ => None,
        })
    }

    /// Whether the model's application has the charm that this asks for. A newer revision in its
    /// channel is no reason to say no: that is for `refresh` to take.
    pub(super) fn is_charm_of(&self, present: &state::Application, model: &Model) -> bool {
        match self.charm.as_ref().map(|charm| &charm.value) {
            Some(CharmRef::Archive(archive)) => {
                model.charms.get(&present.charm).is_some_and(|stored| stored.archive == *archive)
            }
            Some(CharmRef::InModel(url)) => *url == present.charm,
            _ => self.store_query().zip(present.origin.as_ref()).is_some_and(|(query, origin)| {
                query.name == present.charm.name
                    && query.revision.is_none_or(|revision| revision == present.charm.revision)
                    && query.channel.is_none_or(|channel| means(&channel, &origin.channel))
            }),
        }
    }

    /// The resources that it names, and that the model's application does not have.
    pub(super) fn new_resources<'a>(
        &'a self,
        present: Option<&'a state::Application>,
    ) -> impl Iterator<Item = (&'a ResourceName, &'a Placed<Supply>)> {
        self.resources.iter().filter(move |(name, supply)| {
            let held = present.and_then(|app| app.resources.get(*name));
            !held.is_some_and(|held| supply.value.is(held))
        })
    }
}

/// A channel without a track is in whichever the store chose.
pub(super) fn means(given: &Channel, followed: &Channel) -> bool {
    given.or_track(followed.track().unwrap_or("latest")) == followed.or_track("latest")
}

impl Supply {
    fn is(&self, held: &Resource) -> bool {
        match self {
            Self::Ready(Wanted::Upload(blob)) => *blob == held.blob,
            Self::Ready(Wanted::Revision(revision)) => Some(*revision) == held.revision,
            Self::File(_) => false,
        }
    }
}

impl DeployBundle {
    /// The charm of each application that is new, or is to have another.
    pub fn charm_sources(
        &self,
        model: &Model,
        faults: &mut Faults,
    ) -> BTreeMap<AppName, Placed<CharmSource>> {
        let mut sources = BTreeMap::new();
        for (name, app) in &self.bundle.applications {
            let present = model.applications.get(name);
            let Some(Placed { place, .. }) = &app.charm else { continue };
            if present.is_some_and(|present| app.is_charm_of(present, model)) {
                continue;
            }
            let source = self.named_charm(app, model).and_then(|charm| match present {
                Some(_) => self.refresh(name, charm).source(model),
                None => Ok(self.deploy(name, app, charm, model).source(model)),
            });
            let source = faults.check(place, source);
            sources.extend(source.map(|source| (name.clone(), place.clone().holding(source))));
        }
        sources
    }

    /// What to fetch for an application. Beside a new charm that is all that the bundle names, so
    /// that the store's own do not replace them.
    pub fn wanted_resources(
        &self,
        name: &AppName,
        has_new_charm: bool,
        model: &Model,
    ) -> Vec<(ResourceName, Placed<Wanted>)> {
        let present = model.applications.get(name).filter(|_| !has_new_charm);
        let app = self.bundle.applications.get(name);
        let supplies = app.into_iter().flat_map(|app| app.new_resources(present));
        let ready = supplies.filter_map(|(name, supply)| match supply.value {
            Supply::Ready(wanted) => Some((name.clone(), supply.place.clone().holding(wanted))),
            Supply::File(_) => None,
        });
        ready.collect()
    }

    fn named_charm(&self, app: &Application, model: &Model) -> Result<CharmSource, Refusal> {
        match (app.charm.as_ref().map(|charm| &charm.value), app.store_query()) {
            (_, Some(mut query)) => {
                query.arch = query.arch.or(app.arch()).or(self.first_machine(app, model).1);
                Ok(CharmSource::Store(query))
            }
            (Some(CharmRef::Archive(archive)), _) => Ok(CharmSource::Archive(*archive)),
            (Some(CharmRef::InModel(url)), _) => {
                let stored = model.stored_charm(url);
                let hint = "give the path of the charm in its place, such as ./db.charm";
                Ok(CharmSource::Archive(stored.map_err(|refusal| refusal.hint(hint))?.archive))
            }
            _ => Err(Refusal::invalid("the charm has not been uploaded")),
        }
    }

    /// Like [`Bundle::first_machine`], but one that is mapped is as the model has it.
    fn first_machine(&self, app: &Application, model: &Model) -> (Option<Base>, Option<Arch>) {
        let mapped = app.first_machine().and_then(|(key, contained)| {
            let found = model.machines.get(&self.machines.given(key, model)?)?;
            let hardware = found.facts().map_or(found.constraints.hardware(), |it| it.hardware);
            Some(((!contained).then(|| found.base.clone()), hardware.arch))
        });
        mapped.unwrap_or_else(|| self.bundle.first_machine(app))
    }

    /// The command that makes the application, as yet with no units and no settings.
    pub(super) fn deploy(
        &self,
        name: &AppName,
        app: &Application,
        charm: CharmSource,
        model: &Model,
    ) -> Deploy {
        Deploy {
            charm,
            application: Some(name.clone()),
            base: self.bundle.base_of(app).cloned().or_else(|| self.first_machine(app, model).0),
            config: Default::default(),
            constraints: Default::default(),
            resources: Default::default(),
            storage: Default::default(),
            bindings: Default::default(),
            trust: false,
            units: 0,
            placement: Vec::new(),
            force: self.force,
        }
    }

    pub(super) fn refresh(&self, name: &AppName, charm: CharmSource) -> Refresh {
        Refresh {
            force: self.force,
            force_base: self.force,
            ..Refresh::new(name.clone(), Some(charm))
        }
    }
}
