//! coven's provider for Microsoft Azure. All that a model has is in one resource group.

mod arm;
mod errors;
mod firewall;
mod images;
mod machines;
mod network;
mod sizes;
mod start;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use coven_sdk::{
    Error, Firewall, Fleet, Memo, Owner, Progress, Provider, Request, Result, Rule, Spec, Started,
    Target, Zone, json, mark,
};
use serde::Deserialize;

use crate::arm::{Call, Kind, RESOURCES_API, Resource};

/// The most changes that one call makes, so that it ends well within the sandbox's limits.
const BATCH: usize = 20;

/// How much of a console to return. First boot repeats its verdicts, so the end is enough.
const CONSOLE_BYTES: usize = 64 * 1024;

pub struct Azure {
    target: Target,
    subscription: String,
    location: String,
    /// The name of the model's resource group.
    group: String,
}

coven_sdk::export!(Azure: Firewall);

impl Provider for Azure {
    fn new(target: Target) -> Result<Self> {
        let Some(region) = &target.region else {
            return Err(Error::invalid("a cloud of type azure needs a region")
                .with_hint("add one, such as westeurope, with `coven update-cloud`"));
        };
        Ok(Self {
            subscription: target.credential.require("subscription-id")?.to_owned(),
            // Azure takes "West Europe" too, but answers with "westeurope".
            location: region.replace(' ', "").to_ascii_lowercase(),
            group: format!("coven-{}", target.model_uuid),
            target,
        })
    }

    fn check(&self) -> Result<()> {
        let request = self.in_subscription("GET", RESOURCES_API).path("resourcegroups");
        request.query("$top", 1).run().map(drop)
    }

    fn zones(&self) -> Result<Vec<Zone>> {
        let sizes = self.sizes()?;
        let names: BTreeSet<_> = sizes.iter().flat_map(|size| &size.zones).collect();
        Ok(names.into_iter().map(|name| Zone::new(name.as_str())).collect())
    }

    fn start(&self, spec: &Spec, memo: &Memo) -> Result<Started> {
        self.start_step(spec, memo)
    }

    fn instances(&self, of: Owner) -> Result<Vec<Fleet>> {
        self.fleets(of)
    }

    fn stop(&self, keys: &[String], keep: &[String]) -> Result<Progress> {
        // Each holds the next, and all that one attempt makes has the instance's name.
        for kind in [Kind::MACHINE, Kind::INTERFACE, Kind::PUBLIC_IP] {
            let mut doomed: Vec<Resource> = self.list(kind, Owner::Model)?;
            doomed.retain(|each| {
                keys.iter().any(|key| each.tag(mark::KEY) == Some(key.as_str()))
                    && !keep.contains(&each.name)
            });
            for each in doomed.iter().filter(|each| !each.is("Deleting")).take(BATCH) {
                match self.resource("DELETE", kind, &each.name).unless_gone() {
                    // A failed create holds on to its interface for three minutes.
                    Err(error) if error.has_code("NicReservedForAnotherVm") => {
                        return Ok(Progress::Working(error.message));
                    }
                    other => other?,
                };
            }
            if !doomed.is_empty() {
                let left = doomed.len();
                return Ok(Progress::Working(format!("deleting {}s: {left} left", kind.noun)));
            }
        }
        Ok(Progress::Done)
    }

    fn boot_log(&self, id: &str) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Diagnostics {
            serial_console_log_blob_uri: Option<String>,
        }

        let request = self.resource("POST", Kind::MACHINE, id).path("retrieveBootDiagnosticsData");
        let Some(reply) = request.query("sasUriExpirationTimeInMinutes", 5).unless_gone()? else {
            return Ok(String::new());
        };
        let Some(uri) = reply.json::<Diagnostics>()?.serial_console_log_blob_uri else {
            return Ok(String::new());
        };
        let blob = Request::get(&uri).send()?;
        if blob.status == 404 {
            return Ok(String::new());
        }
        // A page blob is padded with zeros.
        let console = blob.success()?.text().replace('\0', "");
        let start = console.floor_char_boundary(console.len().saturating_sub(CONSOLE_BYTES));
        Ok(console[start..].to_owned())
    }

    fn adopt(&self) -> Result<Progress> {
        let mut resources: Vec<Resource> = Vec::from_iter(self.in_group("GET").find()?);
        for kind in Kind::ALL {
            resources.extend(self.list(kind, Owner::Model)?);
        }
        let ours = self.target.controller_uuid.as_str();
        resources.retain(|each| each.tag(mark::CONTROLLER).is_some_and(|uuid| uuid != ours));
        let change =
            json!({"operation": "Merge", "properties": {"tags": {mark::CONTROLLER: ours}}});
        for each in resources.iter().take(BATCH) {
            let request = Request::patch(&self.target.endpoint).query("api-version", RESOURCES_API);
            let request = request.path(&each.id).path("providers/Microsoft.Resources/tags/default");
            request.json(&change).unless_gone()?;
        }
        Ok(Progress::after_batch("tagging resources", resources.len(), BATCH))
    }

    fn clean_up(&self) -> Result<Progress> {
        let Some(group): Option<Resource> = self.in_group("GET").find()? else {
            return Ok(Progress::Done);
        };
        if !group.is("Deleting") {
            // Deleting the group would take these with it.
            let mut machines: Vec<Resource> = self.list(Kind::MACHINE, Owner::Model)?;
            machines.retain(|machine| !machine.is("Deleting"));
            if let Some(Resource { name, .. }) = machines.first() {
                let group = &self.group;
                let message = format!("resource group {group} still holds virtual machine {name}");
                return Err(Error::transient(message)
                    .with_hint("delete that machine, or move it to another group"));
            }
            self.in_group("DELETE").unless_gone()?;
        }
        Ok(Progress::Working(format!("deleting resource group {}", self.group)))
    }
}

impl Firewall for Azure {
    fn set_ingress(&self, group: &str, ids: &[String], rules: &[Rule]) -> Result<Progress> {
        self.reconcile_rules(group, ids, rules)
    }
}
