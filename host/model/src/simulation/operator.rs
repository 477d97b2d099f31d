//! An operator who types at random.

use super::World;
use crate::{
    AppName, Digest, MachineId, Refusal, RequestId,
    charm::{Charm, Endpoint, Role, Scope},
    charmhub::{CharmSource, ResolvedCharm},
    commands::*,
    config::OptionSpec,
    manifest::Manifest,
    placement::Placement,
    receipts::Receipted,
};

const APPS: [&str; 3] = ["a", "b", "c"];

/// Keeps a run short.
const MAX_UNITS: usize = 6;

const MANIFEST: &str = r#"
name = "sim"
version = "1.0.0"
cloud-type = "sim"
description = "A simulated cloud"
auth = [{ type = "empty" }]
"#;

/// Can be related to any other copy of itself, either way round, and has peers.
fn charm() -> Charm {
    let endpoint = |(name, role): (&str, Role)| {
        let spec = Endpoint { role, interface: "i".into(), scope: Scope::Global, limit: None };
        (name.parse().unwrap(), spec)
    };
    let endpoints = [("gives", Role::Provider), ("takes", Role::Requirer), ("peers", Role::Peer)];
    Charm {
        name: "sim".parse().unwrap(),
        summary: String::new(),
        subordinate: false,
        endpoints: endpoints.map(endpoint).into(),
        extra_bindings: [].into(),
        options: [("word".into(), OptionSpec::default())].into(),
        bases: Vec::new(),
        architectures: [].into(),
        storage: [].into(),
        resources: [].into(),
        unmet_assumption: None,
    }
}

impl World<'_> {
    /// Sends a command, and sometimes sends it again as if its answer had been lost.
    pub fn command<C: Command + Clone>(&mut self, command: C) -> Result<(), Refusal> {
        self.request(move |model, context| command.clone().apply(model, context).map(drop))
    }

    fn request(
        &mut self,
        apply: impl Fn(&mut crate::Model, Context<'_>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let manifest = Manifest::from_toml(MANIFEST).unwrap();
        let context = Context { now: self.now, manifest: &manifest };
        let id = RequestId(uuid::Uuid::from_u128(self.rng.u128(..)));
        let send = |model: &mut crate::Model| model.once(id, context.now, |m| apply(m, context));
        self.change(send)?;
        self.tally.commands += 1;
        if self.fault(4) {
            let before = self.model.clone();
            self.change(send).unwrap();
            assert_eq!(self.model, before, "a repeated request changed the model again");
        }
        Ok(())
    }

    fn app(&mut self) -> AppName {
        self.rng.choice(APPS).unwrap().parse().unwrap()
    }

    fn machine(&mut self) -> MachineId {
        MachineId::new(self.rng.u32(..=self.model.counters.machine))
    }

    fn ends(&mut self) -> [EndpointRef; 2] {
        ["gives", "takes"].map(|endpoint| format!("{}:{endpoint}", self.app()).parse().unwrap())
    }

    /// Refusals are expected, since the operator does not look first.
    pub fn operate(&mut self) {
        let (application, force) = (self.app(), self.rng.u32(..4) == 0);
        let units: Vec<_> = self.model.units.keys().cloned().map(UnitRef::Named).collect();
        let room = units.len() < MAX_UNITS;
        let units = Vec::from_iter(self.rng.choice(units));
        let (machine, ends) = (self.machine(), self.ends());
        let placement = Vec::from_iter(self.rng.bool().then_some(Placement::Machine(machine)));
        let storage = Default::default();
        let _ = match self.rng.u32(..24) {
            0..5 if room => {
                let deploy = Deploy {
                    charm: CharmSource::Archive(Digest::of("sim")),
                    application: Some(application),
                    base: None,
                    config: [].into(),
                    constraints: Default::default(),
                    resources: [].into(),
                    units: self.rng.u32(1..3),
                    placement,
                    force,
                    storage: [].into(),
                    trust: false,
                    bindings: [].into(),
                };
                self.request(|model, context| {
                    let charm = ResolvedCharm::local(charm(), Digest::of("sim"));
                    deploy.clone().apply(charm, model, context).map(drop)
                })
            }
            5..7 if room => self.command(AddUnits { application, count: 1, placement }),
            7..13 => self.command(Integrate { ends }),
            13 => self.command(RemoveRelation { ends, force }),
            14 => self.command(RemoveUnits { units, force, storage }),
            15 => {
                self.command(RemoveApplications { applications: vec![application], force, storage })
            }
            16 => self.command(RemoveMachines { machines: vec![machine], force }),
            17 => self.command(RetryProvisioning { machines: vec![machine] }),
            18 => self.command(Resolve { units, skip: false }),
            _ => {
                let set = [("word".into(), self.rng.alphabetic().into())].into();
                self.command(Configure { application, set, reset: Vec::new() })
            }
        };
    }
}
