//! Letting an application's charm read the credential of its model's cloud.

use serde::{Deserialize, Serialize};

use crate::{
    AppName, CloudName, CloudType, Model, ModelUuid, Refusal, UnitName,
    cloud::{Credential, Endpoints},
    commands::{Command, Context},
    registry::Registry,
};

/// The name under which `config` shows and sets it, unless the charm has an option of that name.
pub const OPTION: &str = "trust";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    pub application: AppName,
    pub trusted: bool,
}

impl Command for Trust {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        model.application_mut(&self.application)?.trust = self.trusted;
        Ok(())
    }
}

/// All that a charm needs to call its model's cloud.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct CloudSpec {
    pub kind: CloudType,
    pub name: CloudName,
    pub region: Option<String>,
    pub endpoints: Endpoints,
    pub credential: Credential,
    pub ca_certificates: Vec<String>,
    pub skip_tls_verify: bool,
    pub is_controller_cloud: bool,
}

impl Model {
    pub(crate) fn require_trusted(&self, unit: &UnitName) -> Result<(), Refusal> {
        let app = &unit.app;
        match self.application(app)?.trust {
            true => Ok(()),
            false => Err(Refusal::forbidden(format!(
                "cannot access cloud credentials: permission denied; `coven trust {app}` allows it"
            ))),
        }
    }
}

impl Registry {
    pub fn cloud_spec(&self, model: ModelUuid) -> Result<CloudSpec, Refusal> {
        let claim = self.claim(model)?;
        let cloud = self.cloud(&claim.cloud)?;
        Ok(CloudSpec {
            kind: cloud.kind.clone(),
            name: claim.cloud.clone(),
            region: claim.region.clone(),
            endpoints: cloud.endpoints_in(cloud.region(claim.region.as_deref())?),
            credential: self.credential_of(claim)?,
            ca_certificates: cloud.ca_certificates.clone(),
            skip_tls_verify: cloud.skip_tls_verify,
            is_controller_cloud: claim.cloud == self.info.default_cloud,
        })
    }
}
