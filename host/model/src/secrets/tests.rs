use serde_json::json;

use super::*;
use crate::{
    MachineId, RefusalKind, RelationId, Timestamp, UnitName,
    agent::{self, Answer, Request, Update, Writes},
    commands::*,
    status::tests::world::World,
};

const DB: RelationId = RelationId(0);

/// `db/0` leads `db/1`, and `web/0` and `web/1` are related to them.
struct Rig {
    world: World,
    told: Told,
}

fn unit(name: &str) -> UnitName {
    name.parse().unwrap()
}

fn app(name: &str) -> Party {
    Party::Application(name.parse().unwrap())
}

fn uri(number: u128) -> SecretUri {
    SecretUri::local(SecretId::from_random(number))
}

fn content(value: &str) -> Content {
    let mut content = Content::default();
    content.insert("key", value.as_bytes()).unwrap();
    content
}

fn labelled(label: &str) -> Fields {
    Fields { label: Some(label.into()), ..Fields::default() }
}

fn grant(to: Party) -> Sharing {
    Sharing::Grant(Grant { to, relation: Some(DB) })
}

impl Rig {
    /// With secret 1, which `db` owns and `web` may read.
    fn new() -> Self {
        let mut world = World::new(2);
        world.deploy("db", "provider", 2);
        [2, 3, 0, 1].into_iter().for_each(|id| world.bring_up(id));
        world.command::<Integrate>(json!({"ends": ["web", "db"]}));
        let mut rig = Self { world, told: Told::default() };
        rig.hook("db/0", |draft, view, term| {
            draft.add(view, term, (uri(1), app("db")), labelled("own"), content("one"))?;
            draft.share(view, term, uri(1), grant(app("web")))
        })
        .unwrap();
        rig
    }

    fn machine(&self, name: &str) -> MachineId {
        self.world.model.unit(&unit(name)).unwrap().machine
    }

    fn view(&self, name: &str) -> agent::UnitView {
        agent::view(&self.world.model, self.machine(name)).unwrap().units[&unit(name)].clone()
    }

    /// As the controller does, it keeps nothing of a request that is refused.
    fn send(&mut self, from: &str, request: Request) -> Result<Answer, Refusal> {
        let mut model = self.world.model.clone();
        let answer = request.apply(&mut model, self.machine(from), self.world.now)?;
        self.world.model = model;
        Ok(answer)
    }

    fn commit(&mut self, name: &str, secrets: Edits) -> Result<(), Refusal> {
        let sequence = self.view(name).committed + 1;
        let updates = vec![Update::Commit(Writes { sequence, secrets, ..Writes::default() })];
        self.send(name, Request::Update { unit: unit(name), updates }).map(drop)
    }

    fn hook(
        &mut self,
        name: &str,
        body: impl FnOnce(&mut Draft, &SecretsView, Option<u64>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let (view, mut draft) = (self.view(name), Draft::default());
        body(&mut draft, &view.secrets, view.term)?;
        self.commit(name, draft.into_edits())
    }

    fn set(&mut self, fields: Fields, value: &str) {
        let value = Some(content(value));
        self.hook("db/0", |draft, view, term| draft.set(view, term, uri(1), fields, value))
            .unwrap();
    }

    /// Gives the value, or the kind of the refusal.
    fn read_as(&mut self, name: &str, uri: SecretUri, which: Which, label: Option<&str>) -> String {
        let read = Read { uri, label: label.map(String::from), which };
        match self.send(name, Request::ReadSecret { unit: unit(name), read }) {
            Ok(Answer::Secret(content)) => content.expose()["key"].clone(),
            other => format!("{:?}", other.unwrap_err().kind),
        }
    }

    fn read(&mut self, name: &str, which: Which) -> String {
        self.read_as(name, uri(1), which, None)
    }

    /// Runs the hooks that are due, as a charm that ignores them would.
    fn events(&mut self, name: &str) -> Vec<SecretEvent> {
        let (view, mut events) = (self.view(name).secrets, Vec::new());
        while let Some(hook) = self.told.next(&view, self.world.now) {
            self.told.learn(&hook);
            events.push(hook.event);
        }
        events
    }

    fn add_users_secret(&mut self, number: u128, name: &str) -> Result<SecretUri, Refusal> {
        let add = AddSecret { name: name.into(), description: None, content: content("one") };
        self.world.attempt(|model, context| add.apply(uri(number).id, model, context))
    }

    fn revisions(&self, uri: SecretUri) -> Vec<u32> {
        self.world.model.secret(uri).unwrap().revisions.keys().copied().collect()
    }
}

#[test]
fn a_uri_has_three_spellings_and_one_meaning() {
    let (id, uuid) = ("9m4e2mr0ui3e8a215n4g", "0e6f1b9c-3f0a-4c5e-9d57-2b1f5a7c8e90");
    let (short, long) = (format!("secret:{id}"), format!("secret://{uuid}/{id}"));
    for text in [id, &short, &long] {
        let uri = text.parse::<SecretUri>().unwrap().seen_from(uuid.parse().unwrap());
        assert_eq!(uri.to_string(), short);
        assert_eq!(uri.leaving(uuid.parse().unwrap()).to_string(), long);
    }
    for bad in ["", "secret:", &id[1..], "+m4e2mr0ui3e8a215n4g", "9M4E2MR0UI3E8A215N4G"] {
        assert!(bad.parse::<SecretUri>().is_err(), "{bad}");
    }
}

#[test]
fn keys_sizes_and_times_are_checked() {
    for (key, good) in [("abc", true), ("a-b-1", true), ("ab", false), ("a-b", false)]
        .into_iter()
        .chain(["1ab", "a--bc", "abc-", "aBc", "a_bc"].map(|key| (key, false)))
    {
        assert_eq!(Content::default().insert(key, b"").is_ok(), good, "{key}");
    }
    assert!(content(&"x".repeat(780_000)).check().is_ok());
    assert!(content(&"x".repeat(790_000)).check().is_err());
    for (text, expected) in [
        ("2020-01-01T00:00:00", "2020-01-01T00:00:00Z"),
        ("2020-01-01T02:00:00.5+02:00", "2020-01-01T00:00:00Z"),
        ("25h30m", "1970-01-02T01:30:00Z"),
    ] {
        assert_eq!(expiry(text, Timestamp::UNIX_EPOCH).unwrap().to_string(), expected);
    }
    assert!(["soon", "-1h"].iter().all(|bad| expiry(bad, Timestamp::UNIX_EPOCH).is_err()));
}

#[test]
fn a_reader_stays_on_its_revision_until_it_refreshes() {
    let mut rig = Rig::new();
    assert_eq!([rig.read("web/0", Which::Pinned), rig.read("db/1", Which::Peek)], ["one", "one"]);
    rig.set(Fields::default(), "one");
    assert_eq!(rig.revisions(uri(1)), [1]);
    rig.set(Fields::default(), "two");
    assert_eq!(rig.events("web/1"), []);
    assert_eq!(rig.events("web/0"), [SecretEvent::Changed(2)]);
    assert_eq!(rig.events("web/0"), []);
    let reads = [Which::Peek, Which::Pinned, Which::Refresh, Which::Pinned];
    assert_eq!(reads.map(|which| rig.read("web/0", which)), ["two", "one", "two", "two"]);
    assert_eq!(rig.events("db/0"), []);
    rig.read("db/1", Which::Refresh);
    assert_eq!(rig.events("db/1"), []);
    assert_eq!(rig.events("db/0"), [SecretEvent::Remove(1)]);
}

#[test]
fn content_is_in_no_view_and_no_debug_output() {
    let mut rig = Rig::new();
    rig.set(Fields::default(), "hunter2");
    rig.read("db/0", Which::Pinned);
    let shown = format!("{} {:?}", json!(rig.view("db/0")), rig.world.model);
    let encoded = content("hunter2").expose_base64("key").unwrap().to_owned();
    assert!(shown.contains("\"own\"") && !shown.contains("hunter2") && !shown.contains(&encoded));
}

#[test]
fn the_controller_trusts_nothing_that_an_agent_sends() {
    let mut rig = Rig::new();
    let term = rig.view("db/0").term;
    let write = |term| Edit { term, content: Some(content("mine")), ..Edit::default() };
    let new = |owner| Edit { create: Some(owner), ..write(term) };
    let share = |to| Edit { sharing: vec![grant(to)], ..write(term) };
    for (from, number, edit) in [
        ("web/0", 1, write(rig.view("web/0").term)),
        ("db/1", 1, write(term)),
        ("db/0", 1, write(term.map(|term| term + 1))),
        ("db/1", 1, Edit { remove: true, ..write(term) }),
        ("db/1", 2, new(app("db"))),
        ("db/0", 2, new(app("web"))),
        ("db/0", 2, new(Party::Model)),
        ("db/0", 2, new(Party::Unit(unit("db/1")))),
        ("db/0", 1, share(Party::Unit(unit("db/1")))),
    ] {
        let refusal = rig.commit(from, [(uri(number), edit.clone())].into()).unwrap_err();
        assert_eq!(refusal.kind, RefusalKind::Forbidden, "{from} {edit:?}");
    }
    let taken = new(Party::Unit(unit("web/0")));
    assert!(rig.commit("web/0", [(uri(1), taken)].into()).is_err());
    let empty = Edit { content: None, ..new(app("db")) };
    assert!(rig.commit("db/0", [(uri(2), empty)].into()).is_err());
    let read = Read { uri: uri(1), label: None, which: Which::Peek };
    assert!(rig.send("web/0", Request::ReadSecret { unit: unit("db/0"), read }).is_err());
}

#[test]
fn a_grant_ends_with_its_relation_and_its_label_is_then_free() {
    let mut rig = Rig::new();
    rig.hook("db/1", |draft, view, term| {
        let owner = Party::Unit(unit("db/1"));
        draft.add(view, term, (uri(2), owner), Fields::default(), content("unit"))?;
        draft.share(view, term, uri(2), grant(Party::Unit(unit("web/1"))))
    })
    .unwrap();
    let reads =
        ["db/0", "web/0", "web/1"].map(|u| rig.read_as(u, uri(2), Which::Pinned, Some("x")));
    assert_eq!(reads, ["Forbidden", "Forbidden", "unit"]);
    assert_eq!(rig.read_as("web/1", uri(1), Which::Pinned, Some("x")), "Conflict");

    rig.read("web/0", Which::Pinned);
    rig.world.command::<RemoveRelation>(json!({"ends": ["web", "db"]}));
    rig.set(Fields::default(), "two");
    assert!(rig.world.model.secret_holders.is_empty());
    assert_eq!(rig.read("web/0", Which::Pinned), "Forbidden");
    assert_eq!(rig.events("web/0"), []);
    assert_eq!(rig.events("db/0"), [SecretEvent::Remove(1)]);

    rig.add_users_secret(3, "login").unwrap();
    rig.world.command::<GrantSecret>(json!({"secret": "login", "applications": ["web"]}));
    assert_eq!(rig.read_as("web/1", uri(3), Which::Pinned, Some("x")), "one");
}

#[test]
fn nothing_is_left_when_the_owners_and_readers_have_gone() {
    let mut rig = Rig::new();
    let owner = Party::Unit(unit("web/0"));
    rig.hook("web/0", |d, view, term| {
        d.add(view, term, (uri(2), owner), labelled("a"), content(""))
    })
    .unwrap();
    rig.add_users_secret(3, "login").unwrap();
    rig.world.command::<GrantSecret>(json!({"secret": "login", "applications": ["web", "db"]}));
    for number in 1..=3 {
        rig.read_as("web/0", uri(number), Which::Pinned, None);
    }
    assert_eq!(rig.world.model.secret_pins.len(), 3);
    rig.world.command::<RemoveApplications>(json!({"applications": ["db", "web"], "force": true}));
    let model = &rig.world.model;
    assert_eq!(Vec::from_iter(model.secrets.keys()), [&uri(3)]);
    assert!(model.secret(uri(3)).unwrap().grants.is_empty());
    assert_eq!((model.secret_contents.len(), model.secret_owners.len()), (1, 1));
    assert_eq!(
        model.secret_pins.len() + model.secret_readers.len() + model.secret_holders.len(),
        0
    );
}

#[test]
fn expiry_and_rotation_recur_until_the_charm_acts() {
    use SecretEvent::{Expired, Remove, Rotate};
    let mut rig = Rig::new();
    let rotate = Rotate(expiry("1h", rig.world.now).unwrap());
    let expires = expiry("30m", rig.world.now).ok();
    rig.set(Fields { expires, rotation: Some(Rotation::Hourly), ..Fields::default() }, "one");
    assert_eq!(rig.told.wake_at(&rig.view("db/0").secrets), expires);
    for (time, expected) in
        [("29m", &[][..]), ("1m", &[Expired(1)]), ("4m", &[]), ("26m", &[rotate, Expired(1)])]
    {
        rig.world.pass(time);
        assert_eq!(rig.events("db/1"), []);
        assert_eq!(rig.events("db/0"), expected, "after {time}");
    }
    rig.world.pass("5m");
    rig.set(Fields::default(), "two");
    assert_eq!(rig.events("db/0"), [Remove(1), Expired(1)]);
    rig.hook("db/0", |draft, view, term| draft.remove(view, term, uri(1), Some(1))).unwrap();
    let view = rig.view("db/0").secrets;
    assert_eq!(rig.told.wake_at(&view), expiry("1h", rig.world.now).ok());
    rig.told.forget_settled(&view);
    assert_eq!(rig.told, Told::default());
}

#[test]
fn a_hook_sees_its_own_writes_and_makes_one_revision() {
    let mut rig = Rig::new();
    rig.read("db/0", Which::Pinned);
    rig.hook("db/0", |draft, view, term| {
        let read = |which| Read { uri: uri(1), label: None, which };
        draft.set(view, term, uri(1), Fields::default(), Some(content("two")))?;
        draft.set(view, term, uri(1), labelled("old"), Some(content("three")))?;
        let stored = Found::AtController(read(Which::Pinned));
        assert_eq!(draft.read(view, term, read(Which::Pinned))?, stored);
        for which in [Which::Peek, Which::Refresh, Which::Pinned] {
            assert_eq!(draft.read(view, term, read(which))?, Found::Here(content("three")));
        }
        assert!(draft.add(view, term, (uri(0), app("db")), labelled("old"), content("")).is_err());
        draft.add(view, term, (uri(0), app("db")), labelled("own"), content(""))?;
        assert_eq!(draft.labelled(view, "own")?, uri(0));
        draft.add(view, term, (uri(2), app("db")), Fields::default(), content(""))?;
        draft.remove(view, term, uri(2), None)?;
        assert_eq!(draft.managed(view, term), [uri(0), uri(1)].into());
        Ok(())
    })
    .unwrap();
    assert_eq!((rig.revisions(uri(1)), rig.world.model.secrets.len()), (vec![1, 2], 2));
    assert_eq!(rig.events("db/0"), [SecretEvent::Remove(1)]);
}

#[test]
fn a_users_secret_prunes_what_nobody_reads() {
    let mut rig = Rig::new();
    // The name has the form of an id.
    let (name, secret) = ("postgresqlcredential", uri(7));
    rig.add_users_secret(7, name).unwrap();
    assert_eq!(rig.add_users_secret(8, name).unwrap_err().kind, RefusalKind::Conflict);
    let to_web = json!({"secret": name, "applications": ["web"]});
    rig.world.command::<GrantSecret>(to_web.clone());
    rig.read_as("web/0", secret, Which::Pinned, None);
    for value in ["two", "three"] {
        let update = json!({"secret": name, "auto-prune": true, "content": content(value)});
        rig.world.command::<UpdateSecret>(update);
    }
    assert_eq!(rig.revisions(secret), [1, 3]);
    rig.world.command::<RevokeSecret>(to_web.clone());
    assert_eq!(rig.revisions(secret), [3]);
    rig.world.command::<GrantSecret>(to_web);
    assert_eq!(rig.read_as("web/0", secret, Which::Pinned, None), "three");
    rig.world.command::<RemoveSecret>(json!({"secret": name, "revision": 3}));
    assert_eq!(rig.read_as("web/0", secret, Which::Pinned, None), "NotFound");
}

#[test]
fn a_failed_hook_is_retried_only_while_it_has_a_point() {
    let mut rig = Rig::new();
    rig.read("web/0", Which::Pinned);
    rig.set(Fields::default(), "two");
    let changed = rig.told.news(&rig.view("web/0").secrets, rig.world.now).unwrap();
    rig.read("web/0", Which::Refresh);
    let remove = rig.told.news(&rig.view("db/0").secrets, rig.world.now).unwrap();
    let moot = |rig: &Rig| {
        [changed.is_moot(&rig.view("web/0").secrets), remove.is_moot(&rig.view("db/0").secrets)]
    };
    assert_eq!(moot(&rig), [false, false]);
    rig.hook("db/0", |draft, view, term| draft.remove(view, term, uri(1), None)).unwrap();
    assert_eq!(moot(&rig), [true, true]);
}
