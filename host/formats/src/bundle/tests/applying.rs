use coven_model::commands::{AddMachines, AddUnits, Configure, Expose, RemoveUnits};

use super::*;

/// Two applications, each given as the count of its units and their placement.
fn placed(machines: &str, db: &str, web: &str) -> String {
    let app = |name: &str, given: &str| {
        let (units, to) = given.split_once(' ').unwrap_or((given, ""));
        format!("  {name}: {{charm: ./{name}, num_units: {units}, to: [{to}]}}\n")
    };
    format!("machines: {{{machines}}}\napplications:\n{}{}", app("db", db), app("web", web))
}

#[test]
fn units_go_where_they_are_placed_once_and_an_export_says_the_same() {
    for (machines, db, web, expected) in [
        ("", "2", "1", "db/0@0 db/1@1 web/0@2"),
        ("5, 9", "2 9, 5", "1 '5'", "db/0@1 db/1@0 web/0@0"),
        ("0", "3 new, 0", "0", "db/0@1 db/1@0 db/2@0"),
        ("0", "2 'lxd:0'", "1 'lxc:new'", "db/0@0/lxd/0 db/1@0/lxd/1 web/0@1/lxd/0"),
        ("", "3 web", "2", "db/0@0 db/1@1 db/2@2 web/0@0 web/1@1"),
        ("", "3", "2 db/1, db", "db/0@0 db/1@1 db/2@2 web/0@1 web/1@2"),
        ("", "2 new, db/0", "1 'lxd:db/1'", "db/0@0 db/1@0 web/0@0/lxd/0"),
        ("0", "1 'lxd:0'", "2 db/0, 'lxd:db/0'", "db/0@0/lxd/0 web/0@0/lxd/0 web/1@0/lxd/1"),
        ("0, 1, 2", "2 0, 1", "2 1, 2", "db/0@0 db/1@1 web/0@1 web/1@2"),
    ] {
        let (mut site, bundle) = (Site::new(), placed(machines, db, web));
        site.deploy(&bundle).unwrap();
        assert_eq!(site.units(), expected, "{bundle}");
        assert_eq!(site.deploy(&bundle), Ok(Vec::new()), "{bundle}");
        assert_eq!(site.diff(&bundle), json!({}), "{bundle}");

        let export = site.export();
        assert_eq!(site.deploy(&export), Ok(Vec::new()), "{export}");
        site.model = empty_model();
        site.deploy(&export).unwrap();
        assert_eq!((site.units().as_str(), site.diff(&export)), (expected, json!({})), "{export}");
    }
}

#[test]
fn a_lost_unit_comes_back_to_its_own_place() {
    let (mut site, bundle) = (Site::new(), placed("0, 1, 2", "3 0, 1, 2", "2 0, 'lxd:2'"));
    site.deploy(&bundle).unwrap();
    site.command::<RemoveUnits>(json!({"units": ["db/0", "db/1"]}));
    let expected = [
        "add new machine 3 (bundle machine 1)",
        "add unit db/3 to machine 0",
        "add unit db/4 to machine 3",
    ];
    assert_eq!(site.deploy(&bundle).unwrap(), expected);
}

#[test]
fn the_models_machines_are_used_only_when_they_are_mapped() {
    for (map, expected) in [
        ("", Ok("db/0@2 db/1@3 web/0@4")),
        ("existing", Ok("db/0@0 db/1@1 web/0@2")),
        ("7=0", Ok("db/0@2 db/1@3 web/0@0")),
        ("existing, 7=0", Ok("db/0@2 db/1@1 web/0@0")),
        ("7=5", Err("--map-machines 7=5: the model has no machine 5")),
        ("5=0", Err("--map-machines 5=0: the bundle has no machine 5")),
    ] {
        let mut site = Site::new();
        site.command::<AddMachines>(json!({"count": 2}));
        site.flags.machines = map.parse().unwrap();
        let bundle = format!("series: noble\n{}", placed("0, 1, 7", "2 0, 1", "1 7"));
        match (site.deploy(&bundle), expected) {
            (Ok(_), Ok(units)) => assert_eq!(site.units(), units, "{map}"),
            (Err(faults), Err(fault)) => assert!(faults[0].starts_with(fault), "{faults:?}"),
            (outcome, _) => panic!("{map}: {outcome:?}"),
        }
    }
}

#[test]
fn a_placement_that_cannot_be_is_one_fault() {
    for (machines, db, web, expected) in [
        ("", "1 0", "0", "line 3: applications.db.to[0]: the bundle has no machine 0"),
        ("0", "1", "0", "line 1: machines.0: no unit is placed on machine 0"),
        ("", "1 new, new", "1 db", "db.to[1]: this is placement 2, but num_units is 1"),
        ("", "1", "1 db/1", "web.to[0]: the bundle has no unit db/1"),
        ("", "1 wbe", "1", "no application \"wbe\" | did you mean \"web\"?"),
        ("", "1 lxd", "1", "write lxd:new"),
        ("0", "1 'kvm:0'", "1 db/0", "coven does not have kvm containers"),
        ("0", "1 lxd: 0", "1", "leave no space in lxd:0"),
        ("", "1 zone=a", "1", "\"zone=a\" is not a placement"),
        ("", "1 db/0", "1 db/0", "db.to[0]: this waits for db/0, which waits for it"),
        ("0", "-1 0", "1 db/3", "db.num_units: expected a whole number"),
        ("", "10000", "1", "the bundle has over 10000 units"),
        ("", "2 web/4294967294, web", "4294967295", "the bundle has over 10000 units"),
        ("0: {series: jammy}", "1 0", "1 db", "web.to[0]: cannot put \"web\" on machine 0"),
    ] {
        let faults = Site::new().deploy(&placed(machines, db, web)).unwrap_err();
        assert!(faults.len() == 1 && faults[0].contains(expected), "{expected}: {faults:?}");
    }
}

#[test]
fn a_bundle_that_is_too_large_is_refused_even_if_it_came_from_no_file() {
    let mut site = Site::new();
    let mut bundle = site.read("applications: {db: {charm: ./db}}\nrelations: [[db, db]]").bundle;
    bundle.relations = vec![bundle.relations[0].clone(); 5001];
    let diff = DiffBundle { bundle: bundle.clone(), ..DiffBundle::default() };
    let deploy = DeployBundle { bundle, ..DeployBundle::default() };
    let context = Context { now: Timestamp::UNIX_EPOCH, manifest: &site.manifest };
    let refusal = deploy.apply(&Fetched::default(), &mut site.model, context).unwrap_err();
    assert_eq!(refusal.message, "the bundle has more than 1000 applications or 5000 relations");
    assert_eq!(diff.answer(&site.model).unwrap_err(), refusal);
}

#[test]
fn a_diff_names_what_has_changed_and_deploying_undoes_only_what_the_bundle_says() {
    let mut site = Site::new();
    let bundle = "applications:
  db: {charm: ./db, num_units: 1, options: {port: '80', title: hi}, constraints: mem=1G}
  web: {charm: ./web, options: {trust: yes}, annotations: {x: 1}, storage: {data: 1G}, expose: true}
  logs: {charm: ./logs, exposed-endpoints: {host: {expose-to-spaces: [alpha]}}}
relations: [[db, web], [logs, db], ['web:db', db]]";
    site.flags.trust = true;
    site.deploy(bundle).unwrap();
    site.command::<Configure>(
        json!({"application": "db", "set": {"port": "81"}, "reset": ["title"]}),
    );
    site.command::<AddUnits>(json!({"application": "db", "count": 1}));
    site.command::<AddMachines>(json!({"count": 1}));
    site.command::<Expose>(json!({"application": "web", "sources": ["10.0.0.0/8"]}));
    let sources = |cidrs: &[&str]| json!({"expose-to-cidrs": cidrs});
    let expected = json!({
        "applications": {
            "db": {
                "num_units": {"bundle": 1, "model": 2},
                "options": {"port": {"bundle": 80, "model": 81}},
            },
            "web": {"exposed_endpoints": {"": {
                "bundle": sources(&["0.0.0.0/0", "::/0"]), "model": sources(&["10.0.0.0/8"]),
            }}},
        },
        "machines": {"2": {"missing": "bundle"}},
    });
    assert_eq!(site.diff(bundle), expected);
    assert_eq!(site.deploy(bundle).unwrap(), ["set options of db: port, title"]);

    let export = site.export();
    site.model = empty_model();
    let missing = site.diff(&export);
    assert_eq!(missing["applications"]["logs"], json!({"missing": "model"}));
    assert_eq!(missing["relations"]["bundle-additions"][0], json!(["db:db", "web:db"]));
    assert!(site.deploy(&export).unwrap_err()[0].contains("web.trust: \"web\" asks for"));
    site.flags.trust = true;
    site.deploy(&export).unwrap();
    assert_eq!((site.diff(&export), site.export()), (json!({}), export));
}

#[test]
fn a_charm_that_has_changed_is_refreshed_and_another_is_refused() {
    let mut site = Site::new();
    site.deploy("applications: {db: {charm: ./db}}").unwrap();
    site.write("db/README", "new");
    assert_eq!(
        site.deploy("applications: {db: {charm: ./db}}").unwrap(),
        ["refresh db to local:db-1"]
    );
    assert_eq!(site.deploy("applications: {db: {charm: 'local:db-1'}}"), Ok(Vec::new()));
    let faults = site.deploy("applications: {db: {charm: ./web}}").unwrap_err();
    assert!(faults[0].contains("db.charm: \"db\" is deployed from local:db-1"), "{faults:?}");
}
