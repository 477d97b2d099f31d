//! Starts a machine in steps: choose, make its address and interface, create it, and wait.
//!
//! Each resource takes the attempt's host name, so a repeated `PUT` makes nothing new.

use coven_sdk::serde_json::Value;
use coven_sdk::{Error, Memo, Progress, Result, Spec, Started, base64, json};
use serde::{Deserialize, Serialize};

use crate::arm::{Call, Kind, Resource};
use crate::images::Image;
use crate::machines::Condition;
use crate::{Azure, sizes};

/// Azure insists on a key, which `coven remove-ssh-key` could not take away. So the model's keys
/// come in the user-data, and Azure gets this one, whose 32 bytes are the words
/// "nobody holds this key, by design": finding its private half means breaking Ed25519.
const UNUSABLE_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIG5vYm9keSBob2xkcyB0aGlzIGtleSwgYnkgZGVzaWdu";

/// The size of Canonical's images. A disk cannot be smaller than its image.
const LEAST_DISK_GIB: u64 = 30;

/// The memo.
#[derive(Serialize, Deserialize)]
struct Plan {
    size: String,
    image: Image,
    zone: Option<String>,
    disk_gib: Option<u64>,
    public: bool,
    /// Set once the machine is known to have been created.
    created: bool,
}

impl Azure {
    pub(crate) fn start_step(&self, spec: &Spec, memo: &Memo) -> Result<Started> {
        let Some(mut plan) = memo.read::<Plan>()? else {
            let plan = self.plan(spec)?;
            return Started::working(format!("creating a {}", plan.size), &plan);
        };
        let name = &spec.hostname;
        let request = self.resource("GET", Kind::MACHINE, name).query("$expand", "instanceView");
        let found: Option<Resource<Condition>> = request.find()?;
        match found {
            Some(machine) if machine.is("Succeeded") => return Ok(Started::Done(name.clone())),
            // It stays for the controller to stop, so that a repeat of this step says the same.
            Some(machine) if machine.is("Failed") => return Err(machine.properties.own.failure()),
            Some(_) => {}
            None if plan.created => {
                let message = format!("virtual machine {name} was created, but has been deleted");
                return Err(Error::invalid(message)
                    .with_hint("run `coven retry-provisioning` to start another"));
            }
            None => {
                if let Progress::Working(doing) = self.prepare(spec, &plan)? {
                    return Started::working(doing, &plan);
                }
                self.resource("PUT", Kind::MACHINE, name).json(&self.machine(spec, &plan)).run()?;
            }
        }
        plan.created = true;
        Started::working("creating the virtual machine", &plan)
    }

    fn plan(&self, spec: &Spec) -> Result<Plan> {
        let zone = match spec.placement.as_deref().map(|text| (text, text.strip_prefix("zone="))) {
            None => spec.zone.clone(),
            Some((_, Some(zone))) => Some(zone.to_owned()),
            Some((text, None)) => {
                return Err(Error::invalid(format!("{text:?} is not a placement on Azure"))
                    .with_hint("write it like zone=1"));
            }
        };
        let sizes = self.sizes()?;
        let size = sizes::choose(&sizes, spec, zone.as_ref())?;
        let arch = size.hardware.arch.unwrap_or_default();
        Ok(Plan {
            size: size.name.clone(),
            image: Image::choose(spec, arch, self.target.config.get("image-name"))?,
            zone,
            disk_gib: spec.at_least.root_disk_mib.map(|mib| mib.div_ceil(1024).max(LEAST_DISK_GIB)),
            public: spec.constraints.parse("allocate-public-ip")?.unwrap_or(true),
            created: false,
        })
    }

    fn prepare(&self, spec: &Spec, plan: &Plan) -> Result<Progress> {
        // The network comes with the first firewall group, if there is one.
        if spec.groups.is_empty()
            && let working @ Progress::Working(_) = self.ensure_network()?
        {
            return Ok(working);
        }
        self.ensure_interface(spec, plan.public)
    }

    fn machine(&self, spec: &Spec, plan: &Plan) -> Value {
        let name = &spec.hostname;
        let mut disk = json!({
            "name": name,
            "createOption": "FromImage",
            "deleteOption": "Delete",
            "managedDisk": {"storageAccountType": "StandardSSD_LRS"},
        });
        if let Some(gib) = plan.disk_gib {
            disk["diskSizeGB"] = json!(gib);
        }
        let key = json!({"path": "/home/ubuntu/.ssh/authorized_keys", "keyData": UNUSABLE_KEY});
        let mut machine = self.envelope(Some(&spec.key));
        machine["properties"] = json!({
            "hardwareProfile": {"vmSize": plan.size},
            "storageProfile": {"imageReference": plan.image, "osDisk": disk},
            "networkProfile": {"networkInterfaces": [{"id": self.id(Kind::INTERFACE, name)}]},
            "osProfile": {
                "computerName": name,
                "adminUsername": "ubuntu",
                // Unlike `userData`, no API gives this back, and it holds a token.
                "customData": base64::encode(&spec.user_data),
                "linuxConfiguration": {
                    "disablePasswordAuthentication": true,
                    "ssh": {"publicKeys": [key]},
                },
            },
            "diagnosticsProfile": {"bootDiagnostics": {"enabled": true}},
        });
        if let Some(zone) = &plan.zone {
            machine["zones"] = json!([zone]);
        }
        machine
    }
}
