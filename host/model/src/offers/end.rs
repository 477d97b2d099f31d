//! One model's end of a relation, as it crosses to the other. It is the same in both directions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AppName, Model, Refusal, RelationId, Timestamp, UnitName,
    agent::MAX_DATA,
    secrets::SharedSecrets,
    state::{Bag, Data},
};

const MAX_UNITS: usize = 10_000;

/// How much is kept of the data of far units that have left, of which each counts for 1 KiB more.
const MAX_DEPARTED: usize = 16 << 20;

/// It names no application, relation or model, so it cannot speak for any but its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct End {
    /// Those in scope, by number.
    pub units: BTreeMap<u32, Data>,
    pub app: Data,
    pub secrets: SharedSecrets,
}

fn size(data: &Data) -> usize {
    data.iter().map(|(key, value)| key.len() + value.len()).sum()
}

fn fill(bag: &mut Bag, data: Data) {
    if bag.data != data {
        *bag = Bag { version: bag.version + 1, data };
    }
}

impl End {
    fn check(&self) -> Result<(), Refusal> {
        if self.units.len() > MAX_UNITS {
            return Err(Refusal::invalid(format!("the other model sent over {MAX_UNITS} units")));
        }
        if self.units.values().chain([&self.app]).any(|data| size(data) > MAX_DATA) {
            let message = format!("the other model sent a bag of over {} MiB", MAX_DATA >> 20);
            return Err(Refusal::invalid(message));
        }
        self.secrets.check()
    }
}

impl Model {
    /// None unless data passes over the relation.
    pub(super) fn publish_end(&self, id: RelationId) -> Option<End> {
        let (own, far) = self.ends(id).filter(|_| self.is_flowing(id))?;
        let present = self.members_of(id, &own.app).filter(|(_, member)| member.in_scope);
        let app = self.app_bags.get(&(id, own.app.clone()));
        Some(End {
            units: present.map(|(unit, member)| (unit.number, member.bag.data.clone())).collect(),
            app: app.map(|bag| bag.data.clone()).unwrap_or_default(),
            secrets: self.publish_secrets(id, &own.app, &far.app),
        })
    }

    /// Does nothing unless data passes over the relation.
    pub(super) fn apply_end(
        &mut self,
        id: RelationId,
        end: End,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if self.is_flowing(id) {
            end.check()?;
            self.take_in(id, end, now);
        }
        Ok(())
    }

    pub(super) fn take_in(&mut self, id: RelationId, end: End, now: Timestamp) {
        let Some((own, far)) = self.ends(id) else { return };
        let (own, far) = (own.app.clone(), far.app.clone());
        let known = self.members_of(id, &far).map(|(unit, _)| unit.clone());
        for unit in known.filter(|it| !end.units.contains_key(&it.number)).collect::<Vec<_>>() {
            self.members.edit(&(id, unit), |member| member.in_scope = false);
        }
        for (number, data) in end.units {
            self.members.edit_or_add((id, UnitName { app: far.clone(), number }), |member| {
                member.in_scope = true;
                fill(&mut member.bag, data);
            });
        }
        self.forget_departed(id, &far);
        fill(self.app_bags.get_or_default((id, far.clone())), end.app);
        self.apply_secrets(id, (&own, &far), end.secrets, now);
    }

    /// The oldest go first.
    fn forget_departed(&mut self, id: RelationId, far: &AppName) {
        let departed = self.members_of(id, far).filter(|(_, member)| !member.in_scope);
        let departed: Vec<_> =
            departed.map(|(unit, member)| (unit.clone(), size(&member.bag.data))).collect();
        let mut kept = 0;
        for (unit, size) in departed.into_iter().rev() {
            kept += size + 1024;
            if kept > MAX_DEPARTED {
                self.members.remove(&(id, unit));
            }
        }
    }
}
