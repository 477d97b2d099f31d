//! A cloud with no idempotent create, and the controller's side of provisioning on it.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use super::{World, agents::Agent};
use crate::{
    AttemptKey, InstanceId, MachineId, Secret,
    observed::Listing,
    provider::*,
    provision::{self, Draft},
};

pub struct Server {
    pub instance: Instance,
    pub agent: Agent,
}

#[derive(Default)]
pub struct Cloud {
    pub servers: Vec<Server>,
    /// Creates that are still on their way.
    pub late: Vec<(MachineId, Spec)>,
    made: u32,
}

impl Cloud {
    fn create(&mut self, machine: MachineId, spec: &Spec) -> InstanceId {
        self.made += 1;
        let ip = Ipv4Addr::from_bits(self.made).into();
        let instance = Instance {
            id: format!("i-{}", self.made).parse().unwrap(),
            key: spec.key.clone(),
            name: None,
            state: InstanceState::Running,
            status: "up".into(),
            detail: None,
            addresses: vec![Address { ip, public: false }],
            hardware: Hardware::default(),
            zone: spec.zone.clone(),
        };
        let id = instance.id.clone();
        self.servers
            .push(Server { instance, agent: Agent::new(machine, spec.user_data.clone(), ip) });
        id
    }

    fn find(&self, key: &AttemptKey) -> Option<InstanceId> {
        let found = self.servers.iter().find(|server| server.instance.key == *key);
        found.map(|server| server.instance.id.clone())
    }
}

impl World<'_> {
    /// One round of the provisioner, any part of which may fail.
    pub fn provision(&mut self) {
        let (plan, now) = (provision::plan(&self.model, &self.observed, None, self.now), self.now);
        let drafts = plan.begin.iter().map(|&machine| {
            let token = Secret::new(self.rng.u64(..).to_string());
            let key = AttemptKey::from_random(self.rng.u64(..));
            Draft { machine, key, user_data: token.clone(), token, groups: Vec::new(), jitter: 0.5 }
        });
        let drafts = drafts.collect();
        let zones =
            ["y", "z"].map(|name| Zone { name: name.into(), available: true, subnets: vec![] });
        self.record(|model| provision::begin(model, drafts, &zones, now));
        for &machine in &plan.start {
            self.start(machine);
        }
        if !self.fault(2)
            && let Some((machine, spec)) = self.cloud.late.pop()
        {
            self.tally.duplicates += u32::from(self.cloud.find(&spec.key).is_some());
            self.cloud.create(machine, &spec);
        }
        if !self.fault(3) {
            self.stop(&[plan.stop.clone(), plan.reap].concat(), &plan.keep);
            if !self.fault(3) {
                self.record(|model| provision::record_stopped(model, &plan.stop));
            }
        }
        if !self.fault(3) {
            self.list();
        }
    }

    fn start(&mut self, id: MachineId) {
        let spec = self.model.machine(id).unwrap().attempt.as_ref().unwrap().spec.clone();
        let failure = |kind| Err(CloudError::new(kind, "no"));
        let answer = match self.cloud.find(&spec.key) {
            Some(instance) => Ok(Started::Done(instance)),
            None if self.fault(6) => failure(ErrorKind::NoCapacity),
            None if self.fault(4) => {
                self.cloud.late.push((id, spec.clone()));
                failure(ErrorKind::Unreachable)
            }
            None => Ok(Started::Done(self.cloud.create(id, &spec))),
        };
        let now = self.now;
        if !self.fault(5) {
            self.record(|model| provision::record_start(model, id, &spec.key, answer, 0.5, now));
        }
    }

    fn stop(&mut self, keys: &[AttemptKey], keep: &[InstanceId]) {
        let doomed =
            |s: &mut Server| keys.contains(&s.instance.key) && !keep.contains(&s.instance.id);
        for server in self.cloud.servers.extract_if(.., doomed).collect::<Vec<_>>() {
            let machine = self.model.machines.get(&server.agent.machine);
            let in_use =
                machine.filter(|m| m.life == crate::state::Life::Alive || !m.units.is_empty());
            let owner = in_use.and_then(|machine| machine.agent.as_ref());
            assert_ne!(
                owner.map(|a| a.key),
                Some(server.agent.key),
                "stopped a machine's own instance"
            );
        }
    }

    /// In a storm, a listing may lag behind and leave instances out.
    fn list(&mut self) {
        let mut instances = BTreeMap::<_, Vec<_>>::new();
        for instance in Vec::from_iter(self.cloud.servers.iter().map(|s| s.instance.clone())) {
            if !self.fault(6) {
                instances.entry(instance.key.clone()).or_default().push(instance);
            }
        }
        let listing = Listing { at: self.now, instances };
        self.record(|model| provision::record_listing(model, None, &listing));
        provision::observe_listing(&mut self.observed, &self.model, None, Arc::new(listing));
    }
}
