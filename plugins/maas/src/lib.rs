//! A provider for version 2.0 of MAAS's API.

mod api;
mod machine;
mod marks;
mod start;
#[cfg(test)]
mod tests;

use std::time::Duration;

use coven_sdk::{
    Fleet, Fleets, Memo, Owner, Progress, Provider, Result, Spec, Started, Target, Zone, cached,
};
use machine::{Machine, status};
use serde::Deserialize;

/// The most machines that one call changes. The host limits a call's requests and its time.
const BATCH: usize = 25;

const INSTALLER_LINES: usize = 40;

pub struct Maas {
    target: Target,
}

coven_sdk::export!(Maas);

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Provider for Maas {
    fn new(target: Target) -> Result<Self> {
        Ok(Self { target })
    }

    /// Only a signed request may list the zones.
    fn check(&self) -> Result<()> {
        self.zones().map(drop)
    }

    fn zones(&self) -> Result<Vec<Zone>> {
        let zones: Vec<Named> = api::call(self.get("zones/"))?.json()?;
        Ok(zones.into_iter().map(|zone| Zone::new(zone.name)).collect())
    }

    fn start(&self, spec: &Spec, memo: &Memo) -> Result<Started> {
        match memo.read()? {
            None => self.allocate(spec),
            Some(allocated) => self.deploy(spec, allocated),
        }
    }

    fn instances(&self, of: Owner) -> Result<Vec<Fleet>> {
        let mut fleets = Fleets::new(&self.target, of);
        for (machine, marks) in self.marked(of)? {
            let mut instance = machine.instance(&marks.key);
            if machine.status == status::FAILED_DEPLOYMENT {
                let reasons = [instance.detail, self.installer_verdict(&machine, &marks.key)];
                instance.detail = reasons.into_iter().flatten().reduce(|a, b| format!("{a} {b}"));
            }
            fleets.add(&marks.controller, &marks.model, instance);
        }
        Ok(fleets.finish())
    }

    fn stop(&self, keys: &[String], keep: &[String]) -> Result<Progress> {
        let mut marked = self.marked(Owner::Model)?;
        marked.retain(|(it, marks)| keys.contains(&marks.key) && !keep.contains(&it.system_id));
        self.release_all(marked.into_iter().map(|(machine, _)| machine).collect())
    }

    /// This tenancy's events, oldest first. They include the lines that first boot posted.
    fn boot_log(&self, id: &str) -> Result<String> {
        let events = self.tenancy(id, 1000)?;
        let mut lines: Vec<_> = events.iter().rev().map(ToString::to_string).collect();
        if events.iter().any(api::Event::is_failure) {
            let log = self.installer_log(id)?;
            let tail = log.lines().rev().take(INSTALLER_LINES).collect::<Vec<_>>();
            lines.extend(tail.iter().rev().map(|line| format!("installer: {line}")));
        }
        Ok(lines.join("\n"))
    }

    fn adopt(&self) -> Result<Progress> {
        let mut marked = self.marked(Owner::Model)?;
        marked.retain(|(_, marks)| marks.controller != self.target.controller_uuid);
        for (machine, marks) in marked.iter().take(BATCH) {
            self.annotate(&machine.system_id, &marks.key)?;
        }
        Ok(Progress::after_batch("marking machines", marked.len(), BATCH))
    }

    /// Releases what the model allocated and never deployed, in case its key has been lost.
    fn clean_up(&self) -> Result<Progress> {
        let mut machines = self.list(Owner::Model, None)?;
        machines.retain(|it| it.status == status::ALLOCATED && it.annotations().is_none());
        self.release_all(machines)
    }
}

impl Maas {
    /// One at a time, since a bulk release fails whole if any machine has moved on.
    fn release_all(&self, mut machines: Vec<Machine>) -> Result<Progress> {
        machines.retain(|machine| !machine.is_leaving());
        let mut refusal = None;
        for machine in machines.iter().take(BATCH) {
            match self.release(&machine.system_id) {
                // Locked, say, or in rescue mode. That is no reason to keep the others.
                Err(error) if error.has_code("403") || error.has_code("409") => {
                    let message = format!("cannot release {}: {error}", machine.hostname);
                    refusal = Some(error.with_message(message));
                }
                other => other?,
            }
        }
        refusal.map_or(Ok(Progress::after_batch("releasing machines", machines.len(), BATCH)), Err)
    }

    /// The installer's last complaint. It never changes, so one fetch serves every poll.
    fn installer_verdict(&self, machine: &Machine, key: &str) -> Option<String> {
        let name = format!("installer/{}/{key}", machine.system_id);
        let verdict = cached(&name, Duration::from_secs(3600), || {
            let log = self.installer_log(&machine.system_id)?;
            let mut lines = log.lines().rev().map(str::trim).filter(|line| !line.is_empty());
            let complains =
                |line: &&str| ["failed", "error"].iter().any(|it| line.to_lowercase().contains(it));
            let line = lines.clone().take(INSTALLER_LINES).find(complains).or(lines.next());
            Ok(line.map(|line| format!("The installer said: {line}")))
        });
        verdict.ok().flatten()
    }
}
