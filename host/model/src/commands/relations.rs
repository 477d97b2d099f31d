//! Making and removing relations.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Context, require_alive};
use crate::{
    AppName, EndpointName, Model, Refusal, RelationId,
    charm::{Endpoint, Role, Scope},
    state::{Life, Relation, RelationEnd},
    text,
    wire::as_text,
};

/// Written `app` or `app:endpoint`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndpointRef {
    pub app: AppName,
    pub endpoint: Option<EndpointName>,
}

impl EndpointRef {
    fn names(&self, end: &RelationEnd) -> bool {
        self.app == end.app && self.endpoint.as_ref().is_none_or(|name| *name == end.endpoint)
    }

    /// The endpoints that it may mean.
    fn candidates(&self, model: &Model) -> Result<Vec<(RelationEnd, Endpoint)>, Refusal> {
        let all = model.endpoints_of(&self.app)?;
        if let Some(name) = self.endpoint.as_ref().filter(|name| !all.contains_key(name)) {
            return Err(no_endpoint(&self.app, name, all.keys()));
        }
        let ends = all.into_iter().map(|(endpoint, spec)| {
            (RelationEnd { app: self.app.clone(), endpoint, role: spec.role }, spec)
        });
        Ok(ends.filter(|(end, _)| self.names(end)).collect())
    }
}

impl Relation {
    /// Whether these are its two ends, in either order.
    pub(crate) fn is_between(&self, [a, b]: &[EndpointRef; 2]) -> bool {
        let joins = |provider: &EndpointRef, requirer: &EndpointRef| {
            provider.names(&self.provider) && requirer.names(&self.requirer)
        };
        !self.is_peer() && (joins(a, b) || joins(b, a))
    }
}

impl FromStr for EndpointRef {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        Ok(match text.split_once(':') {
            Some((app, endpoint)) => Self { app: app.parse()?, endpoint: Some(endpoint.parse()?) },
            None => Self { app: text.parse()?, endpoint: None },
        })
    }
}

impl fmt::Display for EndpointRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.app.fmt(f)?;
        self.endpoint.iter().try_for_each(|endpoint| write!(f, ":{endpoint}"))
    }
}

as_text!(EndpointRef, "web:db");

pub(crate) fn no_endpoint<'a>(
    app: &AppName,
    name: &EndpointName,
    known: impl IntoIterator<Item = &'a EndpointName> + Clone,
) -> Refusal {
    Refusal::invalid(format!("application \"{app}\" has no endpoint \"{name}\""))
        .hint(format!("it has {}", text::list(known.clone())))
        .suggest(name.as_str(), known)
}

fn ambiguous<'a>(
    [a, b]: &[EndpointRef; 2],
    choices: impl Iterator<Item = &'a Relation>,
) -> Refusal {
    Refusal::invalid(format!("ambiguous relation: \"{a} {b}\" could mean several"))
        .hint(format!("name one of {}", text::list(choices.map(|choice| format!("\"{choice}\"")))))
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Integrate {
    pub ends: [EndpointRef; 2],
    /// With an offer, the subnets that this model's traffic to it comes from.
    #[serde(default)]
    pub via: Vec<ipnet::IpNet>,
}

impl Integrate {
    /// Every relation that the two ends allow.
    fn choices(&self, model: &Model) -> Result<Vec<Relation>, Refusal> {
        let [left, right] = [self.ends[0].candidates(model)?, self.ends[1].candidates(model)?];
        let pairs = left.iter().flat_map(|a| right.iter().flat_map(move |b| [(a, b), (b, a)]));
        let mut choices: Vec<Relation> = pairs
            .filter(|((_, provider), (_, requirer))| {
                (provider.role, requirer.role) == (Role::Provider, Role::Requirer)
                    && provider.interface == requirer.interface
            })
            .map(|((provider, a), (requirer, b))| Relation {
                life: Life::Alive,
                interface: a.interface.clone(),
                scope: if a.scope == Scope::Global { b.scope } else { a.scope },
                provider: provider.clone(),
                requirer: requirer.clone(),
            })
            .collect();
        let has_subordinate = self.ends.iter().any(|end| model.is_subordinate(&end.app));
        let possible = |choice: &Relation| has_subordinate || choice.scope == Scope::Global;
        if choices.iter().any(possible) {
            choices.retain(possible);
        }
        // The implicit endpoint counts only where nothing else fits.
        let declared = |choice: &Relation| !choice.provider.is_implicit();
        if choices.iter().any(declared) {
            choices.retain(declared);
        }
        Ok(choices)
    }

    fn no_match(&self, model: &Model) -> Result<Refusal, Refusal> {
        let mut offers = Vec::new();
        for side in &self.ends {
            for (end, spec) in side.candidates(model)? {
                match spec.role {
                    _ if end.is_implicit() => {}
                    Role::Provider => offers.push(format!("{end} provides {}", spec.interface)),
                    Role::Requirer => offers.push(format!("{end} requires {}", spec.interface)),
                    Role::Peer => {}
                }
            }
        }
        offers.push("one side must provide an interface that the other requires".into());
        let [a, b] = &self.ends;
        Ok(Refusal::invalid(format!("no relations found between \"{a}\" and \"{b}\""))
            .hint(offers.join("; ")))
    }
}

impl Command for Integrate {
    type Reply = Relation;

    fn apply(self, model: &mut Model, context: Context<'_>) -> Result<Relation, Refusal> {
        self.ends.iter().try_for_each(|end| model.require_relatable(&end.app))?;
        if self.ends[0].app == self.ends[1].app {
            return Err(Refusal::invalid(format!(
                "cannot relate \"{}\" to itself",
                self.ends[0].app
            ))
            .hint("an application's peer relations exist from its deployment"));
        }
        let choices = self.choices(model)?;
        let relation = match &choices[..] {
            [only] => only,
            [] => return Err(self.no_match(model)?),
            several => return Err(ambiguous(&self.ends, several.iter())),
        };
        let link = model.link_for(relation, &self.via, context.now)?;
        if relation.scope == Scope::Container {
            model.check_container_scope(relation)?;
        }
        model.check_room_for(relation)?;
        let Relation { provider, requirer, interface, scope, .. } = relation.clone();
        let id = model.add_relation(provider, requirer, interface, scope);
        if let Some(link) = link {
            model.links.insert(id, link);
        }
        Ok(relation.clone())
    }
}

impl Model {
    fn check_room_for(&self, new: &Relation) -> Result<(), Refusal> {
        let same = |old: &&Relation| old.provider == new.provider && old.requirer == new.requirer;
        if let Some(old) = self.relations.values().find(same) {
            require_alive(old.life, format!("relation \"{old}\""))?;
            return Err(Refusal::conflict(format!("relation \"{old}\" already exists")));
        }
        for end in [&new.provider, &new.requirer] {
            let limit = self.endpoints_of(&end.app)?.get(&end.endpoint).and_then(|e| e.limit);
            let used = self.relations_of(&end.app).filter(|(_, _, own)| *own == end).count();
            if let Some(limit) = limit.filter(|&limit| limit > 0 && used >= limit as usize) {
                return Err(Refusal::conflict(format!(
                    "{end} is at its limit of relations, {limit}"
                ))
                .hint("remove one first with `coven remove-relation`"));
            }
        }
        Ok(())
    }

    pub(crate) fn add_relation(
        &mut self,
        provider: RelationEnd,
        requirer: RelationEnd,
        interface: String,
        scope: Scope,
    ) -> RelationId {
        let id = RelationId(self.counters.relation);
        self.counters.relation += 1;
        self.relations
            .insert(id, Relation { life: Life::Alive, interface, scope, provider, requirer });
        id
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveRelation {
    pub ends: [EndpointRef; 2],
    /// Waits for no unit to leave it.
    #[serde(default)]
    pub force: bool,
}

impl Command for RemoveRelation {
    type Reply = ();

    fn apply(self, model: &mut Model, _: Context<'_>) -> Result<(), Refusal> {
        let (id, _) = model.relation_between(&self.ends)?;
        model.remove_relation(id, self.force);
        Ok(())
    }
}

impl Model {
    /// The one relation that has these ends.
    pub(crate) fn relation_between(
        &self,
        ends: &[EndpointRef; 2],
    ) -> Result<(RelationId, &Relation), Refusal> {
        ends.iter().try_for_each(|end| end.candidates(self).map(drop))?;
        let [a, b] = ends;
        let found = self.relations.iter().filter(|(_, found)| found.is_between(ends));
        match found.collect::<Vec<_>>()[..] {
            [(id, relation)] => Ok((*id, relation)),
            [] => Err(Refusal::not_found(format!("relation \"{a} {b}\""))
                .hint("`coven status --relations` lists the relations")),
            ref several => Err(ambiguous(ends, several.iter().map(|(_, r)| *r))),
        }
    }
}
