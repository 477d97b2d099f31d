//! The config that a new model starts with: its controller's, its cloud's, then its region's.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Registry;
use crate::{
    CloudName, Refusal,
    config::{Settings, Value},
    model_config::{self, ModelConfig, PluginOptions},
};

/// One option, with each value that is set for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Layers {
    pub default: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<RegionValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RegionValue {
    pub name: String,
    pub value: Value,
}

/// Changes the defaults of the controller, of a cloud, or of one of its regions.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetModelDefaults {
    pub cloud: Option<CloudName>,
    pub region: Option<String>,
    pub set: Settings,
    pub reset: Vec<String>,
}

impl Registry {
    /// What a cloud's definition says for itself or a region, under what was set since.
    fn layer(&self, name: &CloudName, region: Option<&str>) -> Result<Settings, Refusal> {
        let cloud = self.cloud(name)?;
        let defined = cloud.region(region)?.filter(|_| region.is_some());
        let mut layer = defined.map_or(&cloud.config, |region| &region.config).clone();
        let set = self.defaults.get(&(name.clone(), region.map(String::from)));
        layer.extend(set.cloned().unwrap_or_default());
        Ok(layer)
    }

    pub fn inherited(&self, cloud: &CloudName, region: Option<&str>) -> Result<Settings, Refusal> {
        let mut inherited = self.info.model_defaults.clone();
        inherited.extend(self.layer(cloud, None)?);
        if region.is_some() {
            inherited.extend(self.layer(cloud, region)?);
        }
        Ok(inherited)
    }

    /// Every option of a cloud's models, in one of its regions or in all.
    pub fn describe_defaults(
        &self,
        name: &CloudName,
        region: Option<&str>,
        plugin: &PluginOptions,
    ) -> Result<BTreeMap<String, Layers>, Refusal> {
        let cloud = self.cloud(name)?;
        cloud.region(region)?;
        let regions = cloud.regions.iter().filter(|it| region.is_none_or(|name| it.name == name));
        let regions = regions.map(|it| Ok((&it.name, self.layer(name, Some(&it.name))?)));
        let regions = regions.collect::<Result<Vec<_>, Refusal>>()?;
        let of_cloud = self.layer(name, None)?;
        let mut described = BTreeMap::new();
        for (key, setting) in ModelConfig::default().describe(plugin) {
            let value = |layer: &Settings| {
                let text = layer.get(&key)?;
                let typed = model_config::parse(&key, text, plugin);
                Some(typed.unwrap_or_else(|_| Value::String(text.clone())))
            };
            let regional = regions.iter().filter_map(|(name, layer)| {
                Some(RegionValue { name: (*name).clone(), value: value(layer)? })
            });
            let layers = Layers {
                default: setting.value,
                controller: value(&self.info.model_defaults),
                cloud: value(&of_cloud),
                regions: regional.collect(),
            };
            described.insert(key, layers);
        }
        Ok(described)
    }

    /// `plugin` has the options of the cloud's plugin, or for the controller those of every plugin.
    pub fn set_defaults(
        &mut self,
        change: SetModelDefaults,
        plugin: &PluginOptions,
    ) -> Result<(), Refusal> {
        let SetModelDefaults { cloud, region, set, reset } = change;
        let before = match &cloud {
            Some(cloud) => self.layer(cloud, region.as_deref())?,
            None if region.is_some() => return Err(Refusal::invalid("a region needs its cloud")),
            None => self.info.model_defaults.clone(),
        };
        let unknown =
            |key: &&String| !model_config::is_known(key, plugin) && !before.contains_key(*key);
        if let Some(key) = reset.iter().find(unknown) {
            return Err(model_config::unknown(key, plugin));
        }
        for (key, text) in &set {
            model_config::parse(key, text, plugin)?;
        }
        let clear = |layer: &mut Settings| layer.retain(|key, _| !reset.contains(key));
        let layer = match cloud {
            None => &mut self.info.model_defaults,
            Some(name) => {
                if let Some(cloud) = self.clouds.get_mut(&name) {
                    let own = cloud.regions.iter_mut().find(|it| Some(&it.name) == region.as_ref());
                    clear(own.map_or(&mut cloud.config, |region| &mut region.config));
                }
                self.defaults.get_or_default((name, region))
            }
        };
        clear(layer);
        layer.extend(set);
        Ok(())
    }
}
