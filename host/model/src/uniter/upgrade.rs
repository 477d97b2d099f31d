//! How a unit takes a new charm or resource: its files are swapped, and then it runs
//! `upgrade-charm` and `config-changed`.

use serde::{Deserialize, Serialize};

use super::{Hook, Seen, Step};
use crate::agent::{UnitView, Update};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Upgrade {
    /// The number of the edition whose files the unit has.
    edition: u64,
    due: Due,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Due {
    #[default]
    Nothing,
    UpgradeCharm,
    ConfigChanged,
}

impl Upgrade {
    /// A unit that is ahead of a restored controller keeps the charm that it has.
    pub(super) fn is_behind(&self, view: &UnitView) -> bool {
        self.edition < view.edition.number
    }

    /// Whether to swap the files even under a failed hook.
    pub(super) fn is_forced(&self, view: &UnitView) -> bool {
        self.edition < view.edition.forced
    }

    /// Whether the controller has yet to hear that the files were swapped.
    pub(super) fn is_unreported(&self, view: &UnitView) -> bool {
        view.upgrading && !self.is_behind(view)
    }

    pub(super) fn report(&self) -> Step {
        Step::Send(Update::Upgraded { edition: self.edition })
    }

    pub(super) fn next(&self, view: &UnitView) -> Option<Step> {
        match self.due {
            _ if self.is_behind(view) => Some(Step::Swap),
            Due::Nothing => None,
            Due::UpgradeCharm => Some(Step::Run(Hook::UpgradeCharm)),
            Due::ConfigChanged => Some(Step::Run(Hook::ConfigChanged)),
        }
    }

    /// A unit that was never `configured` gets its first `config-changed` in the usual order.
    pub(super) fn upgraded(&mut self, configured: bool) {
        self.due = if configured { Due::ConfigChanged } else { Due::Nothing };
    }

    pub(super) fn configured(&mut self) {
        if self.due == Due::ConfigChanged {
            self.due = Due::Nothing;
        }
    }
}

impl Seen {
    /// The number of the edition whose files the unit has.
    pub fn edition(&self) -> u64 {
        self.upgrade.edition
    }

    /// Notes that the unit's files are now those of this view's charm. No hook follows from that
    /// before `install`, or when it was forced on a unit in error.
    pub fn swapped(&mut self, view: &UnitView) {
        self.upgrade.edition = view.edition.number;
        if self.phase != super::seen::Phase::New && self.current.is_none() {
            self.upgrade.due = Due::UpgradeCharm;
        }
    }
}
