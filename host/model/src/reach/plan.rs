//! Which connections `check-relation` tries, from the units of one model.

use std::{collections::BTreeMap, net::SocketAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Asker, Direction, Outcome, Trial, addresses::INGRESS, guard::Guard};
use crate::{
    AppName, MachineId, Model, Refusal, RelationId, SignedDuration, UnitName,
    commands::EndpointRef,
    ports::{PortRange, Protocol},
    state::{Member, RelationEnd},
    text,
};

/// The most connections that are tried in one direction, and the most from one unit.
pub const MAX_TRIALS: usize = 512;
const MAX_FROM_ONE: usize = 64;

/// The ports that one side has opened for a relation, by its units' numbers.
pub type Listeners = BTreeMap<u32, Vec<PortRange>>;

/// How long a connection gets to be answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "SignedDuration")]
#[schemars(with = "crate::wire::Duration", inline)]
pub struct Patience(SignedDuration);

impl TryFrom<SignedDuration> for Patience {
    type Error = Refusal;

    fn try_from(span: SignedDuration) -> Result<Self, Refusal> {
        match (SignedDuration::from_millis(100)..=SignedDuration::from_secs(30)).contains(&span) {
            true => Ok(Self(span)),
            false => Err(Refusal::invalid("the timeout must be from 100ms to 30s")),
        }
    }
}

impl Patience {
    pub fn get(self) -> std::time::Duration {
        self.0.unsigned_abs()
    }
}

/// A direction whose trials have yet to be made.
#[derive(Debug)]
pub struct Plan {
    pub direction: Direction,
    /// What each machine tries, with the place of each trial in the direction.
    pub knocks: BTreeMap<MachineId, Vec<(usize, SocketAddr)>>,
}

impl Model {
    /// The relation that was named, and its directions, or only the one that starts at `from`.
    pub fn ways_to_check(
        &self,
        ends: &[EndpointRef; 2],
        from: Option<&AppName>,
    ) -> Result<(RelationId, Vec<[&RelationEnd; 2]>), Refusal> {
        let (id, relation) = self.relation_between(ends)?;
        if self.crossing(id).is_some_and(|crossing| crossing.offering) {
            return Err(Refusal::unsupported("an offering model cannot ask a consumer's agents")
                .hint("run `coven check-relation` in the consuming model"));
        }
        if self.is_held(id) {
            return Err(Refusal::conflict(format!("relation \"{relation}\" is not in force"))
                .hint("`coven status --relations` says why"));
        }
        let (other, one) = (relation.far_end(&ends[0].app), relation.far_end(&ends[1].app));
        let mut ways = vec![[one, other], [other, one]];
        ways.retain(|[start, _]| from.is_none_or(|app| *app == start.app));
        match from.filter(|_| ways.is_empty()) {
            Some(app) => {
                Err(Refusal::invalid(format!("\"{app}\" has no part in relation \"{relation}\"")))
            }
            None => Ok((id, ways)),
        }
    }

    pub fn listeners(&self, end: &RelationEnd) -> Listeners {
        let of_units = self.units_of(&end.app).map(|(name, unit)| {
            let open = unit.ports.iter();
            let open = open.filter(|(_, only)| only.is_empty() || only.contains(&end.endpoint));
            (name.number, Vec::from_iter(open.map(|(ports, _)| *ports)))
        });
        of_units.filter(|(_, ports)| !ports.is_empty()).collect()
    }

    /// From this model's units at one end of a relation, to the far end's `listeners`.
    pub fn plan_trials(
        &self,
        id: RelationId,
        [from, to]: [&RelationEnd; 2],
        listeners: &Listeners,
        asker: &Asker,
    ) -> Plan {
        let guard = Guard::new(self, asker);
        let present = |app| self.members_of(id, app).filter(|(_, member)| member.in_scope);
        // With container scope, a unit meets only those of its own group.
        let mut targets = BTreeMap::<_, Vec<(&UnitName, &Member, PortRange)>>::new();
        for (unit, member) in present(&to.app) {
            let ports = listeners.get(&unit.number).into_iter().flatten();
            targets.entry(&member.group).or_default().extend(ports.map(|p| (unit, member, *p)));
        }
        let sources: Vec<_> = present(&from.app).collect();
        let quota = (MAX_TRIALS / sources.len().max(1)).clamp(1, MAX_FROM_ONE);
        let (mut trials, mut knocks, mut possible) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), 0);
        for (turn, (source, member)) in sources.into_iter().enumerate() {
            let Some(targets) = targets.get(&member.group).filter(|all| !all.is_empty()) else {
                continue;
            };
            let Some(on) = self.units.get(source).map(|unit| unit.machine) else { continue };
            let Some(facts) = self.machines.get(&on).and_then(|m| m.facts()) else { continue };
            possible += targets.len();
            // Where one unit cannot try them all, the next goes on from where it stopped.
            let first = if targets.len() > quota { turn * quota % targets.len() } else { 0 };
            let share = quota.min(targets.len()).min(MAX_TRIALS - trials.len());
            for (target, member, ports) in targets.iter().cycle().skip(first).take(share) {
                let address = member.bag.data.get(INGRESS).map_or("", |address| address.trim());
                let permitted = match ports.protocol {
                    Protocol::Tcp => guard.permit(address, facts),
                    _ => Err("only TCP can be tried".into()),
                };
                if let Ok(ip) = permitted {
                    knocks.entry(on).or_default().push((trials.len(), (ip, ports.from).into()));
                }
                trials.push(Trial {
                    from: source.clone(),
                    to: (*target).clone(),
                    address: text::shorten(address, 80).into(),
                    ports: *ports,
                    outcome: if permitted.is_ok() { Outcome::Unknown } else { Outcome::Skipped },
                    reason: permitted.err(),
                });
            }
        }
        let left_out = possible - trials.len();
        Plan { direction: Direction { trials, left_out, ..Direction::new(from, to) }, knocks }
    }
}
