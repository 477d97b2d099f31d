//! Secrets that are granted over a relation with another model.
//!
//! The owner's model publishes the latest revision. The reader's keeps a copy, whose URI names the
//! owner's model, for as long as it is granted; of older revisions, it keeps those that its units
//! are pinned to. Those pins go back, so that the owner learns which revisions are unread.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Content, Grant, Metadata, Party, Pin, RevisionInfo, SecretUri, Sharing};
use crate::{AppName, Model, Refusal, RelationId, Timestamp, UnitName, state::unit_bounds};

/// The most secrets that may be granted over one relation.
const MAX_SHARED: usize = 1000;

/// Its URIs have no source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SharedSecrets {
    /// The sender's secrets.
    granted: BTreeMap<SecretUri, Shared>,
    /// For the receiver's secrets, the revision that each of the sender's units reads.
    pins: BTreeMap<SecretUri, BTreeMap<u32, u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Shared {
    revision: u32,
    content: Content,
    /// Units by number. None stands for their application.
    to: BTreeSet<Option<u32>>,
}

impl SharedSecrets {
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        if self.granted.len() > MAX_SHARED {
            return Err(Refusal::invalid(format!(
                "the other model sent over {MAX_SHARED} secrets"
            )));
        }
        self.granted.values().try_for_each(|shared| shared.content.check())
    }
}

impl Model {
    /// What an application and its units are granted over one relation.
    fn granted_over(&self, id: RelationId, app: &AppName) -> BTreeMap<SecretUri, BTreeSet<Party>> {
        let (whole, [first, last]) = (Party::Application(app.clone()), unit_bounds(app));
        let keys = [(whole.clone(), whole), (Party::Unit(first), Party::Unit(last))];
        let mut all = BTreeMap::<_, BTreeSet<_>>::new();
        for (first, last) in keys {
            for ((to, uri), ()) in self.secret_holders.range(SecretUri::under(first, last)) {
                let grant = Grant { to: to.clone(), relation: Some(id) };
                if self.secrets.get(uri).is_some_and(|secret| secret.grants.contains(&grant)) {
                    all.entry(*uri).or_default().insert(grant.to);
                }
            }
        }
        all
    }

    /// The revision of a secret that each of an application's units is pinned to.
    fn pins_on(&self, uri: SecretUri, app: &AppName) -> BTreeMap<u32, u32> {
        let readers = self.pinned(uri, 0..=u32::MAX).filter(|unit| unit.app == *app);
        let readers = readers.filter(|unit| self.secret_access(uri, unit) != Access::None);
        let revision = |unit: &UnitName| Some(self.secret_pins.get(&(unit.clone(), uri))?.revision);
        readers.filter_map(|unit| Some((unit.number, revision(unit)?))).collect()
    }

    pub(crate) fn publish_secrets(
        &self,
        id: RelationId,
        own: &AppName,
        far: &AppName,
    ) -> SharedSecrets {
        let granted = self.granted_over(id, far).into_iter().filter_map(|(uri, parties)| {
            let revision = self.secrets.get(&uri)?.latest();
            let content = self.secret_contents.get(&(uri, revision))?.clone();
            let to = parties.iter().map(|party| match party {
                Party::Unit(unit) => Some(unit.number),
                _ => None,
            });
            Some((uri, Shared { revision, content, to: to.collect() }))
        });
        let copies = self.granted_over(id, own).into_keys();
        let pins = copies.map(|uri| (SecretUri::local(uri.id), self.pins_on(uri, own)));
        SharedSecrets { granted: granted.collect(), pins: pins.collect() }
    }

    pub(crate) fn apply_secrets(
        &mut self,
        id: RelationId,
        (own, far): (&AppName, &AppName),
        mut sent: SharedSecrets,
        now: Timestamp,
    ) {
        let Some(source) = self.remotes.get(far).map(|remote| remote.model) else { return };
        let mut stale = self.granted_over(id, own);
        for (uri, shared) in sent.granted {
            let uri = SecretUri { source: Some(source), id: uri.id };
            let parties = shared.to.iter().filter_map(|number| match *number {
                None => Some(Party::Application(own.clone())),
                Some(number) => Some(UnitName { app: own.clone(), number })
                    .filter(|unit| self.units.contains(unit))
                    .map(Party::Unit),
            });
            let parties: BTreeSet<_> = parties.collect();
            if parties.is_empty() || !(self.copy(uri, far, shared, now) || stale.contains_key(&uri))
            {
                continue;
            }
            stale.entry(uri).or_default().retain(|party| !parties.contains(party));
            for to in parties {
                self.share_secret(uri, &Sharing::Grant(Grant { to, relation: Some(id) }));
            }
        }
        for (uri, parties) in stale {
            for to in parties {
                self.share_secret(uri, &Sharing::Revoke(Grant { to, relation: Some(id) }));
            }
        }
        for uri in self.granted_over(id, far).into_keys() {
            self.set_far_pins((id, far), uri, sent.pins.remove(&uri).unwrap_or_default());
        }
    }

    /// Says whether `far` may share the copy. A model names itself, and may claim to be another.
    /// So only the stand-in that brought a copy changes it, and any other must know its content.
    fn copy(&mut self, uri: SecretUri, far: &AppName, shared: Shared, now: Timestamp) -> bool {
        let (owner, key) = (Party::Application(far.clone()), (uri, shared.revision));
        let new = || Metadata { auto_prune: true, ..Metadata::new(owner.clone(), now) };
        let mut secret = self.secrets.get(&uri).cloned().unwrap_or_else(new);
        if secret.owner != owner {
            return self.secret_contents.get(&(uri, secret.latest())) == Some(&shared.content);
        }
        let info = RevisionInfo { created: now, updated: now, expires: None };
        secret.revisions.entry(shared.revision).or_insert(info);
        let removed: Vec<_> = secret.revisions.keys().copied().filter(|it| *it > key.1).collect();
        self.secrets.insert(uri, secret);
        self.secret_contents.insert(key, shared.content);
        removed.into_iter().for_each(|revision| self.remove_secret_revision(uri, revision));
        true
    }

    /// A copy goes with its last grant, and belongs to a stand-in that still grants it.
    pub(super) fn tend_copy(&mut self, uri: SecretUri) {
        let Some(secret) = self.secrets.get(&uri).filter(|_| uri.source.is_some()) else { return };
        let links = secret.grants.iter().filter_map(|grant| self.links.get(&grant.relation?));
        let givers: Vec<_> = links.map(|link| Party::Application(link.remote.clone())).collect();
        if secret.grants.is_empty() {
            self.remove_secret(uri);
        } else if !givers.contains(&secret.owner)
            && let Some((secret, heir)) = self.secrets.get_mut(&uri).zip(givers.into_iter().next())
        {
            secret.owner = heir;
        }
    }

    fn set_far_pins(
        &mut self,
        (id, far): (RelationId, &AppName),
        uri: SecretUri,
        pins: BTreeMap<u32, u32>,
    ) {
        let unit = |number| UnitName { app: far.clone(), number };
        for number in self.pins_on(uri, far).into_keys().filter(|it| !pins.contains_key(it)) {
            self.pin_secret(uri, &unit(number), None);
        }
        for (number, revision) in pins {
            if self.members.contains(&(id, unit(number))) {
                self.pin_secret(uri, &unit(number), Some(Pin { revision, label: None }));
            }
        }
    }

    /// For a stand-in that has gone.
    pub(crate) fn forget_far_pins(&mut self, far: &AppName) {
        let [first, last] = unit_bounds(far);
        let pins = self.secret_pins.range(SecretUri::under(first, last));
        for (unit, uri) in pins.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.pin_secret(uri, &unit, None);
        }
    }
}
