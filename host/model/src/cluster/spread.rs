//! Spreading models over nodes. Each node works this out for itself from the same roll, and etcd
//! settles any dispute.

use std::collections::{BTreeMap, BTreeSet};

use super::NodeId;
use crate::{ModelUuid, registry::Registry};

/// Who is up, and who holds what, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roll {
    /// Each with a number that grows whenever any node comes up.
    pub up: BTreeMap<NodeId, i64>,
    pub holders: BTreeMap<ModelUuid, NodeId>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Moves {
    pub take: Vec<ModelUuid>,
    pub give_up: Vec<ModelUuid>,
}

impl Roll {
    /// The node that has been up the longest.
    pub fn primary(&self) -> Option<NodeId> {
        self.up.iter().min_by_key(|(_, since)| **since).map(|(id, _)| *id)
    }

    /// `size` ranks this node's own models: a move makes their agents connect again.
    pub fn moves(
        &self,
        me: NodeId,
        registry: &Registry,
        size: impl Fn(ModelUuid) -> usize,
    ) -> Moves {
        let leaving = registry.migrations.iter().filter(|(_, it)| !it.phase.is_over());
        let pinned = leaving.map(|(uuid, _)| *uuid).collect();
        self.spread(me, &registry.models_to_run().collect(), &pinned, size)
    }

    /// The `pinned` belong on the primary.
    fn spread(
        &self,
        me: NodeId,
        models: &BTreeSet<ModelUuid>,
        pinned: &BTreeSet<ModelUuid>,
        size: impl Fn(ModelUuid) -> usize,
    ) -> Moves {
        let mut loads: BTreeMap<NodeId, usize> = self.up.keys().map(|id| (*id, 0)).collect();
        let held = self.holders.iter().filter(|(uuid, _)| models.contains(uuid));
        held.for_each(|(_, holder)| *loads.entry(*holder).or_default() += 1);
        let (mut moves, mut all_held) = (Moves::default(), true);
        for &uuid in models.iter().filter(|uuid| !self.holders.contains_key(uuid)) {
            let lightest = loads.iter().min_by_key(|(_, load)| **load).map(|(id, _)| *id);
            let taker = if pinned.contains(&uuid) { self.primary() } else { lightest };
            let Some(taker) = taker else { break };
            *loads.entry(taker).or_default() += 1;
            moves.take.extend((taker == me).then_some(uuid));
            all_held = false;
        }
        let mine = || self.holders.iter().filter(|(_, it)| **it == me).map(|(uuid, _)| *uuid);
        let misplaced = |uuid: &ModelUuid| pinned.contains(uuid) && self.primary() != Some(me);
        moves.give_up.extend(mine().filter(|uuid| models.contains(uuid)).filter(misplaced));
        let least = loads.values().min().copied().unwrap_or_default();
        if all_held && moves.give_up.is_empty() && loads.get(&me).is_some_and(|it| *it > least + 1)
        {
            let movable = mine().filter(|uuid| models.contains(uuid) && !pinned.contains(uuid));
            moves.give_up.extend(movable.min_by_key(|uuid| size(*uuid)));
        }
        moves
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_any_start_the_models_come_to_rest_evenly_spread() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let nodes = rng.u32(1..=5);
            let uuid = |number| ModelUuid(uuid::Uuid::from_u128(number));
            let models: BTreeSet<_> = (0..rng.u128(0..20)).map(uuid).collect();
            let pinned = models.iter().copied().take(rng.usize(0..2)).collect();
            let mut roll = Roll::default();
            roll.up.extend((0..nodes).map(|id| (NodeId(id), rng.i64(..))));
            for &model in &models {
                roll.holders.extend(rng.bool().then(|| (model, NodeId(rng.u32(..nodes.min(2))))));
            }
            let at_rest = (0..100).any(|_| {
                let seen = roll.clone();
                for &me in seen.up.keys() {
                    let moves = seen.spread(me, &models, &pinned, |_| 0);
                    roll.holders.retain(|uuid, _| !moves.give_up.contains(uuid));
                    for uuid in moves.take {
                        assert_eq!(roll.holders.insert(uuid, me), None, "seed {seed}");
                    }
                }
                roll == seen
            });
            assert!(at_rest && roll.holders.keys().eq(&models), "seed {seed}");
            assert!(
                pinned.iter().all(|it| Some(roll.holders[it]) == roll.primary()),
                "seed {seed}"
            );
            let load = |id| roll.holders.values().filter(|holder| *holder == id).count();
            let loads: Vec<_> = roll.up.keys().map(load).collect();
            assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1, "seed {seed}");
        }
    }
}
