//! Changing and removing applications.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Command, Context};
use crate::{AppName, EndpointName, Model, Refusal, config::Settings, firewall, state::Exposure};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Configure {
    pub application: AppName,
    #[serde(default)]
    pub set: Settings,
    /// Options to put back to their defaults.
    #[serde(default)]
    pub reset: Vec<String>,
}

impl Command for Configure {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expose {
    pub application: AppName,
    /// With none, all of them.
    #[serde(default)]
    pub endpoints: Vec<EndpointName>,
    /// With none, anywhere.
    #[serde(default)]
    pub sources: Vec<IpNet>,
}

impl Command for Expose {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        model.live_application(&self.application)?;
        let known = model.charm_of(&self.application)?.bindings();
        let sources: BTreeSet<IpNet> = match self.sources.is_empty() {
            true => firewall::ANYWHERE.into(),
            false => self.sources.iter().map(IpNet::trunc).collect(),
        };
        let exposure = &mut model.application_mut(&self.application)?.exposure;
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

#[derive(Clone, Debug, Serialize, Deserialize)]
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
            exposure.endpoints.remove(endpoint).ok_or_else(|| {
                Refusal::invalid(format!("endpoint {name}:{endpoint} is not exposed by itself"))
                    .hint(format!("`coven unexpose {name}` closes every endpoint"))
            })?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoveApplications {
    pub applications: Vec<AppName>,
    /// Runs no more hooks, and waits for no agent.
    #[serde(default)]
    pub force: bool,
}

impl Command for RemoveApplications {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        self.applications.iter().try_for_each(|name| model.application(name).map(drop))?;
        self.applications.iter().for_each(|name| model.remove_application(name, self.force));
        Ok(())
    }
}
