use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::*;
use crate::{
    Digest, ModelUuid, RefusalKind,
    cloud::Credential,
    registry::{Registry, Relay, RelaySite},
    status::tests::world::{World, read},
};

const OTHER: &str = "00000000-0000-4000-8000-00000000000b";

fn ticket() -> Digest {
    Digest::of("ticket")
}

fn credential(password: &str) -> Credential {
    read(json!({"auth-type": "userpass", "attributes": {"password": password}}))
}

fn relay(authority: &str) -> Relay {
    read(json!({
        "site": {"host": "gate.example"}, "port": 1, "addresses": [format!("{authority}:1")],
        "keys": {"authority": authority, "certificate": "", "key": ""},
        "since": "2026-01-01T00:00:00Z",
    }))
}

/// Two controllers, with a migration of two machines begun between them.
struct Pair {
    source: World,
    target: Registry,
    model: ModelUuid,
}

impl Pair {
    fn new(mapping: serde_json::Value, dry_run: bool) -> Self {
        let mut source = World::settled(2);
        let model = source.model.info.uuid;
        let claim = source.registry.claim(model).unwrap().clone();
        source.registry.credentials.insert(claim.credential.unwrap(), credential("a"));
        let mut target = Registry::new(read(json!({
            "uuid": OTHER, "name": "central", "default-cloud": "own", "addresses": ["central:1"],
            "ca-certificate": "", "ca-key": "", "model-defaults": {}, "ssh-keys": [],
        })));
        target.add_user(claim.owner, String::new(), ticket(), Default::default()).unwrap();
        let secret = Secret::new("ticket");
        target.expect_model(&secret, model, "lab".parse().unwrap(), read(mapping));
        let to = read(json!({
            "name": "central", "uuid": OTHER, "addresses": ["users:1"], "ca-certificate": "",
        }));
        let id = OTHER.parse().unwrap();
        source.registry.begin_migration(id, model, (to, secret), dry_run, source.now).unwrap();
        Self { source, target, model }
    }

    fn migration(&self) -> &Migration {
        self.source.registry.migrations.get(&self.model).unwrap()
    }

    fn papers(&self) -> Papers {
        self.source.registry.papers(&self.source.model, &self.source.observed).unwrap()
    }

    fn rehearse(&self) -> Result<Registry, Refusal> {
        let mut draft = self.target.clone();
        draft.import_model(ticket(), &self.papers(), BTreeSet::new()).map(|_| draft)
    }

    /// As the controllers do it.
    fn work(&mut self) -> Outcome {
        let tried = match self.migration().phase {
            Phase::Checking => (self.rehearse())
                .and_then(|draft| self.target.welcome(ticket(), &draft))
                .map(Outcome::Welcomed),
            Phase::Proving => Ok(Outcome::Proven(BTreeSet::new())),
            Phase::Importing if self.target.held_inactive(self.model).is_none() => {
                self.rehearse().map(|draft| self.target = draft).map(|()| Outcome::Done)
            }
            Phase::Activating => self.target.activate_model(ticket()).map(|stage| match stage {
                Stage::Active => Outcome::Done,
                _ => Outcome::Discarded,
            }),
            Phase::Withdrawing => self.target.discard_model(ticket()).map(|_| Outcome::Done),
            _ => Ok(Outcome::Done),
        };
        tried.unwrap_or_else(Outcome::Refused)
    }

    fn hear(&mut self, outcome: Outcome, waited: SignedDuration) {
        let (basis, now) = ((self.migration().id, self.migration().phase), self.source.now);
        self.source.registry.advance_migration(self.model, basis, outcome, waited, now);
    }

    fn go_until(&mut self, phase: Phase) {
        while self.migration().phase != phase && !self.migration().phase.is_over() {
            let outcome = self.work();
            self.hear(outcome, SignedDuration::ZERO);
        }
    }

    /// Whether the source runs the model, and whether the target does.
    fn running(&self) -> (bool, bool) {
        let runs = |it: &Registry| {
            it.models.contains(&self.model)
                && it.freeze_on(self.model).is_none()
                && it.held_inactive(self.model).is_none()
        };
        (runs(&self.source.registry), runs(&self.target))
    }
}

#[test]
fn whatever_is_lost_or_aborted_at_most_one_controller_runs_the_model_and_one_ends_with_it() {
    let mut endings = BTreeSet::new();
    for seed in 0..400 {
        let (mut rng, mut pair) = (fastrand::Rng::with_seed(seed), Pair::new(json!({}), false));
        while !pair.migration().phase.is_over() {
            let waited = if rng.u8(..4) == 0 { PATIENCE } else { SignedDuration::ZERO };
            match rng.u8(..24) {
                0 => {
                    let migration = pair.source.registry.migrations.get_mut(&pair.model).unwrap();
                    drop(migration.abort(pair.source.now));
                }
                1 if pair.target.held_inactive(pair.model).is_some() => {
                    pair.target.discard_model(ticket()).unwrap();
                }
                2..4 => pair.hear(Outcome::Waiting("the request was lost".into()), waited),
                4..7 => {
                    pair.work();
                    pair.hear(Outcome::Waiting("the reply was lost".into()), waited);
                }
                // The source is killed before it has recorded anything.
                7..10 => drop(pair.work()),
                _ => {
                    let outcome = pair.work();
                    pair.hear(outcome, waited);
                }
            }
            assert_ne!(pair.running(), (true, true), "seed {seed}");
        }
        let moved = pair.migration().phase == Phase::Done;
        assert_eq!(pair.running(), (!moved, moved), "seed {seed}");
        endings.insert(moved);
    }
    assert_eq!(endings.len(), 2);
}

#[test]
fn a_silent_target_is_given_up_on_only_before_the_decision() {
    use Phase::*;
    for (phase, then) in [
        (Checking, Withdrawing),
        (Importing, Withdrawing),
        (Activating, Activating),
        (Redirecting, Redirecting),
    ] {
        let mut pair = Pair::new(json!({}), false);
        pair.go_until(phase);
        pair.hear(Outcome::Waiting("no answer".into()), PATIENCE / 2);
        let note = pair.migration().progress();
        assert_eq!(note, format!("{}: no answer", phase.doing()));
        assert_eq!(pair.migration().clone().abort(pair.source.now).is_ok(), phase != then);
        pair.hear(Outcome::Waiting("no answer".into()), PATIENCE);
        assert_eq!(pair.migration().phase, then);
    }
}

#[test]
fn a_dry_run_or_an_abort_leaves_nothing_at_the_target() {
    for dry_run in [true, false] {
        let mut pair = Pair::new(json!({}), dry_run);
        pair.go_until(Phase::Importing);
        if !dry_run {
            pair.work();
            assert_eq!(pair.target.absence_of(pair.model).kind, RefusalKind::Unavailable);
            pair.hear(Outcome::Refused(Refusal::conflict("no room")), SignedDuration::ZERO);
            pair.go_until(Phase::Withdrawn);
        }
        let Registry { clouds, credentials, models, .. } = &pair.target;
        assert_eq!((clouds.len(), credentials.len(), models.len()), (0, 0, 0));
        let note = (!dry_run).then(|| "migration to central failed: no room".to_owned());
        assert_eq!(pair.source.status().model.migration, note);
    }
}

#[test]
fn what_clashes_is_refused_until_it_is_mapped() {
    let elsewhere = json!({"type": "metal", "endpoints": {"api": "https://elsewhere.example"}});
    let same = json!({"type": "metal", "description": "worded differently"});
    for (cloud, mapping, flag) in [
        (&elsewhere, json!({}), Some("--cloud")),
        (&elsewhere, json!({"cloud": "old-rack"}), Some("--name")),
        (&elsewhere, json!({"cloud": "old-rack", "name": "new"}), None),
        (&json!({"type": "wood"}), json!({"cloud": "rack", "name": "new"}), Some("--cloud")),
        (&same, json!({"name": "new"}), Some("--credential")),
        (&same, json!({"name": "new", "credential": "old-ops"}), None),
        (&elsewhere, json!({"name": "new", "cloud": "rack", "credential": "ops"}), None),
    ] {
        let mut pair = Pair::new(mapping.clone(), false);
        let claim = pair.migration().claim.clone();
        let id = claim.credential.clone().unwrap();
        pair.target.clouds.insert(claim.cloud.clone(), read(cloud.clone()));
        pair.target.credentials.insert(id.clone(), credential("b"));
        pair.target.models.insert(OTHER.parse().unwrap(), claim.clone());
        match (pair.rehearse(), flag) {
            (Err(why), Some(flag)) => assert!(why.hint.unwrap().contains(flag), "{mapping}"),
            (Ok(after), None) => {
                assert_eq!(after.credentials.get(&id), Some(&credential("b")));
                assert_eq!(after.clouds.get(&claim.cloud), Some(&read(cloud.clone())));
            }
            (outcome, _) => panic!("{mapping}: {:?}", outcome.map(drop)),
        }
    }
}

#[test]
fn a_relay_goes_along_unless_the_target_has_its_own() {
    for (own, first) in [(None, "ours:1"), (Some(relay("theirs")), "theirs:1")] {
        let mut pair = Pair::new(json!({}), false);
        let cloud = pair.migration().claim.cloud.clone();
        pair.source.registry.relays.insert(cloud.clone(), relay("ours"));
        own.iter().for_each(|own| pair.target.relays.insert(cloud.clone(), own.clone()));
        pair.go_until(Phase::Proving);
        assert_eq!(pair.target.relays_to_dial().get(&cloud).unwrap().addresses, [first]);
        pair.go_until(Phase::Done);
        assert_eq!(pair.migration().redirect().moved.unwrap().addresses, [first, "central:1"]);
        let told = pair.source.registry.absence_of(pair.model);
        assert_eq!(told.moved.unwrap().addresses, ["users:1"]);
        let site = &pair.source.registry.relay(&cloud).unwrap().site;
        assert_eq!(matches!(site, RelaySite::Borrowed(_)), own.is_none());
        assert_eq!(pair.target.relays.get(&cloud), Some(&own.unwrap_or_else(|| relay("ours"))));
    }
}

#[test]
fn every_agent_counts_before_the_move_and_after_it() {
    let mut pair = Pair::new(json!({}), false);
    let [first, second] = [0, 1].map(MachineId::new);
    let tries = BTreeMap::from([(first, Ok(())), (second, Err("timed out".to_owned()))]);
    let why = pair.migration().judge(tries).unwrap_err();
    assert_eq!(why.message, "machine 1 did not reach controller \"central\": timed out");
    let late = pair.source.model.check_proven(&BTreeSet::from([first])).unwrap_err();
    assert!(late.message.starts_with("machine 1 came after"));
    assert!(World::new(1).model.check_fit_to_move().unwrap_err().message.contains("machine 0"));

    let papers = pair.papers();
    let world = &mut pair.source;
    world.model.settle_in(pair.target.info.uuid, &papers.claim, &papers);
    world.connect(0);
    assert_eq!(
        world.model.awaited(&world.observed).unwrap(),
        "waiting for machine 1 to connect, instances to be re-marked"
    );
    assert!(world.model.check_fit_to_move().is_err());
    world.model.machines.remove(&second);
    world.model.remnants.remove(&Remnant::Marks(None));
    assert_eq!(world.model.awaited(&world.observed), None);
}
