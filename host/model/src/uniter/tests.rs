mod storage;
mod upgrade;

use super::*;
use crate::{
    Digest, RelationId, SignedDuration, Timestamp, UnitName,
    agent::{RelationView, UnitView, Update, Writes},
    config::Value,
    state::{Bag, Life, Resolution, Workload, WorkloadState},
};

const DB: RelationId = RelationId(1);
const PEERS: RelationId = RelationId(2);

/// A unit, with a controller that does as it asks.
struct Rig {
    seen: Seen,
    view: UnitView,
    at: Circumstances,
}

fn unit(name: &str) -> UnitName {
    name.parse().unwrap()
}

fn roster(versions: &[(&str, u64)]) -> crate::state::Roster {
    versions.iter().map(|(name, version)| (unit(name), bag(*version))).collect()
}

fn bag(version: u64) -> Bag {
    Bag { version, ..Bag::default() }
}

impl Rig {
    fn new() -> Self {
        let view = UnitView {
            life: Life::Alive,
            charm: "local:a-0".parse().unwrap(),
            archive: Digest::of(""),
            edition: Default::default(),
            upgrading: false,
            resources: [].into(),
            bindings: [].into(),
            principal: None,
            next_base: None,
            has_subordinates: false,
            proxies: Digest::of(""),
            config: [].into(),
            trust: false,
            storage: Default::default(),
            has_leader: true,
            term: Some(1),
            leader_settings: [].into(),
            relations: [].into(),
            secrets: Default::default(),
            workload: None,
            ports: [].into(),
            data: [].into(),
            resolution: Resolution::default(),
            committed: 0,
            epoch: 0,
        };
        let (now, address) = (Timestamp::UNIX_EPOCH, [10, 0, 0, 1].into());
        let at = Circumstances { now, address, retry_hooks: true, update_status_due: false };
        Self { seen: Seen::default(), view, at }
    }

    /// Started, with `b/0` over `db` and `a/1` over `peers`.
    fn settled() -> Self {
        let mut rig = Self::new();
        rig.relate(DB, "db", "b/0");
        rig.relate(PEERS, "peers", "a/1");
        rig.settle();
        rig
    }

    fn relate(&mut self, id: RelationId, endpoint: &str, member: &str) {
        let relation = RelationView {
            life: Life::Alive,
            endpoint: endpoint.parse().unwrap(),
            implicit: endpoint == "juju-info",
            remote_app: unit(member).app,
            remote_model: None,
            in_scope: false,
            addresses: None,
            own: [].into(),
            own_app: None,
            remote_app_bag: bag(0),
            members: roster(&[(member, 1)]),
        };
        self.view.relations.insert(id, relation);
    }

    fn relation(&mut self, id: RelationId) -> &mut RelationView {
        self.view.relations.get_mut(&id).unwrap()
    }

    fn configure(&mut self, value: i64) {
        self.view.config.insert("n".into(), Some(Value::Int(value)));
    }

    fn next(&self) -> Step {
        next_step(&unit("a/0"), &self.seen, &self.view, self.at)
    }

    fn begin(&mut self) -> Hook {
        let Step::Run(hook) = self.next() else { panic!("{:?}", self.next()) };
        self.seen.begin(hook.clone(), &self.view, self.at.address);
        hook
    }

    fn fail(&mut self) {
        let (at, retry) = (self.at.now, self.at.retry_hooks);
        self.seen.failed(Fault { reason: "exit 1".into(), output: vec![], at, retry, jitter: 0.0 });
    }

    /// Takes every step, and lists those that a charm or another unit would notice.
    fn settle(&mut self) -> String {
        let mut steps = Vec::new();
        for _ in 0..100 {
            self.seen = serde_json::from_value(serde_json::json!(self.seen)).unwrap();
            match self.next() {
                Step::Run(_) => {
                    let hook = self.begin();
                    let remote = hook.remote_unit().map(|unit| format!(" {unit}"));
                    steps.push(format!("{hook}{}", remote.unwrap_or_default()));
                    self.at.update_status_due &= hook != Hook::UpdateStatus;
                    self.seen.succeeded(Writes::default(), &self.view);
                }
                Step::Send(Update::EnterScope(id)) => self.relation(id).in_scope = true,
                Step::Send(Update::LeaveScope(id)) => {
                    steps.push(format!("leave {id}"));
                    self.relation(id).in_scope = false;
                }
                Step::Send(Update::Resign) => {
                    steps.push("resign".into());
                    self.view.term = None;
                }
                Step::Send(Update::Workload { state, message }) => {
                    self.view.workload = Some(Workload { state, message, since: self.at.now });
                }
                Step::Send(Update::LetGoOfStorage(id)) => {
                    steps.push(format!("let go of {id}"));
                    self.view.storage.attachments.remove(&id);
                }
                Step::AwaitStorage { .. } => return steps.join(", "),
                Step::Reboot => {
                    steps.push("reboot".into());
                    self.seen.reboot();
                }
                Step::Swap => {
                    steps.push("swap".into());
                    self.seen.swapped(&self.view);
                }
                Step::Send(Update::Upgraded { .. }) => self.view.upgrading = false,
                Step::Skip => self.seen.skip(&self.view),
                Step::Gone => return [steps, vec!["gone".into()]].concat().join(", "),
                Step::Rest { .. } | Step::AwaitLeader => return steps.join(", "),
                step => panic!("{step:?}"),
            }
        }
        panic!("never settled: {steps:?}")
    }
}

type Case = (fn(&mut Rig), &'static str);

fn check(start: fn() -> Rig, cases: &[Case]) {
    for (change, expected) in cases {
        let mut rig = start();
        change(&mut rig);
        assert_eq!(rig.settle().replace("-relation", ""), *expected);
    }
}

#[test]
fn a_new_unit_runs_its_first_hooks_in_order() {
    let cases: &[Case] = &[
        (|_| {}, "install, leader-elected, config-changed, start"),
        (|r| r.view.term = None, "install, leader-settings-changed, config-changed, start"),
        (|r| (r.view.term, r.view.has_leader) = (None, false), ""),
        (|r| r.view.life = Life::Dying, "resign, gone"),
        (|r| r.seen.reboot(), "install, leader-elected, config-changed, start"),
        (|r| r.relate(DB, "juju-info", "b/0"), "install, leader-elected, config-changed, start"),
        (
            |r| r.relate(DB, "db", "b/0"),
            "install, db-created, leader-elected, config-changed, start, db-joined b/0, \
             db-changed b/0",
        ),
    ];
    check(Rig::new, cases);
}

#[test]
fn each_difference_fires_its_hook() {
    let cases: &[Case] = &[
        (|_| {}, ""),
        (|r| r.configure(1), "config-changed"),
        (|r| r.at.address = [10, 0, 0, 2].into(), "config-changed"),
        (|r| r.at.update_status_due = true, "update-status"),
        (|r| r.seen.reboot(), "start"),
        (|r| r.view.term = Some(2), "leader-elected"),
        (|r| r.view.term = None, "leader-settings-changed"),
        (|r| drop(r.view.leader_settings.insert("k".into(), "v".into())), ""),
        (|r| drop(r.relation(DB).own.insert("k".into(), "v".into())), ""),
        (|r| r.relation(PEERS).remote_app_bag = bag(1), "peers-changed"),
        (|r| r.relation(DB).members = roster(&[("b/0", 2)]), "db-changed b/0"),
        (
            |r| {
                r.relation(DB).members = roster(&[("b/10", 1), ("b/2", 1)]);
                r.relation(DB).remote_app_bag = bag(1);
                r.configure(1);
            },
            "config-changed, db-departed b/0, db-changed, db-joined b/2, db-changed b/2, \
             db-joined b/10, db-changed b/10",
        ),
        (|r| r.relation(DB).life = Life::Dying, "db-departed b/0, db-broken, leave 1"),
        (|r| drop(r.view.relations.remove(&DB)), "db-departed b/0, db-broken"),
        (
            |r| {
                r.view.life = Life::Dying;
                r.configure(1);
            },
            "resign, db-departed b/0, db-broken, leave 1, peers-departed a/1, leave 2, stop, \
             remove, gone",
        ),
    ];
    check(Rig::settled, cases);
}

#[test]
fn the_agent_sets_the_statuses_that_the_charm_does_not() {
    let mut rig = Rig::settled();
    assert_eq!(rig.view.workload.as_ref().unwrap().state, WorkloadState::Unknown);
    rig.view.life = Life::Dying;
    rig.settle();
    assert_eq!(rig.view.workload.unwrap().state, WorkloadState::Terminated);
}

#[test]
fn a_change_during_its_hook_fires_again() {
    let mut rig = Rig::settled();
    rig.configure(1);
    rig.begin();
    rig.configure(2);
    rig.seen.succeeded(Writes::default(), &rig.view);
    assert_eq!(rig.settle(), "config-changed");
}

#[test]
fn a_hook_sees_its_joiner_and_not_its_leaver() {
    let mut rig = Rig::settled();
    rig.relation(DB).members = roster(&[("b/1", 1)]);
    for expected in [vec![], vec![unit("b/1")]] {
        rig.begin();
        let members = rig.seen.known_relations().remove(&DB).unwrap().members;
        assert_eq!(members.into_keys().collect::<Vec<_>>(), expected);
        rig.seen.succeeded(Writes::default(), &rig.view);
    }
}

#[test]
fn a_failed_hook_blocks_the_rest_until_it_is_retried_or_resolved() {
    fn failed() -> Rig {
        let mut rig = Rig::settled();
        rig.view.term = Some(2);
        rig.configure(1);
        rig.begin();
        rig.fail();
        rig
    }
    let cases: &[Case] = &[
        (|_| {}, ""),
        (|r| r.view.life = Life::Dying, "resign"),
        (|r| r.at.now += SignedDuration::from_secs(5), "leader-elected, config-changed"),
        (|r| (r.at.now, r.at.retry_hooks) = (Timestamp::MAX, false), ""),
        (|r| r.view.resolution.number = 1, "leader-elected, config-changed"),
        (|r| r.view.resolution = Resolution { number: 1, skip: true }, "config-changed"),
        (
            |r| (r.view.resolution.number, r.view.term) = (1, None),
            "leader-settings-changed, config-changed",
        ),
    ];
    check(failed, cases);
}

#[test]
fn retries_back_off_and_a_resolution_is_used_once() {
    let mut rig = Rig::settled();
    rig.configure(1);
    rig.view.resolution = Resolution { number: 1, skip: true };
    for seconds in [5, 10, 20, 40, 80, 160, 300, 300] {
        assert_eq!(rig.begin(), Hook::ConfigChanged);
        rig.fail();
        let due = rig.at.now + SignedDuration::from_secs(seconds);
        assert_eq!(rig.next(), Step::Rest { retry_at: Some(due) });
        rig.at.now = due;
    }
    assert_eq!(rig.seen.failure().unwrap().count, 8);
    assert_eq!(rig.settle(), "config-changed");
    assert_eq!(rig.seen.failure(), None);
}

#[test]
fn a_hook_is_not_done_until_its_writes_are_committed() {
    let mut rig = Rig::settled();
    rig.configure(1);
    rig.view.committed = 7;
    let writes = Writes { data: [("k".into(), None)].into(), ..Writes::default() };
    for sequence in [8, 9] {
        assert_eq!(rig.begin(), Hook::ConfigChanged);
        rig.seen.succeeded(writes.clone(), &rig.view);
        assert_eq!(rig.next(), Step::Commit(Writes { sequence, ..writes.clone() }));
        match sequence {
            8 => rig.fail(),
            _ => rig.seen.committed(),
        }
        rig.view.resolution.number += 1;
    }
    assert_eq!(rig.settle(), "");
}
