//! Starts, lists and stops instances as a controller would.

use coven_model::{
    AttemptKey, InstanceId,
    ports::PortRange,
    provider::{self, ErrorKind, Instance, InstanceState, MODEL_GROUP, Owner, Spec, Started},
    text,
};

use crate::{
    kit::{Halt, Kit, Party, Patience, Step},
    setup::Marks,
    wire::Fault,
};

/// How many times a new memo is handed back with no pause.
const MAX_QUICK_STEPS: u32 = 20;

/// An instance that a rule has started.
pub struct Launched {
    pub spec: Spec,
    pub id: InstanceId,
}

impl Kit {
    /// A spec with a key that nothing has had.
    pub(crate) fn new_spec(&self, party: &Party) -> Spec {
        self.setup.spec(party.marks.model, self.keys.replace(self.keys.get() + 1))
    }

    /// Starts an instance in the first zone that has room.
    pub(crate) async fn launch(&self, party: &Party, fault: Fault) -> Step<Launched> {
        party.active.set(true);
        let mut groups = Vec::new();
        if party.provider.has_firewall() {
            self.set_ingress(party, MODEL_GROUP, &[], &[22]).await?;
            groups.push(MODEL_GROUP.to_owned());
        }
        let zones = self.insist("zones", async || party.provider.zones().await).await?;
        let wanted = &self.setup.zones;
        let mut choices = Vec::from_iter((zones.is_empty() && wanted.is_empty()).then_some(None));
        for zone in zones {
            if zone.available && (wanted.is_empty() || wanted.contains(&zone.name)) {
                choices.push(Some(zone.name));
            }
        }
        let mut refusal = Halt::Broken("no zone that would do is available".into());
        for zone in choices {
            let spec = Spec { zone, groups: groups.clone(), ..self.new_spec(party) };
            match self.start(party, &spec, fault).await {
                Ok(id) => return Ok(Launched { spec, id }),
                Err(Halt::Failed(name, error)) if error.kind == ErrorKind::NoCapacity => {
                    refusal = Halt::Failed(name, error);
                }
                Err(halt) => return Err(halt),
            }
            self.stop(party, &[spec.key], &[], Fault::None).await?;
        }
        Err(refusal)
    }

    pub(crate) async fn start(&self, party: &Party, spec: &Spec, fault: Fault) -> Step<InstanceId> {
        let mut patience = Patience::new(self.setup.timeout);
        let (mut memo, mut quick_steps) = (Vec::<u8>::new(), 0);
        loop {
            let call = async || party.provider.start(spec, &memo).await;
            let outcome = self.attempt("start", fault, call).await?;
            match outcome {
                Some(Started::Done(id)) => return Ok(id),
                Some(Started::Working { message, memo: new }) => {
                    if new != memo && quick_steps < MAX_QUICK_STEPS {
                        quick_steps += 1;
                    } else if !self.pause(&mut patience).await? {
                        return Err(self.unfinished("start", &message));
                    }
                    memo = new;
                }
                // Looking each time stops a plugin that makes an instance whenever it is asked.
                None => self.at_most_one(party, &spec.key).await?,
            }
        }
    }

    pub(crate) async fn stop(
        &self,
        party: &Party,
        keys: &[AttemptKey],
        keep: &[InstanceId],
        fault: Fault,
    ) -> Step {
        self.finish("stop", fault, async || party.provider.stop(keys, keep).await).await
    }

    pub(crate) async fn clean_up(&self, party: &Party) -> Step {
        self.finish("clean-up", Fault::None, async || party.provider.clean_up().await).await
    }

    /// Opens ports only to a range that is kept for documentation, so that nobody gets in.
    pub(crate) async fn set_ingress(
        &self,
        party: &Party,
        group: &str,
        ids: &[InstanceId],
        ports: &[u16],
    ) -> Step {
        let rule = |port: &u16| provider::Rule {
            ports: PortRange::tcp(*port),
            sources: Vec::from_iter("192.0.2.0/24".parse::<ipnet::IpNet>().ok()),
        };
        let rules: Vec<_> = ports.iter().map(rule).collect();
        let call = async || party.provider.set_ingress(group, ids, &rules).await;
        self.finish("set-ingress", Fault::None, call).await
    }

    /// The instances that are listed, and are not on their way out.
    pub(crate) async fn living(&self, party: &Party, of: Owner) -> Step<Vec<Instance>> {
        let fleets = self.insist("instances", async || party.provider.instances(of).await).await?;
        let Marks { controller, model } = party.marks;
        let mut living = Vec::new();
        for fleet in fleets.into_iter().filter(|fleet| !fleet.instances.is_empty()) {
            if (fleet.controller, fleet.model) != (controller, model) {
                return Err(Halt::Broken(format!(
                    "`instances` gave the marks of controller {} and model {}, and not {controller} \
                     and {model}",
                    fleet.controller, fleet.model
                )));
            }
            living.extend(fleet.instances);
        }
        living.retain(|instance| instance.state != InstanceState::Terminating);
        Ok(living)
    }

    pub(crate) async fn at_most_one(&self, party: &Party, key: &AttemptKey) -> Step {
        let mut found = self.living(party, Owner::Model).await?;
        found.retain(|instance| instance.key == *key);
        if found.len() > 1 {
            let ids = text::list(found.iter().map(|instance| &instance.id));
            return Err(Halt::Broken(format!("one key made {} instances: {ids}", found.len())));
        }
        Ok(())
    }

    pub(crate) async fn await_listed(
        &self,
        party: &Party,
        of: Owner,
        id: &InstanceId,
    ) -> Step<Instance> {
        let mut patience = self.short_patience();
        loop {
            if let Some(found) = self.living(party, of).await?.into_iter().find(|it| it.id == *id) {
                return Ok(found);
            }
            if !self.pause(&mut patience).await? {
                let whose = if of == Owner::Model { "model" } else { "controller" };
                return Err(Halt::Broken(format!("the {whose}'s listing lacks instance {id}")));
            }
        }
    }

    pub(crate) async fn await_gone(&self, party: &Party, keys: &[AttemptKey]) -> Step {
        let mut patience = self.short_patience();
        loop {
            let living = self.living(party, Owner::Model).await?;
            let Some(left) = living.iter().find(|it| keys.contains(&it.key)) else { return Ok(()) };
            if !self.pause(&mut patience).await? {
                let Instance { id, status, .. } = left;
                return Err(Halt::Broken(format!("`stop` is done, but instance {id} is {status}")));
            }
        }
    }
}
