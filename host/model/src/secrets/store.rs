//! Changes to the records of secrets, which keep their indexes in step.
//!
//! Only `shared` writes them too, for copies of other models' secrets. A copy's owner is a
//! stand-in, and is not indexed.

use std::ops::RangeInclusive;

use super::{
    Access, Content, Fields, Grant, MAX_COUNT, Metadata, Party, Pin, REMINDER, SecretUri, Sharing,
    label_taken, missing, missing_revision, record::whole_seconds,
};
use crate::{AppName, Model, Refusal, RelationId, Timestamp, UnitName, state::unit_bounds};

impl Model {
    pub fn secret(&self, uri: SecretUri) -> Result<&Metadata, Refusal> {
        self.secrets.get(&uri).ok_or_else(|| missing(uri))
    }

    /// It is for the caller to decide who may see this.
    pub fn secret_content(&self, uri: SecretUri, revision: u32) -> Result<&Content, Refusal> {
        self.secret_contents.get(&(uri, revision)).ok_or_else(|| missing_revision(uri, revision))
    }

    pub fn secrets_of(&self, owner: Party) -> impl Iterator<Item = (SecretUri, &Metadata)> {
        let keys = self.secret_owners.range(SecretUri::under(owner.clone(), owner));
        keys.filter_map(|((_, uri), ())| Some((*uri, self.secrets.get(uri)?)))
    }

    pub(super) fn pins_of(&self, unit: &UnitName) -> impl Iterator<Item = (SecretUri, &Pin)> {
        let pins = self.secret_pins.range(SecretUri::under(unit.clone(), unit.clone()));
        pins.map(|((_, uri), pin)| (*uri, pin))
    }

    /// The units that are pinned to some revisions, whether or not they may still read them.
    pub(super) fn pinned(
        &self,
        uri: SecretUri,
        revisions: RangeInclusive<u32>,
    ) -> impl Iterator<Item = &UnitName> {
        let keys = self.secret_readers.range((uri, *revisions.start(), Party::Model)..);
        keys.take_while(move |((of, revision, _), ())| *of == uri && revisions.contains(revision))
            .filter_map(|((.., reader), ())| match reader {
                Party::Unit(unit) => Some(unit),
                _ => None,
            })
    }

    /// The revisions before the latest that no unit with access is pinned to.
    pub(super) fn unread_revisions(&self, uri: SecretUri) -> impl Iterator<Item = u32> {
        let secret = self.secrets.get(&uri).into_iter();
        let old = secret.flat_map(|secret| secret.revisions.keys().rev().skip(1).copied());
        old.filter(move |&revision| {
            let mut units = self.pinned(uri, revision..=revision);
            units.all(|unit| self.secret_access(uri, unit) == Access::None)
        })
    }

    /// It is not whole until [`Self::update_secret`] gives it content.
    pub(crate) fn create_secret(
        &mut self,
        uri: SecretUri,
        owner: Party,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if uri.source.is_some() || self.secrets.contains(&uri) {
            return Err(Refusal::conflict(format!("a new secret cannot have the URI {uri}")));
        }
        if self.secrets_of(owner.clone()).count() >= MAX_COUNT {
            let message = format!("{owner} has {MAX_COUNT} secrets, the most that one owner may");
            return Err(Refusal::conflict(message));
        }
        self.secret_owners.insert((owner.clone(), uri), ());
        self.secrets.insert(uri, Metadata::new(owner, whole_seconds(now)));
        Ok(())
    }

    /// Content that is the same as the latest makes no revision.
    pub(crate) fn update_secret(
        &mut self,
        uri: SecretUri,
        fields: &Fields,
        content: Option<Content>,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        fields.check()?;
        let now = whole_seconds(now);
        let mut secret = self.secret(uri)?.clone();
        let latest = self.secret_contents.get(&(uri, secret.latest()));
        let content = match latest {
            Some(latest) => content.filter(|content| content != latest),
            None => Some(content.unwrap_or_default()),
        };
        let mut rotated = false;
        if let Some(content) = content {
            content.check()?;
            if secret.revisions.len() >= MAX_COUNT {
                let message = format!("{uri} has {MAX_COUNT} revisions: remove old ones first");
                return Err(Refusal::conflict(message));
            }
            self.secret_contents.insert((uri, secret.add_revision(now)), content);
            // The owner's clock says when to rotate, and it may be a little ahead.
            rotated = secret.rotates.is_some_and(|due| now.duration_until(due) <= REMINDER);
        }
        let policy = secret.rotation;
        secret.set(fields, now);
        if rotated || secret.rotation != policy {
            secret.rotates = secret.rotation.and_then(|policy| policy.next(now));
        }
        if secret != *self.secret(uri)? {
            self.secrets.insert(uri, Metadata { updated: now, ..secret });
            self.prune_secret(uri);
        }
        Ok(())
    }

    /// Checked once all of a commit's changes are made, so that two secrets can swap labels.
    pub(crate) fn check_secret_label(&self, uri: SecretUri) -> Result<(), Refusal> {
        let Some(Metadata { owner, label: Some(label), .. }) = self.secrets.get(&uri) else {
            return Ok(());
        };
        let mut others = self.secrets_of(owner.clone()).filter(|(other, _)| *other != uri);
        if !others.any(|(_, other)| other.label.as_ref() == Some(label)) {
            return Ok(());
        }
        Err(match owner {
            Party::Model => Refusal::conflict(format!("a secret named {label:?} already exists"))
                .hint("choose another name, or change that secret with `coven update-secret`"),
            _ => label_taken(label),
        })
    }

    pub(crate) fn share_secret(&mut self, uri: SecretUri, change: &Sharing) {
        let Some(secret) = self.secrets.get_mut(&uri) else { return };
        change.apply(&mut secret.grants);
        let (Sharing::Grant(Grant { to, .. }) | Sharing::Revoke(Grant { to, .. })) = change;
        match secret.grants.iter().any(|grant| grant.to == *to) {
            true => self.secret_holders.insert((to.clone(), uri), ()),
            false => drop(self.secret_holders.remove(&(to.clone(), uri))),
        }
        self.tend_copy(uri);
        self.prune_secret(uri);
    }

    /// Sets or, with none, drops a unit's pin.
    pub(super) fn pin_secret(&mut self, uri: SecretUri, unit: &UnitName, pin: Option<Pin>) {
        if let Some(old) = self.secret_pins.remove(&(unit.clone(), uri)) {
            self.secret_readers.remove(&(uri, old.revision, Party::Unit(unit.clone())));
        }
        if let Some(pin) = pin {
            self.secret_readers.insert((uri, pin.revision, Party::Unit(unit.clone())), ());
            self.secret_pins.insert((unit.clone(), uri), pin);
        }
    }

    /// Pins a unit to the latest revision, and keeps its label.
    pub(super) fn follow_secret(&mut self, uri: SecretUri, unit: &UnitName) {
        let Some(revision) = self.secrets.get(&uri).map(Metadata::latest) else { return };
        let label = self.secret_pins.get(&(unit.clone(), uri)).and_then(|pin| pin.label.clone());
        self.pin_secret(uri, unit, Some(Pin { revision, label }));
    }

    pub(super) fn prune_secret(&mut self, uri: SecretUri) {
        if self.secrets.get(&uri).is_some_and(|secret| secret.auto_prune) {
            for revision in self.unread_revisions(uri).collect::<Vec<_>>() {
                self.remove_secret_revision(uri, revision);
            }
        }
    }

    pub(crate) fn remove_secret_revision(&mut self, uri: SecretUri, revision: u32) {
        let Some(secret) = self.secrets.get_mut(&uri) else { return };
        secret.revisions.remove(&revision);
        self.secret_contents.remove(&(uri, revision));
        if secret.revisions.is_empty() {
            return self.remove_secret(uri);
        }
        // A unit without access did not count as a reader, and must not be stranded if it gets
        // access back.
        let pinned = self.pinned(uri, revision..=revision);
        let barred = pinned.filter(|unit| self.secret_access(uri, unit) == Access::None);
        for unit in barred.cloned().collect::<Vec<_>>() {
            self.follow_secret(uri, &unit);
        }
    }

    pub(crate) fn remove_secret(&mut self, uri: SecretUri) {
        let Some(secret) = self.secrets.remove(&uri) else { return };
        self.secret_owners.remove(&(secret.owner.clone(), uri));
        for revision in secret.revisions.keys() {
            self.secret_contents.remove(&(uri, *revision));
        }
        for grant in &secret.grants {
            self.secret_holders.remove(&(grant.to.clone(), uri));
        }
        for unit in self.pinned(uri, 0..=u32::MAX).cloned().collect::<Vec<_>>() {
            self.pin_secret(uri, &unit, None);
        }
    }

    /// Revokes what the parties from `first` to `last` hold over one relation, or over any.
    fn revoke_secrets(&mut self, first: Party, last: Party, relation: Option<RelationId>) {
        let held = self.secret_holders.range(SecretUri::under(first, last));
        for (to, uri) in held.map(|(key, ())| key.clone()).collect::<Vec<_>>() {
            self.share_secret(uri, &Sharing::Revoke(Grant { to, relation }));
        }
    }

    /// For a unit or an application that has gone: its secrets, its grants and its pins go too.
    pub(crate) fn forget_secrets_of(&mut self, party: Party) {
        for uri in self.secrets_of(party.clone()).map(|(uri, _)| uri).collect::<Vec<_>>() {
            self.remove_secret(uri);
        }
        if let Party::Unit(unit) = &party {
            for uri in self.pins_of(unit).map(|(uri, _)| uri).collect::<Vec<_>>() {
                self.pin_secret(uri, unit, None);
                self.prune_secret(uri);
            }
        }
        self.revoke_secrets(party.clone(), party, None);
    }

    /// For a relation that has gone: what `app` and its units were granted over it goes too.
    pub(crate) fn end_secret_grants(&mut self, relation: RelationId, app: &AppName) {
        let whole = Party::Application(app.clone());
        self.revoke_secrets(whole.clone(), whole, Some(relation));
        let [first, last] = unit_bounds(app).map(Party::Unit);
        self.revoke_secrets(first, last, Some(relation));
    }
}
