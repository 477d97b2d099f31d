use std::io::Write;

use coven_model::bundle::Application;
use zip::{ZipWriter, write::SimpleFileOptions};

use super::*;

fn app<'a>(reading: &'a Reading, name: &str) -> &'a Application {
    &reading.bundle.applications[&name.parse::<AppName>().unwrap()]
}

fn options(app: &Application) -> serde_json::Value {
    json!(app.options.iter().map(|(key, it)| (key, &it.value)).collect::<BTreeMap<_, _>>())
}

#[test]
fn overlays_merge_maps_replace_the_rest_and_remove_with_null() {
    let site = Site::new();
    site.write("more/title.txt", "\u{feff}a\r\nb");
    let bundle = "
local_overlay_enabled: true
channel: &channel edge
shared: &shared {charm: 'cs:~team/focal/db-7', num_units: 2, to: [0, 1], constraints: mem=1G}
services:
  db: {<<: *shared, options: {a: 1.10, b: 2, c: 3}, annotations: {x: 1}}
  web: {charm: web, channel: *channel}
  old: {charm: web}
machines: {0: , 1: }
relations: [[db, old], [db, web]]
---
applications:
  db: {to: [5], options: {b: null, d: no}, annotations: {}, constraints: null}
  old:
machines: {5: }
";
    let overlay = "
relations: [[new, db]]
applications:
  new: {charm: ../web}
  db: {options: {c: 'include-file://title.txt', e: 'include-base64://title.txt'}}
";
    let [bundle, overlay, empty] = [("b.yaml", bundle), ("more/o.yaml", overlay), ("e.yaml", "")]
        .map(|(name, text)| Source::local(&site.write(name, text)).unwrap());
    let reading = read(&bundle, &[overlay, empty]).unwrap();
    assert!(reading.faults.is_empty(), "{:?}", reading.faults);
    let [unknown, empty] = &reading.warnings[..] else { panic!("{:?}", reading.warnings) };
    assert!(unknown.ends_with("line 2: local_overlay_enabled: unknown key, ignored"));
    assert!(empty.ends_with("e.yaml: the overlay is empty"));
    let db = app(&reading, "db");
    assert_eq!(options(db), json!({"a": "1.10", "c": "a\r\nb", "d": "no", "e": "77u/YQ0KYg=="}));
    assert!(
        db.options["c"].place.to_string().ends_with("o.yaml: line 5: applications.db.options.c")
    );
    assert_eq!((db.to.len(), db.units.as_ref().unwrap().value), (1, 2));
    assert!(db.annotations.is_empty() && db.constraints.is_none());
    let Bundle { applications, machines, relations, .. } = &reading.bundle;
    assert_eq!(json!(applications.keys().collect::<Vec<_>>()), json!(["db", "new", "web"]));
    assert_eq!(machines.keys().collect::<Vec<_>>(), [&MachineKey(5)]);
    let ends: Vec<_> = relations.iter().map(|ends| &ends.value).collect();
    assert_eq!(json!(ends), json!([["db", "web"], ["new", "db"]]));
}

#[test]
fn an_offer_is_made_once() {
    let bundle =
        "applications: {db: {charm: ./db, offers: {pg: {endpoints: [db], acl: {bob: consume}}}}}";
    let mut site = Site::new();
    let changes = site.deploy(bundle).unwrap();
    assert_eq!(changes[1..], ["offer db as pg", "grant bob consume access to offer pg"]);
    assert_eq!(site.deploy(bundle), Ok(Vec::new()));
}

#[test]
fn a_slip_is_one_fault() {
    for (bundle, expected) in [
        ("[a]", "line 1: expected a map, not a list"),
        ("name: x", "line 1: the bundle has no applications"),
        ("aplications: {db: {charm: ./db}}", "did you mean \"applications\"?"),
        (
            "applications: {db: {charm: ./db}}\nservices: {}",
            "line 2: services: this means the same",
        ),
        (
            "applications: {db: {charm: ./db}}\nweb: {charm: ./web}",
            "line 2: web: unknown key | indent",
        ),
        ("applications: {db: {charm: ./db}}\nbundle: kubernetes", "for Kubernetes"),
        ("applications: {db: {charm: ./db}}\nrelations: [[db]]", "a list of two ends"),
        (
            "applications: {Db: {charm: ./db}}\nrelations: [[db, db]]",
            "not a valid application name",
        ),
        ("applications: {db: {charm: ./db, options: {title: a,b}}}", "a value with a comma"),
        ("applications: {db: {charm: ./db}}\n---\ndb: {num_units: 2}", "line 3: db: unknown key"),
        ("applications: {db: }", "applications.db: \"charm\" is missing"),
        ("applications: {db: {charm: ./nil}}", "db.charm: cannot read nil"),
        ("applications: {db: {charm: 'local:db-0'}}", "give the path of the charm"),
        ("applications: {db: {charm: ./db, config: {}}}", "did you mean \"options\"?"),
        ("applications: {db: {charm: ./db, port: 80}}", "db.port: unknown key | use any of"),
        ("applications: {db: {charm: ./db, series: jamy}}", "did you mean \"jammy\"?"),
        ("applications: {db: {charm: ./db, series: focal}}", "db.series: charm \"db\" does not"),
        ("applications: {db: {charm: ./db, series: noble, base: ubuntu@22.04}}", "not the base"),
        ("applications: {db: {charm: ./db, options: {title: [a]}}}", "expected text, not a list"),
        ("applications: {db: {charm: ./db, options: {title: 'include-file://db'}}}", "a directory"),
        ("applications: {db: {charm: ./db, bindings: {'': dmz}}}", "the space \"dmz\""),
        ("applications: {db: {charm: ./db, bindings: {bd: alpha}}}", "did you mean \"db\"?"),
        ("applications: {db: {charm: ./db, devices: {gpu: 1}}}", "does not have \"devices\""),
        ("applications: {db: {charm: ./db, resources: {a: 1}}}", "has no resource \"a\""),
        ("applications: {web: {charm: ./web, storage: {data: 'ebs,1G'}}}", "pool \"ebs\""),
        ("applications: {web: {charm: ./web, storage: {date: 1G}}}", "did you mean \"data\"?"),
        ("applications: {logs: {charm: ./logs, num_units: 1}}", "logs.num_units: "),
    ] {
        let faults = Site::new().deploy(bundle).unwrap_err();
        assert!(faults.len() == 1 && faults[0].contains(expected), "{bundle}: {faults:?}");
    }
}

#[test]
fn a_packed_bundle_reaches_only_its_own_files() {
    let site = Site::new();
    let secret = site.write("secret", "hunter2").display().to_string();
    let pack = |bundle: &str, link: &str| {
        let path = site.dir.path().join("b.zip");
        let (mut zip, plain) =
            (ZipWriter::new(fs::File::create(&path).unwrap()), SimpleFileOptions::default());
        for (name, text) in [(FILE_NAME, bundle), ("own", "mine")] {
            zip.start_file(name, plain).unwrap();
            zip.write_all(text.as_bytes()).unwrap();
        }
        zip.add_symlink("link", link, plain).unwrap();
        zip.finish().unwrap();
        assert!(is_archive(&path));
        Source::archive(&path, &site.dir.path().join("unpacked"))
    };
    let including = |path: &str| {
        format!("applications: {{db: {{charm: db, options: {{a: 'include-file://{path}'}}}}}}")
    };
    let reading = read(&pack(&including("link"), "own").unwrap(), &[]).unwrap();
    assert_eq!(options(app(&reading, "db")), json!({"a": "mine"}));
    assert!(pack(&including("link"), "../secret").is_err());

    let digest = Digest::of("");
    for bundle in [
        including("../secret"),
        including(&secret),
        "applications: {db: {charm: ../db}}".into(),
        "applications: {db: {charm: db, resources: {a: ../secret}}}".into(),
        format!("applications: {{db: {{charm: 'local:db@sha256:{digest}'}}}}"),
        format!("applications: {{db: {{charm: db, resources: {{a: 'sha256:{digest}'}}}}}}"),
    ] {
        for source in [pack(&bundle, "own").unwrap(), Source::published("b".into(), bundle.clone())]
        {
            let faults = messages(read(&source, &[]).unwrap().faults, site.dir.path());
            assert!(
                faults.len() == 1 && faults[0].contains("a packed bundle may not"),
                "{faults:?}"
            );
        }
    }
}

#[test]
fn an_overlay_that_only_grants_an_offer_keeps_its_endpoints() {
    let offers =
        |offer: &str| format!("applications: {{db: {{charm: db, offers: {{sql: {offer}}}}}}}");
    let text = format!("{}\n---\n{}", offers("{endpoints: [db]}"), offers("{acl: {bob: read}}"));
    let bundle = Site::new().read(&text).bundle;
    let offer = &bundle.applications.values().next().unwrap().offers.values().next().unwrap().value;
    assert_eq!((offer.endpoints.len(), offer.acl.len()), (1, 1));
}
