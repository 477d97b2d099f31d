//! Taking a new charm.

use super::*;

const UPGRADE: &str = "swap, upgrade-charm, config-changed";

impl Rig {
    fn refresh(&mut self, forced: bool) {
        self.view.edition.number += 1;
        self.view.upgrading = true;
        if forced {
            self.view.edition.forced = self.view.edition.number;
        }
    }

    /// Fails `config-changed`, with no retry to come.
    fn broken() -> Self {
        let mut rig = Self::settled();
        rig.at.retry_hooks = false;
        rig.configure(1);
        rig.begin();
        rig.fail();
        rig
    }
}

#[test]
fn refreshes_in_a_row_are_one_upgrade_and_precede_a_new_relation() {
    let mut rig = Rig::settled();
    rig.refresh(false);
    rig.refresh(true);
    rig.relate(RelationId(9), "new", "a/1");
    assert!(rig.settle().starts_with(&format!("{UPGRADE}, new-relation-created")));
    assert!(!rig.view.upgrading);
    assert_eq!(rig.settle(), "");
}

#[test]
fn a_unit_that_has_not_begun_installs_the_newest_charm() {
    let mut rig = Rig::new();
    rig.refresh(false);
    assert_eq!(rig.settle(), "swap, install, leader-elected, config-changed, start");
}

#[test]
fn a_refresh_during_install_keeps_the_order_of_the_first_hooks() {
    let mut rig = Rig::new();
    rig.view.workload =
        Some(Workload { state: WorkloadState::Active, message: String::new(), since: rig.at.now });
    assert_eq!(rig.begin(), Hook::Install);
    rig.refresh(false);
    rig.seen.succeeded(Writes::default(), &rig.view);
    assert_eq!(rig.settle(), "swap, upgrade-charm, leader-elected, config-changed, start");
}

#[test]
fn a_unit_in_error_waits_to_be_resolved() {
    let mut rig = Rig::broken();
    rig.refresh(false);
    assert_eq!((rig.settle().as_str(), rig.view.upgrading), ("", true));
    rig.view.resolution.number += 1;
    assert_eq!(rig.settle(), format!("config-changed, {UPGRADE}"));
}

#[test]
fn a_forced_refresh_swaps_under_a_failed_hook_and_runs_no_other() {
    let mut rig = Rig::broken();
    rig.refresh(true);
    rig.refresh(false);
    assert_eq!((rig.settle().as_str(), rig.view.upgrading), ("swap", false));
    rig.view.resolution.number += 1;
    assert_eq!(rig.settle(), "config-changed");
}

#[test]
fn a_dying_unit_keeps_its_charm() {
    let mut rig = Rig::new();
    rig.settle();
    rig.refresh(false);
    rig.view.life = Life::Dying;
    assert_eq!(rig.settle(), "resign, stop, remove, gone");
}
