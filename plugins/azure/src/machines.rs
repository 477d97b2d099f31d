//! Reads virtual machines.
//!
//! No one listing tells all: tags and sizes, power states, and addresses each have their own.

use std::collections::HashMap;

use coven_sdk::{Error, Fleet, Fleets, Instance, Owner, Result, State, mark};
use serde::Deserialize;

use crate::arm::{Call, Kind, Resource};
use crate::{Azure, errors};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Machine {
    hardware_profile: HardwareProfile,
    storage_profile: StorageProfile,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HardwareProfile {
    vm_size: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StorageProfile {
    os_disk: Disk,
}

#[derive(Deserialize)]
struct Disk {
    #[serde(rename = "diskSizeGB")]
    gib: Option<u32>,
}

/// What the machine is doing now.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    instance_view: Option<View>,
}

#[derive(Deserialize)]
struct View {
    #[serde(default)]
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    /// Such as `PowerState/running`, or `ProvisioningState/failed/AllocationFailed`.
    #[serde(default)]
    code: String,
    message: Option<String>,
}

impl Condition {
    /// The status whose code starts with `prefix`, and the rest of that code.
    fn status(&self, prefix: &str) -> Option<(&Status, &str)> {
        let mut statuses = self.instance_view.as_ref()?.statuses.iter();
        statuses.find_map(|status| Some((status, status.code.strip_prefix(prefix)?)))
    }

    pub fn failure(&self) -> Error {
        let (status, code) = self.status("ProvisioningState/failed/").unzip();
        let words = status.and_then(|status| status.message.as_deref());
        let mut error =
            Error::invalid(words.unwrap_or("provisioning failed, and Azure gives no reason"))
                .with_hint(
                    "see the resource group's activity log, then `coven retry-provisioning`",
                );
        error.code = code.map(str::to_owned);
        errors::classify(error)
    }
}

fn state<P>(machine: &Resource<P>, condition: &Condition) -> (State, String) {
    let provisioning = machine.properties.provisioning_state.as_str();
    let (state, word) = match (provisioning, condition.status("PowerState/").map(|found| found.1)) {
        ("Deleting", _) => (State::Terminating, provisioning),
        // "Failed" is the outcome of the last change, which may have left the machine as it was.
        (_, Some(power @ "running")) => (State::Running, power),
        ("Creating", _) => (State::Pending, provisioning),
        ("Failed", _) => (State::Failed, provisioning),
        (_, Some(power @ "starting")) => (State::Pending, power),
        (_, Some(power @ ("stopping" | "stopped" | "deallocating" | "deallocated"))) => {
            (State::Stopped, power)
        }
        _ => (State::Unknown, provisioning),
    };
    (state, word.to_owned())
}

impl Azure {
    pub(crate) fn fleets(&self, of: Owner) -> Result<Vec<Fleet>> {
        let (name, uuid) = of.mark(&self.target);
        let mut machines: Vec<Resource<Machine>> = self.list(Kind::MACHINE, of)?;
        machines.retain(|each| {
            each.tag(name) == Some(uuid) && each.location.eq_ignore_ascii_case(&self.location)
        });
        if machines.is_empty() {
            return Ok(Vec::new());
        }
        let mut conditions = self.conditions()?;
        let mut addresses = self.addresses(of)?;
        let sizes = self.sizes()?;

        let mut fleets = Fleets::new(&self.target, of);
        for machine in &machines {
            let [Some(controller), Some(model), Some(key)] =
                [mark::CONTROLLER, mark::MODEL, mark::KEY].map(|name| machine.tag(name))
            else {
                continue;
            };
            let id = machine.id.to_ascii_lowercase();
            let condition = conditions.remove(&id).unwrap_or_default();
            let (state, status) = state(machine, &condition);
            let Machine { hardware_profile, storage_profile } = &machine.properties.own;
            let size = sizes.iter().find(|size| size.name == hardware_profile.vm_size);
            let disk_mib = storage_profile.os_disk.gib.map(|gib| u64::from(gib) * 1024);
            let mut instance = Instance::new(&machine.name, key, state, status);
            instance.detail = machine.is("Failed").then(|| condition.failure().message);
            instance.addresses = addresses.remove(&id).unwrap_or_default();
            instance.hardware =
                size.map(|size| size.hardware).unwrap_or_default().with_root_disk_mib(disk_mib);
            instance.zone = machine.zones.iter().flatten().next().cloned();
            fleets.add(controller, model, instance);
        }
        Ok(fleets.finish())
    }

    /// By resource id, in lower case. Azure lists these only for a whole subscription.
    fn conditions(&self) -> Result<HashMap<String, Condition>> {
        let request = self.collection("GET", Kind::MACHINE, Owner::Controller);
        let all: Vec<Resource<Condition>> = request.query("statusOnly", true).all()?;
        Ok(all
            .into_iter()
            .map(|each| (each.id.to_ascii_lowercase(), each.properties.own))
            .collect())
    }
}
