use serde_json::{Value, json};

use super::*;
use crate::{
    Digest,
    commands::{Deploy, Integrate, RemoveApplications},
    manifest::Manifest,
    registry::Registry,
    resource::Resource,
    text,
};

const UUID: &str = "0e6f1b9c-3f0a-4c5e-9d57-2b1f5a7c8e90";

fn read<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn endpoint(role: &str, interface: &str) -> Value {
    json!({"role": role, "interface": interface, "scope": "global"})
}

/// The charm `db`, with some of its fields replaced. Its archive follows from its content.
fn charm(changes: Value) -> ResolvedCharm {
    let file = json!({"kind": "file", "filename": "f", "description": ""});
    let mut charm = json!({
        "name": "db", "summary": "", "subordinate": false, "extra-bindings": [],
        "endpoints": {"sql": endpoint("provider", "sql"), "ring": endpoint("peer", "ring")},
        "options": {"port": {"type": "string"}, "mode": {"type": "string"}},
        "bases": ["ubuntu@22.04"], "architectures": [], "storage": {},
        "resources": {"dump": file, "tool": file},
    });
    charm.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    ResolvedCharm::local(read(charm.clone()), Digest::of(charm.to_string()))
}

fn resource(content: &str, revision: Option<u32>) -> Resource {
    Resource { blob: Digest::of(content), size: 1, revision }
}

/// A revision in the store, whose resources have the same number.
fn released(revision: u32) -> ResolvedCharm {
    let origin = json!({"id": "x", "channel": "14/edge", "arch": "amd64"});
    let content = |name: &str| {
        (name.parse().unwrap(), resource(&format!("{name} {revision}"), Some(revision)))
    };
    ResolvedCharm {
        release: Some(read(json!({"name": "db", "revision": revision, "origin": origin}))),
        resources: ["dump", "tool"].map(content).into(),
        ..charm(json!({"summary": revision.to_string()}))
    }
}

struct Rig {
    model: Model,
    manifest: Manifest,
    db: AppName,
}

impl Rig {
    /// With `db`, which is configured, and related to `web` and `shop`.
    fn new() -> Self {
        let mut registry = Registry::new(read(json!({
            "uuid": UUID, "name": "lab", "default-cloud": "c", "addresses": [],
            "ca-certificate": "", "ca-key": "", "model-defaults": {}, "ssh-keys": [],
        })));
        registry.clouds.insert("c".parse().unwrap(), read(json!({"type": "t"})));
        let claim = read(json!({
            "name": "m", "owner": "admin", "cloud": "c",
            "credential": {"cloud": "c", "owner": "admin", "name": "k"},
        }));
        let (uuid, new, now) =
            (UUID.parse().unwrap(), read(json!({"name": "m"})), Default::default());
        let manifest = "name='t'\nversion='1.0.0'\ncloud-type='t'\n[[auth]]\ntype='empty'";
        let mut rig = Self {
            model: registry.draft_model(uuid, &claim, new, &BTreeMap::new(), now).unwrap(),
            manifest: Manifest::from_toml(manifest).unwrap(),
            db: "db".parse().unwrap(),
        };
        rig.deploy(charm(json!({})));
        rig.run::<Configure>(json!({"application": "db", "set": {"port": "80", "mode": "fast"}}));
        for name in ["web", "shop"] {
            let endpoints = json!({"db": endpoint("requirer", "sql")});
            rig.deploy(charm(json!({"name": name, "endpoints": endpoints})));
            rig.run::<Integrate>(json!({"ends": [name, "db"]}));
        }
        rig
    }

    fn deploy(&mut self, charm: ResolvedCharm) -> CharmUrl {
        let context = Context { now: Default::default(), manifest: &self.manifest };
        let deploy: Deploy = read(json!({"charm": charm.pinned(), "units": 0}));
        deploy.apply(charm, &mut self.model, context).unwrap().charm
    }

    fn run<C: Command + serde::de::DeserializeOwned>(&mut self, fields: Value) {
        let context = Context { now: Default::default(), manifest: &self.manifest };
        read::<C>(fields).apply(&mut self.model, context).unwrap();
    }

    fn refresh(&mut self, charm: ResolvedCharm, mut fields: Value) -> Result<Refreshed, Refusal> {
        (fields["application"], fields["charm"]) = (json!("db"), json!(charm.pinned()));
        let context = Context { now: Default::default(), manifest: &self.manifest };
        read::<Refresh>(fields).apply(charm, &mut self.model, context)
    }
}

#[test]
fn a_charm_that_does_not_fit_is_refused_with_the_reason() {
    let sql = |key: &str, value: Value| {
        let mut spec = endpoint("provider", "sql");
        spec[key] = value;
        json!({"endpoints": {"sql": spec}})
    };
    for (changes, reason, remedy) in [
        (json!({"endpoints": {}}), "has no endpoint \"sql\"", None),
        (sql("role", json!("requirer")), "another role", None),
        (sql("interface", json!("other")), "the interface \"other\"", None),
        (sql("scope", json!("container")), "container scope", None),
        (sql("limit", json!(1)), "fewer relations", None),
        (json!({"subordinate": true}), "is a subordinate", None),
        (json!({"unmet-assumption": "it is for Kubernetes"}), "Kubernetes", None),
        (json!({"name": "other"}), "its charm is \"db\"", Some(json!({"switch": true}))),
        (json!({"bases": ["ubuntu@24.04"]}), "ubuntu@22.04", Some(json!({"force-base": true}))),
        (json!({"bases": ["ubuntu@24.04"]}), "ubuntu@22.04", Some(json!({"base": "ubuntu@24.04"}))),
        (
            json!({"options": {"mode": {"type": "int"}}}),
            "option \"mode\" takes a whole number",
            Some(json!({"config": {"mode": "3"}})),
        ),
    ] {
        let refusal = Rig::new().refresh(charm(changes.clone()), json!({})).unwrap_err();
        assert!(refusal.message.contains(reason), "{changes}: {refusal}");
        if let Some(remedy) = remedy {
            Rig::new().refresh(charm(changes), remedy).unwrap();
        }
    }
}

#[test]
fn options_and_peer_relations_follow_the_new_charm() {
    let mut rig = Rig::new();
    let endpoints = json!({"sql": endpoint("provider", "sql"), "mesh": endpoint("peer", "mesh")});
    let new = charm(json!({"endpoints": endpoints, "options": {"port": {"type": "int"}}}));
    assert_eq!(rig.refresh(new, json!({})).unwrap().dropped_options, ["mode"]);
    assert_eq!(json!(rig.model.effective_config(&rig.db).unwrap()), json!({"port": 80}));
    assert_eq!(text::list(rig.model.relations.values()), "web:db db:sql, shop:db db:sql, db:mesh");
}

#[test]
fn the_stores_resources_move_on_and_an_upload_stays() {
    let mut rig = Rig::new();
    assert!(rig.refresh(released(1), json!({})).unwrap().upgrades);
    assert!(!rig.refresh(released(1), json!({})).unwrap().upgrades);
    let upload = Resources::from([("dump".parse().unwrap(), resource("mine", None))]);
    assert_eq!(rig.model.attach_resources(&rig.db, upload.clone()), Ok(true));
    assert_eq!(rig.model.attach_resources(&rig.db, upload), Ok(false));

    let held = |rig: &Rig| {
        let named = rig.model.blobs();
        let known = ["mine", "dump 1", "dump 2", "tool 1", "tool 2"].into_iter();
        text::list(known.filter(|content| named.contains(&Digest::of(content))))
    };
    rig.refresh(released(2), json!({})).unwrap();
    assert_eq!(held(&rig), "mine, tool 2");
    rig.refresh(released(2), json!({"resources": {"dump": {"revision": 2}}})).unwrap();
    assert_eq!(held(&rig), "dump 2, tool 2");
    rig.refresh(charm(json!({"resources": {}})), json!({})).unwrap();
    assert_eq!(held(&rig), "");
}

#[test]
fn a_query_keeps_what_the_request_leaves_out() {
    let mut rig = Rig::new();
    let source = |rig: &Rig, mut fields: Value| {
        fields["application"] = json!("db");
        read::<Refresh>(fields).source(&rig.model).map(|source| json!(source)["store"].clone())
    };
    assert!(source(&rig, json!({})).unwrap_err().message.contains("has a local charm"));
    rig.refresh(released(1), json!({})).unwrap();
    for (fields, channel, revision) in [
        (json!({}), json!("14/edge"), json!(null)),
        (json!({"revision": 3}), json!("14/edge"), json!(3)),
        (json!({"channel": "15"}), json!("15/stable"), json!(null)),
        (json!({"charm": {"store": {"name": "db"}}}), json!("14/edge"), json!(null)),
        (json!({"charm": {"store": {"name": "other"}}}), json!(null), json!(null)),
    ] {
        let query = source(&rig, fields).unwrap();
        assert_eq!((&query["channel"], &query["revision"]), (&channel, &revision));
        assert_eq!((&query["base"], &query["arch"]), (&json!("ubuntu@22.04"), &json!("amd64")));
    }
}

#[test]
fn an_unused_charm_is_dropped_and_its_revision_is_not_used_again() {
    let mut rig = Rig::new();
    for _ in 0..2 {
        assert!(rig.refresh(charm(json!({"summary": "new"})), json!({})).unwrap().upgrades);
        assert_eq!(text::list(rig.model.charms.keys()), "local:db-1, local:shop-0, local:web-0");
    }
    rig.run::<RemoveApplications>(json!({"applications": ["db", "shop", "web"]}));
    assert!(rig.model.charms.is_empty());
    assert_eq!(rig.deploy(charm(json!({}))).revision, 2);
}
