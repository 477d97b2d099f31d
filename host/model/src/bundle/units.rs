//! Adds the machines and units that a model lacks.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Change, MachineKey,
    deploy::Run,
    layout::{Layout, Site, Slot},
    matching::{fill, outermost},
};
use crate::{
    AppName, ContainerType, MachineId, Refusal,
    commands::{AddMachines, AddUnits, Command},
    placement::Placement,
    state::Entity,
};

/// The machine of the unit in each slot of each application.
type Filled<'a> = BTreeMap<&'a AppName, Vec<Option<MachineId>>>;

impl Run<'_> {
    /// `layout` has only applications that the model has.
    pub(super) fn place_units(&mut self, layout: &Layout) {
        let mut filled = Filled::new();
        // A first guess gives the second something to go by for units that are beside others.
        for _ in 0..2 {
            for (&app, slots) in layout {
                let found =
                    fill(slots, self.model.machines_of(app), |slot| self.host(slot, &filled));
                filled.insert(app, found);
            }
        }
        let mut lacking = BTreeMap::new();
        for (&app, found) in &filled {
            let indexes = (0..found.len()).rev().filter(|index| found[*index].is_none());
            lacking.insert(app, indexes.collect::<Vec<_>>());
        }
        self.add_machines(layout, &lacking);

        // An application's units are added in order, each once the unit that it goes beside is.
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for (&app, indexes) in &mut lacking {
                while let Some(&index) = indexes.last() {
                    let slot = &layout[app][index];
                    let host = self.host(slot, &filled);
                    if host.is_none() && !matches!(slot.site, Site::New) {
                        break;
                    }
                    let added = self.add_unit(app, slot.contained, host);
                    let added = self.faults.check(slot.place, added);
                    filled.entry(app).and_modify(|found| found[index] = added);
                    indexes.pop();
                    moved = true;
                }
            }
        }
        self.report_circles(layout, &lacking);
    }

    fn host(&self, slot: &Slot, filled: &Filled) -> Option<MachineId> {
        match &slot.site {
            Site::New => None,
            Site::Machine(key) => self.machines.get(key).copied(),
            Site::Beside(unit) => *filled.get(&unit.app)?.get(unit.number as usize)?,
        }
    }

    fn add_unit(
        &mut self,
        app: &AppName,
        contained: bool,
        host: Option<MachineId>,
    ) -> Result<MachineId, Refusal> {
        let placement = match contained {
            true => {
                Some(Placement::Container { kind: ContainerType::Lxd, host: host.map(outermost) })
            }
            false => host.map(Placement::Machine),
        };
        let add =
            AddUnits { application: app.clone(), count: 1, placement: Vec::from_iter(placement) };
        let added = add.apply(&mut self.model, self.context).map_err(|refusal| match host {
            Some(_) if !contained => refusal.hint("give the machine and the application one base and architecture, or use a container"),
            _ => refusal,
        })?;
        let unit = added.into_iter().next().ok_or_else(|| Refusal::invalid("no unit was added"))?;
        let machine = self.model.unit(&unit)?.machine;
        self.changes.push(Change::AddUnit { unit, machine, is_new: host != Some(machine) });
        Ok(machine)
    }

    /// Adds those that a new unit needs, in the order of their numbers. The rest are only checked.
    fn add_machines(&mut self, layout: &Layout, lacking: &BTreeMap<&AppName, Vec<usize>>) {
        let mut tenants = BTreeMap::<_, Vec<_>>::new();
        for (&app, indexes) in lacking {
            for slot in indexes.iter().map(|index| &layout[app][*index]) {
                if let Site::Machine(key) = slot.site {
                    tenants.entry(key).or_default().push((slot.contained, app));
                }
            }
        }
        let bundle = &self.request.bundle;
        for (&key, machine) in &bundle.machines {
            if let Some(given) = &machine.constraints {
                let allowed = self.context.manifest.check_constraints(&given.value);
                if self.faults.check(&given.place, allowed).is_none() {
                    continue;
                }
            }
            let first = tenants.get(&key).and_then(|tenants| tenants.iter().min());
            if let Some(&(contained, app)) = first.filter(|_| !self.machines.contains_key(&key)) {
                let added = self.add_machine(key, app, contained);
                self.faults.check(&machine.place, added);
            }
            if let Some(&id) = self.machines.get(&key) {
                self.annotate(Entity::Machine(id), &machine.annotations);
            }
        }
    }

    /// What the bundle leaves open about a machine follows its first tenant.
    fn add_machine(
        &mut self,
        key: MachineKey,
        tenant: &AppName,
        contained: bool,
    ) -> Result<(), Refusal> {
        let bundle = &self.request.bundle;
        let (machine, app) = (&bundle.machines[&key], self.model.application(tenant)?);
        let of_bundle = bundle.default_base.as_ref().filter(|_| contained);
        let base = machine.base.as_ref().or(of_bundle).unwrap_or(&app.base).clone();
        let mut constraints =
            machine.constraints.clone().map(|given| given.value).unwrap_or_default();
        if let (None, Some(arch)) = (constraints.hardware().arch, app.constraints.hardware().arch) {
            constraints = constraints.with_arch(arch);
        }
        let add = AddMachines { count: 1, base: Some(base), constraints, placement: None };
        for id in add.apply(&mut self.model, self.context)? {
            self.machines.insert(key, id);
            self.changes.push(Change::AddMachine { machine: id, key });
        }
        Ok(())
    }

    /// What is still lacking waits either for something whose fault is known, or for itself.
    fn report_circles(&mut self, layout: &Layout, lacking: &BTreeMap<&AppName, Vec<usize>>) {
        let waiting = |app: &AppName| {
            let slot = layout.get(app)?.get(*lacking.get(app)?.last()?)?;
            let Site::Beside(unit) = &slot.site else { return None };
            lacking.get(&unit.app)?.contains(&(unit.number as usize)).then_some((slot.place, unit))
        };
        for &app in lacking.keys() {
            let Some((place, unit)) = waiting(app) else { continue };
            let (mut seen, mut next) = (BTreeSet::new(), Some(&unit.app));
            while let Some(other) = next.filter(|other| seen.insert(*other)) {
                next = waiting(other).map(|(_, unit)| &unit.app);
            }
            if seen.contains(app) {
                let refusal =
                    Refusal::invalid(format!("this waits for {unit}, which waits for it"));
                self.faults.add(place, refusal.hint("put one of them on a machine, or on \"new\""));
            }
        }
    }
}
