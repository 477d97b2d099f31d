//! What a hook can read and has written.

use std::collections::BTreeMap;

use coven_model::{
    RelationId, UnitName,
    agent::{Answer, Goal, MAX_DATA, Request, UnitView, Update, Writes},
    ports::OpenPorts,
    secrets::Draft,
    state::{Bag, Data, Edits, Workload, WorkloadState},
    uniter::{Hook, KnownRelation, Seen},
};
use serde_json::{Value, json};

use super::call::{Call, Detail, Error, Reply};
use crate::{hook::Transcript, link::Shown, machine::Machine};

/// A hook reads the view from when it began, with its own writes laid over it.
pub struct Context<'a> {
    /// Tells this hook's tools from those that an earlier hook left running.
    pub id: String,
    pub machine: &'a Machine,
    pub unit: &'a UnitName,
    /// None in an action, and under `exec`.
    pub hook: Option<&'a Hook>,
    /// Whether `hook` only gives `juju-exec` a relation, and is not being run.
    pub pretending: bool,
    /// In an action, and under `coven exec`.
    pub action: Option<super::Action>,
    pub shown: &'a Shown,
    pub view: &'a UnitView,
    pub relations: BTreeMap<RelationId, KnownRelation>,
    /// None from the first time that the hook is told that it does not lead.
    term: Option<u64>,
    pub(super) unit_bags: BTreeMap<RelationId, Edits>,
    pub(super) app_bags: BTreeMap<RelationId, Edits>,
    pub(super) secrets: Draft,
    pub(super) ports: OpenPorts,
    pub(super) held_storage: std::collections::BTreeSet<coven_model::storage::StorageId>,
    pub(super) more_storage: BTreeMap<coven_model::StorageName, u32>,
    data: BTreeMap<String, Option<String>>,
}

/// All of some data, or one key's value.
pub(super) fn pick(data: &Data, key: Option<String>) -> Value {
    key.map_or_else(|| json!(data), |key| json!(data.get(&key)))
}

pub(super) fn edited(data: Option<&Data>, edits: Option<&Edits>) -> Data {
    let mut data = data.cloned().unwrap_or_default();
    edits.map(|edits| Bag::apply(&mut data, edits));
    data
}

/// Refuses in the tool what the controller would refuse only once the hook is over.
pub(super) fn check_size(data: &Data, what: &str) -> Result<(), Error> {
    match data.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() {
        ..=MAX_DATA => Ok(()),
        _ => Err(Error::Failed(format!("{what} would be over {} MiB", MAX_DATA >> 20))),
    }
}

impl<'a> Context<'a> {
    pub fn new(
        machine: &'a Machine,
        unit: &'a UnitName,
        hook: Option<&'a Hook>,
        seen: &Seen,
        shown: &'a Shown,
        view: &'a UnitView,
    ) -> Self {
        Self {
            id: format!("{unit}-{}", fastrand::u64(..)),
            machine,
            unit,
            hook,
            pretending: false,
            action: None,
            shown,
            view,
            relations: seen.known_relations(),
            term: view.term,
            unit_bags: BTreeMap::new(),
            app_bags: BTreeMap::new(),
            secrets: Draft::default(),
            ports: view.ports.clone(),
            held_storage: seen.held_storage(view),
            more_storage: BTreeMap::new(),
            data: BTreeMap::new(),
        }
    }

    /// Leaves out what changes nothing, so that most hooks have nothing to commit.
    pub fn into_writes(mut self) -> Writes {
        let relations = &self.view.relations;
        let changes = |data: Option<&Data>, edits: &Edits| {
            data.is_some_and(|data| edited(Some(data), Some(edits)) != *data)
        };
        self.unit_bags.retain(|id, edits| changes(relations.get(id).map(|r| &r.own), edits));
        self.app_bags
            .retain(|id, edits| changes(relations.get(id).and_then(|r| r.own_app.as_ref()), edits));
        self.data.retain(|key, value| self.view.data.get(key) != value.as_ref());
        Writes {
            sequence: 0,
            term: self.view.term.filter(|_| !self.app_bags.is_empty()),
            unit_bags: self.unit_bags.into_iter().collect(),
            app_bags: self.app_bags.into_iter().collect(),
            secrets: self.secrets.into_edits(),
            ports: Some(self.ports).filter(|ports| *ports != self.view.ports),
            storage: self.more_storage,
            data: self.data,
        }
    }

    pub(super) async fn answer(&mut self, call: Call, log: &Transcript) -> Reply {
        match call {
            Call::Action(call) => self.action(call).await,
            Call::ConfigGet { key: Some(key), .. } => Ok(json!(self.view.config.get(&key))),
            Call::ConfigGet { key: None, all } => {
                let options = self.view.config.iter().filter(|(_, value)| all || value.is_some());
                Ok(json!(options.collect::<BTreeMap<_, _>>()))
            }
            Call::RelationIds { endpoint } => self.relation_ids(endpoint),
            Call::RelationList { relation, app } => self.relation_list(relation, app),
            Call::RelationGet { relation, app, key, of } => {
                Ok(pick(&self.relation_get(relation, app, of).await?, key))
            }
            Call::RelationSet { relation, app, edits } => {
                self.relation_set(relation, app, edits).await
            }
            Call::RelationModelGet { relation } => {
                let (id, _) = self.relation(relation)?;
                let other = self.view.relations.get(&id).and_then(|it| it.remote_model);
                Ok(json!({"uuid": other.unwrap_or(self.shown.view.model.uuid)}))
            }
            Call::ResourceGet { name } => self.resource_get(name).await,
            Call::Secret(call) => self.secret(call).await,
            Call::IsLeader => Ok(json!(self.term().await.is_some())),
            Call::LeaderGet { key } => {
                Ok(self.latest(|view| pick(&view.leader_settings, key)).await)
            }
            Call::LeaderSet { edits } => {
                let term =
                    self.lead("cannot write leadership settings: cannot write settings").await?;
                self.update(Update::LeaderSettings { term, edits }).await
            }
            Call::StatusSet { app: false, state, message } => {
                self.update(Update::Workload { state, message }).await
            }
            Call::StatusSet { app: true, state, message } => {
                let term = self.lead("cannot set the application's status").await?;
                self.update(Update::AppStatus { term, state, message }).await
            }
            Call::StatusGet { app: false, detail } => {
                Ok(self.latest(|view| status(view.workload.as_ref(), detail)).await)
            }
            Call::StatusGet { app: true, detail } => self.app_status(detail).await,
            Call::ApplicationVersionSet { version } => {
                self.update(Update::WorkloadVersion(version)).await
            }
            Call::Log { level, message } => {
                match self.hook {
                    Some(Hook::Relation { id, endpoint, .. }) => {
                        log.logged(level, &format!("{endpoint}:{id}: {message}"));
                    }
                    _ => log.logged(level, &message),
                }
                Ok(Value::Null)
            }
            Call::Port { open, range, endpoints } => self.change_port(open, range, endpoints),
            Call::OpenedPorts { endpoints } => Ok(self.opened_ports(endpoints)),
            Call::UnitGet { public } => {
                let address = self.shown.view.public_address.filter(|_| public);
                Ok(json!(address.unwrap_or(self.shown.facts.address)))
            }
            Call::NetworkGet { binding, relation, selected } => {
                self.network_get(&binding, relation, &selected)
            }
            Call::GoalState => self.goal_state().await,
            Call::CredentialGet => self.credential_get().await,
            Call::Reboot { now } => self.reboot(now).await,
            Call::Storage(call) => self.storage(call),
            Call::StateGet { key: None, .. } => Ok(json!(self.state(&BTreeMap::new()))),
            Call::StateGet { key: Some(key), strict } => {
                match self.data.get(&key).map_or(self.view.data.get(&key), Option::as_ref) {
                    None if strict => Err(Error::Failed(format!("{key:?} not found"))),
                    value => Ok(json!(value.map_or("", String::as_str))),
                }
            }
            Call::StateEdit { edits } => {
                check_size(&self.state(&edits), "the unit's state")?;
                self.data.extend(edits);
                Ok(Value::Null)
            }
        }
    }

    pub(super) async fn term(&mut self) -> Option<u64> {
        if !self.machine.link.leads(self.unit, self.term?).await {
            self.term = None;
        }
        self.term
    }

    pub(super) async fn lead(&mut self, otherwise: &str) -> Result<u64, Error> {
        self.term().await.ok_or_else(|| Error::Failed(format!("{otherwise}: not the leader")))
    }

    /// Reads what tools change at once, and so may have changed since the hook began.
    async fn latest(&self, read: impl FnOnce(&UnitView) -> Value) -> Value {
        read(self.machine.link.view(0).await.view.units.get(self.unit).unwrap_or(self.view))
    }

    async fn update(&self, update: Update) -> Reply {
        self.machine.link.update(self.unit, vec![update]).await?;
        Ok(Value::Null)
    }

    /// The unit's own data, after this hook's changes and some more.
    fn state(&self, more: &BTreeMap<String, Option<String>>) -> Data {
        let mut data = self.view.data.clone();
        for (key, value) in self.data.iter().chain(more) {
            match value {
                Some(value) => data.insert(key.clone(), value.clone()),
                None => data.remove(key),
            };
        }
        data
    }

    async fn app_status(&mut self, detail: Detail) -> Reply {
        self.lead("cannot read the application's status").await?;
        let answer = self.machine.link.request(Request::AppStatus(self.unit.clone())).await?;
        let Answer::AppStatus { application, units } = answer else { return Err(unexpected()) };
        let mut shown = status(Some(&application), detail);
        if let Value::Object(fields) = &mut shown {
            let units = units.iter().map(|(name, w)| (name.to_string(), status(Some(w), detail)));
            fields.insert("units".into(), units.collect());
            shown = json!({"application-status": shown});
        }
        Ok(shown)
    }

    async fn goal_state(&self) -> Reply {
        fn goals<K: ToString>(goals: &BTreeMap<K, Goal>) -> Value {
            let show = |(name, Goal { status, since }): (&K, &Goal)| {
                let since = since.strftime("%F %TZ").to_string();
                (name.to_string(), json!({"status": status, "since": since}))
            };
            goals.iter().map(show).collect()
        }
        let answer = self.machine.link.request(Request::GoalState(self.unit.clone())).await?;
        let Answer::GoalState(state) = answer else { return Err(unexpected()) };
        let relations = state.relations.iter().map(|(name, far)| (name.to_string(), goals(far)));
        Ok(json!({"units": goals(&state.units), "relations": relations.collect::<Value>()}))
    }
}

pub(super) fn unexpected() -> Error {
    Error::failed("the controller gave an answer of the wrong kind")
}

fn status(workload: Option<&Workload>, detail: Detail) -> Value {
    let (state, message) = workload.map_or((WorkloadState::Unknown, ""), |w| (w.state, &w.message));
    match detail {
        Detail::Word => json!(state),
        Detail::State => json!({"status": state}),
        Detail::Everything => json!({"status": state, "message": message, "status-data": {}}),
    }
}
