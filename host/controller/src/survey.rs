//! Reading across all models, whichever nodes run them.
//!
//! Records can always be read from etcd. What was observed of a model only its node knows.

use std::{collections::BTreeMap, sync::Arc};

use coven_api::{
    Call,
    calls::{KeepPeerAgents, ReadAuditLog, ReadPeerAuditLog, ShowPeerOutlines, ShowPeerPresence},
};
use coven_model::{
    Model, ModelUuid, Refusal,
    audit::Entry,
    cluster::{NodeId, Outline, Presence},
};
use coven_store::Owner;
use futures_util::future::join_all;

use crate::{blocking, controller::Controller, live_model::LiveModel, owner};

pub struct Glimpse {
    pub model: Arc<Model>,
    pub presence: Presence,
}

impl LiveModel {
    pub fn glimpse(&self) -> Glimpse {
        let observed = self.observed.borrow().clone();
        Glimpse { model: self.state.read(), presence: Presence::of(&observed) }
    }
}

impl Controller {
    fn all_models(&self) -> Vec<ModelUuid> {
        self.registry.read().models_to_run().collect()
    }

    /// None for a model that no node is to run.
    pub async fn state_of(&self, uuid: ModelUuid) -> Result<Option<Arc<Model>>, Refusal> {
        match (self.model(uuid), self.home.cluster()) {
            (Ok(live), _) => Ok(Some(live.state.read())),
            (Err(why), Some(cluster)) if why.elsewhere.is_some() => {
                let (stored, _) = cluster.shared.read(Owner::Model(uuid), None).await?;
                // It may have been destroyed just now.
                let stored = Some(stored).filter(|stored| !stored.is_empty());
                let Some(stored) = stored else { return Ok(None) };
                Ok(Some(Arc::new(owner::decode(stored).await?)))
            }
            (Err(_), _) => Ok(None),
        }
    }

    pub async fn states(&self) -> Result<Vec<Arc<Model>>, Refusal> {
        let mut models = Vec::new();
        for uuid in self.all_models() {
            models.extend(self.state_of(uuid).await?);
        }
        Ok(models)
    }

    /// Empty while no node runs the model, since no agent is connected then.
    pub async fn presence(&self, model: ModelUuid) -> Presence {
        if let Ok(live) = self.model(model) {
            return live.glimpse().presence;
        }
        let holder =
            self.home.cluster().and_then(|it| it.roll.borrow().holders.get(&model).copied());
        let Some(holder) = holder else { return Presence::default() };
        self.ask(holder, &ShowPeerPresence { model }).await.unwrap_or_default()
    }

    pub async fn glimpse(&self, uuid: ModelUuid) -> Result<Option<Glimpse>, Refusal> {
        let Some(model) = self.state_of(uuid).await? else { return Ok(None) };
        Ok(Some(Glimpse { model, presence: self.presence(uuid).await }))
    }

    pub async fn glimpses_of(
        &self,
        models: impl IntoIterator<Item = ModelUuid>,
    ) -> Result<Vec<Glimpse>, Refusal> {
        let mut found = Vec::new();
        for uuid in models {
            found.extend(self.glimpse(uuid).await?);
        }
        Ok(found)
    }

    pub async fn glimpses(&self) -> Result<Vec<Glimpse>, Refusal> {
        self.glimpses_of(self.all_models()).await
    }

    pub fn own_outlines(&self) -> BTreeMap<ModelUuid, Outline> {
        self.models().iter().map(|live| (live.uuid, Outline::of(&live.state.read()))).collect()
    }

    /// Most commands begin with this, so it reads etcd only for a model whose node is silent.
    pub async fn outlines(&self) -> Result<BTreeMap<ModelUuid, Outline>, Refusal> {
        let mut all = self.own_outlines();
        if self.all_models().iter().any(|uuid| !all.contains_key(uuid)) {
            all.extend(self.ask_peers(&ShowPeerOutlines {}).await.into_iter().flatten().flatten());
        }
        for uuid in self.all_models() {
            if !all.contains_key(&uuid) {
                all.extend(self.state_of(uuid).await?.map(|model| (uuid, Outline::of(&model))));
            }
        }
        Ok(all)
    }

    pub async fn read_own_audit_log(
        self: Arc<Self>,
        query: ReadAuditLog,
    ) -> Result<Vec<Entry>, Refusal> {
        let failed = |error| Refusal::unavailable(format!("cannot read the audit log: {error}"));
        blocking(move || self.audit.read(&query).map_err(failed)).await
    }

    /// Each node keeps the entries for the requests that it carried out.
    pub async fn read_audit_logs(
        self: Arc<Self>,
        query: ReadAuditLog,
    ) -> Result<Vec<Entry>, Refusal> {
        let mut entries = self.clone().read_own_audit_log(query.clone()).await?;
        for theirs in self.ask_peers(&ReadPeerAuditLog(query.clone())).await {
            entries.extend(theirs?);
            entries.sort_by_key(|entry| entry.at);
        }
        Ok(entries.split_off(entries.len().saturating_sub(query.limit)))
    }

    pub async fn inherit_audit_log(self: Arc<Self>, from: NodeId) -> Result<(), Refusal> {
        let all =
            ReadAuditLog { user: None, owner: None, model: None, since: None, limit: usize::MAX };
        let entries = self.ask(from, &ReadPeerAuditLog(all)).await?;
        let failed = |error| Refusal::unavailable(format!("cannot write the audit log: {error}"));
        blocking(move || self.audit.inherit(from, &entries).map_err(failed)).await
    }

    /// Pins the agents of this node's models, and says which models those are.
    pub async fn keep_own_agents(&self) -> Result<Vec<ModelUuid>, Refusal> {
        let (registry, models) = (self.registry.read(), self.models());
        for live in &models {
            let present = registry.agents_for(&live.state.read());
            live.state.record(|model| model.keep_agents(present)).await?;
        }
        Ok(models.iter().map(|live| live.uuid).collect())
    }

    /// For just before the agent of new models is replaced.
    pub async fn keep_agents_everywhere(&self) -> Result<(), Refusal> {
        let (all, mut kept) = (self.all_models(), self.keep_own_agents().await?);
        kept.extend(self.ask_peers(&KeepPeerAgents {}).await.into_iter().flatten().flatten());
        let is_missed = |uuid: &ModelUuid| !kept.contains(uuid) && self.home.cluster().is_some();
        match all.into_iter().find(is_missed) {
            Some(uuid) => Err(crate::controller::between_nodes(uuid)),
            None => Ok(()),
        }
    }

    async fn ask<C: Call>(&self, node: NodeId, call: &C) -> Result<C::Reply, Refusal> {
        let cluster =
            self.home.cluster().ok_or_else(|| Refusal::not_found(format!("node {node}")))?;
        let answer = cluster.peer(&self.registry.read(), node)?.call(call).await;
        answer.map_err(|why| Refusal::from(why).at(format_args!("node {node}")))
    }

    async fn ask_peers<C: Call>(&self, call: &C) -> Vec<Result<C::Reply, Refusal>> {
        let peers = self
            .home
            .cluster()
            .map(|cluster| cluster.peers(&self.registry.read()))
            .unwrap_or_default();
        join_all(peers.into_iter().map(|node| self.ask(node, call))).await
    }
}
