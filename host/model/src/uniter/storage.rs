//! When a unit hears of its storage.

use std::collections::BTreeSet;

use super::{Hook, Seen, Step};
use crate::{
    agent::{UnitView, Update},
    state::Life,
    storage::{Attachment, StorageId},
};

fn is_ending(view: &UnitView, attachment: &Attachment) -> bool {
    view.life == Life::Dying || attachment.detaching
}

/// The next step for storage that has come, or is to go.
pub(super) fn step(seen: &Seen, view: &UnitView) -> Option<Step> {
    view.storage.attachments.iter().find_map(|(id, attachment)| {
        let hook = |attached| Step::Run(Hook::Storage { id: id.clone(), attached });
        match (is_ending(view, attachment), seen.storage.contains(id)) {
            (false, known) => (!known && attachment.path.is_some()).then(|| hook(true)),
            (true, true) => Some(hook(false)),
            // Otherwise the unit is dying, and keeps its files for `stop` and `remove`.
            (true, false) => {
                attachment.detaching.then(|| Step::Send(Update::LetGoOfStorage(id.clone())))
            }
        }
    })
}

/// `install` and `upgrade-charm` wait until every directory has been made, and attached.
pub(super) fn until_attached(seen: &Seen, view: &UnitView) -> Option<Step> {
    step(seen, view).or_else(|| {
        let (_, pending) = view.storage.attachments.iter().find(|(_, it)| it.path.is_none())?;
        Some(Step::AwaitStorage { error: pending.error.clone() })
    })
}

impl Seen {
    /// The storage that the present hook finds attached.
    pub fn held_storage(&self, view: &UnitView) -> BTreeSet<StorageId> {
        let held = view.storage.attachments.iter().filter(|(id, attachment)| {
            self.storage.contains(id) || (attachment.path.is_some() && !is_ending(view, attachment))
        });
        held.map(|(id, _)| id.clone()).collect()
    }
}
