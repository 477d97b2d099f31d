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

const APPS: [&str; 5] = ["a", "b", "c", "s", "t"];
const SUBORDINATES: [&str; 2] = ["s", "t"];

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
        actions: [].into(),
        bases: Vec::new(),
        architectures: [].into(),
        storage: [].into(),
        resources: [].into(),
        lxd_profile: Default::default(),
        unmet_assumption: None,
    }
}

/// Attaches to a principal by `takes` or `juju-info`, and to its own kind by `takes`.
fn subordinate() -> Charm {
    let mut charm = Charm { name: "sub".parse().unwrap(), subordinate: true, ..charm() };
    for (name, interface) in [("takes", "i"), ("juju-info", "juju-info")] {
        let (role, scope) = (Role::Requirer, Scope::Container);
        let spec = Endpoint { role, interface: interface.into(), scope, limit: None };
        charm.endpoints.insert(name.parse().unwrap(), spec);
    }
    charm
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
        let (provider, requirer) = (self.app(), self.app());
        let implicit = SUBORDINATES.contains(&requirer.as_str()) && self.rng.bool();
        let [gives, takes] = if implicit { ["juju-info"; 2] } else { ["gives", "takes"] };
        [format!("{provider}:{gives}"), format!("{requirer}:{takes}")]
            .map(|end| end.parse().unwrap())
    }

    /// To one of two charms, of which one has no peers.
    fn refresh(&mut self, application: AppName, force_units: bool) -> Result<(), Refusal> {
        let attaches = SUBORDINATES.contains(&application.as_str());
        let (mut charm, mut archive) = (if attaches { subordinate() } else { charm() }, "sim");
        if self.rng.bool() {
            charm.endpoints.retain(|_, endpoint| endpoint.role != Role::Peer);
            archive = "solitary";
        }
        let charm = ResolvedCharm::local(charm, Digest::of(archive));
        let refresh = Refresh { force_units, ..Refresh::new(application, Some(charm.pinned())) };
        self.request(|model, context| {
            refresh.clone().apply(charm.clone(), model, context).map(drop)
        })
    }

    /// Refusals are expected, since the operator does not look first.
    pub fn operate(&mut self) {
        let (application, force) = (self.app(), self.rng.u32(..4) == 0);
        let units: Vec<_> = self.model.units.keys().cloned().map(UnitRef::Named).collect();
        let room = self.model.units.values().filter(|u| u.principal.is_none()).count() < MAX_UNITS;
        let units = Vec::from_iter(self.rng.choice(units));
        let (machine, ends) = (self.machine(), self.ends());
        let placement = Vec::from_iter(self.rng.bool().then_some(Placement::Machine(machine)));
        let storage = Default::default();
        let _ = match self.rng.u32(..32) {
            0..5 if room => {
                let attaches = SUBORDINATES.contains(&application.as_str());
                let charm = if attaches { subordinate } else { charm };
                let deploy = Deploy {
                    charm: CharmSource::Archive(Digest::of("sim")),
                    application: Some(application),
                    base: None,
                    config: [].into(),
                    constraints: Default::default(),
                    resources: [].into(),
                    units: if attaches { 0 } else { self.rng.u32(1..3) },
                    placement: if attaches { Vec::new() } else { placement },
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
            7..13 | 24.. => self.command(Integrate { ends, via: Vec::new() }),
            13 => self.command(RemoveRelation { ends, force }),
            14 => self.command(RemoveUnits { units, force, storage }),
            15 => {
                self.command(RemoveApplications { applications: vec![application], force, storage })
            }
            16 => self.command(RemoveMachines { machines: vec![machine], force }),
            17 => self.command(RetryProvisioning { machines: vec![machine] }),
            18 => self.command(Resolve { units, skip: false }),
            19 => self.refresh(application, force),
            20 if self.rng.bool() => {
                let base = format!("ubuntu@{}.04", self.rng.u32(25..40)).parse().unwrap();
                self.command(PrepareUpgrade { machine, base, force })
            }
            20 => self.command(CompleteUpgrade { machine }),
            _ => {
                let set = [("word".into(), self.rng.alphabetic().into())].into();
                self.command(Configure { application, set, reset: Vec::new() })
            }
        };
    }
}
