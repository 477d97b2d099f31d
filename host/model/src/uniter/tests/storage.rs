//! Storage, trust and reboots.

use super::*;
use crate::storage::Attachment;

impl Rig {
    fn store(&mut self, id: &str, made: bool, detaching: bool) {
        let attachment = Attachment { path: made.then(String::new), detaching, error: None };
        self.view.storage.attachments.insert(id.parse().unwrap(), attachment);
    }

    fn with_storage() -> Self {
        let mut rig = Self::new();
        rig.store("data/0", true, false);
        rig.settle();
        rig
    }

    fn begin_and_ask_for_reboot(&mut self) {
        self.configure(1);
        self.begin();
        self.seen.ask_for_reboot();
    }
}

#[test]
fn storage_comes_before_install_and_goes_before_stop() {
    let first: &[Case] = &[
        (|r| r.store("data/0", false, false), ""),
        (
            |r| r.store("data/0", true, false),
            "data-storage-attached, install, leader-elected, config-changed, start",
        ),
    ];
    check(Rig::new, first);
    let later: &[Case] = &[
        (|r| r.store("logs/1", false, false), ""),
        (|r| r.store("logs/1", true, false), "logs-storage-attached"),
        (|r| r.store("logs/1", true, true), "let go of logs/1"),
        (|r| r.store("data/0", true, true), "data-storage-detaching, let go of data/0"),
        (|r| r.view.life = Life::Dying, "resign, data-storage-detaching, stop, remove, gone"),
        (|r| r.view.trust = true, "config-changed"),
    ];
    check(Rig::with_storage, later);
}

#[test]
fn a_reboot_follows_a_hook_that_did_not_fail() {
    let cases: &[Case] = &[
        (|r| r.seen.succeeded(Writes::default(), &r.view), "reboot, start"),
        (|r| r.seen.cut_short(), "reboot, start, config-changed"),
        (Rig::fail, ""),
    ];
    for (outcome, expected) in cases {
        let mut rig = Rig::settled();
        rig.begin_and_ask_for_reboot();
        outcome(&mut rig);
        assert_eq!(rig.settle(), *expected);
        assert!(!rig.seen.reboot_due);
    }
}
