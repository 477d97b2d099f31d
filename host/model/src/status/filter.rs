//! Narrows a status to what matches the patterns of `coven status PATTERN...`.

use std::collections::BTreeSet;

use super::{AppStatus, Status, UnitStatus};
use crate::{AppName, MachineId, Refusal, UnitName};

const MAX_PATTERNS: usize = 1000;
const MAX_LENGTH: usize = 200;

/// A pattern is a name with any `*`s, `APP/leader`, a state, an open port, or `exposed`.
pub struct Filter<'a>(&'a [String]);

impl<'a> Filter<'a> {
    pub fn parse(patterns: &'a [String]) -> Result<Self, Refusal> {
        if patterns.len() > MAX_PATTERNS {
            return Err(Refusal::invalid(format!("there are over {MAX_PATTERNS} patterns")));
        }
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-/*".contains(c);
        for pattern in patterns {
            if !(1..=MAX_LENGTH).contains(&pattern.len()) || !pattern.chars().all(allowed) {
                let shown = crate::text::shorten(pattern, MAX_LENGTH);
                return Err(Refusal::invalid(format!("{shown:?} is not a valid pattern")).hint(
                    "name a machine, application or unit, such as 0, db or 'db/*', or a state",
                ));
            }
        }
        Ok(Self(patterns))
    }

    fn names(&self, name: impl ToString) -> bool {
        let name = name.to_string();
        self.0.iter().any(|pattern| glob(pattern, &name))
    }

    /// A host stands for its containers too.
    fn names_machine(&self, id: MachineId) -> bool {
        self.names(id) || id.host().is_some_and(|host| self.names(host))
    }

    fn says(&self, word: impl ToString) -> bool {
        self.0.contains(&word.to_string())
    }

    fn picks(&self, name: &UnitName, unit: &UnitStatus) -> bool {
        self.names(name)
            || self.names_machine(unit.machine)
            || (unit.leader && self.says(format_args!("{}/leader", name.app)))
            || self.says(unit.workload.current)
            || self.says(unit.agent.current)
            || unit.ports.iter().any(|ports| self.says(ports))
    }

    fn picks_whole(&self, name: &AppName, app: &AppStatus) -> bool {
        self.names(name) || (app.exposed && self.says("exposed"))
    }

    /// The units that match, each with its principal and, if it is one, its subordinates.
    fn units(&self, status: &Status) -> BTreeSet<UnitName> {
        let (mut picked, mut principals) = (BTreeSet::new(), BTreeSet::new());
        for (name, app) in &status.applications {
            let whole = self.picks_whole(name, app);
            for (name, unit) in app.units.iter().filter(|(n, unit)| whole || self.picks(n, unit)) {
                picked.insert(name);
                principals.extend(&unit.principal);
            }
            // These may be about to get their subordinates, which `wait` must not miss.
            let served = app.subordinate_to.iter().filter_map(|app| status.applications.get(app));
            principals.extend(served.filter(|_| whole).flat_map(|app| app.units.keys()));
        }
        let kept = status.units().filter(|(name, unit)| {
            picked.contains(name)
                || principals.contains(name)
                || unit.principal.as_ref().is_some_and(|principal| picked.contains(principal))
        });
        kept.map(|(name, _)| name.clone()).collect()
    }

    /// Keeps what matches, with the units of each match and the machines that those are on.
    pub fn apply(&self, status: &mut Status) {
        if self.0.is_empty() {
            return;
        }
        let units = self.units(status);
        status.applications.retain(|name, app| {
            app.units.retain(|name, _| units.contains(name));
            self.picks_whole(name, app) || !app.units.is_empty()
        });
        let picked = status
            .machines
            .iter()
            .filter(|(id, machine)| self.names_machine(**id) || self.says(machine.agent.current));
        let used = status.units().map(|(_, unit)| unit.machine).chain(picked.map(|(id, _)| *id));
        let used: BTreeSet<_> = used.flat_map(|id| id.host().into_iter().chain([id])).collect();
        status.machines.retain(|id, _| used.contains(id));
        let shown = &status.applications;
        status.storage.retain(|_, row| match &row.unit {
            Some(unit) => shown.get(&unit.app).is_some_and(|app| app.units.contains_key(unit)),
            None => status.machines.contains_key(&row.machine),
        });
        status.integrations.retain(|integration| {
            let ends = [&integration.relation.provider.app, &integration.relation.requirer.app];
            let is_named = |app| status.saas.contains_key(app) && self.names(app);
            ends.into_iter().any(|app| shown.contains_key(app) || is_named(app))
        });
        let is_related =
            |name: &AppName| status.integrations.iter().any(|it| it.relation.end(name).is_some());
        status.saas.retain(|name, _| self.names(name) || is_related(name));
        status
            .offers
            .retain(|name, offer| self.names(name) || shown.contains_key(&offer.application));
    }
}

/// Whether a name fits a pattern, part by part, so that `*` never stands for a `/`.
fn glob(pattern: &str, name: &str) -> bool {
    let (patterns, parts) = (pattern.split('/'), name.split('/'));
    patterns.clone().count() == parts.clone().count()
        && patterns.zip(parts).all(|(pattern, part)| fits(pattern, part).is_some())
}

fn fits(pattern: &str, text: &str) -> Option<()> {
    let mut pieces = pattern.split('*');
    let rest = text.strip_prefix(pieces.next()?)?;
    let Some(last) = pieces.next_back() else { return rest.is_empty().then_some(()) };
    let middle = rest.strip_suffix(last)?;
    pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)).map(drop)
}
