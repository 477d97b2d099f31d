//! A model, described as a bundle.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DIGEST_MARK, Host, MachineKey, Sources, Target};
use crate::{
    AppName, Base, Digest, MachineId, Model, Refusal, ResourceName, UnitName,
    charmhub::Channel,
    config::Value,
    constraints::Constraints,
    resource::Resource,
    state::{self, Data, Entity, Life},
    storage::Directives,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExportBundle {
    /// Also gives the options that are at their charms' defaults.
    pub defaults: bool,
}

/// Each part serializes as a document of a bundle.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Export {
    pub bundle: Document,
    /// What Juju takes only in an overlay.
    pub overlay: Option<Overlay>,
    pub warnings: Vec<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
#[schemars(rename = "ExportedBundle")]
pub struct Document {
    default_base: Base,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    saas: BTreeMap<AppName, Saas>,
    applications: BTreeMap<AppName, Application>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    machines: BTreeMap<MachineKey, Machine>,
    #[serde(skip_serializing_if = "is_default")]
    relations: Vec<[String; 2]>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "ExportedApplication")]
struct Application {
    charm: String,
    #[serde(skip_serializing_if = "is_default")]
    channel: Option<Channel>,
    #[serde(skip_serializing_if = "is_default")]
    revision: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    base: Option<Base>,
    #[serde(skip_serializing_if = "is_default")]
    resources: BTreeMap<ResourceName, Value>,
    #[serde(skip_serializing_if = "is_default")]
    num_units: usize,
    #[serde(skip_serializing_if = "is_default")]
    to: Vec<Target>,
    #[serde(skip_serializing_if = "is_default")]
    expose: bool,
    #[serde(skip_serializing_if = "is_default")]
    options: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    annotations: Data,
    #[serde(skip_serializing_if = "is_default")]
    constraints: Constraints,
    #[serde(skip_serializing_if = "is_default")]
    storage: Directives,
    #[serde(skip_serializing_if = "is_default")]
    trust: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "ExportedMachine")]
struct Machine {
    #[serde(skip_serializing_if = "is_default")]
    base: Option<Base>,
    #[serde(skip_serializing_if = "is_default")]
    constraints: Constraints,
    #[serde(skip_serializing_if = "is_default")]
    annotations: Data,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Overlay {
    applications: BTreeMap<AppName, Exposed>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct Exposed {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    exposed_endpoints: BTreeMap<String, Sources>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    offers: BTreeMap<crate::OfferName, super::Offer>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ExportedSaas")]
struct Saas {
    url: crate::offers::OfferUrl,
}

pub(super) fn held(blob: Digest) -> String {
    format!("{DIGEST_MARK}{blob}")
}

pub(super) fn supply(resource: &Resource) -> Value {
    resource.revision.map_or_else(|| Value::String(held(resource.blob)), |it| Value::Int(it.into()))
}

impl Model {
    pub(super) fn live_applications(
        &self,
    ) -> impl Iterator<Item = (&AppName, &state::Application)> {
        self.applications.iter().filter(|(_, app)| app.life == Life::Alive)
    }

    /// Those that a bundle lists: peer relations come with their charms, and a consumer's are
    /// for its own model to make.
    pub(super) fn listed_relations(&self) -> impl Iterator<Item = &state::Relation> {
        let is_own = |id| self.remote_of(id).is_none_or(|remote| remote.consumed().is_some());
        let own = self.relations.iter().filter(move |(id, _)| is_own(**id)).map(|(_, found)| found);
        own.filter(|found| found.life == Life::Alive && !found.is_peer())
    }

    pub(super) fn annotations_of(&self, entity: Entity) -> Data {
        self.annotations.get(&entity).cloned().unwrap_or_default()
    }
}

impl ExportBundle {
    pub fn answer(&self, model: &Model) -> Result<Export, Refusal> {
        let mut bases = BTreeMap::<_, usize>::new();
        model.live_applications().for_each(|(_, app)| *bases.entry(&app.base).or_default() += 1);
        let (default_base, _) =
            bases.into_iter().max_by_key(|(_, count)| *count).ok_or_else(|| {
                Refusal::conflict("there is nothing to export: the model has no applications")
            })?;
        let mut bundle = Document { default_base: default_base.clone(), ..Document::default() };
        let (mut overlay, mut warnings, mut containers) =
            (Overlay::default(), Vec::new(), BTreeMap::new());
        for (name, app) in model.live_applications() {
            let mut exported = self.application(name, app, model)?;
            exported.base.take_if(|base| *base == *default_base);
            if !model.is_subordinate(name) {
                exported.to = placement(name, model, &mut containers);
                exported.num_units = exported.to.len();
            }
            let mut exposed = Exposed { offers: model.listed_offers(name), ..Exposed::default() };
            if app.exposure.is_exposed() && !exported.expose {
                exposed.exposed_endpoints = app.exposure.as_listed();
            }
            if !is_default(&exposed) {
                overlay.applications.insert(name.clone(), exposed);
            }
            for target in &exported.to {
                if let Host::Machine(key) = target.host {
                    bundle.machines.insert(key, machine(key, default_base, model)?);
                }
            }
            warnings.extend(exported.options.iter().filter(|(_, value)| is_like_include(value)).map(|(key, _)| {
                format!("option {key:?} of \"{name}\" will be read as an include when this is deployed")
            }));
            bundle.applications.insert(name.clone(), exported);
        }
        let ends =
            |found: &state::Relation| [found.requirer.to_string(), found.provider.to_string()];
        bundle.relations = model.listed_relations().map(ends).collect();
        bundle.saas = model.listed_saas().map(|(name, url)| (name.clone(), Saas { url })).collect();
        let overlay = Some(overlay).filter(|overlay| !overlay.applications.is_empty());
        Ok(Export { bundle, overlay, warnings })
    }

    fn application(
        &self,
        name: &AppName,
        app: &state::Application,
        model: &Model,
    ) -> Result<Application, Refusal> {
        let charm = match app.origin {
            Some(_) => app.charm.name.to_string(),
            None => format!(
                "local:{}@{}",
                app.charm.name,
                held(model.stored_charm(&app.charm)?.archive)
            ),
        };
        let mut options = model.effective_config(name)?;
        options.retain(|key, _| self.defaults || app.config.contains_key(key));
        Ok(Application {
            charm,
            channel: app.origin.as_ref().map(|origin| origin.channel.clone()),
            revision: app.origin.as_ref().map(|_| app.charm.revision),
            base: Some(app.base.clone()),
            resources: app
                .resources
                .iter()
                .map(|(name, held)| (name.clone(), supply(held)))
                .collect(),
            num_units: 0,
            to: Vec::new(),
            expose: app.exposure.is_plain(),
            options: options.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
            annotations: model.annotations_of(Entity::Application(name.clone())),
            constraints: app.constraints.clone(),
            storage: app.storage.clone(),
            trust: app.trust,
        })
    }
}

/// `containers` has the first unit that was exported in each, which any others there go beside.
fn placement(
    app: &AppName,
    model: &Model,
    containers: &mut BTreeMap<MachineId, UnitName>,
) -> Vec<Target> {
    let target = |(number, id): (u32, MachineId)| {
        if let Some(first) = containers.get(&id) {
            return Target { contained: false, host: Host::Unit(first.clone()) };
        }
        let contained = id.host().is_some();
        containers.extend(contained.then(|| (id, UnitName { app: app.clone(), number })));
        Target { contained, host: Host::Machine(MachineKey(id.number())) }
    };
    (0..).zip(model.machines_of(app)).map(target).collect()
}

fn machine(key: MachineKey, default_base: &Base, model: &Model) -> Result<Machine, Refusal> {
    let id = MachineId::new(key.0);
    let found = model.machine(id)?;
    Ok(Machine {
        base: Some(found.base.clone()).filter(|base| base != default_base),
        constraints: found.constraints.clone(),
        annotations: model.annotations_of(Entity::Machine(id)),
    })
}

fn is_like_include(value: &Value) -> bool {
    let Value::String(text) = value else { return false };
    text.starts_with("include-file://") || text.starts_with("include-base64://")
}
