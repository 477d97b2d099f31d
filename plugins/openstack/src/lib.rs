//! coven's provider for OpenStack: Nova, Neutron and Glance, found through Keystone's catalog.

mod api;
mod catalog;
mod firewall;
mod flavors;
mod floating;
mod images;
mod networks;
mod servers;
mod start;
#[cfg(test)]
mod tests;

use coven_sdk::{
    Error, ErrorKind, Firewall, Fleet, Fleets, Memo, Owner, Progress, Provider, Result, Rule, Spec,
    Started, Target, Zone, json, mark,
};
use serde::Deserialize;

use crate::api::Call;
use crate::catalog::Catalog;

/// The most changes that one call makes, so that it ends well within the sandbox's limits.
const BATCH: usize = 20;

/// How much of a console to fetch. First boot repeats its verdicts, so the end is enough.
const CONSOLE_LINES: u32 = 500;

pub struct OpenStack {
    target: Target,
    catalog: Catalog,
}

coven_sdk::export!(OpenStack: Firewall);

impl Provider for OpenStack {
    fn new(target: Target) -> Result<Self> {
        if let Some(version) = target.credential.get("version").filter(|v| !v.starts_with('3')) {
            return Err(Error::unsupported(format!("the credential asks for Keystone v{version}"))
                .with_hint("only Keystone v3 is supported: set the credential's `version` to 3"));
        }
        Ok(Self { catalog: Catalog::of_login(target.region.as_deref())?, target })
    }

    fn check(&self) -> Result<()> {
        let reply = self.catalog.compute("GET", "limits").send()?;
        match reply.status {
            403 => Err(api::error(&reply).with_kind(ErrorKind::Unauthorized)),
            _ => api::success(reply).map(drop),
        }
    }

    fn zones(&self) -> Result<Vec<Zone>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Info {
            zone_name: String,
            zone_state: ZoneState,
        }
        #[derive(Deserialize)]
        struct ZoneState {
            available: bool,
        }

        let zones: Vec<Info> =
            self.catalog.compute("GET", "os-availability-zone").read("availabilityZoneInfo")?;
        // Neutron's networks span Nova's zones.
        let subnets = self.subnets()?;
        let zone = |info: Info| {
            let mut zone = Zone::new(info.zone_name);
            zone.available = info.zone_state.available;
            zone.subnets = subnets.clone();
            zone
        };
        Ok(zones.into_iter().map(zone).collect())
    }

    fn start(&self, spec: &Spec, memo: &Memo) -> Result<Started> {
        self.start_step(spec, memo)
    }

    fn instances(&self, of: Owner) -> Result<Vec<Fleet>> {
        let mut fleets = Fleets::new(&self.target, of);
        for server in self.servers(&[of.mark(&self.target)])? {
            if let [Some(controller), Some(model), Some(key)] =
                [mark::CONTROLLER, mark::MODEL, mark::KEY].map(|name| server.mark(name))
            {
                fleets.add(controller, model, server.instance(key));
            }
        }
        Ok(fleets.finish())
    }

    fn stop(&self, keys: &[String], keep: &[String]) -> Result<Progress> {
        let doomed = |key: &str, id: &str| {
            keys.iter().any(|other| other == key) && !keep.iter().any(|other| other == id)
        };
        let mut servers = self.model_servers()?;
        servers.retain(|server| server.mark(mark::KEY).is_some_and(|key| doomed(key, &server.id)));
        for server in servers.iter().filter(|server| !server.is_going()).take(BATCH) {
            self.catalog.compute("DELETE", "servers").segment(&server.id).unless_gone()?;
        }
        if servers.is_empty() {
            self.release_floating_ips(doomed)
        } else {
            Ok(Progress::Working(format!("deleting servers: {} left", servers.len())))
        }
    }

    fn boot_log(&self, id: &str) -> Result<String> {
        let ask = json!({"os-getConsoleOutput": {"length": CONSOLE_LINES}});
        let request = self.catalog.compute("POST", "servers").segment(id).path("action");
        let reply = request.json(&ask).send()?;
        match reply.status {
            // The server is gone, or not on a host yet.
            404 | 409 => Ok(String::new()),
            _ => Ok(api::member::<Option<_>>(&api::success(reply)?, "output")?.unwrap_or_default()),
        }
    }

    fn adopt(&self) -> Result<Progress> {
        let ours = servers::tag(mark::CONTROLLER, &self.target.controller_uuid);
        let mut servers = self.model_servers()?;
        // Nova never lets a failed server be tagged, and one in mid-build only later.
        servers.retain(|server| !server.tags.contains(&ours) && server.status != "ERROR");
        for server in servers.iter().take(BATCH) {
            let theirs = servers::tag(mark::CONTROLLER, "");
            let others = server.tags.iter().filter(|tag| !tag.starts_with(&theirs));
            let tags: Vec<_> = others.chain([&ours]).collect();
            let request = self.catalog.compute("PUT", "servers").segment(&server.id).path("tags");
            request.json(&json!({"tags": tags})).unless_gone()?;
        }
        Ok(Progress::after_batch("tagging servers", servers.len(), BATCH))
    }

    fn clean_up(&self) -> Result<Progress> {
        match self.release_floating_ips(|_, _| true)? {
            Progress::Done => self.delete_model_groups(),
            working => Ok(working),
        }
    }
}

impl Firewall for OpenStack {
    fn set_ingress(&self, group: &str, ids: &[String], rules: &[Rule]) -> Result<Progress> {
        self.reconcile_group(group, ids, rules)
    }
}
