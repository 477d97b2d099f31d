//! What must hold always, once settled, and once destroyed.

use std::collections::{BTreeMap, BTreeSet};

use super::{World, agents::word_of};
use crate::{
    Model, agent, provision,
    records::Records,
    state::{Activity, Entity, Life},
};

impl World<'_> {
    /// A commit wakes every agent whose view it changes, and each can rebuild its new view.
    pub fn check_what_agents_are_sent(&self, after: &Model) {
        // Every third commit, since this builds each view twice.
        if after.revision() == self.model.revision() || !after.revision().counter.is_multiple_of(3)
        {
            return;
        }
        let audience = agent::Audience::of(&self.model, after);
        for &id in self.model.machines.keys() {
            let (old, new) = (agent::view(&self.model, id), agent::view(after, id));
            if old == new {
                continue;
            }
            assert!(audience.includes(id), "machine {id} is not woken for its new view");
            let Some(new) = new else { continue };
            let mut heard = new.clone();
            heard.restore_rosters(old.as_ref(), new.roster_changes(old.as_ref()));
            assert_eq!(heard, new);
        }
    }

    pub fn check_invariants(&self) {
        self.check_subordinates();
        let model = &self.model;
        for (name, unit) in model.units.iter() {
            assert!(model.machine(unit.machine).unwrap().units.contains(name));
            let app = model.application(&name.app).unwrap();
            assert!(app.life == Life::Alive || unit.life == Life::Dying, "{name} outlives its app");
        }
        for (id, machine) in model.machines.iter() {
            assert!(machine.units.iter().all(|unit| model.unit(unit).unwrap().machine == *id));
            let Some(attempt) = &machine.attempt else { continue };
            assert!(!model.abandoned.contains(&attempt.spec.key));
            let unconfirmed =
                model.abandoned.values().any(|old| old.machine == *id && !old.stopped);
            assert!(!unconfirmed, "machine {id} has a new key before its old one is stopped");
        }
        for (name, app) in model.applications.iter() {
            assert!(app.leader.iter().all(|unit| unit.app == *name && model.units.contains(unit)));
        }
        let used: BTreeSet<_> = model.applications.values().map(|app| &app.charm).collect();
        assert!(model.charms.keys().eq(used), "a charm is missing, or is kept for nothing");
        for relation in model.relations.values() {
            for end in [&relation.provider, &relation.requirer] {
                let life = model.application(&end.app).unwrap().life;
                assert!(life == Life::Alive || relation.life == Life::Dying);
            }
        }
        for ((id, unit), member) in model.members.iter() {
            assert!(model.relations.get(id).unwrap().end(&unit.app).is_some());
            assert!(!member.in_scope || model.units.contains(unit), "{unit} is gone, but in scope");
        }
        assert!(model.app_bags.keys().all(|(id, _)| model.relations.contains(id)));
        assert!(model.history.keys().all(|(entity, _)| match entity {
            Entity::Machine(id) => model.machines.contains(id),
            Entity::Application(name) => model.applications.contains(name),
            Entity::Unit(name) => model.units.contains(name),
        }));
    }

    pub fn check_settled(&self) {
        self.check_subordinates_are_in_place();
        let model = &self.model;
        assert_eq!(self.cloud.servers.len(), model.machines.len(), "not one instance a machine");
        assert!(model.relations.values().all(|relation| relation.life == Life::Alive));
        for (name, app) in model.applications.iter() {
            assert_eq!(app.life, Life::Alive);
            assert_eq!(app.leader.is_some(), model.units_of(name).next().is_some());
        }
        for server in &self.cloud.servers {
            let machine = model.machine(server.agent.machine).unwrap();
            assert_eq!(machine.life, Life::Alive);
            assert_eq!(machine.instance.as_ref(), Some(&server.instance));
            assert_eq!(machine.agent.as_ref().unwrap().key, server.agent.key);
            for (name, view) in agent::view(model, server.agent.machine).unwrap().units {
                let (unit, (_, charm)) = (model.unit(&name).unwrap(), &server.agent.units[&name]);
                assert_eq!((unit.life, &unit.activity), (Life::Alive, &Activity::Idle));
                assert_eq!(unit.failure, None);
                assert_eq!(unit.upgrading_from, None, "{name} missed a refresh");
                assert_eq!(charm.word, word_of(&view), "{name} missed a config change");
                for (id, relation) in &view.relations {
                    assert!(relation.in_scope, "{name} never entered relation {id}");
                    if relation.implicit {
                        assert!(!charm.heard.contains_key(id), "{name} ran a hook for juju-info");
                        continue;
                    }
                    let record = model.relations.get(id).unwrap();
                    let word = &model.effective_config(&relation.remote_app).unwrap()["word"];
                    let word = word.as_ref().filter(|_| !record.provider.is_implicit());
                    let word = word.map(ToString::to_string).unwrap_or_default();
                    let meets = |other| self.may_meet(record, &name, other);
                    let others = model.units_of(&relation.remote_app).filter(|(n, _)| meets(*n));
                    let said: BTreeMap<_, _> =
                        others.map(|(n, _)| (n.clone(), word.clone())).collect();
                    assert_eq!(charm.heard[id], said, "{name} missed a change in relation {id}");
                }
            }
        }
    }

    pub fn check_nothing_is_left(&self) {
        let plan = provision::plan(&self.model, &self.observed, None, self.now);
        assert!(plan.emptied && plan.stop.is_empty(), "{:#?}", self.model);
        assert!(self.cloud.servers.is_empty(), "an instance outlived its model");
        let kept = [
            "abandoned",
            "agent_target",
            "counters",
            "info",
            "ledger",
            "local_revisions",
            "receipts",
            "revision",
            "unit_numbers",
        ];
        let left = self.disk.keys().find(|key| !kept.iter().any(|table| key.starts_with(table)));
        assert_eq!(left, None);
    }
}
