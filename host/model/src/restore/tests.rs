use serde_json::json;

use super::*;
use crate::{
    RelationId,
    agent::{Update, Writes},
    commands::{Integrate, Resolve},
    state::Edits,
    status::tests::world::World,
    tasks::Target,
};

const ZERO: MachineId = MachineId::new(0);

fn restore(world: &mut World) {
    let epoch = world.registry.restored(world.now, world.now);
    world.model.restored(epoch, world.now).unwrap();
}

fn related() -> World {
    let mut world = World::settled(1);
    world.deploy("db", "provider", 1);
    world.command::<Integrate>(json!({"ends": ["web", "db"]}));
    world
}

#[test]
fn a_restore_holds_the_controller_and_starts_an_epoch_even_if_the_clock_has_not_moved() {
    let mut world = World::settled(1);
    restore(&mut world);
    let first = world.model.revision();
    assert!(world.registry.require_unheld().is_err());
    world.registry.activate();
    assert_eq!(world.registry.require_unheld(), Ok(()));
    restore(&mut world);
    assert!(world.model.revision().epoch > first.epoch && first.epoch > 0);
}

#[test]
fn a_new_unit_never_takes_the_name_of_one_that_its_machine_may_have() {
    let mut world = World::settled(1);
    restore(&mut world);
    let add = |world: &World, app: &str| {
        world.model.clone().add_unit(&app.parse().unwrap(), ZERO, world.now).unwrap().to_string()
    };
    world.deploy("late", "provider", 0);
    world.deploy("fresh", "provider", 0);
    assert_eq!(["web", "late"].map(|app| add(&world, app)), ["web/1001", "late/1000"]);

    let inventory = Inventory { unknown: ["late/4".parse().unwrap()].into(), ahead: [].into() };
    world.model.hear_inventory(ZERO, inventory, world.now).unwrap();
    assert_eq!(["late", "fresh"].map(|app| add(&world, app)), ["late/5", "fresh/0"]);
}

#[test]
fn a_hooks_writes_count_although_the_backup_is_from_before_it_entered_the_relation() {
    let mut world = related();
    restore(&mut world);
    let unit_bags = vec![(RelationId(0), Edits::from([("user".into(), "ann".into())]))];
    world.update(0, Update::Commit(Writes { sequence: 9, unit_bags, ..Writes::default() }));
    let member = world.model.members.get(&(RelationId(0), "web/0".parse().unwrap())).unwrap();
    assert_eq!(member.bag.data["user"], "ann");
}

#[test]
fn no_bag_returns_to_a_version_that_a_unit_may_have_seen() {
    let mut world = related();
    world.update(0, Update::EnterScope(RelationId(0)));
    restore(&mut world);
    let members = world.model.members.values().map(|member| &member.bag);
    let bags: Vec<_> = members.chain(world.model.app_bags.values()).collect();
    assert_eq!(bags.len(), 3);
    assert!(bags.iter().all(|bag| bag.version > u64::from(u32::MAX)));
}

#[test]
fn a_task_that_was_waiting_is_not_run() {
    let mut world = World::settled(1);
    let job = crate::tasks::Job {
        work: crate::tasks::Work::Exec { command: "true".into() },
        locks: Default::default(),
    };
    let jobs = vec![(Target::Machine(ZERO), job.into())];
    let (_, tasks) = world.model.enqueue("exec", jobs.clone(), &[], world.now).unwrap();
    restore(&mut world);
    assert_eq!(world.model.queue_of(ZERO).count(), 0);
    assert_eq!(world.model.task(tasks[0].0).unwrap().state, TaskState::Failed);
    let (next, _) = world.model.enqueue("exec", jobs, &[], world.now).unwrap();
    assert!(next.0 > TASK_GAP);
}

#[test]
fn resolved_reaches_an_agent_that_has_acted_on_later_ones() {
    let mut world = World::settled(1);
    world.fail_hook(0, "start", &[]);
    let name: UnitName = "web/0".parse().unwrap();
    world.model.unit_mut(&name).unwrap().failure.as_mut().unwrap().resolutions = 7;
    world.command::<Resolve>(json!({}));
    assert_eq!(world.model.unit(&name).unwrap().unresolved_failure(), None);
}
