//! States, settling, filters and `why`.

use serde_json::json;

use super::world::World;
use crate::{
    MachineId, RefusalKind, SignedDuration,
    agent::Update,
    commands::{DestroyModel, Integrate, RemoveApplications, RemoveUnits, Resolve},
    state::{Activity, WorkloadState},
    status::{MachineState, ShowStatus, StatusLog, UnitState, Why, span},
    text,
};

type Stage = fn(&mut World);

#[test]
fn a_model_has_settled_only_when_nothing_is_moving() {
    let cases: &[(Stage, &str)] = &[
        (|_| {}, ""),
        (
            |w| {
                w.set_workload(0, WorkloadState::Blocked, "needs a db");
                w.rest()
            },
            "",
        ),
        (|w| w.run_hook(0, "start"), "unit web/0: running start hook"),
        (|w| w.fail_hook(0, "start", &[]), "unit web/0: hook failed: \"start\""),
        (
            |w| {
                w.fail_hook(0, "start", &[]);
                w.command::<Resolve>(json!({}))
            },
            "machine 0: its agent has changes to act on",
        ),
        (
            |w| w.update(0, Update::Activity(Activity::Stalled("disk full".into()))),
            "unit web/0: disk full",
        ),
        (
            |w| {
                w.deploy("db", "provider", 0);
                w.command::<Integrate>(json!({"ends": ["web", "db"]}))
            },
            "machine 0: its agent has changes to act on",
        ),
        (
            |w| w.deploy("db", "provider", 1),
            "machine 1: starting for 0s, unit db/0: waiting for machine 1",
        ),
        (|w| w.disconnect(0), "machine 0: no contact for 0s, unit web/0: agent lost on machine 0"),
        (|w| w.restart_controller("1s"), "machine 0: waiting for its agent to connect"),
        (|w| w.observed.firewall_pending = true, "model: the cloud's firewall is being updated"),
        (
            |w| {
                w.model.machine_mut(MachineId::new(0)).unwrap().attempt.as_mut().unwrap().started =
                    None
            },
            "machine 0: the cloud has not finished starting it",
        ),
        (
            |w| w.command::<RemoveApplications>(json!({"applications": ["web"]})),
            "application web: being removed, unit web/0: being removed",
        ),
        (
            |w| w.command::<RemoveUnits>(json!({"units": ["web/0"], "force": true})),
            "model: an instance of machine 0 is being deleted, machine 0: being removed",
        ),
    ];
    for (stage, expected) in cases {
        let mut world = World::settled(1);
        stage(&mut world);
        assert_eq!(text::list(world.status().unsettled), *expected);
    }
    let mut empty = World::settled(0);
    empty.command::<DestroyModel>(json!({}));
    assert_eq!(text::list(empty.status().unsettled), "model: being destroyed");
}

#[test]
fn an_application_with_no_live_unit_never_looks_healthy() {
    use WorkloadState::*;
    let cases: &[(Stage, WorkloadState, WorkloadState)] = &[
        (|_| {}, Active, Active),
        (|w| w.set_workload(1, Blocked, "stuck"), Blocked, Active),
        (|w| w.disconnect(0), Active, Active),
        (|w| (0..2).for_each(|id| w.disconnect(id)), Unknown, Unknown),
        (|w| w.command::<RemoveUnits>(json!({"units": ["web/0", "web/1"]})), Unknown, Unknown),
        (
            |w| w.command::<RemoveUnits>(json!({"units": ["web/0", "web/1"], "force": true})),
            Unknown,
            Unknown,
        ),
    ];
    for (number, (stage, derived, led)) in cases.iter().enumerate() {
        for (leader_says, expected) in [(false, derived), (true, led)] {
            let mut world = World::settled(2);
            if leader_says {
                let term = world.model.counters.term;
                world.update(0, Update::AppStatus { term, state: Active, message: "".into() });
            }
            stage(&mut world);
            let app = world.status().applications.into_values().next().unwrap();
            assert_eq!(app.status.current, *expected, "case {number}, {leader_says}");
        }
    }
}

#[test]
fn agents_get_a_minute_to_find_a_restarted_controller() {
    let states = |world: &World| {
        let status = world.status();
        let unit = status.units().next().unwrap().1;
        (status.machines[&MachineId::new(0)].agent.current, unit.agent.current)
    };
    let mut world = World::settled(1);
    world.restart_controller("1h");
    world.pass("59s");
    assert_eq!(states(&world), (MachineState::Started, UnitState::Idle));
    world.pass("1s");
    assert_eq!(states(&world), (MachineState::Down, UnitState::Lost));
}

#[test]
fn a_filter_keeps_what_matches_with_its_machines_and_problems() {
    let mut world = World::settled(2);
    world.deploy("db", "provider", 1);
    world.fail_hook(1, "start", &[]);
    for (patterns, machines, units, problems) in [
        ("web", "0, 1", "web/0, web/1", 1),
        ("web/0", "0", "web/0", 0),
        ("web/leader", "0", "web/0", 0),
        ("*/0", "0, 2", "db/0, web/0", 0),
        ("w*b", "0, 1", "web/0, web/1", 1),
        ("*e*/1 d*", "1, 2", "db/0, web/1", 1),
        ("2", "2", "db/0", 0),
        ("error", "1", "web/1", 1),
        ("pending", "2", "", 0),
        ("we web*0 web*eb exposed", "", "", 0),
    ] {
        let call = ShowStatus { patterns: patterns.split(' ').map(String::from).collect() };
        let status = call.answer(&world.inputs()).unwrap();
        assert_eq!(text::list(status.machines.keys()), machines, "{patterns}");
        assert_eq!(text::list(status.units().map(|(name, _)| name)), units, "{patterns}");
        assert_eq!(status.problems.len(), problems, "{patterns}");
    }
    for bad in ["", "Web", "web?", &"a".repeat(201)] {
        assert!(
            ShowStatus { patterns: vec![bad.into()] }.answer(&world.inputs()).is_err(),
            "{bad}"
        );
    }
}

#[test]
fn why_follows_a_unit_to_the_machine_that_holds_it_up() {
    let mut world = World::new(2);
    world.bring_up(0);
    world.rest();
    world.start(1);
    world.boot_says(1, &["10.0.8.5:17070 timed out"]);
    world.pass("1m");
    world.boot_says(1, &["10.0.8.5:17070 timed out"]);
    let why = |name: Option<&str>| {
        Why { entity: name.map(|name| name.parse().unwrap()) }.answer(&world.inputs())
    };
    for (name, subjects, problems) in [
        (Some("web/1"), "unit web/1, machine 1", 1),
        (Some("web"), "application web, machine 1", 1),
        (Some("web/0"), "unit web/0", 0),
        (None, "machine 1", 1),
    ] {
        let explanation = why(name).unwrap();
        assert_eq!(text::list(explanation.subjects.iter().map(|s| s.title())), subjects);
        assert_eq!(explanation.problems.len(), problems);
    }
    let machine = why(Some("1")).unwrap().subjects.remove(0);
    assert!(machine.evidence.iter().any(|fact| fact.text == "10.0.8.5:17070 timed out"));
    assert_eq!(why(Some("9")).unwrap_err().kind, RefusalKind::NotFound);
}

#[test]
fn a_status_log_has_both_sides_and_ends_with_a_present_absence() {
    let mut world = World::settled(1);
    world.pass("1m");
    world.disconnect(0);
    let log = StatusLog { entity: "0".parse().unwrap() }.answer(&world.inputs()).unwrap();
    let statuses = text::list(log.iter().map(|event| &event.status));
    assert_eq!(statuses, "pending, allocating, running, started, down");
}

#[test]
fn spans_are_short() {
    for (seconds, shown) in
        [(-5, "0s"), (59, "59s"), (60, "1m"), (3600, "1h"), (11_520, "3h12m"), (800_000, "9d")]
    {
        assert_eq!(span(SignedDuration::from_secs(seconds)), shown);
    }
}

#[test]
fn only_the_latest_events_are_kept() {
    use crate::state::{Entity, Event, Side};
    let mut world = World::settled(1);
    let unit = Entity::Unit("web/0".parse().unwrap());
    for number in 0..200 {
        world.model.record(unit.clone(), Event::new(world.now, Side::Workload, "active", number));
    }
    let kept = world.model.history_of(&unit).map(|event| &event.message);
    assert_eq!(text::list(kept), text::list(150..200));
}
