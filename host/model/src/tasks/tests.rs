use serde_json::{Value, json};

use super::{ledger::MAX_QUEUE, *};
use crate::{
    agent::{Request, TaskEvent, Writes, view},
    commands::{CancelTasks, Exec, RemoveUnits},
    status::tests::world::World,
};

fn exec(world: &mut World, unit: &str) -> TaskId {
    world.command::<Exec>(json!({"command": "true", "units": [unit]}));
    *world.model.tasks.keys().next_back().unwrap()
}

/// As the controller does, this keeps nothing of a refused request.
fn report(world: &mut World, machine: u32, id: TaskId, event: TaskEvent) -> Result<(), Refusal> {
    let mut draft = world.model.clone();
    Request::Task(id, event).apply(&mut draft, MachineId::new(machine), world.now)?;
    world.model = draft;
    Ok(())
}

fn completed(outcome: Outcome, writes: Option<Writes>) -> TaskEvent {
    let (outcome, writes) = (Box::new(outcome), writes.map(Box::new));
    TaskEvent::Finish { ending: Ending::Completed, outcome, writes }
}

fn state(world: &World, id: TaskId) -> TaskState {
    world.model.task(id).unwrap().state
}

#[test]
fn only_its_own_machine_sees_or_reports_a_task_and_repeats_are_harmless() {
    let mut world = World::settled(2);
    let id = exec(&mut world, "web/0");
    world.rest();
    assert_eq!(world.status().unsettled[0].reason, "task 2 (juju-exec) is pending");
    assert!(view(&world.model, MachineId::new(1)).unwrap().tasks.is_empty());
    assert!(report(&mut world, 1, id, TaskEvent::Begin).is_err());
    assert!(report(&mut world, 0, id, completed(Outcome::default(), None)).is_err());

    let log = TaskEvent::Log { index: 0, message: "half".into() };
    let data = [("k".to_owned(), Some("v".to_owned()))].into();
    let end =
        completed(Outcome::default(), Some(Writes { sequence: 1, data, ..Writes::default() }));
    for event in [TaskEvent::Begin, log, end] {
        report(&mut world, 0, id, event.clone()).unwrap();
        let once = world.model.clone();
        report(&mut world, 0, id, event).unwrap();
        assert!(world.model == once);
    }
    assert_eq!(world.model.task_report(id).unwrap().log.len(), 1);
    assert_eq!(world.model.unit_data.values().next().unwrap()["k"], "v");
    assert!(report(&mut world, 0, id, TaskEvent::Begin).is_err());
}

#[test]
fn cancelling_and_removal_end_tasks() {
    let mut world = World::settled(1);
    let [running, pending, orphan] = [(); 3].map(|()| exec(&mut world, "web/0"));
    report(&mut world, 0, running, TaskEvent::Begin).unwrap();
    world.command::<CancelTasks>(json!({"tasks": [running, pending]}));
    assert_eq!(state(&world, running), TaskState::Aborting);
    assert_eq!(state(&world, pending), TaskState::Cancelled);
    assert!(report(&mut world, 0, pending, TaskEvent::Begin).is_err());

    world.command::<RemoveUnits>(json!({"units": ["web/0"], "force": true}));
    assert_eq!(state(&world, running), TaskState::Failed);
    assert_eq!(state(&world, orphan), TaskState::Cancelled);
    assert!(world.model.task_queues.is_empty());
    assert!(world.model.operations.values().all(Operation::is_over));
}

#[test]
fn operations_that_are_over_are_pruned_by_size_and_by_age() {
    let mut world = World::settled(1);
    let waiting = exec(&mut world, "web/0");
    let stdout = Output::new(vec![b'x'; MAX_OUTPUT], false);
    for _ in 0..10 {
        let id = exec(&mut world, "web/0");
        let outcome = Outcome { stdout: stdout.clone(), ..Outcome::default() };
        let log = TaskEvent::Log { index: 0, message: "m".into() };
        for event in [TaskEvent::Begin, log, completed(outcome, None)] {
            report(&mut world, 0, id, event).unwrap();
        }
    }
    assert_eq!(world.model.operations.len(), 11, "their clients may still be reading");
    world.pass("2m");
    let second = exec(&mut world, "web/0");
    assert_eq!((world.model.operations.len(), world.model.task_logs.len()), (2 + 7, 7));
    world.pass("337h");
    let third = exec(&mut world, "web/0");
    assert_eq!(world.model.tasks.keys().copied().collect::<Vec<_>>(), [waiting, second, third]);
    assert_eq!(world.model.ledger.bytes, world.model.tasks.values().map(|t| t.size).sum::<usize>());
    assert!(world.model.task_logs.is_empty());
}

#[test]
fn a_full_queue_refuses() {
    let mut world = World::settled(1);
    let work = Work::Exec { command: "true".into() };
    let job = (Target::Machine(MachineId::new(0)), Arc::new(Job { work, locks: Locks::default() }));
    world.model.enqueue(EXEC, vec![job.clone(); MAX_QUEUE], &[], world.now).unwrap();
    let refusal = world.model.enqueue(EXEC, vec![job], &[], world.now).unwrap_err();
    assert!(refusal.message.contains("may have 1000 unfinished tasks"), "{refusal}");
}

#[test]
fn parameters_have_limits() {
    let admit = |value| ActionSpec::default().admit(&Values::from_iter([("k".to_owned(), value)]));
    let nested = |levels| (0..levels).fold(Value::Null, |inner, _| json!([inner]));
    assert!(admit(nested(63)).is_ok());
    assert!(admit(nested(64)).unwrap_err().message.contains("64 levels"));
    assert!(admit("x".repeat(MAX_PARAMETERS).into()).unwrap_err().message.contains("1 MiB"));
}

#[test]
fn output_is_text_wherever_it_can_be() {
    assert_eq!(Output::new("aé".as_bytes()[..2].into(), true).text, "a");
    let binary = Output::new(vec![0xff, 0], false);
    assert_eq!((&*binary.text, binary.base64, binary.bytes()), ("/wA=", true, vec![0xff, 0]));
}
