//! Containers, from being asked for to being gone.

use serde_json::json;

use super::world::World;
use crate::{
    AttemptKey, ContainerType, MachineId, Secret,
    agent::{self, Request},
    commands::{AddMachines, DestroyModel, RemoveMachines, RetryProvisioning},
    containers::{Bridge, HostReport, HostState, HostView, Networking},
    provision::{self, Draft, Plan},
    state::Life,
};

const HOST: MachineId = MachineId::new(0);
const CONTAINER: MachineId = HOST.container(ContainerType::Lxd, 0);

impl World {
    pub fn add_container(&mut self, host: u32) {
        self.command::<AddMachines>(json!({"count": 1, "placement": format!("lxd:{host}")}));
        self.model.decide_bridging(MachineId::new(host), true);
    }

    pub fn host_fails(&mut self, why: &str, gave_up: bool) {
        self.host_says(HostReport::State(HostState::Failed { why: why.into(), gave_up }));
    }

    fn host_says(&mut self, report: HostReport) {
        Request::Host(report).apply(&mut self.model, HOST, self.now).unwrap();
    }

    fn host_view(&self) -> HostView {
        agent::view(&self.model, HOST).unwrap().host.unwrap()
    }

    fn host_plan(&self) -> Plan {
        provision::plan(&self.model, &self.observed, Some(HOST), self.now)
    }

    fn set_up_host(&mut self) {
        let bridge = Bridge { name: "br-eno1".into(), networking: Networking::Provider };
        self.host_says(HostReport::State(HostState::Ready(bridge)));
    }

    fn apply_profile(&mut self) {
        let outcome = Ok(self.host_view().profiles[&CONTAINER].clone());
        self.host_says(HostReport::Profile { container: CONTAINER, outcome });
    }
}

/// With an attempt at a container on machine 0.
fn begun() -> (World, AttemptKey) {
    let mut world = World::settled(1);
    world.add_container(0);
    world.set_up_host();
    world.apply_profile();
    let (key, token) = (AttemptKey::from_random(99), Secret::new("token"));
    let draft = Draft {
        machine: CONTAINER,
        key: key.clone(),
        user_data: token.clone(),
        token,
        groups: Vec::new(),
        jitter: 0.0,
    };
    provision::begin(&mut world.model, vec![draft], &[], world.now);
    (world, key)
}

#[test]
fn a_container_begins_only_on_a_host_that_is_ready_for_it() {
    let mut world = World::settled(1);
    world.add_container(0);
    assert_eq!(world.host_view().set_up, Some(Networking::Provider));
    world.host_fails("the bridge was undone", true);
    assert_eq!(world.host_view().set_up, None);
    world.command::<RetryProvisioning>(json!({}));
    assert!(world.host_view().set_up.is_some());
    world.set_up_host();
    assert_eq!(world.host_plan().begin, []);
    world.apply_profile();
    assert_eq!(world.host_plan().begin, [CONTAINER]);
    assert_eq!(provision::plan(&world.model, &world.observed, None, world.now).begin, []);
    world.disconnect(0);
    assert_eq!(world.host_plan(), Plan::default());
}

#[test]
fn only_its_host_speaks_for_a_container() {
    let (mut world, _) = begun();
    let profile = HostReport::Profile { container: CONTAINER, outcome: Ok(Default::default()) };
    for report in [profile, HostReport::State(HostState::Working("lying".into()))] {
        assert!(Request::Host(report).apply(&mut world.model, CONTAINER, world.now).is_err());
    }
}

#[test]
fn a_container_is_stopped_through_its_host_which_outlives_it() {
    let (mut world, key) = begun();
    world.command::<RemoveMachines>(json!({"machines": [CONTAINER]}));
    assert_eq!(provision::plan(&world.model, &world.observed, None, world.now).stop, []);
    let stop = world.host_plan().stop;
    assert_eq!(stop, [key]);
    provision::record_stopped(&mut world.model, &stop);
    assert!(!world.model.machines.contains(&CONTAINER));
    assert_eq!(world.model.machine(HOST).unwrap().life, Life::Alive);
}

#[test]
fn a_host_that_is_deleted_takes_its_containers_along() {
    for force in [false, true] {
        let (mut world, key) = begun();
        world.command::<DestroyModel>(json!({"force": force}));
        world.model.forget_unit(&"web/0".parse().unwrap());
        assert!(!world.model.abandoned.contains(&key));
        let stop = provision::plan(&world.model, &world.observed, None, world.now).stop;
        provision::record_stopped(&mut world.model, &stop);
        let model = &world.model;
        assert!(model.machines.is_empty() && model.hosts.is_empty() && model.profiles.is_empty());
    }
}
