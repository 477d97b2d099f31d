//! What sets a relation with another model apart from the rest.

use ipnet::IpNet;

use super::{End, Endpoints, Hold, Link, Remote};
use crate::{
    AppName, Model, Refusal, RelationId, Timestamp,
    charm::Scope,
    reach::MAX_NETWORKS,
    state::{Life, Relation, RelationEnd},
};

impl Model {
    /// Of an application or a stand-in.
    pub(crate) fn endpoints_of(&self, app: &AppName) -> Result<Endpoints, Refusal> {
        match self.remotes.get(app) {
            Some(remote) => Ok(remote.endpoints.clone()),
            None => Ok(self.charm_of(app)?.all_endpoints()),
        }
    }

    /// Whether an application or a stand-in can be given a new relation.
    pub(crate) fn require_relatable(&self, app: &AppName) -> Result<(), Refusal> {
        let Some(remote) = self.remotes.get(app) else {
            return self.live_application(app).map(drop);
        };
        match remote.consumed() {
            None => Err(Refusal::invalid(format!("\"{app}\" consumes an offer of this model"))
                .hint("only its own model can relate it")),
            Some(_) if remote.life == Life::Dying => {
                Err(Refusal::conflict(format!("SAAS \"{app}\" is being removed")))
            }
            Some(consumed) if consumed.gone => {
                Err(Refusal::conflict(format!("offer \"{}\" has been removed", consumed.url))
                    .hint(format!("run `coven remove-saas {app}`, and consume it again")))
            }
            Some(_) => Ok(()),
        }
    }

    /// What a new relation needs if one of its ends is an offer.
    pub(crate) fn link_for(
        &self,
        relation: &Relation,
        via: &[IpNet],
        now: Timestamp,
    ) -> Result<Option<Link>, Refusal> {
        let apps = [&relation.provider.app, &relation.requirer.app];
        let remotes: Vec<_> = apps.into_iter().filter(|app| self.remotes.contains(app)).collect();
        let why = match remotes[..] {
            [] if via.is_empty() => return Ok(None),
            [] => "--via is for a relation with an offer".into(),
            [_] if relation.scope == Scope::Container => {
                "container scope cannot span two models".into()
            }
            [_] if via.len() > MAX_NETWORKS => format!("--via takes up to {MAX_NETWORKS} subnets"),
            [remote] => {
                let via = via.iter().map(IpNet::trunc).collect();
                return Ok(Some(Link { remote: remote.clone(), via, hold: None, since: now }));
            }
            _ => "both ends are offers, and one must be an application of this model".into(),
        };
        Err(Refusal::invalid(format!("cannot make relation \"{relation}\": {why}")))
    }

    /// The stand-in at the far end of a relation, if that is in another model.
    pub fn remote_of(&self, id: RelationId) -> Option<&Remote> {
        self.remotes.get(&self.links.get(&id)?.remote)
    }

    /// This model's end of a relation with another, and then the stand-in's.
    pub fn ends(&self, id: RelationId) -> Option<(&RelationEnd, &RelationEnd)> {
        let (relation, remote) = (self.relations.get(&id)?, &self.links.get(&id)?.remote);
        Some((relation.far_end(remote), relation.end(remote)?))
    }

    pub(super) fn is_alive(&self, id: RelationId) -> bool {
        self.relations.get(&id).is_some_and(|relation| relation.life == Life::Alive)
    }

    /// Whether it is suspended, or was refused.
    pub fn is_held(&self, id: RelationId) -> bool {
        self.links.get(&id).is_some_and(|link| link.hold.is_some())
    }

    /// Whether data passes over it.
    pub fn is_flowing(&self, id: RelationId) -> bool {
        self.is_alive(id) && !self.is_held(id)
    }

    /// A hold takes away the far units and their secrets. Their data stays, for `departed` to read.
    pub(super) fn set_hold(&mut self, id: RelationId, hold: Option<Hold>, now: Timestamp) {
        let Some(link) = self.links.get_mut(&id).filter(|link| link.hold != hold) else { return };
        (link.hold, link.since) = (hold, now);
        if link.hold.is_some() {
            let key = (id, link.remote.clone());
            let app = self.app_bags.get(&key).map(|bag| bag.data.clone()).unwrap_or_default();
            self.take_in(id, End { app, ..End::default() }, now);
        }
    }
}
