use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{AccessChange, INVITATION_LIFE, PasswordHash, Registry};
use crate::{
    Digest, ModelUuid, Secret, Timestamp, UserName,
    access::{ControllerAccess, ModelAccess, Need},
};

const UUID: &str = "0e6f1b9c-3f0a-4c5e-9d57-2b1f5a7c8e90";
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn token(seed: &str) -> Secret {
    Secret::new(format!("{seed:_<32}"))
}

fn session(seed: &str) -> Digest {
    Digest::of(token(seed).expose())
}

fn password(hash: &str) -> PasswordHash {
    read(json!({"memory-kib": 8, "passes": 1, "salt": "", "hash": hash}))
}

/// With `admin` logged in, and `bob` invited.
fn rig() -> (Registry, UserName) {
    let mut registry = Registry::new(read(json!({
        "uuid": UUID, "name": "lab", "default-cloud": "c", "addresses": [],
        "ca-certificate": "", "ca-key": "", "model-defaults": {}, "ssh-keys": [],
    })));
    let bob: UserName = read(json!("bob"));
    registry.add_admin(&token("admin"), NOW).unwrap();
    registry.add_user(bob.clone(), String::new(), session("code"), NOW).unwrap();
    (registry, bob)
}

fn register(registry: &mut Registry, bob: &UserName) -> bool {
    registry.register(bob, &token("code"), password("first"), &token("bob"), NOW).is_ok()
}

#[test]
fn an_invitation_works_once_and_expires() {
    let (mut registry, bob) = rig();
    assert!(registry.check_invitation(&bob, &token("guess"), NOW).is_err());
    assert!(registry.check_invitation(&bob, &token("code"), NOW + INVITATION_LIFE).is_err());
    assert!(register(&mut registry, &bob));
    assert!(!register(&mut registry, &bob));
}

#[test]
fn a_new_password_ends_other_logins_and_those_under_way() {
    let (mut registry, bob) = rig();
    register(&mut registry, &bob);
    registry.log_in(&bob, &password("first"), &token("laptop"), NOW).unwrap();
    registry.set_password(&bob, password("second"), Some(session("laptop"))).unwrap();
    assert!(registry.authenticate(&session("bob")).is_err());
    assert_eq!(registry.authenticate(&session("laptop")), Ok(&bob));
    assert!(registry.log_in(&bob, &password("first"), &token("late"), NOW).is_err());
    assert!(registry.log_in(&bob, &password("second"), &token("admin"), NOW).is_err());
}

#[test]
fn a_grant_only_raises_and_a_revocation_leaves_the_level_below() {
    use ModelAccess::{Admin, Read, Write};
    let (mut registry, bob) = rig();
    register(&mut registry, &bob);
    let model: ModelUuid = read(json!(UUID));
    registry.models.insert(model, read(json!({"name": "m", "owner": "admin", "cloud": "c"})));
    for (access, revoke, is_taken, left) in [
        (Admin, true, false, None),
        (Admin, false, true, Some(Admin)),
        (Read, false, true, Some(Admin)),
        (Write, true, true, Some(Read)),
        (Admin, true, false, Some(Read)),
        (Read, true, true, None),
    ] {
        let change = AccessChange { user: bob.clone(), access, revoke };
        assert_eq!(registry.change_model_access(model, &change).is_ok(), is_taken, "{change:?}");
        assert_eq!(registry.model_access(&bob, model), left, "{change:?}");
    }
    // A route that needs a level of a model, but has none in its path.
    assert!(registry.admit(&session("bob"), Need::Read, None).is_err());
}

#[test]
fn some_superuser_can_always_get_in() {
    let (mut registry, bob) = rig();
    let (admin, access) = (UserName::admin(), ControllerAccess::Superuser);
    let ways_out = |registry: &Registry| {
        let demotion = AccessChange { user: admin.clone(), access, revoke: true };
        [
            registry.clone().remove_user(&admin),
            registry.clone().set_disabled(&admin, true),
            registry.clone().change_controller_access(&demotion),
            registry.clone().reset_password(&admin, session("new"), NOW),
            registry.clone().log_out(&session("admin"), true),
        ]
        .map(|outcome| outcome.is_ok())
    };
    let promotion = AccessChange { user: bob.clone(), access, revoke: false };
    registry.change_controller_access(&promotion).unwrap();
    assert_eq!(ways_out(&registry), [false; 5]);
    register(&mut registry, &bob);
    assert_eq!(ways_out(&registry), [true; 5]);
    registry.set_disabled(&bob, true).unwrap();
    assert_eq!(ways_out(&registry), [false; 5]);
}
