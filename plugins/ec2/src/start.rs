//! Starts an instance in three steps: choose, run, and wait for it to leave `pending`.
//!
//! The attempt's key is both the client token and a tag. The token covers the lag of listings, and
//! the tag covers a cloud that ignores the token.

use coven_sdk::{Error, ErrorKind, Memo, Result, Spec, Started, State, base64, host, mark};
use serde::{Deserialize, Serialize};

use crate::instances::{self, Found};
use crate::{Ec2, instance_types};

/// How long a new instance may be missing from listings before it is taken for gone.
const LISTING_LAG_SECONDS: u64 = 600;
const USUAL_ROOT_DISK_GIB: u64 = 8;

/// The memo. A repeat must send the same request, or EC2 refuses its token.
#[derive(Serialize, Deserialize)]
struct Plan {
    image: String,
    root_device: String,
    root_disk_gib: u64,
    instance_type: String,
    memory_mib: u64,
    subnet: String,
    groups: Vec<String>,
    created: Option<Created>,
}

#[derive(Serialize, Deserialize)]
struct Created {
    id: String,
    at: u64,
}

impl Ec2 {
    pub(crate) fn start_step(&self, spec: &Spec, memo: &Memo) -> Result<Started> {
        let Some(mut plan) = memo.read::<Plan>()? else {
            let plan = self.plan(spec)?;
            return Started::working(format!("starting a {}", plan.instance_type), &plan);
        };
        let found = self.instances_of_key(&spec.key)?;
        // When a create was repeated there may be several, and the one furthest on stands for them.
        let rank = |found: &&Found| {
            let ours = plan.created.as_ref().is_some_and(|made| made.id == found.instance.id);
            let state = found.instance.state;
            (state == State::Terminating, state == State::Pending, !ours)
        };
        match (found.iter().min_by_key(rank), &plan.created) {
            (None, None) => {
                plan.created = Some(Created { id: self.run(spec, &plan)?, at: host::now() })
            }
            (None, Some(made)) if host::now().saturating_sub(made.at) < LISTING_LAG_SECONDS => {}
            (None, Some(made)) => return Err(gone(&made.id, None)),
            (Some(found), _) => match found.instance.state {
                State::Terminating => return Err(launch_failure(found)),
                State::Pending => {
                    plan.created
                        .get_or_insert(Created { id: found.instance.id.clone(), at: host::now() });
                }
                _ => return Ok(Started::Done(found.instance.id.clone())),
            },
        }
        Started::working("waiting for the instance to run", &plan)
    }

    fn plan(&self, spec: &Spec) -> Result<Plan> {
        if spec.constraints.get("instance-role") == Some("auto") {
            return Err(Error::unsupported("coven does not create instance profiles")
                .with_hint("set `instance-role` to the name of one that exists"));
        }
        let vpc = self.vpc()?;
        let subnets = self.subnets_for(spec, &vpc)?;
        let named_type = spec.constraints.get("instance-type");
        let named_type = named_type.map(|name| self.instance_type(name)).transpose()?;
        let type_arch = named_type.as_ref().and_then(|named| named.arch);
        let image = self.image(spec, spec.at_least.arch.or(type_arch))?;
        let types = match named_type {
            Some(named) => vec![named],
            None => self.usual_instance_types(image.arch)?,
        };
        let types = instance_types::fitting(types, spec, image.arch)?;

        for subnet in &subnets {
            let offered = self.offerings(&subnet.zone)?;
            let Some(chosen) = types.iter().find(|each| offered.contains(&each.name)) else {
                continue;
            };
            let asked_gib = spec.at_least.root_disk_mib.map(|mib| mib.div_ceil(1024));
            return Ok(Plan {
                root_disk_gib: asked_gib.unwrap_or(USUAL_ROOT_DISK_GIB).max(image.root_disk_gib),
                image: image.id,
                root_device: image.root_device,
                instance_type: chosen.name.clone(),
                memory_mib: chosen.memory_mib,
                subnet: subnet.id.clone(),
                groups: self.group_ids(&vpc, &spec.groups)?,
                created: None,
            });
        }
        let mut zones: Vec<_> = subnets.iter().map(|subnet| subnet.zone.as_str()).collect();
        zones.sort_unstable();
        zones.dedup();
        let what = spec.constraints.get("instance-type").unwrap_or("any instance type that fits");
        let problem = format!("EC2 does not offer {what} in {}", zones.join(", "));
        Err(Error::new(ErrorKind::NoCapacity, problem))
    }

    fn run(&self, spec: &Spec, plan: &Plan) -> Result<String> {
        let memory = plan.memory_mib.to_string();
        let disk = plan.root_disk_gib.saturating_mul(1024).to_string();
        let name = ("Name", spec.hostname.as_str());
        let mut tags =
            vec![name, (instances::MEMORY_MIB, &memory), (instances::ROOT_DISK_MIB, &disk)];
        tags.extend(self.target.marks(&spec.key));
        let action = (self.action("RunInstances").set("MinCount", 1).set("MaxCount", 1))
            .set("ClientToken", format_args!("coven-{}", spec.key))
            .set("ImageId", &plan.image)
            .set("InstanceType", &plan.instance_type)
            .set("UserData", base64::encode(&spec.user_data))
            // Keeps the user-data from a workload that can be tricked into fetching a URL.
            .set("MetadataOptions.HttpTokens", "required")
            .set("BlockDeviceMapping.1.DeviceName", &plan.root_device)
            .set("BlockDeviceMapping.1.Ebs.VolumeSize", plan.root_disk_gib)
            .set("BlockDeviceMapping.1.Ebs.VolumeType", "gp3")
            .set("BlockDeviceMapping.1.Ebs.DeleteOnTermination", true)
            .set_if("IamInstanceProfile.Name", spec.constraints.get("instance-role"))
            .tag("instance", &tags)
            .tag("volume", &[name, (mark::MODEL, &self.target.model_uuid)]);
        // Only an interface can overrule its subnet about a public address.
        let action = match spec.constraints.parse::<bool>("allocate-public-ip")? {
            None => action.set("SubnetId", &plan.subnet).list("SecurityGroupId", &plan.groups),
            Some(public) => (action.set("NetworkInterface.1.DeviceIndex", 0))
                .set("NetworkInterface.1.SubnetId", &plan.subnet)
                .set("NetworkInterface.1.AssociatePublicIpAddress", public)
                .set("NetworkInterface.1.DeleteOnTermination", true)
                .list("NetworkInterface.1.SecurityGroupId", &plan.groups),
        };
        let reply = action.call()?;
        Ok(reply.xml()?.root_element().require("instancesSet/item/instanceId")?.to_owned())
    }
}

/// EC2 may accept a launch, then terminate the instance when it finds no room for it.
fn launch_failure(found: &Found) -> Error {
    let words = found.instance.detail.as_deref();
    let code = found.reason.as_deref().unwrap_or_default();
    let kind = match code {
        "Server.InsufficientInstanceCapacity" | "Server.InternalError" => ErrorKind::NoCapacity,
        "Client.VolumeLimitExceeded" => ErrorKind::Quota,
        _ => return gone(&found.instance.id, words),
    };
    Error::new(kind, words.unwrap_or(code)).with_code(code)
}

fn gone(id: &str, words: Option<&str>) -> Error {
    let why = words.map(|words| format!(": {words}")).unwrap_or_default();
    Error::invalid(format!("instance {id} was created, but has been terminated{why}"))
        .with_hint("run `coven retry-provisioning` to start another")
}
