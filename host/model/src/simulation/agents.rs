//! Agents on unreliable links, running a charm that checks the order of its hooks.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use super::World;
use crate::{
    Digest, MachineId, Refusal, RelationId, Secret, UnitName,
    agent::{self, MachineView, Request, UnitView, Update, Writes},
    observed::Contact,
    state::{Edits, Facts},
    uniter::{Circumstances, Fault, Hook, RelationEvent, Seen, Step, next_step},
};

pub struct Agent {
    pub machine: MachineId,
    pub key: Digest,
    token: Secret,
    address: IpAddr,
    /// What it was last sent, which may be stale. None while it is disconnected.
    view: Option<MachineView>,
    pub units: BTreeMap<UnitName, (Seen, Charm)>,
}

impl Agent {
    pub fn new(machine: MachineId, token: Secret, address: IpAddr) -> Self {
        let key = Digest::of(address.to_string());
        Self { machine, key, token, address, view: None, units: BTreeMap::new() }
    }

    pub fn disconnect(&mut self) {
        self.view = None;
    }
}

/// Tells every relation its `word` option, and remembers what the others tell it.
#[derive(Clone, Debug, Default)]
pub struct Charm {
    hooks: BTreeSet<String>,
    pub word: String,
    pub heard: BTreeMap<RelationId, BTreeMap<UnitName, String>>,
}

pub fn word_of(view: &UnitView) -> String {
    view.config["word"].as_ref().map(ToString::to_string).unwrap_or_default()
}

impl Charm {
    /// A hook may run twice, so each check allows for that.
    fn run(&mut self, hook: &Hook, seen: &Seen, view: &UnitView) -> Writes {
        let ran = |name: &str| self.hooks.contains(name);
        assert!(ran("install") || *hook == Hook::Install, "{hook} before install");
        assert!(!ran("remove") || *hook == Hook::Remove, "{hook} after remove");
        assert!(ran("config-changed") || *hook != Hook::Start, "start before config-changed");
        assert!(ran("start") || *hook != Hook::Stop, "stop before start");
        self.hooks.insert(hook.to_string());
        match hook {
            Hook::ConfigChanged => self.word = word_of(view),
            Hook::Relation { id, event, .. } => self.hear(*id, event, view),
            _ => {}
        }
        let word = Edits::from([("word".into(), self.word.clone())]);
        let bags: Vec<_> =
            seen.known_relations().into_keys().map(|id| (id, word.clone())).collect();
        let app_bags = if view.term.is_some() { bags.clone() } else { Vec::new() };
        Writes { term: view.term, unit_bags: bags, app_bags, ..Writes::default() }
    }

    fn hear(&mut self, id: RelationId, event: &RelationEvent, view: &UnitView) {
        let created = self.heard.contains_key(&id);
        assert!(created || *event == RelationEvent::Created, "{event:?} before created");
        let heard = self.heard.entry(id).or_default();
        match event {
            RelationEvent::Joined(unit) => drop(heard.insert(unit.clone(), String::new())),
            RelationEvent::Changed(unit) => {
                let bag = view.relations.get(&id).and_then(|relation| relation.members.get(unit));
                let word = bag.and_then(|bag| bag.data.get("word")).cloned().unwrap_or_default();
                assert!(heard.insert(unit.clone(), word).is_some(), "changed before joined");
            }
            RelationEvent::Departed(unit) => drop(heard.remove(unit)),
            RelationEvent::Broken => assert!(heard.is_empty(), "broken before every departed"),
            RelationEvent::Created | RelationEvent::AppChanged => {}
        }
    }
}

impl World<'_> {
    fn agent(&mut self, server: usize) -> &mut Agent {
        &mut self.cloud.servers[server].agent
    }

    fn set_contact(&mut self, server: usize, connected: bool) {
        let contact = Contact { connected, since: self.now, via: String::new(), idle_with: None };
        let machine = self.agent(server).machine;
        self.observed.agents.insert(machine, contact);
        self.agent(server).view = agent::view(&self.model, machine).filter(|_| connected);
    }

    /// Cuts an agent off for longer than a leader's lease.
    pub fn partition(&mut self) {
        let server = self.rng.usize(..self.cloud.servers.len());
        if self.agent(server).view.is_some() {
            self.set_contact(server, false);
            self.now += self.model.info.config.leadership_lease();
            self.elect();
        }
    }

    fn connect(&mut self, server: usize) -> bool {
        let now = self.now;
        let Agent { machine, key, ref token, address, .. } = *self.agent(server);
        let token = token.clone();
        let facts = Facts {
            hostname: String::new(),
            agent_version: String::new(),
            address,
            interfaces: Vec::new(),
            hardware: Default::default(),
            host_keys: Vec::new(),
        };
        let joined = self.change(|model| model.join(machine, key, &token, facts, now)).is_ok();
        if joined && !self.fault(5) {
            self.set_contact(server, true);
            self.elect();
            self.set_contact(server, true);
        }
        joined
    }

    /// Gives none if the request or its answer was lost, and the link with it.
    fn send(&mut self, server: usize, request: Request) -> Option<Result<(), Refusal>> {
        let (machine, now) = (self.agent(server).machine, self.now);
        let arrived = !self.fault(40);
        let answer = arrived.then(|| self.change(|m| request.apply(m, machine, now).map(drop)));
        let answer = answer.filter(|_| !self.fault(40));
        self.set_contact(server, answer.is_some());
        answer
    }

    /// Takes one step, and says whether there was any to take.
    pub fn agent_step(&mut self, server: usize) -> bool {
        if self.agent(server).view.is_none() {
            return self.connect(server);
        }
        if !self.fault(3) {
            self.set_contact(server, true);
        }
        let Some(view) = self.agent(server).view.clone() else { return false };
        if let Some(unit) = view.evicted.first() {
            self.agent(server).units.remove(unit);
            self.send(server, Request::Gone(unit.clone()));
            return true;
        }
        let mut units = Vec::from_iter(view.units);
        self.rng.shuffle(&mut units);
        units.iter().any(|(name, view)| self.unit_step(server, name, view))
    }

    fn unit_step(&mut self, server: usize, name: &UnitName, view: &UnitView) -> bool {
        let (mut seen, mut charm) = self.agent(server).units.remove(name).unwrap_or_default();
        let (now, address) = (self.now, self.agent(server).address);
        let at = Circumstances { now, address, retry_hooks: true, update_status_due: false };
        let fault =
            Fault { reason: "no".into(), output: vec![], at: now, retry: true, jitter: 0.5 };
        let update = |updates| Request::Update { unit: name.clone(), updates };
        let mut worked = true;
        match next_step(name, &seen, view, at) {
            Step::Run(hook) => {
                let updates = seen.begin(hook.clone(), view, address);
                let writes = charm.run(&hook, &seen, view);
                self.tally.hooks += 1;
                self.tally.machine_upgrades += u32::from(hook == Hook::PostSeriesUpgrade);
                if view.principal.is_some() {
                    self.tally.subordinate_hooks += 1;
                    self.tally.subordinates_removed +=
                        u32::from(self.stormy && hook == Hook::Remove);
                }
                self.tally.relation_changes += u32::from(hook.remote_unit().is_some());
                // A crash in mid-hook counts as its failure.
                if self.fault(30) {
                    seen.failed(fault)
                } else {
                    seen.succeeded(writes, view)
                }
                self.send(server, update(updates));
            }
            Step::Commit(writes) => match self.send(server, update(vec![Update::Commit(writes)])) {
                Some(Ok(())) => seen.committed(),
                Some(Err(_)) => {
                    self.tally.refused_commits += 1;
                    seen.failed(fault);
                }
                None => {}
            },
            Step::Send(one) => drop(self.send(server, update(vec![one]))),
            Step::Swap => seen.swapped(view),
            Step::Skip => seen.skip(view),
            Step::Gone => {
                if self.send(server, Request::Gone(name.clone())) == Some(Ok(())) {
                    return true;
                }
            }
            Step::AwaitLeader | Step::AwaitStorage { .. } => worked = false,
            Step::Reboot => seen.reboot(),
            Step::Rest { .. } if self.stormy => worked = false,
            Step::Rest { retry_at } => {
                self.send(server, update(seen.at_rest()));
                worked = retry_at.is_some();
            }
        }
        self.agent(server).units.insert(name.clone(), (seen, charm));
        worked
    }
}
