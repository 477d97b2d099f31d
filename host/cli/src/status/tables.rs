//! The tables of `coven status`.

use std::fmt::Display;

use console::Style;
use coven_model::{
    JUJU_VERSION, UnitName,
    charm::Scope,
    ports::{PortRange, Protocol},
    state::{Event, Life, Side},
    status::{CloudState, Status, UnitStatus},
    text::shorten,
};

use super::{Clock, document::SLA, problems};
use crate::ui::{Cell, Table};

const VERSION_WIDTH: usize = 15;

/// Every section that has something in it.
pub fn whole(status: &Status, clock: Clock, with_integrations: bool, with_storage: bool) -> String {
    sections([
        Some(model(status, clock)),
        super::offers::saas_table(status),
        applications(status),
        units(status),
        machines(status),
        super::offers::offer_table(status),
        integrations(status).filter(|_| with_integrations),
        super::storage::section(&status.storage).filter(|_| with_storage),
        problems::section(&status.problems),
    ])
}

/// Puts a blank line between sections.
pub fn sections(all: impl IntoIterator<Item = Option<String>>) -> String {
    all.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

pub(super) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Cell; N]>,
) -> Option<String> {
    let mut rows = rows.into_iter().peekable();
    rows.peek()?;
    let mut table = Table::new(&headings);
    rows.for_each(|row| table.row(row));
    Some(table.to_string())
}

fn colour_of(state: impl Display) -> Style {
    match state.to_string().as_str() {
        "active" | "attached" | "idle" | "started" | "running" => Style::new().green(),
        "error" | "blocked" | "failed" | "lost" | "down" | "stopped" | "provisioning error" => {
            Style::new().red()
        }
        _ => Style::new().yellow(),
    }
}

pub(super) fn state(state: impl Display) -> Cell {
    Cell::styled(&state, colour_of(&state))
}

pub(super) fn optional(value: Option<impl Display>) -> Cell {
    value.map_or_else(|| "".into(), Cell::from)
}

fn model(status: &Status, clock: Clock) -> String {
    let model = &status.model;
    let region = model.region.as_ref().map(|region| format!("/{region}")).unwrap_or_default();
    let mut headings = vec!["Model", "Controller", "Cloud/Region", "Version", "SLA", "Timestamp"];
    let notes = (model.life == Life::Dying).then_some("being destroyed");
    let notes = notes.or(model.migration.as_deref());
    headings.extend(notes.map(|_| "Notes"));
    let mut table = Table::new(&headings);
    table.row([
        (&model.name).into(),
        (&model.controller).into(),
        format!("{}{region}", model.cloud).into(),
        JUJU_VERSION.into(),
        SLA.into(),
        clock.time(status.now).into(),
        optional(notes),
    ]);
    table.to_string()
}

pub(super) fn with_life(message: &str, life: Life) -> String {
    match (life, message) {
        (Life::Alive, _) => message.into(),
        (Life::Dying, "") => "being removed".into(),
        (Life::Dying, _) => format!("{message} (being removed)"),
    }
}

fn applications(status: &Status) -> Option<String> {
    let rows = status.applications.iter().map(|(name, app)| {
        let scale = match app.units_up == app.units_wanted {
            true => app.units_up.into(),
            false => Cell::styled(
                format!("{}/{}", app.units_up, app.units_wanted),
                Style::new().yellow(),
            ),
        };
        [
            name.into(),
            shorten(&app.version, VERSION_WIDTH).into(),
            state(app.status.current),
            scale,
            (&app.charm.name).into(),
            app.channel.as_ref().map(ToString::to_string).unwrap_or_default().into(),
            app.charm.revision.into(),
            if app.exposed { "yes" } else { "no" }.into(),
            with_life(&app.status.message, app.life).into(),
        ]
    });
    let headings =
        ["App", "Version", "Status", ">Scale", "Charm", "Channel", ">Rev", "Exposed", "Message"];
    table(headings, rows)
}

fn units(status: &Status) -> Option<String> {
    let subordinates = status.subordinates();
    let principals = status.units().filter(|(_, unit)| unit.principal.is_none());
    let nested = principals.flat_map(|(name, unit)| {
        [(name, unit)].into_iter().chain(subordinates.get(name).into_iter().flatten().copied())
    });
    let rows = nested.map(|(name, unit): (&UnitName, &UnitStatus)| {
        let indent = if unit.principal.is_some() { "  " } else { "" };
        [
            format!("{indent}{name}{}", if unit.leader { "*" } else { "" }).into(),
            state(unit.workload.current),
            state(unit.agent.current),
            optional(unit.principal.is_none().then_some(unit.machine)),
            optional(unit.address),
            ports(&unit.ports).into(),
            unit_message(unit).into(),
        ]
    });
    table(["Unit", "Workload", "Agent", "Machine", "Public address", "Ports", "Message"], rows)
}

fn unit_message(unit: &UnitStatus) -> String {
    let message = with_life(&unit.workload.message, unit.life);
    match &unit.hook {
        Some(hook) => format!("({hook}) {message}"),
        None => message,
    }
}

/// Such as `80,443/tcp 53/udp`.
fn ports(ports: &[PortRange]) -> String {
    let group = |same: &[PortRange]| {
        let numbers = same.iter().map(|range| match range.from == range.to {
            true => range.from.to_string(),
            false => format!("{}-{}", range.from, range.to),
        });
        match same[0].protocol {
            Protocol::Icmp => Protocol::Icmp.as_str().into(),
            protocol => format!("{}/{}", numbers.collect::<Vec<_>>().join(","), protocol.as_str()),
        }
    };
    ports.chunk_by(|a, b| a.protocol == b.protocol).map(group).collect::<Vec<_>>().join(" ")
}

pub fn machines(status: &Status) -> Option<String> {
    let rows = status.machines.iter().map(|(id, machine)| {
        let cloud = machine.cloud.current;
        let word = machine.cloud_word.as_deref().unwrap_or(match cloud {
            CloudState::ProvisioningError => "error",
            _ => cloud.as_str(),
        });
        [
            id.into(),
            state(machine.agent.current),
            Cell::styled(word, colour_of(cloud)),
            optional(machine.addresses.first()),
            machine.instance_id.as_deref().unwrap_or("pending").into(),
            (&machine.base).into(),
            optional(machine.zone.as_ref()),
            (&machine.agent.message).into(),
        ]
    });
    let headings = ["Machine", "State", "Cloud", "Address", "Inst id", "Base", "AZ", "Message"];
    if status.machines.values().all(|machine| machine.agent_build.is_none()) {
        return table(headings, rows);
    }
    // Once a model has been upgraded, its agents may differ.
    let (before, message) = headings.split_at(headings.len() - 1);
    let mut table = Table::new(&[before, &["Agent"], message].concat());
    for (machine, [cells @ .., message]) in status.machines.values().zip(rows) {
        table.row(cells.into_iter().chain([optional(machine.agent_program()), message]));
    }
    Some(table.to_string())
}

fn integrations(status: &Status) -> Option<String> {
    let mut sorted: Vec<_> = status.integrations.iter().collect();
    sorted
        .sort_by_cached_key(|i| (i.relation.provider.to_string(), i.relation.requirer.to_string()));
    let rows = sorted.into_iter().map(|integration| {
        let relation = &integration.relation;
        let kind = match relation.scope {
            _ if relation.is_peer() => "peer",
            Scope::Container => "subordinate",
            Scope::Global => "regular",
        };
        [
            (&relation.provider).into(),
            (&relation.requirer).into(),
            (&relation.interface).into(),
            kind.into(),
            (&integration.message).into(),
        ]
    });
    table(["Integration provider", "Requirer", "Interface", "Type", "Message"], rows)
}

/// An entity's statuses over time.
pub fn history(events: &[Event], clock: Clock) -> Option<String> {
    let rows = events.iter().map(|event| {
        let side = match event.side {
            Side::Workload => "workload",
            Side::Application => "application",
            Side::UnitAgent => "juju-unit",
            Side::MachineAgent => "juju-machine",
            Side::Cloud => "machine",
        };
        let time = clock.date_and_time(event.at);
        [time.into(), side.into(), state(&event.status), (&event.message).into()]
    });
    table(["Time", "Type", "Status", "Message"], rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_grouped_by_protocol() {
        let open = ["icmp", "80", "443", "8000-8010", "53/udp"].map(|text| text.parse().unwrap());
        assert_eq!(ports(&open), "icmp 80,443,8000-8010/tcp 53/udp");
    }
}
