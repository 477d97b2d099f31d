//! A place for each of a bundle's units, worked out from the bundle alone.

use std::collections::{BTreeMap, BTreeSet};

use super::{Application, Bundle, Faults, Host, MachineKey, Place, Placed};
use crate::{AppName, Refusal, UnitName, commands::MAX_BATCH};

/// Where one unit goes.
#[derive(Clone)]
pub struct Slot<'a> {
    pub contained: bool,
    pub site: Site,
    pub place: &'a Place,
}

#[derive(Clone)]
pub enum Site {
    New,
    Machine(MachineKey),
    /// With the unit in that application's slot of that number.
    Beside(UnitName),
}

/// An application whose placement is at fault is left out.
pub type Layout<'a> = BTreeMap<&'a AppName, Vec<Slot<'a>>>;

impl Bundle {
    pub(super) fn layout(&self, faults: &mut Faults) -> Layout<'_> {
        let (mut layout, mut total) = (Layout::new(), 0u32);
        for (name, app) in self.applications.iter().filter(|(_, app)| !app.incomplete) {
            total = total.saturating_add(app.unit_count());
            if total > MAX_BATCH {
                let refusal = Refusal::invalid(format!("the bundle has over {MAX_BATCH} units"));
                faults.add(app.units_place(), refusal.hint("add the rest with `coven add-unit`"));
                return Layout::new();
            }
            layout.extend(self.slots(app, faults).map(|slots| (name, slots)));
        }
        self.check_machines_are_used(faults);
        layout
    }

    /// The last item of `to` stands for the units beyond it.
    fn slots<'a>(&self, app: &'a Application, faults: &mut Faults) -> Option<Vec<Slot<'a>>> {
        let count = app.unit_count() as usize;
        let mut sound = true;
        for Placed { value, place } in &app.to {
            sound &= faults.check(place, self.has_host(&value.host)) == Some(true);
        }
        if let Some(extra) = app.to.get(count) {
            let listed = app.to.len();
            let refusal = Refusal::invalid(format!(
                "this is placement {}, but num_units is {count}",
                count + 1
            ));
            faults.add(
                &extra.place,
                refusal.hint(format!("set num_units to {listed}, or list fewer")),
            );
            return None;
        }
        let mut next = BTreeMap::new();
        let slot = |index: usize| {
            let Some(Placed { value, place }) = app.to.get(index).or(app.to.last()) else {
                return Slot { contained: false, site: Site::New, place: app.units_place() };
            };
            let mut beside = |other: &'a AppName, number: Option<u32>| {
                let next = next.entry(other).or_insert(0);
                let number = number.unwrap_or(*next);
                *next = number.saturating_add(1);
                match self.applications.get(other).is_some_and(|it| number < it.unit_count()) {
                    true => Site::Beside(UnitName { app: other.clone(), number }),
                    false => Site::New,
                }
            };
            let site = match &value.host {
                Host::New => Site::New,
                Host::Machine(key) => Site::Machine(*key),
                Host::Unit(unit) => beside(&unit.app, Some(unit.number)),
                Host::NextUnit(other) => beside(other, None),
            };
            Slot { contained: value.contained, site, place }
        };
        sound.then(|| (0..count).map(slot).collect())
    }

    /// False for one that may be in a part of the bundle that could not be read.
    fn has_host(&self, host: &Host) -> Result<bool, Refusal> {
        let (name, number) = match host {
            Host::New => return Ok(true),
            Host::Machine(key) if self.machines.contains_key(key) => return Ok(true),
            Host::Machine(_) if self.incomplete => return Ok(false),
            Host::Machine(key) => {
                return Err(Refusal::invalid(format!("the bundle has no machine {key}")).hint(
                    "add it under \"machines\"; --map-machines can then make it one of the model's",
                ));
            }
            Host::Unit(unit) => (&unit.app, Some(unit.number)),
            Host::NextUnit(name) => (name, None),
        };
        match (self.applications.get(name), number) {
            (None, _) if self.incomplete => Ok(false),
            (None, None) if name.as_str() == "lxd" => Err(self
                .no_application(name)
                .hint("for a container on a new machine, write lxd:new")),
            (None, _) => Err(self.no_application(name)),
            (Some(app), _) if app.incomplete => Ok(false),
            (Some(app), Some(number)) if number >= app.unit_count() => {
                let count = app.unit_count();
                Err(Refusal::invalid(format!("the bundle has no unit {name}/{number}"))
                    .hint(format!("\"{name}\" has num_units: {count}, and they count from 0")))
            }
            _ => Ok(true),
        }
    }

    fn check_machines_are_used(&self, faults: &mut Faults) {
        if self.incomplete || self.applications.values().any(|app| app.incomplete) {
            return;
        }
        let used: BTreeSet<_> =
            self.applications.values().flat_map(Application::machines).collect();
        for (key, machine) in self.machines.iter().filter(|(key, _)| !used.contains(*key)) {
            let refusal = Refusal::invalid(format!("no unit is placed on machine {key}"));
            faults.add(&machine.place, refusal.hint("name it in some \"to\", or remove it"));
        }
    }
}

impl Application {
    pub(super) fn units_place(&self) -> &Place {
        self.units.as_ref().map_or(&self.place, |units| &units.place)
    }

    /// The bundle's machines that its placement names.
    fn machines(&self) -> impl Iterator<Item = MachineKey> {
        self.to.iter().filter_map(|target| match target.value.host {
            Host::Machine(key) => Some(key),
            _ => None,
        })
    }
}
