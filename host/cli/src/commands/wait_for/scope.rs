//! What a query may ask of each kind of thing, under Juju's names.

use std::collections::BTreeSet;

use coven_model::{
    AppName, MachineId, UnitName,
    state::Life,
    status::{AppStatus, MachineStatus, Status, UnitStatus},
};
use serde_json::{Value, json};

fn text_or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn machine(id: MachineId, machine: &MachineStatus) -> Value {
    json!({
        "id": id,
        "life": machine.life,
        "status": machine.agent.current,
        "status-message": machine.agent.message,
        "instance-status": machine.cloud.current,
        "base": machine.base,
        "container-type": text_or_empty(id.container_type()),
    })
}

fn machines(status: &Status, ids: BTreeSet<MachineId>) -> Value {
    ids.into_iter().filter_map(|id| Some(machine(id, status.machines.get(&id)?))).collect()
}

pub fn unit(status: &Status, name: &UnitName, unit: &UnitStatus) -> Value {
    let app = status.applications.get(&name.app);
    json!({
        "name": name,
        "application": name.app,
        "life": unit.life,
        "base": app.map(|app| &app.base),
        "charm-url": app.map(|app| &app.charm),
        "public-address": text_or_empty(unit.address),
        "machine-id": unit.machine,
        "principal": text_or_empty(unit.principal.as_ref()),
        "subordinate": unit.principal.is_some(),
        "workload-status": unit.workload.current,
        "workload-message": unit.workload.message,
        "agent-status": unit.agent.current,
        "machines": machines(status, [unit.machine].into()),
    })
}

pub fn application(status: &Status, name: &AppName, app: &AppStatus) -> Value {
    let units = app.units.iter().map(|(name, row)| unit(status, name, row));
    json!({
        "name": name,
        "life": app.life,
        "exposed": app.exposed,
        "charm-url": app.charm,
        "subordinate": app.subordinate,
        "status": app.status.current,
        "workload-version": app.version,
        "units": units.collect::<Value>(),
        "machines": machines(status, app.units.values().map(|unit| unit.machine).collect()),
    })
}

pub fn model(status: &Status) -> Value {
    let applications = status.applications.iter().map(|(name, app)| application(status, name, app));
    json!({
        "name": status.model.name,
        "life": status.model.life,
        "is-controller": false,
        "status": if status.model.life == Life::Alive { "available" } else { "destroying" },
        "applications": applications.collect::<Value>(),
        "units": status.units().map(|(name, row)| unit(status, name, row)).collect::<Value>(),
        "machines": machines(status, status.machines.keys().copied().collect()),
    })
}
