//! The offering model's part in a consumer's `check-relation`.

use std::{collections::BTreeSet, net::IpAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Asker, Direction, Listeners, Patience, Plan};
use crate::{Digest, Model, Refusal, RelationId};

/// It names no address: the offering model goes by the relation's data.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Inquiry {
    /// By the consumer's number for it.
    pub relation: RelationId,
    /// The consumer's, for the offering side to try.
    pub listeners: Listeners,
    pub timeout: Patience,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Testimony {
    /// From the offering side to the consumer.
    pub direction: Direction,
    /// The offering side's, for the consumer to try.
    pub listeners: Listeners,
    pub kept_out: Option<String>,
}

impl Inquiry {
    /// What to try for the holder of `pass`, and the rest of its [`Testimony`]. `neighbour` is
    /// the model that it says that it is, if this controller has that one.
    pub fn plan(
        &self,
        model: &Model,
        pass: Digest,
        neighbour: Option<&Model>,
    ) -> Result<(Plan, Listeners, Option<String>), Refusal> {
        let made = model.pass(pass)?.relations.get(&self.relation);
        let crossing = made.and_then(|made| model.crossing(*made.as_ref().ok()?));
        let Some(crossing) = crossing.filter(|crossing| model.is_flowing(crossing.id)) else {
            return Err(Refusal::conflict("the relation is not in force in the offering model")
                .hint("`coven status --relations` shows when it has joined"));
        };
        let vouched = neighbour.and_then(|it| self.listed_addresses(it, pass)).unwrap_or_default();
        let (id, ends) = (crossing.id, [crossing.near, crossing.far]);
        let plan = model.plan_trials(id, ends, &self.listeners, &Asker::Consumer { vouched });
        Ok((plan, model.listeners(crossing.near), model.ingress_refusal(id)))
    }

    /// What the cloud lists for the units of a consumer, if it is that model which has the pass.
    fn listed_addresses(&self, consumer: &Model, pass: Digest) -> Option<BTreeSet<IpAddr>> {
        let token = &consumer.remote_of(self.relation)?.consumed()?.token;
        let (end, _) =
            consumer.ends(self.relation).filter(|_| Digest::of(token.expose()) == pass)?;
        let instances = (consumer.units_of(&end.app))
            .filter_map(|(_, unit)| consumer.machines.get(&unit.machine)?.instance.as_ref());
        Some(instances.flat_map(|instance| &instance.addresses).map(|it| it.ip).collect())
    }
}
