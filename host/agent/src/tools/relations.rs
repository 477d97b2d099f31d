//! The `relation-*` tools.

use coven_model::{
    AppName, RefusalKind, RelationId, UnitName,
    agent::{Answer, Request},
    state::{Data, Edits},
    uniter::{Hook, KnownRelation, RelationEvent},
};
use serde_json::{Value, json};

use super::{
    Context,
    args::Flag,
    call::{Call, Error, RelationArg, Reply},
    context::{check_size, edited, unexpected},
    edits::edits,
    table::{FILE, FORMAT, OUTPUT, RELATION, Tool, switch},
};

const APP: Flag = switch(&["app"]);

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "relation-get",
        operands: "[KEY|-] [UNIT|APPLICATION]",
        purpose: "Prints a unit's or an application's data in a relation.",
        flags: &[FORMAT, OUTPUT, RELATION, APP],
        call: |args| {
            let (relation, app) = (args.value("relation"), args.on("app"));
            Ok(Call::RelationGet { relation, app, key: args.key(), of: args.optional() })
        },
    },
    Tool {
        name: "relation-ids",
        operands: "[ENDPOINT]",
        purpose: "Lists the relations of an endpoint.",
        flags: &[FORMAT, OUTPUT],
        call: |args| Ok(Call::RelationIds { endpoint: args.optional() }),
    },
    Tool {
        name: "relation-list",
        operands: "",
        purpose: "Lists the remote units of a relation, or names their application.",
        flags: &[FORMAT, OUTPUT, RELATION, APP],
        call: |args| {
            Ok(Call::RelationList { relation: args.value("relation"), app: args.on("app") })
        },
    },
    Tool {
        name: "relation-model-get",
        operands: "",
        purpose: "Prints which model the other side of a relation is in.",
        flags: &[FORMAT, OUTPUT, RELATION],
        call: |args| Ok(Call::RelationModelGet { relation: args.value("relation") }),
    },
    Tool {
        name: "relation-set",
        operands: "[KEY=VALUE...]",
        purpose: "Changes data in a relation, if the hook succeeds. An empty value deletes its key.",
        flags: &[RELATION, APP, FILE],
        call: |args| {
            let (relation, app) = (args.value("relation"), args.on("app"));
            Ok(Call::RelationSet { relation, app, edits: edits(args)? })
        },
    },
];

fn denied() -> Error {
    Error::failed("permission denied")
}

impl Context<'_> {
    pub(super) fn relation(
        &self,
        given: RelationArg,
    ) -> Result<(RelationId, &KnownRelation), Error> {
        let own = || self.hook.and_then(Hook::relation).map(|id| id.to_string());
        let text = given.or_else(own).ok_or_else(|| Error::usage("no relation id specified"))?;
        let invalid = |why| Error::Usage(format!("invalid value {text:?} for option -r: {why}"));
        let number = text.rsplit(':').next().and_then(|number| number.parse().ok());
        let id = RelationId(number.ok_or_else(|| invalid("invalid relation id"))?);
        Ok((id, self.relations.get(&id).ok_or_else(|| invalid("relation not found"))?))
    }

    pub(super) fn relation_ids(&self, endpoint: Option<String>) -> Reply {
        let own = || self.relation(None).ok().map(|(_, known)| known.endpoint.to_string());
        let endpoint =
            endpoint.or_else(own).ok_or_else(|| Error::usage("no endpoint name specified"))?;
        let listed = |(id, known): &(&RelationId, &KnownRelation)| {
            let breaking =
                matches!(self.hook, Some(Hook::Relation { event: RelationEvent::Broken, .. }));
            let over = match self.hook.and_then(Hook::relation) == Some(**id) {
                true => breaking,
                // A peer relation is never broken, so it is listed for as long as it exists.
                false => known.remote_app == self.unit.app && !self.view.relations.contains_key(id),
            };
            known.endpoint.as_str() == endpoint && !over
        };
        Ok(self.relations.iter().filter(listed).map(|(id, _)| format!("{endpoint}:{id}")).collect())
    }

    pub(super) fn relation_list(&self, relation: RelationArg, app: bool) -> Reply {
        let (_, known) = self.relation(relation)?;
        Ok(match app {
            true => json!(known.remote_app),
            false => known.members.keys().map(ToString::to_string).collect(),
        })
    }

    pub(super) async fn relation_get(
        &mut self,
        relation: RelationArg,
        app: bool,
        of: Option<String>,
    ) -> Result<Data, Error> {
        let (id, known) = self.relation(relation)?;
        let remote_app = known.remote_app.clone();
        match (of, self.hook.and_then(Hook::remote_unit)) {
            (Some(name), _) if app => {
                let name = name.split('/').next().unwrap_or_default();
                self.app_bag(id, &remote_app, &name.parse().map_err(Error::usage)?).await
            }
            (Some(name), _) => self.unit_bag(id, &name.parse().map_err(Error::usage)?).await,
            (None, Some(unit)) if !app => self.unit_bag(id, unit).await,
            (None, _) if app || self.hook.and_then(Hook::relation).is_some() => {
                self.app_bag(id, &remote_app, &remote_app).await
            }
            (None, _) => Err(Error::usage("no unit or application specified")),
        }
    }

    fn own_bag(&self, id: RelationId, app: bool) -> Data {
        let view = self.view.relations.get(&id);
        match app {
            true => edited(view.and_then(|view| view.own_app.as_ref()), self.app_bags.get(&id)),
            false => edited(view.map(|view| &view.own), self.unit_bags.get(&id)),
        }
    }

    async fn app_bag(
        &mut self,
        id: RelationId,
        remote: &AppName,
        of: &AppName,
    ) -> Result<Data, Error> {
        if *of == self.unit.app && (of == remote || self.term().await.is_some()) {
            Ok(self.own_bag(id, true))
        } else if of == remote {
            Ok(edited(self.view.relations.get(&id).map(|view| &view.remote_app_bag.data), None))
        } else {
            Err(denied())
        }
    }

    async fn unit_bag(&self, id: RelationId, of: &UnitName) -> Result<Data, Error> {
        if of == self.unit {
            return Ok(self.own_bag(id, false));
        }
        let known = self.relations.get(&id).filter(|known| known.remote_app == of.app);
        let known = known.ok_or_else(denied)?;
        if let Some(bag) = self.view.relations.get(&id).and_then(|view| view.members.get(of)) {
            return Ok(bag.data.clone());
        }
        let request =
            Request::DepartedData { unit: self.unit.clone(), relation: id, of: of.clone() };
        let was_told =
            known.members.contains_key(of) || self.hook.and_then(Hook::remote_unit) == Some(of);
        match self.machine.link.request(request).await {
            Ok(Answer::Data(data)) => Ok(data),
            Ok(_) => Err(unexpected()),
            // A removal by force takes the data away before the hooks have run.
            Err(_) if was_told => Ok(Data::new()),
            Err(refusal) if refusal.kind == RefusalKind::NotFound => Err(Error::Failed(format!(
                "cannot read settings for unit \"{of}\": settings not found"
            ))),
            Err(refusal) => Err(refusal.into()),
        }
    }

    pub(super) async fn relation_set(
        &mut self,
        relation: RelationArg,
        app: bool,
        edits: Edits,
    ) -> Reply {
        let (id, _) = self.relation(relation)?;
        if app {
            self.lead("cannot write relation settings").await?;
        }
        check_size(&edited(Some(&self.own_bag(id, app)), Some(&edits)), "the relation's data")?;
        let bags = if app { &mut self.app_bags } else { &mut self.unit_bags };
        bags.entry(id).or_default().extend(edits);
        Ok(Value::Null)
    }
}
