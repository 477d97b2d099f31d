//! Spreading an application's machines over zones.

use std::collections::BTreeMap;

use crate::{
    AppName, Model,
    provider::{CloudError, ErrorKind, Zone},
    state::Machine,
    text,
};

pub(super) enum Choice {
    /// With no zone, the cloud chooses.
    Zone(Option<String>),
    /// Every zone that would do has said that it is full.
    AllFull,
    Impossible(CloudError),
}

/// How many machines each application has in each zone. Machines with no unit count together.
pub(super) struct Spread(BTreeMap<(Option<AppName>, String), u32>);

fn apps(machine: &Machine) -> impl Iterator<Item = Option<AppName>> {
    let apps = machine.units.iter().map(|unit| Some(unit.app.clone()));
    apps.chain(machine.units.is_empty().then_some(None))
}

impl Spread {
    pub fn of(model: &Model) -> Self {
        let mut spread = Self(BTreeMap::new());
        model.machines.values().for_each(|machine| spread.count(machine));
        spread
    }

    pub fn count(&mut self, machine: &Machine) {
        let Some(zone) = machine.actual_zone() else { return };
        apps(machine).for_each(|app| *self.0.entry((app, zone.into())).or_default() += 1);
    }

    pub fn choose(&self, machine: &Machine, zones: &[Zone]) -> Choice {
        let named = match &machine.zone {
            Some(zone) => std::slice::from_ref(zone),
            None => machine.constraints.zones(),
        };
        if let Some(name) = named.iter().find(|name| zones.iter().all(|zone| zone.name != **name)) {
            let known = text::list(zones.iter().map(|zone| &zone.name));
            let mut error =
                CloudError::new(ErrorKind::Invalid, format!("there is no zone {name:?}"));
            error.hint = Some(match zones.is_empty() {
                true => "the cloud has no zones".into(),
                false => format!("the cloud has {known}"),
            });
            return Choice::Impossible(error);
        }
        // A placement, such as a host or a subnet, has its own zone.
        if zones.is_empty() || machine.placement.is_some() {
            return Choice::Zone(None);
        }
        let allowed = zones.iter().filter(|zone| named.is_empty() || named.contains(&zone.name));
        let mut open = allowed.filter(|zone| zone.available).map(|zone| &zone.name).peekable();
        if open.peek().is_none() {
            let message = "no zone that the machine may use is available";
            return Choice::Impossible(CloudError::new(ErrorKind::NoCapacity, message));
        }
        let full = |zone: &String| machine.setback.iter().any(|s| s.full_zones.contains(zone));
        let load = |zone: &String| -> u32 {
            apps(machine).filter_map(|app| self.0.get(&(app, zone.clone()))).sum()
        };
        let emptiest = open.filter(|zone| !full(zone)).min_by_key(|zone| load(zone));
        emptiest.map_or(Choice::AllFull, |zone| Choice::Zone(Some(zone.clone())))
    }
}
