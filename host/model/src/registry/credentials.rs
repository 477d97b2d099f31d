//! Each user's credentials, and which of them a model uses.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CredentialId, Registry, clouds::name_models};
use crate::{CloudName, CredentialName, ModelUuid, Refusal, Secret, UserName, cloud::Credential};

/// Each is put to the cloud before any is kept.
const MAX_AT_ONCE: usize = 100;

/// What a user's new models on a cloud get when they ask for nothing else.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Preference {
    pub credential: Option<CredentialName>,
    pub region: Option<String>,
}

/// One part of a [`Preference`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preferred {
    Credential,
    Region,
}

/// A TLS client certificate that a cloud is being asked to trust. It is stored first, because the
/// token that vouches for it works only once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub certificate: String,
    pub key: Secret,
}

/// Credentials for one cloud, which are kept all together or not at all.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CredentialSet {
    pub cloud: CloudName,
    pub credentials: BTreeMap<CredentialName, Credential>,
    #[serde(default)]
    pub preference: Preference,
    /// Whether they take the place of those with their names. If not, the names must be free.
    pub replace: bool,
}

impl CredentialSet {
    pub fn id(&self, owner: &UserName, name: &CredentialName) -> CredentialId {
        CredentialId { cloud: self.cloud.clone(), owner: owner.clone(), name: name.clone() }
    }

    /// Checks the names against those that its owner has for the cloud.
    pub fn check_names(&self, present: &[&CredentialName]) -> Result<(), Refusal> {
        if self.credentials.len() > MAX_AT_ONCE {
            return Err(Refusal::invalid(format!("there are over {MAX_AT_ONCE} credentials")));
        }
        let cloud = &self.cloud;
        let missing = |name: &CredentialName| {
            Refusal::not_found(format!("credential \"{name}\" for cloud \"{cloud}\""))
                .hint("add it with `coven add-credential`, which takes --local for this client")
                .suggest(name.as_str(), present)
        };
        for name in self.credentials.keys() {
            match (self.replace, present.contains(&name)) {
                (true, false) => return Err(missing(name)),
                (false, true) => {
                    let message =
                        format!("credential \"{name}\" for cloud \"{cloud}\" already exists");
                    let hint = format!("change it with `coven update-credential {cloud} {name}`");
                    return Err(Refusal::conflict(message).hint(hint));
                }
                _ => {}
            }
        }
        match &self.preference.credential {
            Some(name) if !self.credentials.contains_key(name) && !present.contains(&name) => {
                let all = self.credentials.keys().chain(present.iter().copied());
                let refusal =
                    missing(name).hint("name one that is in the file, or was added before");
                Err(refusal.suggest(name.as_str(), all).at("default-credential"))
            }
            _ => Ok(()),
        }
    }
}

impl Registry {
    pub fn preference(&self, cloud: &CloudName, user: &UserName) -> Preference {
        let mut found =
            self.preferences.get(&(cloud.clone(), user.clone())).cloned().unwrap_or_default();
        let is_gone = |name: &str| self.cloud(cloud).and_then(|it| it.region(Some(name))).is_err();
        found.region.take_if(|region| is_gone(region));
        found
    }

    pub fn reset_preference(&mut self, cloud: CloudName, user: UserName, what: Preferred) {
        match (self.preferences.get_mut(&(cloud, user)), what) {
            (Some(kept), Preferred::Credential) => kept.credential = None,
            (Some(kept), Preferred::Region) => kept.region = None,
            (None, _) => {}
        }
    }

    /// The region that a user's new model on a cloud is in, if it names none.
    pub fn default_region(&self, cloud: &CloudName, user: &UserName) -> Option<String> {
        let info = &self.info;
        (self.preference(cloud, user).region)
            .or_else(|| info.default_region.clone().filter(|_| info.default_cloud == *cloud))
            .or_else(|| Some(self.clouds.get(cloud)?.regions.first()?.name.clone()))
    }

    pub fn save_credentials(
        &mut self,
        owner: &UserName,
        set: CredentialSet,
    ) -> Result<(), Refusal> {
        let cloud = self.cloud(&set.cloud)?;
        cloud.region(set.preference.region.as_deref()).map_err(|why| why.at("default-region"))?;
        let own = self.credentials.keys().filter(|id| id.cloud == set.cloud && id.owner == *owner);
        set.check_names(&own.map(|id| &id.name).collect::<Vec<_>>())?;
        for (name, credential) in &set.credentials {
            self.enrolling.remove(&set.id(owner, name));
            self.credentials.insert(set.id(owner, name), credential.clone());
        }
        if set.preference != Preference::default() {
            let kept = self.preferences.get_or_default((set.cloud, owner.clone()));
            kept.credential = set.preference.credential.or(kept.credential.take());
            kept.region = set.preference.region.or(kept.region.take());
        }
        Ok(())
    }

    pub fn remove_credential(&mut self, id: &CredentialId) -> Result<(), Refusal> {
        self.credential(id).map_err(|why| why.hint("`coven credentials` lists yours"))?;
        let using = self.models.values().filter(|claim| claim.credential.as_ref() == Some(id));
        if let Some(users) = name_models(using) {
            return Err(Refusal::conflict(format!("{id} is in use by {users}")).hint(format!(
                "give each another with `coven set-credential -m MODEL {} NAME`",
                id.cloud
            )));
        }
        self.credentials.remove(id);
        if let Some(kept) = self.preferences.get_mut(&(id.cloud.clone(), id.owner.clone())) {
            kept.credential.take_if(|name| *name == id.name);
        }
        Ok(())
    }

    pub fn set_credential(&mut self, model: ModelUuid, id: CredentialId) -> Result<(), Refusal> {
        let claim = self.claim(model)?;
        if claim.cloud != id.cloud {
            let (model, cloud) = (&claim.name, &claim.cloud);
            let message =
                format!("model \"{model}\" is on cloud \"{cloud}\", not \"{}\"", id.cloud);
            return Err(Refusal::invalid(message).hint(format!(
                "`coven credentials {cloud}` lists the credentials that it can use"
            )));
        }
        self.credential(&id)?;
        if let Some(claim) = self.models.get_mut(&model) {
            claim.credential = Some(id);
        }
        Ok(())
    }
}
