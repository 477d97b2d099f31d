//! How a model differs from a bundle. Values are compared by what they mean, not by their spelling.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Application, Bundle, CharmRef, Faults, MachineMap, Offer, Sources, Supply,
    charms::means,
    export::{held, supply},
    layout::{Layout, Site},
    matching::outermost,
};
use crate::{
    AppName, MachineId, Model, Refusal,
    config::Value,
    constraints::Constraints,
    resource::Wanted,
    state::{self, Entity},
    trust,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiffBundle {
    pub bundle: Bundle,
    pub machines: MachineMap,
    /// Whether to compare them too.
    pub annotations: bool,
}

/// In the form that Juju prints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Diff {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    applications: BTreeMap<AppName, Differences>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    machines: BTreeMap<MachineId, Differences>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    relations: BTreeMap<Additions, BTreeSet<[String; 2]>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    saas: BTreeMap<AppName, Differences>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
enum Additions {
    #[serde(rename = "bundle-additions")]
    Bundle,
    #[serde(rename = "model-additions")]
    Model,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "DiffSide")]
enum Side {
    Bundle,
    Model,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Pair<T> {
    bundle: Option<T>,
    model: Option<T>,
}

type Pairs<T> = BTreeMap<String, Pair<T>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Differences {
    #[serde(skip_serializing_if = "Option::is_none")]
    missing: Option<Side>,
    /// Of the keys that have one value, such as `num_units`.
    #[serde(flatten)]
    values: Pairs<Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    exposed_endpoints: Pairs<Sources>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    offers: Pairs<Offer>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    options: Pairs<Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    resources: Pairs<Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    storage: Pairs<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: Pairs<String>,
}

impl Differences {
    fn missing(side: Side) -> Self {
        Self { missing: Some(side), ..Self::default() }
    }

    fn compare(&mut self, key: &str, bundle: Value, model: Value) {
        if bundle != model {
            self.values.insert(key.into(), Pair { bundle: Some(bundle), model: Some(model) });
        }
    }
}

fn text(value: impl ToString) -> Value {
    Value::String(value.to_string())
}

fn pairs<T: PartialEq>(
    mut bundle: BTreeMap<String, T>,
    mut model: BTreeMap<String, T>,
) -> Pairs<T> {
    let keys: BTreeSet<_> = bundle.keys().chain(model.keys()).cloned().collect();
    let pair = |key: String| {
        let pair = Pair { bundle: bundle.remove(&key), model: model.remove(&key) };
        (pair.bundle != pair.model).then_some((key, pair))
    };
    keys.into_iter().filter_map(pair).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Comparison {
    Diff(Diff),
    /// The bundle is at fault in itself.
    Faults(Faults),
}

impl DiffBundle {
    pub fn answer(&self, model: &Model) -> Result<Comparison, Refusal> {
        self.bundle.check_size()?;
        let (bundle, mut faults) = (&self.bundle, Faults::default());
        let layout = bundle.layout(&mut faults);
        self.machines.check(bundle, model, &mut faults);
        if !faults.is_empty() {
            return Ok(Comparison::Faults(faults));
        }
        let machines = self.machines(&layout, model)?;
        let mut diff = Diff { machines, saas: self.saas(model), ..Diff::default() };
        let mut present: BTreeMap<_, _> = model.live_applications().collect();
        for (name, app) in &bundle.applications {
            let differences = match present.remove(name) {
                Some(found) => self.application(name, app, found, model)?,
                None => Differences::missing(Side::Model),
            };
            diff.applications.insert(name.clone(), differences);
        }
        let extra =
            present.into_keys().map(|name| (name.clone(), Differences::missing(Side::Bundle)));
        diff.applications.extend(extra);
        diff.applications.retain(|_, differences| *differences != Differences::default());
        diff.machines.retain(|_, differences| *differences != Differences::default());

        let mut add = |side, mut ends: [String; 2]| {
            ends.sort();
            diff.relations.entry(side).or_default().insert(ends);
        };
        for ends in bundle.relations.iter().map(|ends| &ends.value) {
            if !model.listed_relations().any(|found| found.is_between(ends)) {
                add(Additions::Bundle, ends.each_ref().map(ToString::to_string));
            }
        }
        for found in model.listed_relations() {
            if !bundle.relations.iter().any(|ends| found.is_between(&ends.value)) {
                add(Additions::Model, [found.provider.to_string(), found.requirer.to_string()]);
            }
        }
        Ok(Comparison::Diff(diff))
    }

    /// The client has written the bundle's URLs as the model does.
    fn saas(&self, model: &Model) -> BTreeMap<AppName, Differences> {
        let mut diff = BTreeMap::new();
        for name in self.bundle.saas.keys() {
            diff.insert(name.clone(), Differences::missing(Side::Model));
        }
        for (name, present) in model.listed_saas() {
            let mut differences = Differences::default();
            match self.bundle.saas.get(name) {
                Some(url) => differences.compare("url", text(&url.value), text(present)),
                None => differences.missing = Some(Side::Bundle),
            }
            diff.insert(name.clone(), differences);
        }
        diff.retain(|_, differences| *differences != Differences::default());
        diff
    }

    fn machines(
        &self,
        layout: &Layout,
        model: &Model,
    ) -> Result<BTreeMap<MachineId, Differences>, Refusal> {
        let matched = self.machines.resolve(&self.bundle, layout, model);
        let mut unexplained: BTreeSet<_> = model.machines.keys().copied().collect();
        unexplained.retain(|id| id.host().is_none() && model.has_live_machine(*id));
        for (app, slots) in layout {
            if slots.iter().any(|slot| matches!(slot.site, Site::New)) {
                model.machines_of(app).for_each(|id| _ = unexplained.remove(&outermost(id)));
            }
        }
        let mut diff = BTreeMap::new();
        for (key, id) in &matched {
            unexplained.remove(id);
            let (described, found) = (&self.bundle.machines[key], model.machine(*id)?);
            let differences: &mut Differences = diff.entry(*id).or_default();
            if let Some(base) = &described.base {
                differences.compare("base", text(base), text(&found.base));
            }
            if self.annotations {
                let present = model.annotations_of(Entity::Machine(*id));
                differences.annotations = pairs(described.annotations.clone(), present);
            }
        }
        diff.extend(unexplained.into_iter().map(|id| (id, Differences::missing(Side::Bundle))));
        for key in self.bundle.machines.keys().filter(|key| !matched.contains_key(key)) {
            let differences = diff.entry(MachineId::new(key.0)).or_default();
            differences.missing = Some(Side::Model);
        }
        Ok(diff)
    }

    fn application(
        &self,
        name: &AppName,
        app: &Application,
        present: &state::Application,
        model: &Model,
    ) -> Result<Differences, Refusal> {
        let (mut diff, stored) = (Differences::default(), model.stored_charm(&present.charm)?);
        match (app.charm.as_ref().map(|charm| &charm.value), app.store_query(), &present.origin) {
            (_, Some(query), Some(origin)) => {
                diff.compare("charm", text(&query.name), text(&present.charm.name));
                if let Some(channel) = query.channel.filter(|given| !means(given, &origin.channel))
                {
                    diff.compare("channel", text(channel), text(&origin.channel));
                }
                let held = present.charm.revision;
                diff.compare(
                    "revision",
                    Value::Int(query.revision.unwrap_or(held).into()),
                    Value::Int(held.into()),
                );
            }
            (_, Some(query), None) => diff.compare("charm", text(query.name), text(&present.charm)),
            (Some(CharmRef::Archive(archive)), ..) => {
                diff.compare("charm", text(held(*archive)), text(held(stored.archive)));
            }
            (Some(CharmRef::InModel(url)), ..) => {
                diff.compare("charm", text(url), text(&present.charm))
            }
            _ => {
                return Err(Refusal::invalid(format!("the charm of \"{name}\" has not been read")));
            }
        }
        diff.compare(
            "base",
            text(self.bundle.base_of(app).unwrap_or(&present.base)),
            text(&present.base),
        );
        if !stored.charm.subordinate {
            let count = model.machines_of(name).count().try_into().unwrap_or(i64::MAX);
            diff.compare("num_units", Value::Int(app.unit_count().into()), Value::Int(count));
        }
        let given = app.constraints.clone().map(|given| given.value).unwrap_or_default();
        if !are_alike(&given, &present.constraints, !stored.charm.architectures.is_empty()) {
            diff.compare("constraints", text(given), text(&present.constraints));
        }
        let exposure = app.exposure_over(state::Exposure::default());
        let [wanted, exposed] = [&exposure, &present.exposure].map(state::Exposure::is_exposed);
        diff.compare("expose", Value::Boolean(wanted), Value::Boolean(exposed));
        if wanted && exposed {
            diff.exposed_endpoints = pairs(exposure.as_listed(), present.exposure.as_listed());
        }

        let (specs, mut trusted) = (&stored.charm.options, app.trust.is_some());
        let mut options = BTreeMap::new();
        for (key, given) in &app.options {
            if key == trust::OPTION && !specs.contains_key(key) {
                trusted |= crate::config::boolean(given.value.trim()) == Some(true);
                continue;
            }
            let typed = specs.get(key).and_then(|spec| spec.kind.parse(key, &given.value).ok());
            options.insert(key.clone(), typed.unwrap_or_else(|| text(&given.value)));
        }
        diff.compare("trust", Value::Boolean(trusted), Value::Boolean(present.trust));
        diff.options = pairs(options, present.config.clone());
        diff.options.retain(|key, Pair { bundle, model }| {
            let default = specs.get(key).and_then(|spec| spec.default.as_ref());
            bundle.as_ref().or(default) != model.as_ref().or(default)
        });

        for (resource, given) in app.new_resources(Some(present)) {
            let bundle = Some(match &given.value {
                Supply::Ready(Wanted::Revision(revision)) => Value::Int((*revision).into()),
                Supply::Ready(Wanted::Upload(blob)) => text(held(*blob)),
                Supply::File(path) => text(path.display()),
            });
            let model = present.resources.get(resource).map(supply);
            diff.resources.insert(resource.to_string(), Pair { bundle, model });
        }
        let given =
            app.storage.iter().map(|(kind, given)| (kind.to_string(), given.value.to_string()));
        let set = present.storage.iter().map(|(kind, set)| (kind.to_string(), set.to_string()));
        diff.storage = pairs(given.collect(), set.collect());
        let listed = app.offers.iter().map(|(key, offer)| {
            let endpoints: BTreeSet<_> = offer.value.endpoints.iter().cloned().collect();
            let acl = offer.value.acl.clone();
            (key.to_string(), Offer { endpoints: endpoints.into_iter().collect(), acl })
        });
        let made = model.listed_offers(name).into_iter().map(|(key, it)| (key.to_string(), it));
        diff.offers = pairs(listed.collect(), made.collect());
        if self.annotations {
            let present = model.annotations_of(Entity::Application(name.clone()));
            diff.annotations = pairs(app.annotations.clone(), present);
        }
        Ok(diff)
    }
}

/// A charm that is built for certain architectures adds one to constraints that name none.
fn are_alike(given: &Constraints, present: &Constraints, adds_arch: bool) -> bool {
    match (given.hardware().arch, present.hardware().arch) {
        (None, Some(arch)) if adds_arch => given.clone().with_arch(arch) == *present,
        _ => given == present,
    }
}
