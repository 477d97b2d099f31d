//! What is a problem, when, and in which words.

use std::fmt::Write;

use serde_json::json;

use super::world::{CONTROLLER, World, read};
use crate::{
    Arch, AttemptKey, Digest, MachineId,
    agent::Update,
    commands::{Integrate, RemoveMachines, RemoveRelation, RemoveUnits, Resolve},
    observed::{Outage, Task},
    offers::tests::pair::{name, offering, relate, sync},
    provider::{CloudError, ErrorKind, InstanceState, Started},
    state::Activity,
    status::Code,
};

/// Machine 0 is up, and nothing has been done for machines 1 and 2.
fn world() -> World {
    let mut world = World::new(3);
    world.bring_up(0);
    world
}

type Stage = fn(&mut World);

fn boots_saying(world: &mut World, lines: &[&str], time: &str) {
    world.start(1);
    world.boot_says(1, lines);
    world.pass(time);
    world.boot_says(1, lines);
}

fn gets(world: &mut World, verdict: &str) {
    boots_saying(world, &["began", &format!("{CONTROLLER} {verdict}")], "30s");
}

fn keeps_failing(world: &mut World, kind: ErrorKind, message: &str) {
    for _ in 0..3 {
        world.pass("8s");
        world.refuse(1, kind, message);
    }
}

fn fills_both_zones(world: &mut World, id: u32) {
    world.refuse(id, ErrorKind::NoCapacity, "no ready node has mem=64G");
    world.refuse(id, ErrorKind::NoCapacity, "no ready node has mem=64G");
    world.begin(id);
}

const CAUSES: &[(&str, &[Code], Stage)] = &[
    ("two of the machines are blocked", &[Code::ConnectionTimedOut], |w| {
        for id in [1, 2] {
            w.start(id);
            w.boot_says(id, &["began", "10.0.8.5:17070 timed out"]);
        }
        w.pass("12m");
    }),
    ("no route", &[Code::NoRoute], |w| gets(w, "no route")),
    ("refused", &[Code::ConnectionRefused], |w| gets(w, "refused")),
    ("cut off", &[Code::ConnectionCutOff], |w| gets(w, "cut off")),
    ("TLS", &[Code::TlsFailed], |w| gets(w, "TLS failed")),
    ("clock", &[Code::ClockSkew], |w| gets(w, "clock is wrong")),
    ("rejected", &[Code::TokenRejected], |w| gets(w, "rejected with status 403")),
    ("DNS, beside a loopback address", &[Code::DnsFailed], |w| {
        boots_saying(w, &["127.0.0.1:17070 refused", "ctl.lab:17070 DNS lookup failed"], "1m");
    }),
    ("only a loopback address", &[Code::ConnectionRefused], |w| {
        boots_saying(w, &["127.0.0.1:17070 refused"], "1m");
    }),
    ("no curl", &[Code::AgentNotFetched], |w| {
        boots_saying(w, &["agent not fetched: curl is not installed"], "1m");
    }),
    ("the agent cannot run", &[Code::AgentNotStarted], |w| {
        boots_saying(w, &["agent fetched", "agent not started: Exec format error"], "1m");
    }),
    ("a slow download", &[Code::StillBooting], |w| boots_saying(w, &["began"], "10m")),
    ("an agent that never joins", &[Code::NoContact], |w| {
        boots_saying(w, &["agent started"], "10m");
    }),
    ("an empty boot log", &[Code::NoContact], |w| boots_saying(w, &[], "10m")),
    ("no boot log", &[Code::NoContact], |w| {
        w.start(1);
        let error = CloudError::new(ErrorKind::Unsupported, "this cloud keeps no console");
        w.observed.saw_boot_log(w.key(1), Err(error), w.now);
        w.pass("10m");
    }),
    ("a slow cloud", &[Code::StillBooting], |w| {
        w.start_as(1, InstanceState::Pending, "Deploying");
        w.pass("30m");
    }),
    ("no capacity", &[Code::NoCapacity], |w| {
        [1, 2].into_iter().for_each(|id| fills_both_zones(w, id))
    }),
    ("no capacity, in the next round", &[Code::NoCapacity], |w| {
        fills_both_zones(w, 1);
        w.refuse(1, ErrorKind::NoCapacity, "no ready node has mem=64G");
    }),
    ("two quotas", &[Code::Quota], |w| {
        w.refuse(1, ErrorKind::Quota, "10 of 10 instances are in use");
        w.refuse(2, ErrorKind::Quota, "20 of 20 cores are in use");
    }),
    ("a request that can never work", &[Code::CloudRefused], |w| {
        w.refuse(1, ErrorKind::Invalid, "there is no image for ubuntu@24.04");
    }),
    ("a container on a host that is stuck", &[Code::Quota, Code::HostDown], |w| {
        w.add_container(1);
        w.refuse(1, ErrorKind::Quota, "10 of 10 instances are in use");
    }),
    ("LXD cannot be installed", &[Code::LxdFailed], |w| {
        w.add_container(0);
        w.host_fails("cannot install LXD: the store is out of reach", false);
        w.pass("15s");
    }),
    ("a bridge that was undone", &[Code::LxdFailed], |w| {
        w.add_container(0);
        w.host_fails("bridge br-eno1 was undone", true);
    }),
    ("a bad credential pauses all", &[Code::BadCredential], |w| {
        w.fail_at(Task::List, ErrorKind::Unauthorized, "401: the key was revoked");
    }),
    ("unreachable", &[Code::CloudUnreachable], |w| {
        keeps_failing(w, ErrorKind::Unreachable, "rack.lab:5240: connection refused");
    }),
    ("a failing cloud", &[Code::CloudError], |w| keeps_failing(w, ErrorKind::Transient, "503")),
    ("a faulty plugin", &[Code::PluginFault], |w| {
        keeps_failing(w, ErrorKind::Faulty, "it trapped")
    }),
    ("a stopped plugin", &[Code::PluginStopped], |w| {
        w.fail_at(Task::List, ErrorKind::Stopped, "plugin \"metal\" 1.0.0 is blocked");
    }),
    ("failed", &[Code::DeploymentFailed], |w| {
        w.start_as(1, InstanceState::Failed, "Failed deployment");
    }),
    ("stopped", &[Code::InstanceStopped], |w| {
        w.disconnect(0);
        w.change(0, InstanceState::Stopped, "Off");
        w.pass("15s");
    }),
    ("gone", &[Code::InstanceGone], |w| {
        w.disconnect(0);
        w.instances.clear();
        w.list();
        w.pass("30s");
        w.list();
    }),
    ("unlisted, but alive", &[Code::InstanceGone], |w| {
        w.instances.clear();
        w.list();
        w.pass("30s");
        w.list();
    }),
    ("lost", &[Code::AgentLost], |w| {
        w.bring_up(1);
        w.disconnect(0);
        w.pass("10m");
    }),
    ("duplicates with one address", &[Code::DuplicateInstances], |w| {
        w.create(0, "twin", InstanceState::Running, "Deployed");
    }),
    ("an instance from before a restore", &[Code::UnknownInstances], |w| {
        let mut stray = w.instances[0].clone();
        (stray.id, stray.key) = ("stray".parse().unwrap(), AttemptKey::from_random(999));
        w.instances.push(stray);
        w.list();
    }),
    ("a controller that was just restored", &[Code::Restored], |w| {
        w.registry.restored(w.now, w.now);
        w.restart_controller("1m");
        w.pass("1h");
    }),
    ("units that changed after the backup", &[Code::UnknownUnits, Code::CharmAhead], |w| {
        let inventory = read(json!({"unknown": ["late/0", "web/7"], "ahead": {"web/0": 1}}));
        w.model.hear_inventory(MachineId::new(0), inventory, w.now).unwrap();
    }),
    ("a new agent that does not run", &[Code::AgentNotUpgraded], |w| {
        let (id, old, new) = (MachineId::new(0), Digest::of("old"), Digest::of("new"));
        let agent = w.model.machine_mut(id).unwrap().agent.as_mut().unwrap();
        agent.facts.hardware.arch = Some(Arch::Amd64);
        *w.model.agent_target = read(json!({"agents": {"amd64": new}, "version": "0.2.0"}));
        let report = json!({"running": old, "failure": [new, "the new agent does not run"]});
        w.model.hear_agent(id, read(report), w.now);
    }),
    ("a failed hook", &[Code::HookFailed], |w| {
        w.bring_up(1);
        for id in [0, 1] {
            w.fail_hook(id, "install", &["1", "2", "3", "4", "5", "E: no such package"]);
        }
    }),
    ("a long hook", &[Code::HookSlow], |w| {
        w.run_hook(0, "install");
        w.pass("30m");
    }),
    ("a full disk", &[Code::UnitStalled], |w| {
        w.update(0, Update::Activity(Activity::Stalled("no space left on device".into())));
        w.pass("15s");
    }),
    ("removing a lost unit", &[Code::AgentLost, Code::RemovalBlocked], |w| {
        w.disconnect(0);
        w.command::<RemoveUnits>(json!({"units": ["web/0"]}));
        w.pass("10m");
    }),
    ("removing a relation", &[Code::HookFailed, Code::RemovalBlocked], |w| {
        w.deploy("db", "provider", 0);
        w.command::<Integrate>(json!({"ends": ["web", "db"]}));
        w.update(0, Update::EnterScope(crate::RelationId(0)));
        w.command::<RemoveRelation>(json!({"ends": ["web", "db"]}));
        w.fail_hook(0, "db-relation-broken", &[]);
    }),
    ("removing a locked instance", &[Code::RemovalBlocked], |w| {
        w.start(1);
        w.command::<RemoveUnits>(json!({"units": ["web/1"]}));
        w.fail_at(Task::Stop, ErrorKind::Invalid, "node1 is locked");
    }),
    ("an offer's controller is down", &[Code::OfferUnreachable], |w| {
        relate(&mut offering(), w, "token");
        let said = "no contact at 10.0.8.5:17070: cannot connect: Connection refused";
        let (error, since) = (crate::Refusal::unavailable(said), w.now);
        w.pass("20s");
        let outage = Outage { error, count: 6, since, retry_at: w.now };
        w.observed.outages.insert(crate::Digest::of("token"), outage);
    }),
    ("an offer refuses", &[Code::OfferRefused], |w| {
        let mut other = offering();
        relate(&mut other, w, "token");
        other.model.offers.get_mut(&name("pg")).unwrap().access.clear();
        sync(&mut other, w, "token");
    }),
    ("an offer was removed", &[Code::OfferGone], |w| {
        relate(&mut offering(), w, "token");
        w.model.lose_offer(&name("pg"), w.now);
    }),
];

#[test]
fn each_cause_is_told_apart_and_explained() {
    let mut text = String::new();
    for (name, codes, stage) in CAUSES {
        let mut world = world();
        stage(&mut world);
        assert_eq!(world.codes(), *codes, "{name}");
        let status = world.status();
        writeln!(text, "# {name}").unwrap();
        for problem in &status.problems {
            let fatal = if problem.fatal { ", fatal" } else { "" };
            writeln!(text, "{}: {} [{}{fatal}]", problem.subject(), problem.cause, problem.code)
                .unwrap();
            problem.evidence.iter().for_each(|line| writeln!(text, "  {line}").unwrap());
            writeln!(text, "  Next: {}", problem.next).unwrap();
        }
        let first = status.problems.iter().find_map(|problem| problem.entities.first());
        if let Some(crate::state::Entity::Machine(id)) = first {
            let machine = &status.machines[id];
            let (agent, cloud) = (&machine.agent, machine.cloud.current);
            writeln!(text, "{id} | {} | {cloud} | {}", agent.current, agent.message).unwrap();
            for (name, unit) in status.units().filter(|(_, unit)| unit.machine == *id) {
                writeln!(text, "{name} | {} | {}", unit.workload.current, unit.workload.message)
                    .unwrap();
            }
        }
        text.push('\n');
    }
    insta::assert_snapshot!(text);
}

#[test]
fn every_code_has_a_case() {
    for code in Code::ALL {
        assert!(CAUSES.iter().any(|(_, codes, _)| codes.contains(code)), "{code}");
    }
}

#[test]
fn what_passes_by_itself_is_no_problem_at_any_moment() {
    let stories: &[(&str, &[Stage])] = &[
        (
            "a slow and healthy start",
            &[
                |w| w.start_as(1, InstanceState::Pending, "Deploying"),
                |w| w.pass("25m"),
                |w| w.change(1, InstanceState::Running, "Deployed"),
                |w| w.pass("9m"),
                |w| w.connect(1),
                |w| w.run_hook(1, "install"),
                |w| w.pass("29m"),
            ],
        ),
        (
            "a network that comes up late",
            &[
                |w| boots_saying(w, &["began"], "5m"),
                |w| w.boot_says(1, &["10.0.8.5:17070 no route"]),
                |w| w.pass("1m"),
                |w| w.boot_says(1, &["10.0.8.5:17070 no route", "10.0.8.5:17070 reached"]),
                |w| w.pass("1m"),
            ],
        ),
        (
            "one address of two works",
            &[|w| {
                boots_saying(w, &["10.0.0.1:17070 timed out", "10.0.8.5:17070 reached"], "9m");
            }],
        ),
        (
            "an address is yet to be tried",
            &[|w| boots_saying(w, &["10.0.0.1:17070 timed out"], "59s")],
        ),
        (
            "two slow cloud errors",
            &[
                |w| w.refuse(1, ErrorKind::Transient, "503"),
                |w| w.fail_at(Task::List, ErrorKind::Unreachable, "timed out"),
                |w| w.pass("1m"),
                |w| w.refuse(1, ErrorKind::Unreachable, "timed out"),
                |w| w.fail_at(Task::List, ErrorKind::Transient, "503"),
                |w| w.pass("1m"),
            ],
        ),
        (
            "a burst of cloud errors",
            &[|w| (0..5).for_each(|_| w.refuse(1, ErrorKind::Transient, "429"))],
        ),
        (
            "an error, then a full zone",
            &[
                |w| w.refuse(1, ErrorKind::Transient, "503"),
                |w| w.refuse(1, ErrorKind::NoCapacity, "zone a is full"),
                |w| w.pass("1m"),
                |w| w.start(1),
            ],
        ),
        (
            "an instance that fails, and that the plugin replaces",
            &[
                |w| w.answer(1, Ok(Started::Working { message: "building".into(), memo: vec![] })),
                |w| w.create(1, "dud", InstanceState::Failed, "ERROR"),
                |w| w.refuse(1, ErrorKind::NoCapacity, "no valid host"),
                World::list,
            ],
        ),
        (
            "a listing that misses an instance",
            &[|w| w.instances.clear(), World::list, |w| w.pass("5m")],
        ),
        ("a reboot", &[|w| w.disconnect(0), |w| w.pass("9m"), |w| w.connect(0)]),
        (
            "a controller that was down for a day",
            &[
                |w| boots_saying(w, &["10.0.8.5:17070 refused"], "1s"),
                |w| w.restart_controller("24h"),
                |w| w.boot_says(1, &["10.0.8.5:17070 refused"]),
                |w| w.pass("20s"),
                |w| w.connect(0),
                |w| w.connect(1),
            ],
        ),
        (
            "a duplicate that the reaper can tell",
            &[|w| {
                let mut twin = w.instances[0].clone();
                (twin.id, twin.addresses) = ("twin".parse().unwrap(), vec![]);
                w.instances.push(twin);
                w.list();
            }],
        ),
        (
            "a removal",
            &[
                |w| w.command::<RemoveMachines>(json!({"machines": ["0"], "force": true})),
                World::list,
                |w| w.pass("1h"),
            ],
        ),
    ];
    for (name, steps) in stories {
        let mut world = world();
        for (number, step) in steps.iter().enumerate() {
            step(&mut world);
            assert_eq!(world.status().problems, [], "{name}, step {number}");
        }
    }
}

#[test]
fn a_problem_clears_when_its_cause_does() {
    let cases: &[(Stage, Stage)] = &[
        (|w| gets(w, "timed out"), |w| w.connect(1)),
        (|w| fills_both_zones(w, 1), |w| w.start(1)),
        (
            |w| w.fail_at(Task::List, ErrorKind::Unauthorized, "401"),
            |w| w.observed.cloud.troubles.clear(),
        ),
        (|w| w.fail_hook(0, "start", &[]), |w| w.command::<Resolve>(json!({}))),
        (|w| w.fail_hook(0, "start", &[]), |w| w.update(0, Update::Failure(None))),
    ];
    for (number, (cause, cure)) in cases.iter().enumerate() {
        let mut world = world();
        cause(&mut world);
        assert_eq!(world.codes().len(), 1, "{number}");
        cure(&mut world);
        assert_eq!(world.codes(), [], "{number}");
    }
}

#[test]
fn a_verdict_that_flaps_still_counts_as_lasting() {
    let mut world = world();
    boots_saying(&mut world, &["10.0.8.5:17070 no route"], "20s");
    world.pass("10s");
    world.boot_says(1, &["10.0.8.5:17070 timed out"]);
    assert_eq!(world.codes(), [Code::ConnectionTimedOut]);
}

#[test]
fn a_problem_of_many_machines_stays_short() {
    let mut world = World::new(200);
    (0..200)
        .for_each(|id| world.refuse(id, ErrorKind::Quota, &format!("request {id} is too much")));
    let [problem] = &world.status().problems[..] else { panic!("not grouped") };
    assert_eq!(problem.entities.len(), 200);
    assert!(problem.subject().ends_with("10, 11 and 188 more"));
    assert_eq!(problem.evidence.len(), 5);
}
