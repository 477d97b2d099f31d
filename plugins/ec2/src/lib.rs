//! coven's provider for Amazon EC2, and for clouds with its API.

mod api;
mod firewall;
mod images;
mod instance_types;
mod instances;
mod network;
mod start;
#[cfg(test)]
mod tests;

use coven_sdk::{
    ErrorKind, Firewall, Fleet, Fleets, Memo, Owner, Progress, Provider, Result, Rule, Spec,
    Started, State, Target, Zone, base64, mark,
};

use crate::api::Action;

/// The most ids that one request takes.
const MAX_IDS: usize = 1000;

pub struct Ec2 {
    target: Target,
}

coven_sdk::export!(Ec2: Firewall);

impl Ec2 {
    fn action(&self, name: &str) -> Action<'_> {
        Action::new(&self.target.endpoint, name)
    }

    /// Names what a cached value depends on: the cache is shared by regions.
    fn cache_key(&self, what: &str) -> String {
        let region = self.target.region.as_deref().unwrap_or_default();
        format!("{what} {} {region}", self.target.endpoint)
    }
}

impl Provider for Ec2 {
    fn new(target: Target) -> Result<Self> {
        Ok(Self { target })
    }

    fn check(&self) -> Result<()> {
        match self.action("DescribeAvailabilityZones").call() {
            Err(error) if api::lacks_permission(&error) => {
                Err(error.with_kind(ErrorKind::Unauthorized))
            }
            other => other.map(drop),
        }
    }

    fn zones(&self) -> Result<Vec<Zone>> {
        self.zones_with_subnets()
    }

    fn start(&self, spec: &Spec, memo: &Memo) -> Result<Started> {
        self.start_step(spec, memo)
    }

    fn instances(&self, of: Owner) -> Result<Vec<Fleet>> {
        let mut fleets = Fleets::new(&self.target, of);
        for found in self.instances_marked(of)? {
            fleets.add(&found.controller, &found.model, found.instance);
        }
        Ok(fleets.finish())
    }

    fn stop(&self, keys: &[String], keep: &[String]) -> Result<Progress> {
        let mut doomed = self.instances_marked(Owner::Model)?;
        doomed.retain(|d| keys.contains(&d.instance.key) && !keep.contains(&d.instance.id));
        let instances = doomed.iter().map(|found| &found.instance);
        let alive = instances.filter(|instance| instance.state != State::Terminating);
        for ids in Vec::from_iter(alive.map(|instance| &instance.id)).chunks(MAX_IDS) {
            self.action("TerminateInstances").list("InstanceId", ids).call()?;
        }
        Ok(match doomed.len() {
            0 => Progress::Done,
            left => Progress::Working(format!("terminating instances: {left} left")),
        })
    }

    fn boot_log(&self, id: &str) -> Result<String> {
        let action = || self.action("GetConsoleOutput").set("InstanceId", id);
        let reply = match action().set("Latest", true).call() {
            // Only Nitro types have a live console. The others post theirs some time after boot.
            Err(error) if error.has_code("UnsupportedOperation") => action().call(),
            other => other,
        }?;
        let output = base64::decode(reply.xml()?.root_element().text_at("output").unwrap_or(""))?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// Only instances bear the controller's mark.
    fn adopt(&self) -> Result<Progress> {
        let mut theirs = self.instances_marked(Owner::Model)?;
        theirs.retain(|found| found.controller != self.target.controller_uuid);
        for ids in Vec::from_iter(theirs.iter().map(|found| &found.instance.id)).chunks(MAX_IDS) {
            (self.action("CreateTags").list("ResourceId", ids))
                .set("Tag.1.Key", mark::CONTROLLER)
                .set("Tag.1.Value", &self.target.controller_uuid)
                .call()?;
        }
        Ok(Progress::Done)
    }

    fn clean_up(&self) -> Result<Progress> {
        self.delete_model_groups()
    }
}

impl Firewall for Ec2 {
    fn set_ingress(&self, group: &str, ids: &[String], rules: &[Rule]) -> Result<Progress> {
        self.reconcile_group(group, ids, rules)
    }
}
