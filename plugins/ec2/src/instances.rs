//! EC2's instances, and how they look to the controller.

use coven_sdk::xml::Element;
use coven_sdk::{Address, Arch, Hardware, Instance, Owner, Result, State, mark};

use crate::Ec2;
use crate::api::{self, Action};

/// Tags for what a listing does not otherwise tell.
pub const MEMORY_MIB: &str = "coven-memory-mib";
pub const ROOT_DISK_MIB: &str = "coven-root-disk-mib";

/// An instance that bears all three marks.
pub struct Found {
    pub controller: String,
    pub model: String,
    pub instance: Instance,
    pub groups: Vec<String>,
    /// EC2's code for the last change of state, such as `Server.InsufficientInstanceCapacity`.
    pub reason: Option<String>,
}

impl Ec2 {
    /// All but the terminated ones, which stay listed for an hour.
    pub(crate) fn instances_marked(&self, of: Owner) -> Result<Vec<Found>> {
        let (name, value) = of.mark(&self.target);
        let states = ["pending", "running", "stopping", "stopped", "shutting-down"];
        let action = self.action("DescribeInstances").filter(&format!("tag:{name}"), [value]);
        let mut all = describe(action.filter("instance-state-name", states))?;
        // In case the cloud ignored a filter.
        all.retain(|found| {
            let mark = if of == Owner::Model { &found.model } else { &found.controller };
            mark == value && found.instance.status != "terminated"
        });
        Ok(all)
    }

    /// All that were made for one attempt, terminated or not.
    pub(crate) fn instances_of_key(&self, key: &str) -> Result<Vec<Found>> {
        let action = self.action("DescribeInstances").filter(&format!("tag:{}", mark::KEY), [key]);
        let mut all = describe(action)?;
        all.retain(|found| found.instance.key == key && found.model == self.target.model_uuid);
        Ok(all)
    }
}

fn describe(action: Action) -> Result<Vec<Found>> {
    let reservations = action.set("MaxResults", 1000).items("reservationSet", |reservation| {
        reservation.all("instancesSet/item").map(read).collect::<Result<Vec<_>>>()
    })?;
    Ok(reservations.into_iter().flatten().flatten().collect())
}

fn read(node: Element) -> Result<Option<Found>> {
    let tag = |name: &str| {
        node.all("tagSet/item").find(|tag| tag.text_at("key") == Some(name))?.text_at("value")
    };
    let [Some(controller), Some(model), Some(key)] =
        [mark::CONTROLLER, mark::MODEL, mark::KEY].map(tag)
    else {
        return Ok(None);
    };
    let owned = |path| node.text_at(path).map(str::to_owned);
    let status = api::text(node, "instanceState/name")?;
    let state = match status.as_str() {
        "pending" => State::Pending,
        "running" => State::Running,
        "stopping" | "stopped" => State::Stopped,
        "shutting-down" | "terminated" => State::Terminating,
        _ => State::Unknown,
    };
    let addresses = [
        api::number(node, "privateIpAddress").map(Address::cloud_local),
        api::number(node, "ipAddress").map(Address::public),
        api::number(node, "ipv6Address").map(Address::by_range),
    ];
    let threads = api::number(node, "cpuOptions/threadsPerCore").unwrap_or(1);
    let cores = api::number(node, "cpuOptions/coreCount").map(|n: u32| n.saturating_mul(threads));
    let mut instance = Instance::new(api::text(node, "instanceId")?, key, state, status);
    instance.detail =
        owned("stateReason/message").filter(|_| !matches!(state, State::Pending | State::Running));
    instance.addresses = addresses.into_iter().flatten().collect();
    instance.hardware = Hardware::default()
        .with_arch(node.text_at("architecture").and_then(Arch::parse))
        .with_cores(cores)
        .with_memory_mib(tag(MEMORY_MIB).and_then(|text| text.parse().ok()))
        .with_root_disk_mib(tag(ROOT_DISK_MIB).and_then(|text| text.parse().ok()));
    instance.zone = owned("placement/availabilityZone");
    let groups = node.all("groupSet/item").map(|group| api::text(group, "groupId"));
    Ok(Some(Found {
        controller: controller.to_owned(),
        model: model.to_owned(),
        instance,
        groups: groups.collect::<Result<_>>()?,
        reason: owned("stateReason/code"),
    }))
}
