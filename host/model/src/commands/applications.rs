//! Changing and removing applications.

use std::collections::BTreeSet;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Context};
use crate::{
    AppName, EndpointName, Model, Refusal,
    config::{OptionType, Settings, Value},
    firewall,
    spaces::Space,
    state::Exposure,
    storage::Fate,
    trust,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Configure {
    pub application: AppName,
    #[serde(default)]
    pub set: Settings,
    /// Options to put back to their defaults.
    #[serde(default)]
    pub reset: Vec<String>,
}

impl Configure {
    /// Takes `trust` out of the options and acts on it, unless the charm has one of that name.
    fn apply_trust(&mut self, model: &mut Model) -> Result<(), Refusal> {
        let key = trust::OPTION;
        if model.charm_of(&self.application)?.options.contains_key(key) {
            return Ok(());
        }
        let reset = self.reset.extract_if(.., |name| name == key).count() > 0;
        let trusted = match (self.set.remove(key), reset) {
            (None, false) => return Ok(()),
            (None, true) => false,
            (Some(text), false) => OptionType::Boolean.parse(key, &text)? == Value::Boolean(true),
            (Some(_), true) => {
                return Err(Refusal::invalid(format!("cannot both set and reset option {key:?}")));
            }
        };
        model.application_mut(&self.application)?.trust = trusted;
        Ok(())
    }
}

impl Command for Configure {
    type Reply = ();

    fn apply(mut self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        self.apply_trust(model)?;
        let name = &self.application;
        let options = &model.charm_of(name)?.options;
        let spec = |key: &String| {
            options.get(key).ok_or_else(|| {
                Refusal::invalid(format!("application \"{name}\" has no option {key:?}"))
                    .hint("the charm's config.yaml lists its options, and so does `coven config`")
                    .suggest(key, options.keys())
            })
        };
        let mut config = model.application(name)?.config.clone();
        for key in &self.reset {
            spec(key)?;
            if self.set.contains_key(key) {
                return Err(Refusal::invalid(format!("cannot both set and reset option {key:?}")));
            }
            config.remove(key);
        }
        for (key, text) in &self.set {
            config.insert(key.clone(), spec(key)?.kind.parse(key, text)?);
        }
        model.application_mut(name)?.config = config;
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expose {
    pub application: AppName,
    /// With none, all of them.
    #[serde(default)]
    pub endpoints: Vec<EndpointName>,
    /// With none, and no space, anywhere.
    #[serde(default)]
    pub sources: Vec<IpNet>,
    #[serde(default)]
    pub spaces: Vec<Space>,
}

impl Command for Expose {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        model.live_application(&self.application)?;
        let known = model.charm_of(&self.application)?.bindings();
        let sources: BTreeSet<IpNet> = match self.sources.is_empty() && self.spaces.is_empty() {
            true => firewall::ANYWHERE.into(),
            false => self.sources.iter().map(IpNet::trunc).collect(),
        };
        let exposure = &mut model.application_mut(&self.application)?.exposure;
        let named = self.endpoints.iter().cloned().map(Some);
        for endpoint in named.chain(self.endpoints.is_empty().then_some(None)) {
            match self.spaces.is_empty() {
                true => exposure.to_space.remove(&endpoint),
                false => exposure.to_space.insert(endpoint),
            };
        }
        if self.endpoints.is_empty() {
            exposure.all = sources.clone();
        }
        for endpoint in self.endpoints {
            if !known.contains(&endpoint) {
                return Err(super::relations::no_endpoint(&self.application, &endpoint, &known));
            }
            exposure.endpoints.insert(endpoint, sources.clone());
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unexpose {
    pub application: AppName,
    /// With none, all of them.
    #[serde(default)]
    pub endpoints: Vec<EndpointName>,
}

impl Command for Unexpose {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        let name = &self.application;
        let exposure = &mut model.application_mut(name)?.exposure;
        if self.endpoints.is_empty() {
            *exposure = Exposure::default();
        }
        for endpoint in &self.endpoints {
            exposure.to_space.remove(&Some(endpoint.clone()));
            exposure.endpoints.remove(endpoint).ok_or_else(|| {
                Refusal::invalid(format!("endpoint {name}:{endpoint} is not exposed by itself"))
                    .hint(format!("`coven unexpose {name}` closes every endpoint"))
            })?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveApplications {
    pub applications: Vec<AppName>,
    /// Runs no more hooks, and waits for no agent.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub storage: Fate,
}

impl Command for RemoveApplications {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        self.applications.iter().try_for_each(|name| model.application(name).map(drop))?;
        if !self.force {
            self.applications.iter().try_for_each(|name| model.require_no_consumers(name))?;
        }
        let units = self.applications.iter().flat_map(|name| model.units_of(name));
        let units: Vec<_> = units.map(|(name, _)| name.clone()).collect();
        model.choose_fate(units, self.storage)?;
        self.applications.iter().for_each(|name| model.remove_application(name, self.force));
        Ok(())
    }
}
