//! A model that is moved along by the real commands, provisioning rules and agent requests.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use crate::{
    AttemptKey, CloudType, Digest, MachineId, Model, Secret, SignedDuration, Timestamp,
    agent::{self, Request, Update},
    charmhub::ResolvedCharm,
    commands::{Command, Context, Deploy},
    manifest::Manifest,
    observed::{Contact, Listing, Observed, Task, Trouble},
    provider::{Address, CloudError, ErrorKind, Hardware, Instance, InstanceState, Started, Zone},
    provision::{self, Draft},
    registry::Registry,
    state::{Activity, Facts, HookFailure, WorkloadState},
    status::{Code, Inputs, ShowStatus, Status},
    text,
};

pub const CONTROLLER: &str = "10.0.8.5:17070";
const UUID: &str = "0e6f1b9c-3f0a-4c5e-9d57-2b1f5a7c8e90";

pub struct World {
    pub model: Model,
    pub observed: Observed,
    pub registry: Registry,
    pub now: Timestamp,
    /// What the cloud would list.
    pub instances: Vec<Instance>,
    manifest: Manifest,
    cloud_type: CloudType,
    keys: u64,
}

pub fn read<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> T {
    serde_json::from_value(value).unwrap()
}

impl World {
    /// With the application `web`, whose units have a machine each that nothing has started.
    pub fn new(units: u32) -> Self {
        let now: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
        let mut registry = Registry::new(read(json!({
            "uuid": UUID, "name": "lab", "default-cloud": "rack", "addresses": [CONTROLLER],
            "ca-certificate": "", "ca-key": "", "model-defaults": {}, "ssh-keys": [],
        })));
        registry.clouds.insert("rack".parse().unwrap(), read(json!({"type": "metal"})));
        let claim = read(json!({
            "name": "prod", "owner": "admin", "cloud": "rack",
            "credential": {"cloud": "rack", "owner": "admin", "name": "ops"},
        }));
        let (uuid, new) = (UUID.parse().unwrap(), read(json!({"name": "prod"})));
        let model = registry.draft_model(uuid, &claim, new, &BTreeMap::new(), now).unwrap();
        registry.models.insert(uuid, claim);
        let manifest = "name='metal'\nversion='1.0.0'\ncloud-type='metal'\n[[auth]]\ntype='empty'";
        let mut world = Self {
            model,
            observed: Observed::new(now),
            registry,
            now,
            instances: Vec::new(),
            manifest: Manifest::from_toml(manifest).unwrap(),
            cloud_type: "metal".parse().unwrap(),
            keys: 0,
        };
        world.deploy("web", "requirer", units);
        world
    }

    /// With every unit active and idle.
    pub fn settled(units: u32) -> Self {
        let mut world = Self::new(units);
        (0..units).for_each(|id| world.bring_up(id));
        world.rest();
        world
    }

    pub fn deploy(&mut self, name: &str, role: &str, units: u32) {
        let charm = read(json!({
            "name": name, "summary": "", "subordinate": false, "extra-bindings": [], "options": {},
            "endpoints": {"db": {"role": role, "interface": "sql", "scope": "global"}},
            "bases": [], "architectures": [], "storage": {}, "resources": {},
        }));
        let deploy: Deploy = read(json!({"charm": {"archive": Digest::of(name)}, "units": units}));
        let context = Context { now: self.now, manifest: &self.manifest };
        let charm = ResolvedCharm::local(charm, Digest::of(name));
        deploy.apply(charm, &mut self.model, context).unwrap();
    }

    pub fn command<C: Command + serde::de::DeserializeOwned>(&mut self, fields: serde_json::Value) {
        let context = Context { now: self.now, manifest: &self.manifest };
        read::<C>(fields).apply(&mut self.model, context).unwrap();
    }

    /// Keeps nothing of a change that is refused.
    pub fn attempt<R>(
        &mut self,
        change: impl FnOnce(&mut Model, Context<'_>) -> Result<R, crate::Refusal>,
    ) -> Result<R, crate::Refusal> {
        let mut model = self.model.clone();
        let reply = change(&mut model, Context { now: self.now, manifest: &self.manifest })?;
        self.model = model;
        Ok(reply)
    }

    pub fn pass(&mut self, time: &str) {
        self.now += text::duration(time).unwrap();
    }

    pub fn restart_controller(&mut self, downtime: &str) {
        self.pass(downtime);
        self.observed = Observed::new(self.now);
    }

    pub fn key(&self, id: u32) -> AttemptKey {
        self.model.machine(MachineId::new(id)).unwrap().attempt.as_ref().unwrap().spec.key.clone()
    }

    /// Confirms what was abandoned as stopped, and gives the machine an attempt if it can have one.
    pub fn begin(&mut self, id: u32) {
        let stop = provision::plan(&self.model, &self.observed, None, self.now).stop;
        provision::record_stopped(&mut self.model, &stop);
        self.keys += 1;
        let draft = Draft {
            machine: MachineId::new(id),
            key: AttemptKey::from_random(self.keys),
            token: Secret::new("token"),
            user_data: Secret::new(""),
            groups: Vec::new(),
            jitter: 0.0,
        };
        let zone = |name: &str| Zone { name: name.into(), available: true, subnets: Vec::new() };
        provision::begin(&mut self.model, vec![draft], &["a", "b"].map(zone), self.now);
    }

    pub fn answer(&mut self, id: u32, outcome: Result<Started, CloudError>) {
        self.begin(id);
        let key = self.key(id);
        provision::record_start(&mut self.model, MachineId::new(id), &key, outcome, 0.0, self.now);
    }

    pub fn refuse(&mut self, id: u32, kind: ErrorKind, message: &str) {
        self.answer(id, Err(CloudError::new(kind, message)));
    }

    /// Puts an instance on the cloud for a machine's attempt.
    pub fn create(&mut self, id: u32, name: &str, state: InstanceState, status: &str) {
        self.instances.push(Instance {
            id: name.parse().unwrap(),
            key: self.key(id),
            name: None,
            state,
            status: status.into(),
            detail: None,
            addresses: vec![Address { ip: [192, 168, 0, id as u8].into(), public: false }],
            hardware: Hardware::default(),
            zone: None,
        });
        self.list();
    }

    pub fn start_as(&mut self, id: u32, state: InstanceState, status: &str) {
        let name = format!("node{id}");
        self.answer(id, Ok(Started::Done(name.parse().unwrap())));
        self.create(id, &name, state, status);
    }

    pub fn start(&mut self, id: u32) {
        self.start_as(id, InstanceState::Running, "Deployed");
    }

    pub fn change(&mut self, id: u32, state: InstanceState, status: &str) {
        let key = self.key(id);
        let instance = self.instances.iter_mut().find(|instance| instance.key == key).unwrap();
        (instance.state, instance.status) = (state, status.into());
        self.list();
    }

    pub fn list(&mut self) {
        let mut listing = Listing { at: self.now, instances: BTreeMap::new() };
        for instance in &self.instances {
            listing.instances.entry(instance.key.clone()).or_default().push(instance.clone());
        }
        provision::record_listing(&mut self.model, None, &listing);
        provision::observe_listing(&mut self.observed, &self.model, None, Arc::new(listing));
    }

    pub fn fail_at(&mut self, task: Task, kind: ErrorKind, message: &str) {
        let before = self.observed.cloud.troubles.get(&task);
        let (count, since) = before.map_or((0, self.now), |trouble| (trouble.count, trouble.since));
        let (error, retry_at) =
            (CloudError::new(kind, message), self.now + SignedDuration::from_secs(40));
        self.observed
            .cloud
            .troubles
            .insert(task, Trouble { error, count: count + 1, since, retry_at });
    }

    pub fn boot_says(&mut self, id: u32, lines: &[&str]) {
        let log: String = lines.iter().map(|line| format!("coven-boot: {line}\n")).collect();
        self.observed.saw_boot_log(self.key(id), Ok(&log), self.now);
    }

    pub fn connect(&mut self, id: u32) {
        let facts = Facts {
            hostname: format!("host{id}"),
            agent_version: "0.1.0".into(),
            address: [192, 168, 0, id as u8].into(),
            interfaces: Vec::new(),
            hardware: Hardware::default(),
            host_keys: Vec::new(),
        };
        let (id, token) = (MachineId::new(id), Secret::new("token"));
        self.model.join(id, Digest::of(id.to_string()), &token, facts, self.now).unwrap();
        let contact =
            Contact { connected: true, since: self.now, via: CONTROLLER.into(), idle_with: None };
        self.observed.agents.insert(id, contact);
    }

    pub fn disconnect(&mut self, id: u32) {
        let contact = self.observed.agents.get_mut(&MachineId::new(id)).unwrap();
        (contact.connected, contact.since) = (false, self.now);
    }

    pub fn bring_up(&mut self, id: u32) {
        self.start(id);
        self.connect(id);
        self.set_workload(id, WorkloadState::Active, "ready");
        self.update(id, Update::Activity(Activity::Idle));
        crate::leadership::elect(&mut self.model, &self.observed, self.now);
    }

    /// From the one unit on a machine.
    pub fn update(&mut self, id: u32, update: Update) {
        let id = MachineId::new(id);
        let unit = self.model.machine(id).unwrap().units.first().unwrap().clone();
        let request = Request::Update { unit, updates: vec![update] };
        request.apply(&mut self.model, id, self.now).unwrap();
    }

    pub fn set_workload(&mut self, id: u32, state: WorkloadState, message: &str) {
        self.update(id, Update::Workload { state, message: message.into() });
    }

    pub fn run_hook(&mut self, id: u32, hook: &str) {
        self.update(id, Update::Activity(Activity::Executing { hook: hook.into(), remote: None }));
    }

    pub fn fail_hook(&mut self, id: u32, hook: &str, output: &[&str]) {
        let failure = HookFailure {
            hook: hook.into(),
            reason: "exit status 1".into(),
            output: output.iter().map(ToString::to_string).collect(),
            count: 2,
            since: self.now,
            next_retry: Some(self.now + SignedDuration::from_secs(10)),
            resolutions: 0,
        };
        self.update(id, Update::Failure(Some(failure)));
    }

    /// Every agent says that it has nothing left to do.
    pub fn rest(&mut self) {
        for id in self.model.machines.keys() {
            if let Some(contact) = self.observed.agents.get_mut(id) {
                contact.idle_with = agent::view(&self.model, *id).map(Arc::new);
            }
        }
    }

    pub fn inputs(&self) -> Inputs<'_> {
        let Self { model, observed, registry, cloud_type, now, .. } = self;
        Inputs { model, observed, registry, cloud_type, now: *now }
    }

    pub fn status(&self) -> Status {
        ShowStatus::default().answer(&self.inputs()).unwrap()
    }

    pub fn codes(&self) -> Vec<Code> {
        self.status().problems.iter().map(|problem| problem.code).collect()
    }
}
