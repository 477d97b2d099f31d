//! Letting an application's charm read the credential of its model's cloud.

use std::ops::Bound;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AppName, CloudName, CloudType, Model, ModelUuid, Refusal, UnitName, UserName,
    cloud::{Credential, Endpoints},
    commands::{Command, Context},
    registry::Registry,
    tasks::Work,
};

/// The name under which `config` shows and sets it, unless the charm has an option of that name.
pub const OPTION: &str = "trust";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "TrustApplication")]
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
    pub fn trusted_applications(&self) -> impl Iterator<Item = &AppName> {
        self.applications.iter().filter(|(_, app)| app.trust).map(|(name, _)| name)
    }

    /// Refuses a change from `before` that would hand the model's credential to whoever made it.
    /// It is for every user but the credential's `owner`.
    pub fn guard_credential(&self, before: &Model, owner: &UserName) -> Result<(), Refusal> {
        let last_task = before.tasks.keys().next_back().copied();
        let new_tasks = (last_task.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let runs_command_on = |machine| {
            let mut tasks = self.tasks.range(new_tasks).map(|(_, task)| task);
            tasks.any(|task| task.machine == machine && matches!(task.job.work, Work::Exec { .. }))
        };
        for (name, app) in self.applications.iter().filter(|(_, app)| app.trust) {
            let deed = match before.applications.get(name).filter(|old| old.trust) {
                None => "trust",
                Some(old) if old.charm != app.charm || old.resources != app.resources => {
                    "change the charm or the resources of the trusted"
                }
                _ if self.units_of(name).any(|(_, unit)| runs_command_on(unit.machine)) => {
                    "run a command on a machine of the trusted"
                }
                _ => continue,
            };
            return Err(Refusal::forbidden(format!(
                "permission denied: only user \"{owner}\" can {deed} application \"{name}\""
            ))
            .hint("the model's credential is theirs, and a trusted application can read it"));
        }
        Ok(())
    }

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
