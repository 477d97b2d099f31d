//! Status in the shape of Juju's JSON and YAML, which scripts parse. An empty value is left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    net::IpAddr,
};

use coven_model::{
    AppName, Base, CloudName, ControllerName, EndpointName, JUJU_VERSION, MachineId, ModelName,
    UnitName,
    charm::{CharmUrl, Scope},
    charmhub::Channel,
    constraints::{Constraint, Constraints},
    ports::PortRange,
    state::{Interface, Life},
    status::{AppStatus, Condition, MachineStatus, Problem, Status, UnitStatus, Unsettled},
};
use serde::Serialize;

use super::Clock;

const SPACE: &str = coven_model::spaces::Space::NAME;

pub const SLA: &str = "unsupported";

#[derive(Serialize)]
pub struct Whole<'a> {
    model: Model<'a>,
    machines: BTreeMap<MachineId, Machine<'a>>,
    applications: BTreeMap<&'a AppName, Application<'a>>,
    #[serde(flatten)]
    offers: super::offers::Document<'a>,
    storage: super::storage::Document<'a>,
    controller: Controller,
    problems: &'a [Problem],
    unsettled: &'a [Unsettled],
}

/// What `machines` and `show-machine` print.
#[derive(Serialize)]
pub struct Machines<'a> {
    model: &'a ModelName,
    machines: BTreeMap<MachineId, Machine<'a>>,
    problems: &'a [Problem],
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Model<'a> {
    name: &'a ModelName,
    r#type: &'static str,
    controller: &'a ControllerName,
    cloud: &'a CloudName,
    #[serde(skip_serializing_if = "Option::is_none")]
    region: Option<&'a str>,
    version: &'static str,
    model_status: State,
    sla: &'static str,
}

#[derive(Serialize)]
struct Controller {
    timestamp: String,
}

#[derive(Serialize)]
pub(super) struct State {
    current: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    since: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    life: Option<Life>,
}

#[derive(Serialize)]
struct Release<'a> {
    name: &'a str,
    channel: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Machine<'a> {
    juju_status: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    hostname: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coven_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dns_name: Option<&'a IpAddr>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    ip_addresses: &'a [IpAddr],
    instance_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    display_name: Option<&'a str>,
    machine_status: State,
    base: Release<'a>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    network_interfaces: BTreeMap<&'a str, Nic<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    containers: BTreeMap<MachineId, Machine<'a>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    constraints: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    hardware: String,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Nic<'a> {
    ip_addresses: Vec<IpAddr>,
    mac_address: &'a str,
    space: &'static str,
    is_up: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Application<'a> {
    charm: String,
    base: Release<'a>,
    charm_origin: &'static str,
    charm_name: &'a AppName,
    charm_rev: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    charm_channel: Option<&'a Channel>,
    exposed: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    exposed_endpoints: BTreeMap<&'a str, Exposed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    life: Option<Life>,
    application_status: State,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    relations: Relations<'a>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    subordinate_to: &'a BTreeSet<AppName>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    units: BTreeMap<&'a UnitName, Unit<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    version: &'a str,
    endpoint_bindings: BTreeMap<&'a str, &'static str>,
}

/// What `show-application` prints.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct About<'a> {
    charm: &'a AppName,
    base: &'a Base,
    #[serde(skip_serializing_if = "Option::is_none")]
    channel: Option<&'a Channel>,
    constraints: BTreeMap<&'static str, &'a Constraint>,
    principal: bool,
    exposed: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    exposed_endpoints: BTreeMap<&'a str, Exposed>,
    remote: bool,
    life: Life,
    endpoint_bindings: BTreeMap<&'a str, &'static str>,
}

type Subordinates<'a> = BTreeMap<&'a UnitName, Vec<(&'a UnitName, &'a UnitStatus)>>;

type Relations<'a> = BTreeMap<&'a EndpointName, Vec<Related<'a>>>;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Related<'a> {
    related_application: &'a AppName,
    interface: &'a str,
    scope: Scope,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Unit<'a> {
    workload_status: State,
    juju_status: State,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    leader: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<MachineId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upgrading_from: Option<&'a CharmUrl>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    open_ports: &'a [PortRange],
    #[serde(skip_serializing_if = "Option::is_none")]
    public_address: Option<IpAddr>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    subordinates: BTreeMap<&'a UnitName, Unit<'a>>,
}

pub fn whole(status: &Status, clock: Clock) -> Whole<'_> {
    let model = &status.model;
    let current = if model.life == Life::Alive { "available" } else { "destroying" };
    let message = model.migration.clone().unwrap_or_default();
    let condition = Condition { current, message, since: model.created };
    let mut relations = relations(status);
    let subordinates = status.subordinates();
    let application = |(name, app)| {
        (name, application(app, relations.remove(name).unwrap_or_default(), &subordinates, clock))
    };
    Whole {
        model: Model {
            name: &model.name,
            r#type: "iaas",
            controller: &model.controller,
            cloud: &model.cloud,
            region: model.region.as_deref(),
            version: JUJU_VERSION,
            model_status: state(&condition, clock),
            sla: SLA,
        },
        machines: machines(status, clock).machines,
        applications: status.applications.iter().map(application).collect(),
        offers: super::offers::document(status, clock),
        storage: super::storage::document(&status.storage, clock),
        controller: Controller { timestamp: clock.time(status.now) },
        problems: &status.problems,
        unsettled: &status.unsettled,
    }
}

pub fn machines(status: &Status, clock: Clock) -> Machines<'_> {
    let mut machines = BTreeMap::<MachineId, Machine>::new();
    for (id, row) in &status.machines {
        match id.host().and_then(|host| machines.get_mut(&host)) {
            Some(host) => host.containers.insert(*id, machine(row, clock)),
            None => machines.insert(*id, machine(row, clock)),
        };
    }
    Machines { model: &status.model.name, machines, problems: &status.problems }
}

pub(super) fn state(condition: &Condition<impl Display>, clock: Clock) -> State {
    State {
        current: condition.current.to_string(),
        message: condition.message.clone(),
        since: clock.date_and_time(condition.since),
        version: None,
        life: None,
    }
}

pub(super) fn unless_alive(life: Life) -> Option<Life> {
    (life != Life::Alive).then_some(life)
}

fn release(base: &Base) -> Release<'_> {
    Release { name: base.name(), channel: base.channel() }
}

fn machine(machine: &MachineStatus, clock: Clock) -> Machine<'_> {
    let hardware = machine.hardware;
    let hardware = [
        hardware.arch.map(|arch| format!("arch={arch}")),
        hardware.cores.map(|cores| format!("cores={cores}")),
        hardware.memory_mib.map(|size| format!("mem={size}M")),
        hardware.root_disk_mib.map(|size| format!("root-disk={size}M")),
        machine.zone.as_ref().map(|zone| format!("availability-zone={zone}")),
    ];
    Machine {
        juju_status: State {
            version: machine.agent_version.as_ref().map(|_| JUJU_VERSION),
            life: unless_alive(machine.life),
            ..state(&machine.agent, clock)
        },
        hostname: machine.hostname.as_deref(),
        coven_version: machine.agent_program(),
        dns_name: machine.addresses.first(),
        ip_addresses: &machine.addresses,
        instance_id: machine.instance_id.as_deref().unwrap_or("pending"),
        display_name: machine.display_name.as_deref(),
        machine_status: state(&machine.cloud, clock),
        base: release(&machine.base),
        network_interfaces: machine.interfaces.iter().map(nic).collect(),
        containers: BTreeMap::new(),
        constraints: machine.constraints.to_string(),
        hardware: hardware.into_iter().flatten().collect::<Vec<_>>().join(" "),
    }
}

fn nic(interface: &Interface) -> (&str, Nic<'_>) {
    let ip_addresses: Vec<_> = interface.addresses.iter().map(|net| net.addr()).collect();
    let is_up = !ip_addresses.is_empty();
    (&interface.name, Nic { ip_addresses, mac_address: &interface.mac, space: SPACE, is_up })
}

fn relations(status: &Status) -> BTreeMap<&AppName, Relations<'_>> {
    let mut all = BTreeMap::<_, Relations>::new();
    for relation in status.integrations.iter().map(|integration| &integration.relation) {
        let requirer = (!relation.is_peer()).then_some(&relation.requirer);
        for end in requirer.into_iter().chain([&relation.provider]) {
            all.entry(&end.app).or_default().entry(&end.endpoint).or_default().push(Related {
                related_application: &relation.far_end(&end.app).app,
                interface: &relation.interface,
                scope: relation.scope,
            });
        }
    }
    all
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Exposed {
    #[serde(skip_serializing_if = "Option::is_none")]
    expose_to_spaces: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    expose_to_cidrs: Vec<String>,
}

/// As in Juju, the empty name stands for every endpoint.
fn exposed_endpoints(app: &AppStatus) -> BTreeMap<&str, Exposed> {
    let named = app.exposure.endpoints.iter().map(|(name, sources)| (Some(name), sources));
    let open = named.chain([(None, &app.exposure.all)]).filter_map(|(name, sources)| {
        let to_space = app.exposure.to_space.contains(&name.cloned());
        let exposed = Exposed {
            expose_to_spaces: to_space.then_some([SPACE]),
            expose_to_cidrs: sources.iter().map(ToString::to_string).collect(),
        };
        (to_space || !sources.is_empty()).then(|| (name.map_or("", EndpointName::as_str), exposed))
    });
    open.collect()
}

fn bindings(app: &AppStatus) -> BTreeMap<&str, &'static str> {
    let endpoints = app.bindings.iter().map(EndpointName::as_str).chain([""]);
    endpoints.map(|endpoint| (endpoint, SPACE)).collect()
}

pub fn about<'a>(app: &'a AppStatus, constraints: &'a Constraints) -> About<'a> {
    About {
        charm: &app.charm.name,
        base: &app.base,
        channel: app.channel.as_ref(),
        constraints: constraints.iter().collect(),
        principal: !app.subordinate,
        exposed: app.exposed,
        exposed_endpoints: exposed_endpoints(app),
        remote: false,
        life: app.life,
        endpoint_bindings: bindings(app),
    }
}

fn application<'a>(
    app: &'a AppStatus,
    relations: Relations<'a>,
    subordinates: &Subordinates<'a>,
    clock: Clock,
) -> Application<'a> {
    let principals = app.units.iter().filter(|(_, row)| row.principal.is_none());
    let units = principals.map(|(name, row)| {
        let under = subordinates.get(name).into_iter().flatten();
        let subordinates = under.map(|&(name, row)| (name, unit(row, clock))).collect();
        (name, Unit { subordinates, ..unit(row, clock) })
    });
    Application {
        charm: if app.charm.in_store { app.charm.name.to_string() } else { app.charm.to_string() },
        base: release(&app.base),
        charm_origin: if app.charm.in_store { "charmhub" } else { "local" },
        charm_name: &app.charm.name,
        charm_rev: app.charm.revision,
        charm_channel: app.channel.as_ref(),
        exposed: app.exposed,
        exposed_endpoints: exposed_endpoints(app),
        life: unless_alive(app.life),
        application_status: state(&app.status, clock),
        relations,
        subordinate_to: &app.subordinate_to,
        units: units.collect(),
        version: &app.version,
        endpoint_bindings: bindings(app),
    }
}

fn unit(unit: &UnitStatus, clock: Clock) -> Unit<'_> {
    Unit {
        workload_status: State { life: unless_alive(unit.life), ..state(&unit.workload, clock) },
        juju_status: State { version: Some(JUJU_VERSION), ..state(&unit.agent, clock) },
        leader: unit.leader,
        machine: unit.principal.is_none().then_some(unit.machine),
        upgrading_from: unit.upgrading_from.as_ref(),
        open_ports: &unit.ports,
        public_address: unit.address,
        subordinates: BTreeMap::new(),
    }
}
