//! An application's storage when it gets another charm.

use std::collections::BTreeMap;

use super::{Directive, Directives, check};
use crate::{AppName, Model, Refusal, StorageName, Timestamp, UnitName, state::Life};

impl Model {
    /// Checks that what the units have suits the application's new charm, and adds what they now
    /// lack. `given` replaces earlier directives, and applies at once to storage that `is_new`.
    pub(crate) fn refit_storage(
        &mut self,
        app: &AppName,
        is_new: impl Fn(&StorageName) -> bool,
        given: &Directives,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let charm = self.charm_of(app)?.clone();
        let directives = &mut self.application_mut(app)?.storage;
        directives.retain(|name, _| charm.storage.contains_key(name));
        directives.extend(given.clone());
        check(&charm, directives)?;
        let mut wanted = BTreeMap::new();
        for (name, spec) in &charm.storage {
            let directive = given.get(name).filter(|_| is_new(name));
            wanted.insert(name.clone(), Directive::initial_count(directive, spec));
        }
        let alive = self.units_of(app).filter(|(_, unit)| unit.life == Life::Alive);
        for unit in alive.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.check_storage_suits(&unit)?;
            self.fill_storage(&unit, &wanted, now)?;
        }
        Ok(())
    }

    fn check_storage_suits(&self, unit: &UnitName) -> Result<(), Refusal> {
        let charm = self.charm_of(&unit.app)?;
        for (_, found) in self.storage_of(unit) {
            let (id, name) = (&found.id, &found.id.name);
            let fault = match charm.storage.get(name) {
                None => format!("has no storage \"{name}\""),
                Some(spec) if spec.location_of(id) != found.location => {
                    format!("wants it at {}, not {}", spec.location_of(id), found.location)
                }
                Some(spec) => {
                    spec.allows(name, self.count_storage(unit, name).max(spec.least), None)?;
                    continue;
                }
            };
            let message =
                format!("unit \"{unit}\" has storage \"{id}\", and the new charm {fault}");
            return Err(Refusal::conflict(message)
                .hint("detach the storage first, or deploy the new charm as another application"));
        }
        Ok(())
    }
}
