use serde_json::json;

use super::pair::*;
use crate::{
    RefusalKind, RelationId, UnitName,
    agent::Writes,
    commands::RemoveRelation,
    offers::{Exchange, SuspendRelations},
    secrets::{Content, Edit, Grant, Party, Read, SecretId, SecretUri, Sharing, Which},
    status::tests::world::World,
};

fn uri() -> SecretUri {
    SecretUri::local(SecretId::from_random(1))
}

fn edit(world: &mut World, edit: Edit) {
    commit(world, Writes { secrets: [(uri(), edit)].into(), ..Writes::default() });
}

fn set(value: &str) -> Edit {
    let mut content = Content::default();
    content.insert("key", value.as_bytes()).unwrap();
    Edit { content: Some(content), ..Edit::default() }
}

fn over_the_relation(world: &World) -> Grant {
    Grant { to: Party::Application(seen(world).remote_app), relation: Some(FIRST) }
}

fn share(world: &mut World, owner: &str, value: &str) {
    let sharing = vec![Sharing::Grant(over_the_relation(world))];
    edit(world, Edit { create: Some(Party::Unit(name(owner))), sharing, ..set(value) });
}

fn get(reader: &mut World, unit: &str, from: &World, which: Which) -> Result<String, RefusalKind> {
    let read = Read { uri: uri().leaving(from.model.info.uuid), label: None, which };
    let content = reader.model.read_secret(&name::<UnitName>(unit), read).map_err(|it| it.kind)?;
    Ok(content.expose()["key"].clone())
}

#[test]
fn a_reader_keeps_its_revision_and_the_owner_learns_when_it_moves_on() {
    let mut pair = Pair::new();
    share(&mut pair.db, "db/0", "one");
    pair.sync();
    assert_eq!(get(&mut pair.web, "web/0", &pair.db, Which::Pinned).unwrap(), "one");
    pair.sync();
    edit(&mut pair.db, set("two"));
    pair.sync();
    assert_eq!(get(&mut pair.web, "web/0", &pair.db, Which::Pinned).unwrap(), "one");
    assert!(unit_view(&pair.db).secrets.own[&uri()].unread.is_empty());
    assert_eq!(get(&mut pair.web, "web/0", &pair.db, Which::Refresh).unwrap(), "two");
    pair.sync();
    assert_eq!(unit_view(&pair.db).secrets.own[&uri()].unread, [1].into());
    assert_eq!(pair.web.model.secret_contents.len(), 1);
}

#[test]
fn no_copy_outlasts_its_grant() {
    let ends: [fn(&mut Pair); 4] = [
        |it| {
            let sharing = vec![Sharing::Revoke(over_the_relation(&it.db))];
            edit(&mut it.db, Edit { sharing, ..Edit::default() });
        },
        |it| edit(&mut it.db, Edit { remove: true, ..Edit::default() }),
        |it| it.db.command::<SuspendRelations>(json!({"relations": [0]})),
        |it| {
            it.web.command::<RemoveRelation>(json!({"ends": ["web", "pg"]}));
            it.leave();
            assert!(it.db.model.secret_pins.is_empty());
        },
    ];
    for end in ends {
        let mut pair = Pair::new();
        share(&mut pair.db, "db/0", "one");
        pair.sync();
        get(&mut pair.web, "web/0", &pair.db, Which::Pinned).unwrap();
        pair.sync();
        end(&mut pair);
        pair.sync();
        let model = &pair.web.model;
        assert!(model.secrets.is_empty() && model.secret_contents.is_empty());
        assert!(model.secret_pins.is_empty() && model.secret_holders.is_empty());
    }
}

#[test]
fn a_consumer_that_claims_to_be_another_neither_changes_nor_shares_its_secret() {
    let mut pair = Pair::new();
    share(&mut pair.web, "web/0", "true");
    pair.sync();
    let mut impostor = World::settled(1);
    relate(&mut pair.db, &mut impostor, "other");
    assert_eq!(impostor.model.info.uuid, pair.web.model.info.uuid);
    share(&mut impostor, "web/0", "false");
    assert!(matches!(impostor.model.next_exchange(&name("pg")), Some(Exchange::Tell { .. })));
    sync(&mut pair.db, &mut impostor, "other");
    assert!(pair.db.model.links.contains(&RelationId(1)));
    assert_eq!(get(&mut pair.db, "db/0", &pair.web, Which::Peek).unwrap(), "true");
    assert!(pair.db.model.secrets.values().all(|secret| secret.grants.len() == 1));
}
