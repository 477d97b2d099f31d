//! A provider for LXD 5.0 and later.

mod api;
mod enrol;
mod instance;
mod start;
mod stop;
#[cfg(test)]
mod tests;

use api::Member;
use coven_sdk::{
    Error, Fleet, Fleets, Memo, Owner, Progress, Provider, Result, Spec, Started, Target, Zone,
    host, json, mark,
};
use instance::Record;
use serde::de::IgnoredAny;

/// The most instances that one call changes. The host limits a call's requests and its time.
const BATCH: usize = 40;

/// The seconds for which one call waits on LXD's operations. LXD forgets one, and its error, five
/// seconds after it ends, so it is best to be waiting when it does.
const PATIENCE: u64 = 4;

const CLOUD_INIT_LOG: &str = "/var/log/cloud-init-output.log";
const LOG_TAIL_BYTES: usize = 32 * 1024;

pub struct Lxd {
    target: Target,
    /// When this call stops waiting on operations.
    deadline: u64,
}

coven_sdk::export!(Lxd: Enrolment);

impl Provider for Lxd {
    fn new(target: Target) -> Result<Self> {
        Ok(Self { target, deadline: host::now() + PATIENCE })
    }

    fn check(&self) -> Result<()> {
        if !self.trusting_server()?.has("cloud_init") {
            return Err(Error::unsupported("this LXD is too old: coven needs 5.0 or later"));
        }
        let project = self.project();
        match api::find::<IgnoredAny>(self.request("GET", "projects").segment(project))? {
            Some(_) => Ok(()),
            None => Err(Error::invalid(format!("LXD has no project {project:?}"))
                .with_hint("create it with `lxc project create`, or set the model's `project`")),
        }
    }

    fn zones(&self) -> Result<Vec<Zone>> {
        if !self.trusting_server()?.environment.server_clustered {
            return Ok(Vec::new());
        }
        let members: Vec<Member> =
            api::read(self.request("GET", "cluster/members").query("recursion", 1))?;
        let zone = |member: Member| {
            let mut zone = Zone::new(member.server_name);
            zone.available = member.status == "Online";
            zone
        };
        Ok(members.into_iter().map(zone).collect())
    }

    fn start(&self, spec: &Spec, memo: &Memo) -> Result<Started> {
        self.advance(spec, memo.read()?)
    }

    fn instances(&self, of: Owner) -> Result<Vec<Fleet>> {
        let Target { controller_uuid, model_uuid, .. } = &self.target;
        let mut fleets = Fleets::new(&self.target, of);
        for record in self.list(of, 2)? {
            if let Some([controller, model, key]) = record.marks() {
                fleets.add(controller, model, record.instance(key));
            } else if let Some(key) = record.key_in(model_uuid) {
                fleets.add(controller_uuid, model_uuid, record.instance(key));
            } else if of == Owner::Controller && record.may_be_ours() {
                return Err(record.unreachable());
            }
        }
        Ok(fleets.finish())
    }

    fn stop(&self, keys: &[String], keep: &[String]) -> Result<Progress> {
        self.remove(keys, keep)
    }

    /// Only a container has a console that can be read, so cloud-init's own log comes first.
    fn boot_log(&self, id: &str) -> Result<String> {
        let log = api::call(self.instance("GET", id).path("files").query("path", CLOUD_INIT_LOG));
        let reply = log.or_else(|error| {
            api::call(self.instance("GET", id).path("console")).map_err(|_| error)
        })?;
        let start = reply.body.len().saturating_sub(LOG_TAIL_BYTES);
        Ok(String::from_utf8_lossy(&reply.body[start..]).into_owned())
    }

    fn adopt(&self) -> Result<Progress> {
        let Target { controller_uuid, model_uuid, .. } = &self.target;
        let mut records = self.list(Owner::Model, 1)?;
        records.retain(|record| {
            let ours = record.marks().is_some_and(|[controller, ..]| controller == controller_uuid);
            record.key_in(model_uuid).is_some() && !ours
        });
        let change = json!({"config": {instance::config_key(mark::CONTROLLER): controller_uuid}});
        for record in records.iter().take(BATCH) {
            if record.is_unreachable() {
                return Err(record.unreachable());
            }
            api::find::<IgnoredAny>(self.instance("PATCH", &record.name).json(&change))?;
        }
        Ok(Progress::after_batch("marking instances", records.len(), BATCH))
    }
}

impl Lxd {
    /// Unfiltered, since a filter on the marks would hide the instances of an offline member.
    fn list(&self, of: Owner, recursion: u8) -> Result<Vec<Record>> {
        let request = self.request("GET", "instances").query("recursion", recursion);
        let request = match of {
            Owner::Model => request.query("project", self.project()),
            // A controller's models may be in different projects.
            Owner::Controller => request.query("all-projects", true),
        };
        Ok(api::read::<Option<_>>(request)?.unwrap_or_default())
    }
}
