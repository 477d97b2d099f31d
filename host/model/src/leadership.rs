//! Which unit leads each application.

use crate::{AppName, Model, Timestamp, UnitName, observed::Observed, state::Life};

/// What is to be done about leaders.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Elections {
    pub winners: Vec<UnitName>,
    /// When the next lease of an absent leader runs out.
    pub wake_at: Option<Timestamp>,
}

/// A leader stays until it resigns, or until its agent has been away for a whole lease. Its
/// successor is the first live unit whose agent is connected.
pub fn plan(model: &Model, observed: &Observed, now: Timestamp) -> Elections {
    let lease = model.info.config.leadership_lease();
    let mut elections = Elections::default();
    for (name, app) in model.applications.iter() {
        if let Some(leader) = app.leader.as_ref().and_then(|leader| model.units.get(leader)) {
            let Some(silent_since) = observed.silent_since(leader.machine) else { continue };
            let expiry = silent_since.saturating_add(lease).unwrap_or(Timestamp::MAX);
            if now < expiry {
                elections.wake_at = elections.wake_at.into_iter().chain([expiry]).min();
                continue;
            }
        }
        elections.winners.extend(candidate(model, observed, name));
    }
    elections
}

fn candidate(model: &Model, observed: &Observed, app: &AppName) -> Option<UnitName> {
    let mut units = model.units_of(app);
    let found = units.find(|(_, u)| u.life == Life::Alive && observed.is_connected(u.machine));
    found.map(|(name, _)| name.clone())
}

/// Holds the elections that are due.
pub fn elect(model: &mut Model, observed: &Observed, now: Timestamp) {
    for winner in plan(model, observed, now).winners {
        model.counters.term += 1;
        if let Some(app) = model.applications.get_mut(&winner.app) {
            app.term = model.counters.term;
            app.leader = Some(winner);
        }
    }
}

impl Model {
    pub(crate) fn resign(&mut self, unit: &UnitName) {
        let app = self.applications.get_mut(&unit.app);
        if let Some(app) = app.filter(|app| app.leader.as_ref() == Some(unit)) {
            app.leader = None;
        }
    }
}
