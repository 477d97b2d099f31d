//! The plugin for each type of cloud.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf};

use coven_model::{CloudType, Refusal, text};
use coven_sandbox::{Grants, Plugin, Sandbox};

/// The plugins that ship inside the binary: each a name and a component.
pub type Builtins = &'static [(&'static str, &'static [u8])];

pub struct Plugins(BTreeMap<CloudType, Plugin>);

impl Plugins {
    /// `own_api` is where this controller listens, which no plugin may call.
    pub fn load(
        cache: PathBuf,
        own_api: Vec<SocketAddr>,
        builtins: Builtins,
    ) -> Result<Self, Refusal> {
        let sandbox = Sandbox::new(cache, own_api)?;
        let load = |&(name, bytes): &(&str, &'static [u8])| {
            let manifest = coven_sandbox::inspect(bytes).map_err(|e| e.at(name))?.manifest;
            Ok((manifest.cloud_type.clone(), sandbox.load(bytes, Grants::all(&manifest))?))
        };
        builtins.iter().map(load).collect::<Result<_, _>>().map(Self)
    }

    pub fn all(&self) -> Vec<Plugin> {
        self.0.values().cloned().collect()
    }

    pub fn get(&self, kind: &CloudType) -> Result<Plugin, Refusal> {
        self.0.get(kind).cloned().ok_or_else(|| {
            Refusal::not_found(format!("a plugin for clouds of type \"{kind}\""))
                .hint(format!("the controller has plugins for {}", text::list(self.0.keys())))
                .suggest(kind.as_str(), self.0.keys())
        })
    }
}
