//! What a hook has done to secrets so far, laid over its unit's view.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Content, Fields, Metadata, Party, Read, SecretUri, SecretsView, Sharing, Which, label_taken,
    missing, missing_revision,
};
use crate::{Refusal, Timestamp};

/// The most content that one hook may write, in bytes of base64.
const MAX_WRITTEN: usize = 32 << 20;

pub type Edits = BTreeMap<SecretUri, Edit>;

/// All that one hook did to one secret. It is applied in the order of these fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Edit {
    /// The leader's term, which an application's secret needs.
    pub term: Option<u64>,
    /// The owner, if the secret is new.
    pub create: Option<Party>,
    pub remove: bool,
    pub content: Option<Content>,
    pub fields: Fields,
    pub sharing: Vec<Sharing>,
    /// Whether to pin the unit to the revision that this makes.
    pub follow: bool,
    pub remove_revisions: BTreeSet<u32>,
}

/// Where the content that a hook asks for is.
#[derive(Debug, PartialEq)]
pub enum Found {
    Here(Content),
    AtController(Read),
}

/// Each method takes the unit's `term`, which is none unless it leads now.
#[derive(Debug, Default)]
pub struct Draft(Edits);

fn not_leader() -> Refusal {
    Refusal::forbidden("cannot change the application's secrets: this unit is not the leader")
}

fn manages(owner: &Party, term: Option<u64>) -> bool {
    matches!(owner, Party::Unit(_)) || term.is_some()
}

impl Draft {
    pub fn into_edits(self) -> Edits {
        self.0
    }

    fn is_removed(&self, uri: SecretUri) -> bool {
        self.0.get(&uri).is_some_and(|edit| edit.remove)
    }

    /// The secrets of the unit and of its application, each with its owner and label.
    fn own<'a>(
        &'a self,
        view: &'a SecretsView,
    ) -> impl Iterator<Item = (SecretUri, &'a Party, Option<&'a str>)> {
        let stored = (view.own.iter())
            .map(|(uri, own)| (*uri, &own.metadata.owner, own.metadata.label.as_deref()));
        let new = self.0.iter().filter_map(|(uri, edit)| Some((*uri, edit.create.as_ref()?, None)));
        stored.chain(new).filter(|(uri, ..)| !self.is_removed(*uri)).map(|(uri, owner, label)| {
            let given = self.0.get(&uri).and_then(|edit| edit.fields.label.as_deref());
            (uri, owner, given.or(label).filter(|label| !label.is_empty()))
        })
    }

    fn owner(&self, view: &SecretsView, uri: SecretUri) -> Option<Party> {
        let stored = view.own.get(&uri).map(|own| &own.metadata.owner);
        stored.or_else(|| self.0.get(&uri)?.create.as_ref()).cloned()
    }

    /// Looks among the unit's labels, then its application's, then those that it gave as a reader.
    pub fn labelled(&self, view: &SecretsView, label: &str) -> Result<SecretUri, Refusal> {
        let own = self.own(view).filter(|(.., own)| *own == Some(label));
        let own = own.max_by_key(|(_, owner, _)| matches!(owner, Party::Unit(_)));
        let as_reader = || {
            let mut tracked = view.tracked.iter().filter(|(uri, _)| !self.is_removed(**uri));
            tracked.find(|(_, t)| t.pin.label.as_deref() == Some(label)).map(|(uri, _)| *uri)
        };
        let found = own.map(|(uri, ..)| uri).or_else(as_reader);
        found.ok_or_else(|| Refusal::not_found(format!("secret with the label {label:?}")))
    }

    /// The secrets that the unit manages.
    pub fn managed(&self, view: &SecretsView, term: Option<u64>) -> BTreeSet<SecretUri> {
        self.own(view).filter(|(_, owner, _)| manages(owner, term)).map(|(uri, ..)| uri).collect()
    }

    /// Until the commit a secret keeps its revision and its time to rotate.
    pub fn metadata(
        &self,
        view: &SecretsView,
        term: Option<u64>,
        uri: SecretUri,
        now: Timestamp,
    ) -> Result<Metadata, Refusal> {
        let owner = self.owner(view, uri).filter(|o| manages(o, term) && !self.is_removed(uri));
        let mut metadata = Metadata::new(owner.ok_or_else(|| missing(uri))?, now);
        match view.own.get(&uri) {
            Some(own) => metadata.clone_from(&own.metadata),
            None => drop(metadata.add_revision(now)),
        }
        if let Some(edit) = self.0.get(&uri) {
            metadata.set(&edit.fields, now);
            edit.sharing.iter().for_each(|change| change.apply(&mut metadata.grants));
        }
        Ok(metadata)
    }

    /// The owner of a secret that the unit may change.
    fn changeable(
        &self,
        view: &SecretsView,
        term: Option<u64>,
        uri: SecretUri,
    ) -> Result<Party, Refusal> {
        match self.owner(view, uri).filter(|_| !self.is_removed(uri)) {
            Some(owner) if manages(&owner, term) => Ok(owner),
            Some(_) => Err(not_leader()),
            None if view.tracked.contains_key(&uri) && !self.is_removed(uri) => {
                Err(Refusal::forbidden(format!("permission denied: {uri} has another owner")))
            }
            None => Err(missing(uri)),
        }
    }

    fn entry(&mut self, uri: SecretUri, term: Option<u64>) -> &mut Edit {
        self.0.entry(uri).or_insert_with(|| Edit { term, ..Edit::default() })
    }

    /// Refuses in the tool what the controller would refuse only once the hook is over.
    fn check(
        &self,
        view: &SecretsView,
        (uri, owner): (SecretUri, &Party),
        fields: &Fields,
        content: Option<&Content>,
    ) -> Result<(), Refusal> {
        fields.check()?;
        content.map_or(Ok(()), Content::check)?;
        let others = self.0.iter().filter(|(other, _)| **other != uri);
        let written = others.filter_map(|(_, edit)| edit.content.as_ref()).chain(content);
        if written.map(Content::size).sum::<usize>() > MAX_WRITTEN {
            let message = format!("one hook may write {} MiB of secrets", MAX_WRITTEN >> 20);
            return Err(Refusal::invalid(message));
        }
        let taken = |label: &&str| {
            self.own(view).any(|(other, of, l)| other != uri && of == owner && l == Some(*label))
        };
        fields.label.as_deref().filter(taken).map_or(Ok(()), |label| Err(label_taken(label)))
    }

    pub fn add(
        &mut self,
        view: &SecretsView,
        term: Option<u64>,
        (uri, owner): (SecretUri, Party),
        fields: Fields,
        content: Content,
    ) -> Result<(), Refusal> {
        if !manages(&owner, term) {
            return Err(not_leader());
        }
        self.check(view, (uri, &owner), &fields, Some(&content))?;
        let edit = self.entry(uri, term);
        (edit.create, edit.fields, edit.content) = (Some(owner), fields, Some(content));
        Ok(())
    }

    pub fn set(
        &mut self,
        view: &SecretsView,
        term: Option<u64>,
        uri: SecretUri,
        fields: Fields,
        content: Option<Content>,
    ) -> Result<(), Refusal> {
        let owner = self.changeable(view, term, uri)?;
        self.check(view, (uri, &owner), &fields, content.as_ref())?;
        let edit = self.entry(uri, term);
        edit.fields = fields.or(std::mem::take(&mut edit.fields));
        edit.content = content.or(edit.content.take());
        Ok(())
    }

    pub fn share(
        &mut self,
        view: &SecretsView,
        term: Option<u64>,
        uri: SecretUri,
        change: Sharing,
    ) -> Result<(), Refusal> {
        self.changeable(view, term, uri)?;
        self.entry(uri, term).sharing.push(change);
        Ok(())
    }

    /// Removes one revision or, with none, the secret.
    pub fn remove(
        &mut self,
        view: &SecretsView,
        term: Option<u64>,
        uri: SecretUri,
        revision: Option<u32>,
    ) -> Result<(), Refusal> {
        if self.is_removed(uri) {
            return Ok(());
        }
        self.changeable(view, term, uri)?;
        let exists = |number| match view.own.get(&uri) {
            Some(own) => own.metadata.revisions.contains_key(&number),
            None => number == 1,
        };
        match revision {
            Some(number) if !exists(number) => return Err(missing_revision(uri, number)),
            Some(number) => drop(self.entry(uri, term).remove_revisions.insert(number)),
            None => *self.entry(uri, term) = Edit { term, remove: true, ..Edit::default() },
        }
        Ok(())
    }

    /// A label on a secret that the unit manages is the owner's label, and any other is its own.
    pub fn read(
        &mut self,
        view: &SecretsView,
        term: Option<u64>,
        mut read: Read,
    ) -> Result<Found, Refusal> {
        let uri = read.uri;
        if self.is_removed(uri) {
            return Err(missing(uri));
        }
        if let Some(label) = read.label.take() {
            let named = || self.own(view).filter(|(.., own)| *own == Some(label.as_str()));
            let (has_it, taken) = (named().any(|(own, ..)| own == uri), named().next().is_some());
            match self.changeable(view, term, uri) {
                _ if has_it => {}
                Ok(_) => {
                    let fields = Fields { label: Some(label), ..Fields::default() };
                    self.set(view, term, uri, fields, None)?;
                }
                Err(_) if taken => return Err(label_taken(&label)),
                Err(_) => read.label = Some(label),
            }
        }
        if let Some(Edit { create, content: Some(content), follow, .. }) = self.0.get_mut(&uri) {
            *follow |= read.which == Which::Refresh;
            if create.is_some() || *follow || read.which == Which::Peek {
                return Ok(Found::Here(content.clone()));
            }
        }
        Ok(Found::AtController(read))
    }
}
