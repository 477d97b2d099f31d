//! Subordinates, and who sees whom in a relation with container scope.
//!
//! A principal unit and its subordinates make a group, which is on one machine. Container scope
//! cuts a relation into one part for each group. A principal gets its subordinate as it enters
//! such a relation, and keeps it while one of them is alive.

use crate::{
    AppName, Model, Refusal, RelationId, Timestamp, UnitName,
    charm::Scope,
    state::{Life, Relation, Unit},
};

impl Model {
    pub fn is_subordinate(&self, app: &AppName) -> bool {
        self.charm_of(app).is_ok_and(|charm| charm.subordinate)
    }

    /// The principal of a subordinate, and any other unit itself.
    pub fn group_of<'a>(&'a self, name: &'a UnitName) -> &'a UnitName {
        self.units.get(name).and_then(|unit| unit.principal.as_ref()).unwrap_or(name)
    }

    /// A unit, and the others on its machine.
    fn neighbours(&self, name: &UnitName) -> impl Iterator<Item = (&UnitName, &Unit)> + use<'_> {
        let machine = self.units.get(name).and_then(|unit| self.machines.get(&unit.machine));
        let names = machine.into_iter().flat_map(|machine| &machine.units);
        names.filter_map(|name| Some((name, self.units.get(name)?)))
    }

    pub fn subordinates_of<'a>(
        &'a self,
        principal: &'a UnitName,
    ) -> impl Iterator<Item = (&'a UnitName, &'a Unit)> {
        let neighbours = self.neighbours(principal);
        neighbours.filter(move |(_, unit)| unit.principal.as_ref() == Some(principal))
    }

    /// The applications whose units a subordinate application joins.
    pub fn principals_of<'a>(&'a self, app: &'a AppName) -> impl Iterator<Item = &'a AppName> {
        let sides = self.relations_of(app).filter_map(|(_, relation, _)| self.sides(relation));
        sides.filter(move |sides| sides.subordinate == app).map(|sides| sides.principal)
    }

    /// None unless the relation makes subordinate units.
    fn sides<'a>(&self, relation: &'a Relation) -> Option<Sides<'a>> {
        if relation.scope == Scope::Global {
            return None;
        }
        let (provider, requirer) = (&relation.provider.app, &relation.requirer.app);
        match (self.is_subordinate(provider), self.is_subordinate(requirer)) {
            (false, true) => Some(Sides { principal: provider, subordinate: requirer }),
            (true, false) => Some(Sides { principal: requirer, subordinate: provider }),
            _ => None,
        }
    }

    /// Whether one of its application's relations is a unit's too.
    pub fn takes_part(&self, name: &UnitName, id: RelationId, relation: &Relation) -> bool {
        let Some(sides) = self.sides(relation) else { return true };
        if name.app == *sides.subordinate {
            return self.group_of(name).app == *sides.principal;
        }
        // Entering must give it a subordinate, so it waits for one that is on its way out.
        let is_leaving = |(other, unit): (&UnitName, &Unit)| {
            other.app == *sides.subordinate && unit.life == Life::Dying
        };
        self.members.contains(&(id, name.clone())) || !self.subordinates_of(name).any(is_leaving)
    }

    /// The units that one meets in a relation, whether or not they have entered it yet.
    pub fn counterparts<'a>(
        &'a self,
        name: &'a UnitName,
        relation: &'a Relation,
    ) -> Box<dyn Iterator<Item = (&'a UnitName, &'a Unit)> + 'a> {
        let far = &relation.far_end(&name.app).app;
        if relation.scope == Scope::Global {
            return Box::new(self.units_of(far).filter(move |(other, _)| *other != name));
        }
        let group = self.group_of(name);
        Box::new(self.neighbours(name).filter(move |(other, _)| {
            other.app == *far && *other != name && self.group_of(other) == group
        }))
    }

    /// Gives a unit that has entered a relation the subordinate that this calls for, if any.
    pub(crate) fn attach_subordinate(
        &mut self,
        id: RelationId,
        name: &UnitName,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let sides = self.relations.get(&id).and_then(|relation| self.sides(relation));
        let Some(sides) = sides.filter(|sides| *sides.principal == name.app) else { return Ok(()) };
        let app = sides.subordinate.clone();
        if !self.subordinates_of(name).any(|(other, _)| other.app == app) {
            let added = self.add_unit(&app, self.unit(name)?.machine, now).map_err(with_advice)?;
            self.unit_mut(&added)?.principal = Some(name.clone());
        }
        Ok(())
    }

    /// The subordinate units for which a dying relation was the last reason to exist.
    pub(crate) fn stranded_by(&self, id: RelationId) -> Vec<UnitName> {
        let Some(sides) = self.relations.get(&id).and_then(|relation| self.sides(relation)) else {
            return Vec::new();
        };
        let still_joined = self.relations_of(sides.subordinate).any(|(_, other, _)| {
            other.life == Life::Alive && self.sides(other).as_ref() == Some(&sides)
        });
        let units = self.units_of(sides.subordinate).map(|(name, _)| name);
        let stranded = |name: &&UnitName| self.group_of(name).app == *sides.principal;
        if still_joined { Vec::new() } else { units.filter(stranded).cloned().collect() }
    }

    /// Checks a relation with container scope before it is made.
    pub(crate) fn check_container_scope(&self, relation: &Relation) -> Result<(), Refusal> {
        let Some(Sides { principal, subordinate }) = self.sides(relation) else {
            return match self.is_subordinate(&relation.requirer.app) {
                true => Ok(()),
                false => Err(Refusal::invalid(format!(
                    "relation \"{relation}\" has container scope, so one side must be a subordinate"
                ))),
            };
        };
        let (base, own) =
            (&self.application(principal)?.base, &self.application(subordinate)?.base);
        let supported = &self.charm_of(subordinate)?.bases;
        if base == own || supported.is_empty() || supported.contains(base) {
            return Ok(());
        }
        Err(Refusal::conflict(format!(
            "principal and subordinate applications' bases must match: \"{principal}\" runs on \
             {base}, and \"{subordinate}\" supports {}",
            crate::text::list(supported)
        ))
        .hint(format!("deploy the subordinate again under another name, with --base {base}")))
    }
}

#[derive(PartialEq)]
struct Sides<'a> {
    principal: &'a AppName,
    subordinate: &'a AppName,
}

/// An agent passes on only a refusal's message, so the hint must be in that.
fn with_advice(refusal: Refusal) -> Refusal {
    match refusal.hint {
        Some(hint) => Refusal::new(refusal.kind, format!("{}; {hint}", refusal.message)),
        None => refusal,
    }
}

/// `what` reads like "choose its units".
pub(crate) fn follows_principals(app: &AppName, what: &str) -> Refusal {
    Refusal::invalid(format!("\"{app}\" is a subordinate, so you cannot {what}")).hint(format!(
        "`coven integrate {app} APP` puts a unit beside each of APP's, and `coven remove-relation` \
         takes them away"
    ))
}
