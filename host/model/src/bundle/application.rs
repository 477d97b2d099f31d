//! Gives the model one of a bundle's applications, without its units.

use super::{Application, Change, Place, Supply, deploy::Run};
use crate::{
    AppName, Refusal,
    charm::Charm,
    charmhub::ResolvedCharm,
    commands::{Command, Configure, Deploy, Refresh, fit_constraints, no_endpoint},
    config::{OptionType, Settings, Value},
    constraints::Constraints,
    resource::Wanted,
    state::Entity,
    storage::{self, Directives},
    subordinates::follows_principals,
    text, trust,
};

/// Those of an application's settings that its charm takes.
#[derive(Default)]
struct Checked {
    /// Only those whose values are new.
    options: Settings,
    constraints: Option<Constraints>,
    storage: Directives,
    trust: Option<Place>,
}

impl Run<'_> {
    /// Says whether the model has it now.
    pub(super) fn application(&mut self, name: &AppName, app: &Application) -> bool {
        let fetched = self.fetched.charms.get(name);
        let charm = match (fetched, self.model.applications.get(name)) {
            (Some(resolved), _) => resolved.charm.clone(),
            (None, Some(present)) if app.is_charm_of(present, &self.model) => {
                let found = self.model.live_application(name).and(self.model.charm_of(name));
                let Some(charm) = self.faults.check(&app.place, found) else { return false };
                charm.clone()
            }
            (None, _) => return false,
        };
        let checked = self.check(name, app, &charm);
        let attached = app.new_resources(self.model.applications.get(name));
        let attached: Vec<_> = attached.map(|(resource, _)| resource.clone()).collect();
        let installed = match fetched {
            Some(resolved) if self.model.applications.contains(name) => {
                self.refresh(name, resolved, &checked)
            }
            Some(resolved) => self.deploy(name, app, resolved, &checked),
            None => Ok(()),
        };
        let place = app.charm.as_ref().map_or(&app.place, |charm| &charm.place);
        if self.faults.check(place, installed).is_none() {
            return false;
        }
        let attach = |resource| Change::Attach { application: name.clone(), resource };
        self.changes.extend(attached.into_iter().map(attach));
        let set = self.set(name, app, checked);
        self.faults.check(&app.place, set).is_some()
    }

    /// Holds each setting to the charm by itself, so that each fault has its own line.
    fn check(&mut self, name: &AppName, app: &Application, charm: &Charm) -> Checked {
        let (faults, present) = (&mut self.faults, self.model.applications.get(name));
        let mut checked = Checked { trust: app.trust.clone(), ..Checked::default() };
        for (key, given) in &app.options {
            let Some(spec) = charm.options.get(key) else {
                let asks = match key.as_str() {
                    trust::OPTION => OptionType::Boolean.parse(key, &given.value),
                    _ => Err(no_option(charm, key)),
                };
                if faults.check(&given.place, asks) == Some(Value::Boolean(true)) {
                    checked.trust = Some(given.place.clone());
                }
                continue;
            };
            let value = faults.check(&given.place, spec.kind.parse(key, &given.value));
            if value.is_some() && value.as_ref() != present.and_then(|app| app.config.get(key)) {
                checked.options.insert(key.clone(), given.value.clone());
            }
        }
        for (key, place) in &app.unset {
            if !charm.options.contains_key(key) && key != trust::OPTION {
                let refusal = no_option(charm, key).hint("put quotes around a value with a comma");
                faults.add(place, refusal.suggest(&text::shorten(key, 80), charm.options.keys()));
            }
        }
        if let Some(given) = app.constraints.as_ref().filter(|given| !given.value.is_empty()) {
            let fitted = fit_constraints(given.value.clone(), charm, &self.model, self.context);
            checked.constraints = faults.check(&given.place, fitted);
        }
        for (kind, given) in &app.storage {
            let allowed = storage::check_directive(charm, kind, &given.value);
            checked
                .storage
                .extend(faults.check(&given.place, allowed).map(|()| (kind.clone(), given.value)));
        }
        let known = charm.bindings();
        let exposed =
            app.exposed_endpoints.iter().map(|(endpoint, given)| (endpoint, &given.place));
        for (endpoint, place) in exposed.chain(&app.bindings) {
            if !known.contains(endpoint) {
                faults.add(place, no_endpoint(name, endpoint, &known));
            }
        }
        for (resource, given) in &app.resources {
            let is_revision = matches!(given.value, Supply::Ready(Wanted::Revision(_)));
            if faults.check(&given.place, charm.file_resource(resource)).is_some()
                && is_revision
                && app.store_query().is_none()
            {
                let refusal = Refusal::invalid("a local charm's resources have no revisions");
                faults
                    .add(&given.place, refusal.hint("give the path of a file, such as ./data.tgz"));
            }
        }
        if charm.subordinate && app.unit_count() > 0 {
            let refusal = follows_principals(name, "give it units");
            faults.add(app.units_place(), refusal.hint("remove its \"num_units\" and \"to\""));
        }
        if let (Some(given), Some(present)) = (&app.base, present)
            && given.value != present.base
        {
            let refusal = Refusal::conflict(format!("\"{name}\" is deployed on {}", present.base));
            faults.add(
                &given.place,
                refusal.hint("`coven refresh --base` changes that for new units"),
            );
        }
        checked
    }

    fn deploy(
        &mut self,
        name: &AppName,
        app: &Application,
        resolved: &ResolvedCharm,
        checked: &Checked,
    ) -> Result<(), Refusal> {
        let mut deploy = Deploy {
            constraints: checked.constraints.clone().unwrap_or_default(),
            storage: checked.storage.clone(),
            ..self.request.deploy(name, app, resolved.pinned(), &self.model)
        };
        let Charm { name: charm, bases, .. } = &resolved.charm;
        if let Some(base) = deploy.base.as_ref().filter(|base| !bases.contains(base))
            && !bases.is_empty()
            && !deploy.force
        {
            let refusal = Refusal::invalid(format!("charm \"{charm}\" does not support {base}"));
            let hint =
                format!("set its \"base\" to one of {}, or insist with --force", text::list(bases));
            self.faults
                .add(app.base.as_ref().map_or(&app.place, |base| &base.place), refusal.hint(hint));
            // The rest of it can still be checked.
            deploy.force = true;
        }
        let done = deploy.apply(resolved.clone(), &mut self.model, self.context)?;
        let (application, charm, base) = (done.application, done.charm, done.base);
        self.changes.push(Change::Deploy { application, charm, base });
        Ok(())
    }

    fn refresh(
        &mut self,
        name: &AppName,
        resolved: &ResolvedCharm,
        checked: &Checked,
    ) -> Result<(), Refusal> {
        let present = self.model.live_application(name)?;
        if present.charm.name != *resolved.name() {
            return Err(Refusal::conflict(format!(
                "\"{name}\" is deployed from {}",
                present.charm
            ))
            .hint("give this one another name, or run `coven refresh --switch` first"));
        }
        let same = self.model.stored_charm(&present.charm)?.archive == resolved.archive;
        if same && present.origin == resolved.origin() {
            return Ok(());
        }
        let config = checked.options.clone();
        let refresh = Refresh { config, ..self.request.refresh(name, resolved.pinned()) };
        let done = refresh.apply(resolved.clone(), &mut self.model, self.context)?;
        self.changes.push(Change::Refresh { application: name.clone(), charm: done.charm });
        Ok(())
    }

    fn set(&mut self, name: &AppName, app: &Application, checked: Checked) -> Result<(), Refusal> {
        let Checked { options, constraints, storage, trust } = checked;
        if let Some(resources) = self.fetched.resources.get(name) {
            self.model.attach_resources(name, resources.clone())?;
        }
        if !options.is_empty() {
            let keys = options.keys().cloned().collect();
            Configure { application: name.clone(), set: options, reset: Vec::new() }
                .apply(&mut self.model, self.context)?;
            self.changes.push(Change::Configure { application: name.clone(), options: keys });
        }
        let present = self.model.application_mut(name)?;
        if let Some(constraints) = constraints.filter(|given| *given != present.constraints) {
            present.constraints = constraints.clone();
            self.changes.push(Change::Constrain { application: name.clone(), constraints });
        }
        for (storage, directive) in storage {
            if present.storage.insert(storage.clone(), directive) != Some(directive) {
                self.changes.push(Change::Provide { application: name.clone(), storage });
            }
        }
        let exposure = app.exposure_over(present.exposure.clone());
        if exposure != present.exposure {
            present.exposure = exposure;
            self.changes.push(Change::Expose(name.clone()));
        }
        match trust.filter(|_| !present.trust) {
            Some(_) if self.request.trust => {
                present.trust = true;
                self.changes.push(Change::Trust(name.clone()));
            }
            Some(place) if !self.request.force => {
                let refusal =
                    Refusal::forbidden(format!("\"{name}\" asks for the cloud's credential"));
                self.faults.add(
                    &place,
                    refusal.hint("allow that with --trust, or go without it with --force"),
                );
            }
            _ => {}
        }
        self.annotate(Entity::Application(name.clone()), &app.annotations);
        Ok(())
    }
}

fn no_option(charm: &Charm, key: &str) -> Refusal {
    let shown = text::shorten(key, 80);
    Refusal::invalid(format!("charm \"{}\" has no option {shown:?}", charm.name))
        .hint("the charm's config.yaml lists its options")
        .suggest(&shown, charm.options.keys())
}
