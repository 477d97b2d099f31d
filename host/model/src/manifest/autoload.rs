//! Where a cloud's own tools keep credentials, and how to read one out of their variables.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Manifest;
use crate::{Secret, cloud::Credential};

/// The variables of the environment, or of one profile in a file.
pub type Variables = BTreeMap<String, Secret>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Autoload {
    /// This and the next are variables, of which the first that is set counts.
    pub endpoint: Vec<String>,
    pub region: Vec<String>,
    /// The first path that exists in each list is read. Profiles of one name are merged, and the
    /// later file wins. A path may start with `~/`, or be `$VARIABLE`.
    pub files: Vec<Vec<String>>,
    /// For YAML files, the key that the profiles are under. Without it the files are INI.
    pub under: Option<String>,
    /// A key of a profile whose entries count as the profile's own.
    pub within: Option<String>,
    /// A profile's key stands for the variable of that name in capitals, with this before it.
    pub prefix: String,
}

/// A credential, and what its variables say about the cloud that it is for.
#[derive(Clone, Debug, PartialEq)]
pub struct Discovery {
    pub credential: Credential,
    pub endpoint: Option<String>,
    pub region: Option<String>,
}

impl Autoload {
    pub fn variables(&self, profile: BTreeMap<String, Secret>) -> Variables {
        let variable = |key: &str| {
            let inner = self.within.as_ref().and_then(|it| key.strip_prefix(it)?.strip_prefix('.'));
            let name = inner.unwrap_or(key).to_uppercase().replace('-', "_");
            if name.starts_with(&self.prefix) { name } else { format!("{}{name}", self.prefix) }
        };
        profile.into_iter().map(|(key, value)| (variable(&key), value)).collect()
    }
}

impl Manifest {
    /// The credential of the first auth type for which the variables are enough.
    pub fn discover(&self, variables: &Variables) -> Option<Discovery> {
        let first = |names: &[String]| {
            names.iter().filter_map(|name| variables.get(name)).find(|it| !it.expose().is_empty())
        };
        let mut candidates = self.auth.iter().map(|auth| {
            let set = auth.attributes.iter().filter_map(|it| Some((&it.name, first(&it.env)?)));
            let attributes = set.map(|(name, value)| (name.clone(), value.clone())).collect();
            Credential { auth_type: auth.name.clone(), attributes }
        });
        let is_whole =
            |it: &Credential| !it.attributes.is_empty() && self.check_credential(it).is_ok();
        let text = |names| first(names).map(|value| value.expose().trim().to_owned());
        Some(Discovery {
            credential: candidates.find(is_whole)?,
            endpoint: text(&self.autoload.endpoint),
            region: text(&self.autoload.region),
        })
    }
}
