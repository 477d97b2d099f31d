//! What must hold of subordinates. It is worked out from the records alone, not by the rules.

use std::collections::BTreeSet;

use super::World;
use crate::{
    UnitName,
    charm::Scope,
    state::{Life, Relation},
};

impl World<'_> {
    pub fn may_meet(&self, relation: &Relation, one: &UnitName, other: &UnitName) -> bool {
        let group = |name| self.model.unit(name).unwrap().principal.as_ref().unwrap_or(name);
        one != other && (relation.scope == Scope::Global || group(one) == group(other))
    }

    /// Each live principal unit, with each subordinate application that it should have a unit of.
    fn wanted(&self) -> BTreeSet<(UnitName, String)> {
        let model = &self.model;
        let attaches = |app| model.charm_of(app).unwrap().subordinate;
        let mut wanted = BTreeSet::new();
        for relation in model.relations.values() {
            let (provider, requirer) = (&relation.provider.app, &relation.requirer.app);
            if (relation.life, relation.scope) == (Life::Alive, Scope::Container)
                && !attaches(provider)
            {
                let live = model.units_of(provider).filter(|(_, unit)| unit.life == Life::Alive);
                wanted.extend(live.map(|(name, _)| (name.clone(), requirer.to_string())));
            }
        }
        wanted
    }

    pub fn check_subordinates(&self) {
        let (model, wanted, mut found) = (&self.model, self.wanted(), BTreeSet::new());
        for (name, unit) in model.units.iter() {
            assert_eq!(unit.principal.is_some(), model.charm_of(&name.app).unwrap().subordinate);
            let Some(principal) = &unit.principal else { continue };
            assert_eq!(model.unit(principal).unwrap().machine, unit.machine);
            let pair = (principal.clone(), name.app.to_string());
            assert!(unit.life == Life::Dying || wanted.contains(&pair), "{name} has no purpose");
            assert!(found.insert(pair), "{principal} has two units of {}", name.app);
        }
    }

    pub fn check_subordinates_are_in_place(&self) {
        let units = self.model.units.iter();
        let found =
            units.filter_map(|(n, unit)| Some((unit.principal.clone()?, n.app.to_string())));
        assert_eq!(found.collect::<BTreeSet<_>>(), self.wanted());
    }
}
