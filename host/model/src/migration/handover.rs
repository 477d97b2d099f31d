//! The model's own part: whether it is fit to move, and what is left to do once it has.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Migration, Papers, one_line};
use crate::{
    ControllerUuid, MachineId, Model, Refusal, SignedDuration,
    observed::{Observed, Task},
    registry::Claim,
    state::{Life, Machine},
    status::Inputs,
    text,
};

/// How long status tells of a migration that failed.
const FAILURE_SHOWN: SignedDuration = SignedDuration::from_hours(24);

/// Something of a model that has moved, which is still its last controller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remnant {
    Agent(MachineId),
    /// The marks on a host's containers or, with none, on what the cloud holds.
    Marks(Option<MachineId>),
}

/// Such as `machine 0` or `machines 0, 1`, if there are any.
pub fn machines(ids: impl IntoIterator<Item = MachineId>) -> Option<String> {
    let ids = Vec::from_iter(ids);
    let noun = if ids.len() == 1 { "machine" } else { "machines" };
    (!ids.is_empty()).then(|| format!("{noun} {}", text::shorten(&text::list(&ids), 200)))
}

impl Model {
    fn machines_where(&self, holds: impl Fn(MachineId, &Machine) -> bool) -> Option<String> {
        machines(self.machines.iter().filter(|(id, it)| holds(**id, it)).map(|(id, _)| *id))
    }

    /// A machine that is starting knows only the source, and a call for it could land late.
    pub fn check_fit_to_move(&self) -> Result<(), Refusal> {
        let unfit = |why: String| Err(Refusal::conflict(why).hint("`coven wait` waits for that"));
        let is_starting = |_, machine: &Machine| {
            machine.agent.is_none() || machine.attempt.as_ref().is_some_and(|a| a.started.is_none())
        };
        if self.info.life != Life::Alive {
            return Err(Refusal::conflict("the model is being destroyed"));
        }
        if self.remnants_left().next().is_some() {
            return unfit("the model's last migration has not finished".into());
        }
        if let Some(dying) = self.machines_where(|_, machine| machine.life != Life::Alive) {
            return unfit(format!("the removal of {dying} has not finished"));
        }
        match self.machines_where(is_starting) {
            Some(starting) => unfit(format!("{starting} must finish starting, or be removed")),
            None => Ok(()),
        }
    }

    /// For the frozen model, which may have changed since its agents were asked.
    pub fn check_proven(&self, proven: &BTreeSet<MachineId>) -> Result<(), Refusal> {
        self.check_fit_to_move()?;
        self.machines_where(|id, _| !proven.contains(&id)).map_or(Ok(()), |new| {
            Err(Refusal::conflict(format!("{new} came after the agents tried the target"))
                .hint("migrate again"))
        })
    }

    /// Makes a copy of the records the target's own.
    pub fn settle_in(&mut self, controller: ControllerUuid, claim: &Claim, papers: &Papers) {
        // The name of a user who was removed may be somebody else's here.
        for name in Vec::from_iter(self.offers.keys().cloned()) {
            if let Some(offer) = self.offers.get_mut(&name) {
                offer.access.retain(|user, _| papers.offer_users.contains(user));
            }
        }
        self.info.controller = controller;
        self.info.name = claim.name.clone();
        self.info.cloud = claim.cloud.clone();
        let started = self.machines.iter().filter(|(_, machine)| machine.attempt.is_some());
        let mut places: BTreeSet<_> = started.map(|(id, _)| id.host()).collect();
        if !self.groups.is_empty() || !self.abandoned.is_empty() {
            places.insert(None);
        }
        let agents = self.machines.keys().map(|id| Remnant::Agent(*id));
        self.remnants = Default::default();
        for remnant in agents.chain(places.into_iter().map(Remnant::Marks)) {
            self.remnants.insert(remnant, ());
        }
    }

    /// A machine that has been removed takes its remnants along.
    fn remnants_left(&self) -> impl Iterator<Item = Remnant> {
        self.remnants.keys().copied().filter(|remnant| match remnant {
            Remnant::Agent(id) | Remnant::Marks(Some(id)) => self.machines.contains(id),
            Remnant::Marks(None) => true,
        })
    }

    /// What the last controller must stay for, if anything.
    pub fn awaited(&self, observed: &Observed) -> Option<String> {
        let (mut agents, mut parts) = (Vec::new(), Vec::new());
        for remnant in self.remnants_left() {
            match remnant {
                Remnant::Agent(id) => agents.push(id),
                Remnant::Marks(host) => {
                    let what = host.map_or("instances".into(), |id| format!("containers on {id}"));
                    let trouble = observed.at(host).troubles.get(&Task::Adopt);
                    let why = trouble.map(|it| format!(" ({})", it.error)).unwrap_or_default();
                    parts.push(format!("{what} to be re-marked{why}"));
                }
            }
        }
        let agents = machines(agents).map(|agents| format!("{agents} to connect"));
        let all = text::list(agents.into_iter().chain(parts));
        (!all.is_empty()).then(|| one_line(&format!("waiting for {all}")))
    }
}

impl Migration {
    /// Judges each agent's try at the target. One that failed stops the migration.
    pub fn judge(
        &self,
        tries: BTreeMap<MachineId, Result<(), String>>,
    ) -> Result<BTreeSet<MachineId>, Refusal> {
        let failures = || tries.iter().filter_map(|(id, tried)| Some((*id, tried.as_ref().err()?)));
        let (Some(failed), Some((id, why))) =
            (machines(failures().map(|(id, _)| id)), failures().next())
        else {
            return Ok(tries.into_keys().collect());
        };
        let (target, why) = (&self.target.name, one_line(&text::printable(why)));
        let first = if failures().count() > 1 { format!("machine {id}: ") } else { String::new() };
        Err(Refusal::conflict(format!(
            "{failed} did not reach controller \"{target}\": {first}{why}"
        ))
        .hint(format!(
            "bring the agent back, or remove its machine; `coven advertise -c {target}` sets \
                 the addresses that agents try"
        )))
    }
}

/// What status says of a migration, and whether that is still under way.
pub fn note(inputs: &Inputs) -> Option<(String, bool)> {
    if let Some(awaited) = inputs.model.awaited(inputs.observed) {
        return Some((format!("migrating here: {awaited}"), true));
    }
    let migration = inputs.registry.migrations.get(&inputs.model.info.uuid)?;
    let target = &migration.target.name;
    match &migration.failure {
        _ if migration.dry_run => None,
        None => Some((format!("migrating to {target}: {}", migration.progress()), true)),
        Some(_) if inputs.now.duration_since(migration.since) > FAILURE_SHOWN => None,
        Some(why) => {
            Some((format!("migration to {target} failed: {}", one_line(&why.message)), false))
        }
    }
}
