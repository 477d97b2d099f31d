//! A seeded simulation of one model, with its operator, cloud and agents.
//!
//! Commands come at random while messages are lost, creates land late or twice, hooks fail, and
//! agents and the controller crash. The invariants are checked after every step. Then the faults
//! stop, and the model must settle; then it is destroyed, and must leave nothing.
//!
//! `COVEN_SEED=N` replays one run, and `COVEN_SEEDS=N` makes that many.

mod agents;
mod cloud;
mod invariants;
mod operator;
mod subordinates;

use fastrand::Rng;
use uuid::Uuid;

use self::cloud::Cloud;
use crate::{
    ControllerUuid, Model, ModelUuid, Refusal, SignedDuration, Timestamp, UserName,
    commands::{CompleteUpgrade, DestroyModel},
    leadership,
    observed::Observed,
    provision,
    records::{Records, Stored},
    state::{Life, ModelInfo},
};

const STORMY_STEPS: usize = 700;
const CALM_ROUNDS: usize = 400;

/// How often each thing worth testing happened, so that a run cannot pass by doing nothing.
#[derive(Debug, Default)]
struct Tally {
    commands: u32,
    hooks: u32,
    relation_changes: u32,
    subordinate_hooks: u32,
    subordinates_removed: u32,
    machine_upgrades: u32,
    duplicates: u32,
    crashes: u32,
    refused_commits: u32,
}

struct World<'a> {
    rng: Rng,
    now: Timestamp,
    stormy: bool,
    model: Model,
    disk: Stored,
    observed: Observed,
    cloud: Cloud,
    tally: &'a mut Tally,
}

impl<'a> World<'a> {
    fn new(seed: u64, tally: &'a mut Tally) -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let mut model = Model::new(ModelInfo {
            uuid: ModelUuid(Uuid::from_u128(1)),
            controller: ControllerUuid(Uuid::from_u128(2)),
            name: "m".parse().unwrap(),
            owner: UserName::admin(),
            cloud: "c".parse().unwrap(),
            region: None,
            life: Life::Alive,
            created: now,
            config: Default::default(),
            constraints: Default::default(),
            ssh_keys: Vec::new(),
        });
        let records = model.take_changes(None).unwrap().into_iter();
        let disk = records.map(|change| (change.key, change.value.unwrap())).collect();
        let (rng, observed) = (Rng::with_seed(seed), Observed::new(now));
        Self { rng, now, stormy: true, model, disk, observed, cloud: Cloud::default(), tally }
    }

    /// True one time in `odds`, until the storm is over.
    fn fault(&mut self, odds: u32) -> bool {
        self.stormy && self.rng.u32(..odds) == 0
    }

    /// Makes a change as the controller's writer does.
    fn change<R>(
        &mut self,
        f: impl FnOnce(&mut Model) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        let mut draft = self.model.clone();
        let reply = f(&mut draft)?;
        for change in draft.take_changes(Some(&self.model)).unwrap() {
            match change.value {
                Some(value) => self.disk.insert(change.key, value),
                None => self.disk.remove(&change.key),
            };
        }
        self.check_what_agents_are_sent(&draft);
        self.model = draft;
        Ok(reply)
    }

    fn record(&mut self, f: impl FnOnce(&mut Model)) {
        let accepted = |model: &mut Model| {
            f(model);
            Ok(())
        };
        self.change(accepted).unwrap();
    }

    fn restart_controller(&mut self) {
        let loaded = Model::load(self.disk.clone()).unwrap();
        assert_eq!(loaded, self.model, "the disk does not hold what was committed");
        self.observed = Observed::new(self.now);
        self.cloud.servers.iter_mut().for_each(|server| server.agent.disconnect());
        self.tally.crashes += 1;
    }

    fn elect(&mut self) {
        let (observed, now) = (self.observed.clone(), self.now);
        self.record(|model| leadership::elect(model, &observed, now));
    }

    fn stormy_step(&mut self) {
        match self.rng.u32(..100) {
            0..7 => self.operate(),
            7..20 => self.provision(),
            20..23 => self.elect(),
            23..27 => self.now += SignedDuration::from_secs(self.rng.i64(1..40)),
            27 if self.rng.bool() => self.restart_controller(),
            _ if self.cloud.servers.is_empty() => self.operate(),
            28 => self.partition(),
            _ => {
                let server = self.rng.usize(..self.cloud.servers.len());
                for _ in 0..4 {
                    self.agent_step(server);
                }
            }
        }
    }

    /// Runs everything in turn until nothing has work left.
    fn calm(&mut self) {
        self.stormy = false;
        for _ in 0..CALM_ROUNDS {
            let before = self.model.revision();
            self.now += SignedDuration::from_mins(6);
            self.provision();
            self.elect();
            let mut busy = false;
            for server in 0..self.cloud.servers.len() {
                busy |= (0..20).take_while(|_| self.agent_step(server)).count() > 0;
            }
            self.check_invariants();
            let plan = provision::plan(&self.model, &self.observed, None, self.now);
            let waiting = plan.wake_at.is_some() || !plan.reap.is_empty();
            if !busy && !waiting && self.model.revision() == before && self.cloud.late.is_empty() {
                return;
            }
        }
        panic!("the model never settled: {:#?}", self.model);
    }
}

/// Says how to replay a run that fails.
struct Replay(u64);

impl Drop for Replay {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("replay with: COVEN_SEED={} cargo test -p coven-model simulation", self.0);
        }
    }
}

fn run(seed: u64, tally: &mut Tally) {
    let _replay = Replay(seed);
    let mut world = World::new(seed, tally);
    for _ in 0..STORMY_STEPS {
        world.stormy_step();
        world.check_invariants();
    }
    for machine in Vec::from_iter(world.model.machines.keys().copied()) {
        // Refused unless it is being upgraded, which holds its units back.
        let _ = world.command(CompleteUpgrade { machine });
    }
    world.calm();
    world.check_settled();
    let force = world.rng.bool();
    world.command(DestroyModel { force, storage: Default::default() }).unwrap();
    world.calm();
    world.check_nothing_is_left();
    world.restart_controller();
}

#[test]
fn a_model_survives_any_order_of_commands_faults_and_crashes() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let mut tally = Tally::default();
    if let Some(seed) = number("COVEN_SEED") {
        return run(seed, &mut tally);
    }
    (0..number("COVEN_SEEDS").unwrap_or(40)).for_each(|seed| run(seed, &mut tally));
    println!("{tally:?}");
    let counts = [
        tally.commands,
        tally.hooks,
        tally.relation_changes,
        tally.subordinate_hooks,
        tally.subordinates_removed,
        tally.machine_upgrades,
        tally.duplicates,
        tally.crashes,
        tally.refused_commits,
    ];
    assert!(counts.iter().all(|count| *count > 0), "something was never tried: {tally:?}");
}
