//! How an agent proves which machine it is, and tells the model about it.

use crate::{
    Digest, MachineId, Model, Refusal, RefusalKind, Secret, Timestamp,
    state::{Entity, Event, Facts, Joined, Side},
};

/// The most bytes that a machine's facts may take.
const MAX_FACTS: usize = 256 << 10;

impl Model {
    /// Checks a caller's claim to be a machine. A token counts only until some key has used it.
    pub fn admit(&self, id: MachineId, key: Option<Digest>, token: &Secret) -> Result<(), Refusal> {
        let machine = self.machines.get(&id);
        let admitted = machine.is_some_and(|machine| match &machine.agent {
            Some(agent) => key == Some(agent.key),
            None => machine.join_token().is_some_and(|own| own.matches(token)),
        });
        admitted.then_some(()).ok_or_else(|| {
            Refusal::new(RefusalKind::Unauthenticated, format!("this is not machine {id}'s agent"))
                .hint("the machine was removed or replaced, or another instance joined first")
        })
    }

    /// Binds a machine to the first key that comes with its token, and records its facts.
    pub fn join(
        &mut self,
        id: MachineId,
        key: Digest,
        token: &Secret,
        facts: Facts,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        self.admit(id, Some(key), token)?;
        self.remnants.remove(&crate::migration::Remnant::Agent(id));
        let machine = self.machine_mut(id)?;
        if machine.agent.is_none() {
            machine.agent = Some(Joined { key, at: now, facts: facts.clone() });
            self.record(Entity::Machine(id), Event::new(now, Side::MachineAgent, "started", ""));
        }
        self.set_facts(id, facts)
    }

    pub(super) fn set_facts(&mut self, id: MachineId, facts: Facts) -> Result<(), Refusal> {
        if serde_json::to_vec(&facts).map_or(true, |bytes| bytes.len() > MAX_FACTS) {
            return Err(Refusal::invalid("the machine's facts are over 256 KiB"));
        }
        self.moving(id, |model| {
            if let Some(agent) = &mut model.machine_mut(id)?.agent {
                agent.facts = facts;
            }
            Ok(())
        })
    }
}
