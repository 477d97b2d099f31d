//! Which models there are, and what each of them uses.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CredentialId, Registry};
use crate::{
    CloudName, CredentialName, MachineId, Model, ModelName, ModelUuid, Refusal, Secret, Timestamp,
    UserName,
    access::{CloudAccess, ModelAccess},
    boot::{Enrolment, FirstBoot, Site},
    cloud::Credential,
    config::Settings,
    constraints::Constraints,
    model_config::{ModelConfig, PluginOptions},
    state::{Life, ModelInfo},
    text,
};

/// Made before a model uses its cloud, and dropped only once it has left nothing there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub name: ModelName,
    pub owner: UserName,
    pub cloud: CloudName,
    pub region: Option<String>,
    /// None for a cloud that asks for none.
    pub credential: Option<CredentialId>,
    /// Who has access, besides its owner and the superusers.
    #[serde(default)]
    pub grants: BTreeMap<UserName, ModelAccess>,
}

/// A request for a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewModel {
    pub name: ModelName,
    /// If not the user who asks for it. The credential is the asker's all the same.
    pub owner: Option<UserName>,
    /// With no region, this may also name a region of the default cloud.
    pub cloud: Option<CloudName>,
    pub region: Option<String>,
    pub credential: Option<CredentialName>,
    #[serde(default)]
    pub config: Settings,
    #[serde(default)]
    pub constraints: Constraints,
}

impl Registry {
    pub fn claim(&self, model: ModelUuid) -> Result<&Claim, Refusal> {
        self.models.get(&model).ok_or_else(|| {
            Refusal::not_found(format!("model {model}")).hint("`coven models` lists the models")
        })
    }

    pub fn credential_of(&self, claim: &Claim) -> Result<Credential, Refusal> {
        claim.credential.as_ref().map_or(Ok(Credential::empty()), |id| self.credential(id).cloned())
    }

    pub fn credential_owner(&self, model: ModelUuid) -> Option<&UserName> {
        Some(&self.models.get(&model)?.credential.as_ref()?.owner)
    }

    /// Settles where a new model goes, and with which credential.
    pub fn claim_for(&self, by: &UserName, new: &NewModel) -> Result<Claim, Refusal> {
        let owner = new.owner.as_ref().unwrap_or(by);
        self.require_self_or_superuser(by, owner)?;
        self.require_user(owner)?;
        let info = &self.info;
        let is_default_region = |name: &CloudName| {
            let default = self.clouds.get(&info.default_cloud);
            !self.clouds.contains(name)
                && default.is_some_and(|cloud| cloud.region(Some(name.as_str())).is_ok())
        };
        let (name, region) = match (&new.cloud, new.region.as_deref()) {
            (Some(name), None) if is_default_region(name) => {
                (&info.default_cloud, Some(name.as_str()))
            }
            (name, region) => (name.as_ref().unwrap_or(&info.default_cloud), region),
        };
        self.require_cloud_access(by, name, CloudAccess::AddModel)?;
        let default_region = self.default_region(name, by);
        let region = self.cloud(name)?.region(region.or(default_region.as_deref()))?;
        Ok(Claim {
            name: new.name.clone(),
            owner: owner.clone(),
            cloud: name.clone(),
            region: region.map(|region| region.name.clone()),
            credential: self.choose_credential(name, by, new.credential.as_ref())?,
            grants: BTreeMap::new(),
        })
    }

    /// The credential of that name, or else the user's default or only one for the cloud.
    pub fn choose_credential(
        &self,
        cloud: &CloudName,
        owner: &UserName,
        name: Option<&CredentialName>,
    ) -> Result<Option<CredentialId>, Refusal> {
        if let Some(name) = name.or(self.preference(cloud, owner).credential.as_ref()) {
            let id =
                CredentialId { cloud: cloud.clone(), owner: owner.clone(), name: name.clone() };
            return self.credential(&id).map(|_| Some(id.clone()));
        }
        let own = self.credentials.keys().filter(|id| id.cloud == *cloud && id.owner == *owner);
        match own.collect::<Vec<_>>()[..] {
            [only] => Ok(Some(only.clone())),
            [] if self.cloud(cloud)?.auth_types.contains(&Credential::empty().auth_type) => {
                Ok(None)
            }
            [] => Err(Refusal::conflict(format!("you have no credential for cloud \"{cloud}\""))
                .hint(format!("add one with `coven add-credential {cloud}`"))),
            ref several => Err(Refusal::invalid(format!(
                "you have several credentials for cloud \"{cloud}\": {}",
                text::list(several.iter().map(|id| &id.name))
            ))
            .hint("choose one with --credential")),
        }
    }

    /// The first state of a new model.
    pub fn draft_model(
        &self,
        uuid: ModelUuid,
        claim: &Claim,
        new: NewModel,
        plugin: &PluginOptions,
        now: Timestamp,
    ) -> Result<Model, Refusal> {
        let inherited = self.inherited(&claim.cloud, claim.region.as_deref())?;
        Ok(Model::new(ModelInfo {
            uuid,
            controller: self.info.uuid,
            name: claim.name.clone(),
            owner: claim.owner.clone(),
            cloud: claim.cloud.clone(),
            region: claim.region.clone(),
            life: Life::Alive,
            created: now,
            config: ModelConfig::new(inherited, new.config, plugin)?,
            constraints: new.constraints,
            ssh_keys: self.info.ssh_keys.clone(),
        }))
    }

    /// What a machine of this model needs to install its agent and join.
    pub fn first_boot(&self, model: &Model, machine: MachineId, token: Secret) -> FirstBoot {
        let ModelInfo { uuid, cloud, config, ssh_keys, .. } = &*model.info;
        FirstBoot {
            enrolment: Enrolment {
                addresses: self.addresses_for(cloud),
                ca_certificate: self.info.ca_certificate.clone(),
                model: *uuid,
                machine,
                token,
            },
            agents: self.agents_for(model),
            ssh_keys: ssh_keys.clone(),
            host_key: self.host_key_for(*uuid, machine),
            report: None,
            site: Site {
                apt_mirror: config.apt_mirror().map(String::from),
                snap_proxy: config.snap_proxy().map(String::from),
                ca_certificates: Vec::from_iter(config.ca_certificates().map(String::from)),
            },
        }
    }

    /// Records a claim, if its name is still free and what it names is still there.
    pub fn add_claim(&mut self, uuid: ModelUuid, claim: Claim) -> Result<(), Refusal> {
        if self.models.values().any(|other| other.name == claim.name && other.owner == claim.owner)
        {
            return Err(Refusal::conflict(format!("model \"{}\" already exists", claim.name))
                .hint(format!(
                    "use it with `coven switch {}`, or choose another name",
                    claim.name
                )));
        }
        self.cloud(&claim.cloud)?.region(claim.region.as_deref())?;
        self.credential_of(&claim)?;
        self.models.insert(uuid, claim);
        Ok(())
    }
}
