//! Carrying out what a unit asks about secrets.

use serde::{Deserialize, Serialize};

use super::{
    Access, Content, Edit, Edits, Grant, Party, Pin, SecretUri, Sharing, label_taken,
    record::check_label,
};
use crate::{Model, Refusal, Timestamp, UnitName};

/// Which revision to read. A unit's first read pins it to the latest, whichever this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Which {
    Pinned,
    /// The latest, leaving the pin.
    Peek,
    /// The latest, moving the pin.
    Refresh,
}

/// Its pin and its label take effect at once, even if the hook then fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Read {
    pub uri: SecretUri,
    /// What the unit will call it from now on.
    pub label: Option<String>,
    pub which: Which,
}

fn denied(uri: SecretUri, unit: &UnitName, verb: &str) -> Refusal {
    Refusal::forbidden(format!("permission denied: unit \"{unit}\" may not {verb} {uri}"))
}

impl Model {
    pub(crate) fn read_secret(&mut self, unit: &UnitName, read: Read) -> Result<Content, Refusal> {
        let Read { uri, label, which } = read;
        let latest = self.secret(uri)?.latest();
        if self.secret_access(uri, unit) == Access::None {
            return Err(denied(uri, unit, "read"));
        }
        if let Some(label) = &label {
            self.free_reader_label(unit, label, uri)?;
        }
        let old = self.secret_pins.get(&(unit.clone(), uri));
        let pinned = old.filter(|_| which != Which::Refresh).map_or(latest, |pin| pin.revision);
        let pin = Pin { revision: pinned, label: label.or_else(|| old?.label.clone()) };
        if old != Some(&pin) {
            self.pin_secret(uri, unit, Some(pin));
            self.prune_secret(uri);
        }
        self.secret_content(uri, if which == Which::Peek { latest } else { pinned }).cloned()
    }

    /// A label passes to `uri` from a secret that the unit can no longer read.
    fn free_reader_label(
        &mut self,
        unit: &UnitName,
        label: &str,
        uri: SecretUri,
    ) -> Result<(), Refusal> {
        check_label(label)?;
        let holder = self.pins_of(unit).find(|(_, pin)| pin.label.as_deref() == Some(label));
        if let Some(other) = holder.map(|(other, _)| other).filter(|other| *other != uri) {
            if self.secret_access(other, unit) != Access::None {
                return Err(label_taken(label));
            }
            self.pin_secret(other, unit, None);
        }
        Ok(())
    }

    /// Applies what one hook did to secrets.
    pub(crate) fn commit_secrets(
        &mut self,
        unit: &UnitName,
        edits: Edits,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let labelled = edits.iter().filter(|(_, edit)| edit.fields.label.is_some());
        let labelled: Vec<_> = labelled.map(|(uri, _)| *uri).collect();
        for (uri, edit) in edits {
            self.commit_secret(unit, uri, edit, now)?;
        }
        labelled.into_iter().try_for_each(|uri| self.check_secret_label(uri))
    }

    fn commit_secret(
        &mut self,
        unit: &UnitName,
        uri: SecretUri,
        edit: Edit,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if let Some(owner) = edit.create {
            self.create_secret(uri, owner, now)?;
        } else if edit.remove && !self.secrets.contains(&uri) {
            return Ok(());
        }
        let owner = &self.secret(uri)?.owner;
        let in_term = !matches!(owner, Party::Application(_))
            || edit.term == Some(self.application(&unit.app)?.term);
        if self.secret_access(uri, unit) != Access::Manage || !in_term {
            return Err(denied(uri, unit, "change"));
        }
        if edit.remove {
            self.remove_secret(uri);
            return Ok(());
        }
        self.update_secret(uri, &edit.fields, edit.content, now)?;
        for change in &edit.sharing {
            if let Sharing::Grant(grant) = change
                && !self.grant_stands(unit, grant)?
            {
                continue;
            }
            self.share_secret(uri, change);
        }
        if edit.follow {
            self.follow_secret(uri, unit);
        }
        for revision in edit.remove_revisions {
            self.remove_secret_revision(uri, revision);
        }
        Ok(())
    }

    /// A grant over a relation that has gone, or to a unit that has, is dropped.
    fn grant_stands(&self, from: &UnitName, grant: &Grant) -> Result<bool, Refusal> {
        let unrelated =
            || Refusal::forbidden(format!("cannot grant to {}: it is not related", grant.to));
        let id = grant.relation.ok_or_else(unrelated)?;
        let Some(relation) = self.relations.get(&id) else { return Ok(false) };
        let far = relation.end(&from.app).map(|_| &relation.far_end(&from.app).app);
        if far.is_none() || far != grant.to.app() {
            return Err(unrelated());
        }
        let is_far = |unit: &UnitName| {
            self.remotes.contains(&unit.app) && self.members.contains(&(id, unit.clone()))
        };
        Ok(!matches!(&grant.to, Party::Unit(unit) if !self.units.contains(unit) && !is_far(unit)))
    }
}
