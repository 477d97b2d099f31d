//! Which secret hook is due, from the view, the clock and what the unit has been told.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Own, REMINDER, SecretUri, SecretsView};
use crate::Timestamp;

/// Each has the revision that it is about, or the time at which a rotation fell due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SecretEvent {
    Changed(u32),
    Remove(u32),
    Expired(u32),
    Rotate(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretHook {
    pub uri: SecretUri,
    pub event: SecretEvent,
    /// What the unit calls the secret.
    pub label: Option<String>,
    /// When it was chosen to run.
    at: Timestamp,
}

impl SecretHook {
    pub fn name(&self) -> &'static str {
        match self.event {
            SecretEvent::Changed(_) => "secret-changed",
            SecretEvent::Remove(_) => "secret-remove",
            SecretEvent::Expired(_) => "secret-expired",
            SecretEvent::Rotate(_) => "secret-rotate",
        }
    }

    /// What it adds to a hook's environment.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut all = vec![
            ("JUJU_SECRET_ID", self.uri.to_string()),
            ("JUJU_SECRET_LABEL", self.label.clone().unwrap_or_default()),
        ];
        if let SecretEvent::Remove(revision) | SecretEvent::Expired(revision) = self.event {
            all.push(("JUJU_SECRET_REVISION", revision.to_string()));
        }
        all
    }

    /// Whether there is no point in retrying it. A `secret-changed` that failed may have moved
    /// its pin first, so that one is retried for as long as the secret can be read.
    pub(crate) fn is_moot(&self, view: &SecretsView) -> bool {
        match self.event {
            SecretEvent::Changed(_) => view.tracked.get(&self.uri).and_then(|t| t.latest).is_none(),
            _ => !view.matters().any(|matter| (matter.uri, matter.event) == (self.uri, self.event)),
        }
    }
}

/// Something that calls for a hook, now or later.
struct Matter {
    uri: SecretUri,
    event: SecretEvent,
    /// With a time, the hook runs from then until the charm acts. Without, it runs once.
    from: Option<Timestamp>,
}

fn owners_matters(uri: SecretUri, own: &Own) -> impl Iterator<Item = Matter> {
    let rotate = own.metadata.rotates.map(|due| (SecretEvent::Rotate(due), Some(due)));
    let expired = (own.metadata.revisions.iter())
        .filter_map(|(number, info)| Some((SecretEvent::Expired(*number), Some(info.expires?))));
    let remove = own.unread.iter().map(|number| (SecretEvent::Remove(*number), None));
    let all = rotate.into_iter().chain(expired).chain(remove);
    all.map(move |(event, from)| Matter { uri, event, from })
}

impl SecretsView {
    fn matters(&self) -> impl Iterator<Item = Matter> {
        let managed = self.own.iter().filter(|(_, own)| own.manages);
        let changed = self.tracked.iter().filter_map(|(uri, tracked)| {
            let latest = tracked.latest.filter(|latest| *latest != tracked.pin.revision)?;
            Some(Matter { uri: *uri, event: SecretEvent::Changed(latest), from: None })
        });
        managed.flat_map(|(uri, own)| owners_matters(*uri, own)).chain(changed)
    }

    /// `ops` gives a hook's label back with each read, which for a manager sets the owner's label.
    fn label(&self, uri: SecretUri) -> Option<String> {
        let own = self.own.get(&uri);
        let readers = self.tracked.get(&uri).filter(|_| !own.is_some_and(|own| own.manages));
        readers
            .and_then(|tracked| tracked.pin.label.clone())
            .or_else(|| own?.metadata.label.clone())
    }
}

/// When each secret hook last ran, for as long as its matter stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Told(BTreeSet<(SecretUri, SecretEvent, Timestamp)>);

impl Told {
    fn last(&self, uri: SecretUri, event: SecretEvent) -> Option<Timestamp> {
        let mut runs = self.0.range((uri, event, Timestamp::MIN)..=(uri, event, Timestamp::MAX));
        runs.next().map(|(.., at)| *at)
    }

    fn due(&self, matter: &Matter) -> Option<Timestamp> {
        match self.last(matter.uri, matter.event) {
            None => Some(matter.from.unwrap_or(Timestamp::MIN)),
            Some(last) => Some(matter.from?.max(last.checked_add(REMINDER).ok()?)),
        }
    }

    /// The next hook about something that the charm has not yet heard of.
    pub(crate) fn news(&self, view: &SecretsView, now: Timestamp) -> Option<SecretHook> {
        self.next(view, now).filter(|hook| self.last(hook.uri, hook.event).is_none())
    }

    /// The next hook of any kind. Reminders come last, so that slow ones hold up nothing else.
    pub(crate) fn next(&self, view: &SecretsView, now: Timestamp) -> Option<SecretHook> {
        let due = view.matters().filter(|matter| self.due(matter).is_some_and(|due| due <= now));
        let Matter { uri, event, .. } =
            due.min_by_key(|matter| self.last(matter.uri, matter.event))?;
        Some(SecretHook { uri, event, label: view.label(uri), at: now })
    }

    /// When a hook will be due, if nothing changes.
    pub(crate) fn wake_at(&self, view: &SecretsView) -> Option<Timestamp> {
        view.matters().filter_map(|matter| self.due(&matter)).min()
    }

    pub(crate) fn learn(&mut self, hook: &SecretHook) {
        self.0.retain(|(uri, event, _)| (*uri, *event) != (hook.uri, hook.event));
        self.0.insert((hook.uri, hook.event, hook.at));
    }

    pub(crate) fn forget_settled(&mut self, view: &SecretsView) {
        let told = |Matter { uri, event, .. }| Some((uri, event, self.last(uri, event)?));
        self.0 = view.matters().filter_map(told).collect();
    }
}
