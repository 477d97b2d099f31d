//! Brings a model up to a bundle, or says all that stands in the way.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Bundle, Change, Faults, MachineMap, Placed, matching::Machines};
use crate::{
    AppName, Model, Refusal,
    charm::Charm,
    charmhub::ResolvedCharm,
    commands::{Command, Context, EndpointRef, Integrate, no_endpoint},
    resource::Resources,
    state::{Bag, Data, Entity},
};

/// Adds what the model lacks, and sets what the bundle gives. It removes nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeployBundle {
    pub bundle: Bundle,
    pub machines: MachineMap,
    /// For the bundle's `saas`.
    pub tickets: BTreeMap<AppName, crate::offers::Ticket>,
    /// Consents to trusting the applications that ask for it.
    pub trust: bool,
    /// Allows a base that a charm does not list, and goes on without trust that was not given.
    pub force: bool,
}

/// What the controller has found for a bundle.
#[derive(Clone, Debug, Default)]
pub struct Fetched {
    /// For those of [`DeployBundle::charm_sources`] that it could find.
    pub charms: BTreeMap<AppName, ResolvedCharm>,
    /// For [`DeployBundle::wanted_resources`]. A dry run needs none.
    pub resources: BTreeMap<AppName, Resources>,
    /// Why it could not find the rest.
    pub faults: Faults,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "BundleOutcome")]
pub enum Outcome {
    Changes(Vec<Change>),
    /// Nothing has changed.
    Faults(Faults),
}

/// One pass over a bundle, on a copy of the model.
pub(super) struct Run<'a> {
    pub request: &'a DeployBundle,
    pub fetched: &'a Fetched,
    pub context: Context<'a>,
    pub model: Model,
    pub machines: Machines,
    pub changes: Vec<Change>,
    pub faults: Faults,
}

impl DeployBundle {
    /// Changes the model only if there is no fault.
    pub fn apply(
        &self,
        fetched: &Fetched,
        model: &mut Model,
        context: Context<'_>,
    ) -> Result<Outcome, Refusal> {
        model.require_alive()?;
        self.bundle.check_size()?;
        let (bundle, mut faults) = (&self.bundle, fetched.faults.clone());
        let mut layout = bundle.layout(&mut faults);
        self.machines.check(bundle, model, &mut faults);
        let machines = self.machines.resolve(bundle, &layout, model);
        let changes = Vec::new();
        let mut run = Run {
            request: self,
            fetched,
            context,
            model: model.clone(),
            machines,
            changes,
            faults,
        };

        let mut complete = run.consume_offers();
        for (name, app) in &bundle.applications {
            let ready = run.application(name, app);
            complete &= ready;
            if !ready || run.model.is_subordinate(name) {
                layout.remove(name);
            }
        }
        run.place_units(&layout);
        run.make_offers();
        bundle.relations.iter().for_each(|ends| run.relate(ends));

        if !run.faults.is_empty() {
            return Ok(Outcome::Faults(run.faults));
        }
        if !complete || bundle.incomplete || bundle.applications.values().any(|app| app.incomplete)
        {
            // Whoever read the bundle knows why, and has only asked for the other faults.
            return Ok(Outcome::Faults(Faults::default()));
        }
        *model = run.model;
        Ok(Outcome::Changes(run.changes))
    }
}

impl Run<'_> {
    /// The charm that an application is to have, even if it could not be given it.
    fn charm(&self, app: &AppName) -> Option<&Charm> {
        let fetched = self.fetched.charms.get(app).map(|resolved| &resolved.charm);
        fetched.or_else(|| self.model.charm_of(app).ok())
    }

    fn relate(&mut self, Placed { value: ends, place }: &Placed<[EndpointRef; 2]>) {
        let mut possible = true;
        for end in ends {
            let checked = self.check_end(end);
            possible &= self.faults.check(place, checked) == Some(true);
        }
        if !possible || self.model.listed_relations().any(|found| found.is_between(ends)) {
            return;
        }
        let added =
            Integrate { ends: ends.clone(), via: Vec::new() }.apply(&mut self.model, self.context);
        let added = self.faults.check(place, added);
        self.changes.extend(added.map(|relation| Change::Relate(relation.to_string())));
    }

    /// False if its application is missing for a fault that is reported elsewhere.
    fn check_end(&self, EndpointRef { app, endpoint }: &EndpointRef) -> Result<bool, Refusal> {
        let bundle = &self.request.bundle;
        if !bundle.applications.contains_key(app) {
            return match bundle.saas.contains_key(app) {
                true => Ok(self.model.remotes.contains(app)),
                false if bundle.incomplete => Ok(false),
                false => Err(bundle.no_application(app)),
            };
        }
        match (self.charm(app).map(Charm::all_endpoints), endpoint) {
            (Some(known), Some(name)) if !known.contains_key(name) => {
                Err(no_endpoint(app, name, known.keys()))
            }
            _ => Ok(self.model.applications.contains(app)),
        }
    }

    pub(super) fn annotate(&mut self, entity: Entity, annotations: &Data) {
        let mut all = self.model.annotations.get(&entity).cloned().unwrap_or_default();
        if Bag::apply(&mut all, annotations) {
            self.model.annotations.insert(entity.clone(), all);
            self.changes.push(Change::Annotate(entity));
        }
    }
}
