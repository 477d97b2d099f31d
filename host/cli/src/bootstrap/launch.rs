//! Starting the controller's instance.

use std::path::Path;

use coven_model::{
    AttemptKey, Base, InstanceId, MachineId, Refusal, Secret,
    constraints::Constraints,
    firewall,
    placement::Placement,
    ports::PortRange,
    provider::{CloudError, ErrorKind, MODEL_GROUP, Spec, Started},
};
use coven_sandbox::Provider;

use super::{Footprint, POLL, finish, insist};
use crate::ui::Progress;

/// The machine that the operator asks for.
pub struct Wanted {
    pub base: Base,
    pub constraints: Constraints,
    pub placement: Option<Placement>,
    pub timeout: std::time::Duration,
}

pub struct Launch<'a> {
    pub provider: &'a Provider,
    pub wanted: &'a Wanted,
    pub port: u16,
    pub ssh_keys: Vec<String>,
    pub user_data: Secret,
}

impl Launch<'_> {
    /// Tries each zone that would do until one has room. `file` is where the footprint is kept.
    pub async fn run(
        &self,
        footprint: &mut Footprint,
        file: &Path,
        progress: &mut Progress,
    ) -> Result<InstanceId, Refusal> {
        let mut refusal = CloudError::new(ErrorKind::NoCapacity, "no such zone is available");
        let zones = self.zones().await?;
        if self.provider.has_firewall() {
            let rules = firewall::base_rules([PortRange::tcp(self.port)]);
            finish(async || self.provider.set_ingress(MODEL_GROUP, &[], &rules).await).await?;
        }
        for zone in zones {
            let key = AttemptKey::from_random(uuid::Uuid::new_v4().as_u64_pair().1);
            footprint.keys.push(key.clone());
            footprint.save(file)?;
            let hostname = Spec::hostname(footprint.model, MachineId::new(0), &key);
            let spec = self.spec(key, hostname, zone);
            match self.start(&spec, progress).await {
                Err(error) if error.kind == ErrorKind::NoCapacity => refusal = error,
                outcome => return outcome.map_err(cannot_start),
            }
            finish(async || self.provider.stop(&footprint.keys, &[]).await).await?;
        }
        Err(cannot_start(refusal))
    }

    async fn zones(&self) -> Result<Vec<Option<String>>, Refusal> {
        let named = match &self.wanted.placement {
            Some(Placement::Zone(zone)) => std::slice::from_ref(zone),
            Some(_) => return Ok(vec![None]),
            None => self.wanted.constraints.zones(),
        };
        let mut zones = insist(async || self.provider.zones().await).await?;
        if zones.is_empty() && named.is_empty() {
            return Ok(vec![None]);
        }
        zones.retain(|zone| zone.available && (named.is_empty() || named.contains(&zone.name)));
        Ok(zones.into_iter().map(|zone| Some(zone.name)).collect())
    }

    fn spec(&self, key: AttemptKey, hostname: String, zone: Option<String>) -> Spec {
        let Wanted { base, constraints, placement, .. } = self.wanted;
        Spec {
            key,
            hostname,
            extra: Default::default(),
            base: base.clone(),
            at_least: constraints.hardware(),
            constraints: constraints.others(),
            zone,
            placement: match placement {
                Some(Placement::Cloud(text)) => Some(text.clone()),
                _ => None,
            },
            groups: Vec::from_iter(self.provider.has_firewall().then(|| MODEL_GROUP.into())),
            ssh_keys: self.ssh_keys.clone(),
            user_data: self.user_data.clone(),
        }
    }

    async fn start(&self, spec: &Spec, progress: &mut Progress) -> Result<InstanceId, CloudError> {
        let (mut last_memo, mut last_message) = (Vec::new(), String::new());
        loop {
            match insist(async || self.provider.start(spec, &last_memo).await).await? {
                Started::Done(id) => return Ok(id),
                Started::Working { message, memo } => {
                    if message != last_message {
                        progress.step(format!("Starting the controller's machine: {message}"));
                    }
                    if memo == last_memo {
                        tokio::time::sleep(POLL).await;
                    }
                    (last_memo, last_message) = (memo, message);
                }
            }
        }
    }
}

fn cannot_start(error: CloudError) -> Refusal {
    Refusal::from(error).at("cannot start the controller's machine")
}
