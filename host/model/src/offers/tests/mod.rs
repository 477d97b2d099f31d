pub(crate) mod pair;
mod secrets;

use serde_json::json;

use self::pair::*;
use super::*;
use crate::{
    Digest, RefusalKind, RelationId, Revision,
    agent::{MAX_DATA, Update},
    commands::{Command, DestroyModel, Integrate, RemoveApplications, RemoveRelation},
    state::Life,
    status::{
        Code,
        tests::world::{World, read},
    },
};

fn report(pair: &Pair) -> Report {
    let mut model = pair.web.model.clone();
    model.consumed_mut(&name("pg")).unwrap().heard = None;
    let Some(Exchange::Tell { report, .. }) = model.next_exchange(&name("pg")) else { panic!() };
    report
}

fn tell(pair: &mut Pair, counter: u64, report: Report) -> Result<(), RefusalKind> {
    let request = Exchange::Tell { revision: Revision { epoch: 0, counter }, report };
    serve(&mut pair.db, "token", request).map(drop).map_err(|refusal| refusal.kind)
}

fn refusal<C: Command + serde::de::DeserializeOwned>(
    world: &mut World,
    fields: serde_json::Value,
) -> String {
    world.attempt(|model, context| read::<C>(fields).apply(model, context)).err().unwrap().message
}

#[test]
fn a_url_is_read_in_each_of_its_forms() {
    for (text, endpoint) in [
        ("m.o", None),
        ("m.o:db", Some("db")),
        ("a.b/m.o", None),
        ("lab.example:m.o", None),
        ("lab:bob/m.o:db", Some("db")),
    ] {
        let (url, found) = split_endpoint(text).unwrap();
        assert_eq!(found, endpoint.map(name), "{text}");
        assert_eq!(name::<OfferUrl>(url).to_string(), url);
    }
    for bad in ["", "o", ".o", "m.", "m.o:db", "a:b:m.o", "a/b/m.o", "m.n.o", "m.O"] {
        assert!(bad.parse::<OfferUrl>().is_err(), "{bad}");
    }
}

#[test]
fn data_crosses_both_ways_and_a_repeat_changes_nothing() {
    let mut pair = Pair::new();
    say(&mut pair.db, "down");
    say(&mut pair.web, "up");
    assert!(pair.web.status().unsettled.iter().any(|it| it.reason.contains("yet to hear")));
    pair.sync();
    assert_eq!((heard(&pair.web), heard(&pair.db)), (vec!["down".into(); 2], vec!["up".into(); 2]));
    assert_eq!(seen(&pair.web).remote_model, Some(pair.db.model.info.uuid));
    assert!(seen(&pair.db).remote_app.as_str().starts_with("remote-"));
    let (before, again) = (pair.db.model.clone(), report(&pair));
    tell(&mut pair, 0, again).unwrap();
    assert!(pair.db.model == before);
}

#[test]
fn a_report_that_is_late_oversized_or_anothers_is_refused_whole() {
    let mut pair = Pair::new();
    let good = report(&pair);
    tell(&mut pair, 5, good.clone()).unwrap();
    let before = pair.db.model.clone();
    let empty = Report { relations: [].into(), ..good.clone() };
    assert_eq!(tell(&mut pair, 4, empty), Err(RefusalKind::Conflict));
    let other = Report { model: crate::ModelUuid(uuid::Uuid::max()), ..good.clone() };
    assert_eq!(tell(&mut pair, 6, other), Err(RefusalKind::Forbidden));
    let mut large = good;
    let end = large.relations.get_mut(&FIRST).unwrap().end.as_mut().unwrap();
    end.app.insert("key".into(), "x".repeat(MAX_DATA));
    assert_eq!(tell(&mut pair, 6, large), Err(RefusalKind::Invalid));
    assert!(pair.db.model == before);
}

#[test]
fn neither_side_can_speak_for_what_is_not_its_own() {
    let mut pair = Pair::new();
    let mut greedy = report(&pair);
    let wish = Wish { offered: name("juju-info"), ..greedy.relations[&FIRST].clone() };
    greedy.relations.insert(RelationId(9), wish);
    tell(&mut pair, 0, greedy).unwrap();
    assert_eq!(pair.db.model.relations.len(), 1);

    pair.web.deploy("cache", "provider", 0);
    pair.web.command::<Integrate>(json!({"ends": ["web", "cache"]}));
    let mut reply = pair.db.model.publication(Digest::of("token"), &pair.db.registry).unwrap();
    reply.relations.insert(RelationId(1), Standing::Ended);
    pair.web.model.hear_offer(&name("pg"), reply, pair.web.now).unwrap();
    assert!(pair.web.model.is_alive(RelationId(1)));
}

#[test]
fn revoking_suspends_and_only_a_grant_lets_it_resume() {
    let mut pair = Pair::new();
    let (registry, now, bob) = (pair.db.registry.clone(), pair.db.now, name("bob"));
    pair.db.model.revoke_offer(&registry, &name("pg"), (&bob, Access::Consume), now).unwrap();
    assert_eq!(seen(&pair.db).life, Life::Dying);
    say(&mut pair.web, "meanwhile");
    pair.leave();
    pair.enter();
    assert_eq!((seen(&pair.web).life, seen(&pair.web).in_scope), (Life::Dying, false));
    assert!(heard(&pair.db).is_empty());

    let resume = ResumeRelations { relations: vec![FIRST] };
    assert!(resume.clone().apply(&mut pair.db.model, &registry, now).is_err());
    assert_eq!(pair.db.model.grant_offer(&name("pg"), &bob, Access::Consume), Ok(true));
    resume.apply(&mut pair.db.model, &registry, now).unwrap();
    pair.enter();
    assert_eq!(heard(&pair.db), ["meanwhile"; 2]);
}

#[test]
fn what_was_said_during_a_suspension_that_the_consumer_never_saw_arrives() {
    let mut pair = Pair::new();
    pair.db.command::<SuspendRelations>(json!({"relations": [0]}));
    say(&mut pair.web, "unheard");
    let said = report(&pair);
    tell(&mut pair, 0, said).unwrap();
    let resume = ResumeRelations { relations: vec![FIRST] };
    resume.apply(&mut pair.db.model, &pair.db.registry, pair.db.now).unwrap();
    pair.sync();
    assert_eq!(heard(&pair.db), ["unheard"; 2]);
}

#[test]
fn a_disabled_user_consumes_nothing() {
    let mut pair = Pair::new();
    pair.db.registry.users.get_mut(&name("bob")).unwrap().disabled = true;
    assert_eq!(pair.db.model.unentitled(&pair.db.registry), [(FIRST, name("bob"))]);
    pair.sync();
    assert!(pair.web.model.is_held(FIRST));
}

#[test]
fn an_endpoints_limit_counts_every_consumer() {
    let mut pair = Pair::new();
    let url = pair.db.model.application(&name("db")).unwrap().charm.clone();
    let endpoints = &mut pair.db.model.charms.get_mut(&url).unwrap().charm.endpoints;
    endpoints.get_mut(&name("db")).unwrap().limit = Some(1);
    let mut second = World::settled(1);
    relate(&mut pair.db, &mut second, "second");
    sync(&mut pair.db, &mut second, "second");
    assert_eq!(second.codes(), [Code::OfferRefused]);
    assert_eq!(pair.db.model.relations.len(), 1);
}

#[test]
fn every_removal_ends_the_relation_on_both_sides() {
    type Removal = fn(&mut Pair);
    let removals: [(&str, Removal); 8] = [
        ("relation", |it| it.web.command::<RemoveRelation>(json!({"ends": ["web", "pg"]}))),
        ("its far end", |it| {
            let ends = json!(["db", seen(&it.db).remote_app]);
            it.db.command::<RemoveRelation>(json!({"ends": ends}));
        }),
        ("saas", |it| it.web.command::<RemoveSaas>(json!({"names": ["pg"]}))),
        ("offer", |it| it.db.model.remove_offer(&name("pg"), true).unwrap()),
        ("consumer", |it| it.web.command::<RemoveApplications>(json!({"applications": ["web"]}))),
        ("consuming model", |it| it.web.command::<DestroyModel>(json!({}))),
        ("offering model", |it| it.db.command::<DestroyModel>(json!({}))),
        ("both", |it| {
            it.db.command::<DestroyModel>(json!({}));
            it.web.command::<DestroyModel>(json!({}));
        }),
    ];
    for (what, remove) in removals {
        let mut pair = Pair::new();
        remove(&mut pair);
        pair.leave();
        for model in [&pair.db.model, &pair.web.model] {
            assert!(model.relations.is_empty() && model.links.is_empty(), "{what}");
            assert!(model.members.is_empty() && model.app_bags.is_empty(), "{what}");
        }
        assert!(pair.db.model.remotes.is_empty(), "{what}");
        if !pair.web.model.remotes.is_empty() {
            pair.web.command::<RemoveSaas>(json!({"names": ["pg"]}));
            pair.sync();
        }
        assert!(pair.web.model.remotes.is_empty() && pair.db.model.passes.is_empty(), "{what}");
    }
}

#[test]
fn only_force_removes_a_saas_whose_offer_is_silent() {
    let mut pair = Pair::new();
    pair.web.command::<RemoveSaas>(json!({"names": ["pg"]}));
    pair.web.update(0, Update::LeaveScope(FIRST));
    assert!(pair.web.model.relations.is_empty() && !pair.web.model.remotes.is_empty());
    pair.web.command::<RemoveSaas>(json!({"names": ["pg"], "force": true}));
    assert!(pair.web.model.remotes.is_empty());
}

#[test]
fn slips_are_refused_by_name() {
    let Pair { mut db, mut web } = Pair::new();
    web.deploy("cache", "provider", 0);
    let offer = |app, endpoint| json!({"name": "pg", "application": app, "endpoints": [endpoint]});
    let via = json!({"ends": ["web", "cache"], "via": ["10.0.0.0/8"]});
    for (said, expected) in [
        (refusal::<AddOffer>(&mut db, offer("db", "dv")), "has no endpoint"),
        (refusal::<AddOffer>(&mut db, offer("web", "db")), "already exists"),
        (refusal::<AddOffer>(&mut db, offer("db", "juju-info")), "it has consumers"),
        (refusal::<RemoveApplications>(&mut db, json!({"applications": ["db"]})), "1 relation"),
        (refusal::<Integrate>(&mut web, json!({"ends": ["web", "pg"]})), "already exists"),
        (refusal::<Integrate>(&mut web, via), "--via is for"),
        (refusal::<SuspendRelations>(&mut web, json!({"relations": [0]})), "not with a consumer"),
        (refusal::<RemoveSaas>(&mut web, json!({"names": ["web"]})), "not found"),
    ] {
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_link_local_address_is_never_dialled() {
    let home = |addresses: &[&str]| {
        let addresses = addresses.iter().map(ToString::to_string).collect();
        Home { addresses, ..World::new(0).registry.home() }.vetted().map(|home| home.addresses)
    };
    assert_eq!(home(&["169.254.169.254:80", "a:1", "a:1"]).unwrap(), ["a:1"]);
    assert!(home(&["[::ffff:169.254.169.254]:80", "[fe80::1]:80"]).is_err());
    assert!(
        home(&["100.100.100.200:80", "[fd00:ec2::254]:80", "[64:ff9b::a9fe:a9fe]:80"]).is_err()
    );
}
