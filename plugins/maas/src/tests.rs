use coven_sdk::serde_json::Value;
use coven_sdk::testing::{Script, spec, target};
use coven_sdk::{Arch, Error, ErrorKind, Hardware, Instance, Response, State, json};

use super::*;

const KEY: &str = "0123456789abcdef";
const OTHER_KEY: &str = "fedcba9876543210";
const LIST: &str =
    "GET /MAAS/api/2.0/machines/?agent_name=coven-d0d0d0d0-0000-4000-8000-000000000002";
const ALLOCATE: &str = "POST /MAAS/api/2.0/machines/?op=allocate";

fn maas() -> Maas {
    Maas::new(target()).unwrap()
}

fn post(id: &str, op: &str) -> String {
    format!("POST /MAAS/api/2.0/machines/{id}/?op={op}")
}

fn events(id: &str) -> String {
    format!("GET /MAAS/api/2.0/events/?op=query&level=DEBUG&id={id}")
}

fn bare(id: &str, status: u8) -> Value {
    json!({
        "system_id": id, "hostname": format!("host-{id}"), "status": status, "status_name": "Word",
        "owner_data": {}, "boot_disk": null,
    })
}

fn machine(id: &str, status: u8, key: &str) -> Value {
    let mut machine = bare(id, status);
    for (name, value) in target().marks(key) {
        machine["owner_data"][name] = json!(value);
    }
    machine
}

fn event(kind: &str, description: &str) -> Value {
    json!({"created": "Fri", "level": "INFO", "type": kind, "description": description})
}

fn allocation(key: &str) -> Value {
    let [_, (_, comment)] = maas().claim(key);
    event("User acquiring node", &format!("(admin) - {comment}"))
}

fn allocated(id: &str) -> Memo {
    Memo::of(&json!({"system-id": id, "hostname": format!("host-{id}")})).unwrap()
}

fn holds(started: Result<Started>) -> Value {
    let Ok(Started::Working { memo, .. }) = started else { panic!("{started:?}") };
    memo.read::<Value>().unwrap().unwrap()["system-id"].clone()
}

/// The constraints that an allocation sends, and the error from finding no match.
fn allocate(target: Target, spec: &Spec) -> (Vec<String>, Error) {
    let cloud = Script::start();
    cloud.expect(LIST).json(200, json!([]));
    cloud.expect(ALLOCATE).text(409, "No machine available.");
    let error = Maas::new(target).unwrap().start(spec, &Memo::default()).unwrap_err();
    let fields = cloud.sent()[1].parameters().into_iter().skip(3);
    (fields.map(|(name, value)| format!("{name}={value}")).collect(), error)
}

fn listed(of: Owner) -> Vec<Instance> {
    maas().instances(of).unwrap().into_iter().flat_map(|fleet| fleet.instances).collect()
}

#[test]
fn start_allocates_marks_and_only_then_deploys() {
    let cloud = Script::start();
    cloud.expect(LIST).json(200, json!([machine("b", 6, OTHER_KEY)]));
    cloud.expect(ALLOCATE).json(200, bare("a", 10));
    cloud.expect(&format!("{}&coven-key={KEY}", post("a", "set_owner_data"))).json(200, json!({}));
    assert_eq!(holds(maas().start(&spec(), &Memo::default())), "a");

    cloud.expect(&format!("{LIST}&id=a")).json(200, json!([machine("a", 10, KEY)]));
    let deploy = post("a", "deploy") + "&distro_series=noble&user_data=I2Nsb3VkLWNvbmZpZwo%3D";
    cloud.expect(&deploy).no_reply();
    assert_eq!(maas().start(&spec(), &allocated("a")).unwrap_err().kind, ErrorKind::Unreachable);

    cloud.expect(LIST).json(200, json!([machine("a", 9, KEY)]));
    assert_eq!(maas().start(&spec(), &allocated("a")), Ok(Started::Done("a".into())));
}

#[test]
fn an_allocation_whose_reply_was_lost_is_found_by_its_comment() {
    let cloud = Script::start();
    cloud.expect(LIST).json(200, json!([bare("b", 10), bare("a", 10)]));
    cloud
        .expect(&events("b"))
        .json(200, json!({"events": [allocation(OTHER_KEY), allocation(KEY)]}));
    cloud.expect(&events("a")).json(200, json!({"events": [allocation(KEY)]}));
    cloud.expect(&post("a", "set_owner_data")).json(200, json!({}));
    assert_eq!(holds(maas().start(&spec(), &Memo::default())), "a");
}

#[test]
fn of_two_machines_with_one_key_a_repeat_takes_the_deployed_one() {
    let cloud = Script::start();
    cloud.expect(LIST).json(200, json!([machine("b", 10, KEY), machine("a", 6, KEY)]));
    assert_eq!(holds(maas().start(&spec(), &Memo::default())), "a");
}

#[test]
fn a_released_machine_is_not_replaced_nor_its_next_tenant_deployed() {
    for listing in [json!([]), json!([machine("a", 10, OTHER_KEY)])] {
        let cloud = Script::start();
        cloud.expect(LIST).json(200, listing);
        let error = maas().start(&spec(), &allocated("a")).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Invalid);
        assert_eq!(error.message, "host-a was allocated, but has since been released");
    }
}

#[test]
fn a_refused_deployment_gives_the_machine_back() {
    let cloud = Script::start();
    cloud.expect(LIST).json(200, json!([machine("a", 10, KEY)]));
    cloud.expect(&post("a", "deploy")).json(400, json!({"distro_series": ["No noble."]}));
    cloud.expect(&post("a", "release")).json(200, json!({}));
    let error = maas().start(&spec(), &allocated("a")).unwrap_err();
    assert_eq!((error.kind, &*error.message), (ErrorKind::Invalid, "distro_series: No noble."));
}

#[test]
fn constraints_become_the_allocation_s_fields() {
    let (mut target, mut spec) = (target(), spec());
    target.config.set("maas-pool", "p");
    spec.at_least = Hardware::default()
        .with_arch(Some(Arch::Arm64))
        .with_cores(Some(8))
        .with_memory_mib(Some(4096))
        .with_root_disk_mib(Some(20480));
    spec.constraints.set("tags", "gpu,^slow");
    spec.zone = Some("z".into());
    let (fields, error) = allocate(target, &spec);
    assert_eq!(
        fields.join(" "),
        "zone=z pool=p arch=arm64 cpu_count=8 mem=4096 storage=root:22 tags=gpu not_tags=slow"
    );
    assert_eq!((error.kind, &*error.message), (ErrorKind::NoCapacity, "No machine available."));
}

#[test]
fn placement_names_a_machine_or_a_pool() {
    let placed = |it: &str| {
        let mut spec = spec();
        spec.placement = Some(it.into());
        spec.zone = Some("z".into());
        spec
    };
    for (placement, fields) in [
        ("node-7.maas", "name=node-7.maas"),
        ("system-id=4y3h7n", "system_id=4y3h7n"),
        ("pool=lab", "zone=z pool=lab"),
    ] {
        assert_eq!(allocate(target(), &placed(placement)).0.join(" "), fields);
    }
    let _cloud = Script::start();
    let mut unknown_base = spec();
    unknown_base.base = "ubuntu@1.0".into();
    for spec in [placed("rack=2"), placed("system-id="), unknown_base] {
        assert_eq!(maas().start(&spec, &Memo::default()).unwrap_err().kind, ErrorKind::Invalid);
    }
}

#[test]
fn a_listing_gives_states_addresses_and_hardware() {
    let cloud = Script::start();
    let mut deployed = machine("a", 6, KEY);
    deployed.as_object_mut().unwrap().extend([
        ("architecture".into(), json!("amd64/generic")),
        ("boot_disk".into(), json!({"size": 1 << 30})),
        ("ip_addresses".into(), json!(["10.0.0.4"])),
        ("zone".into(), json!({"name": "rack-2"})),
    ]);
    let mut off = machine("b", 6, KEY);
    off["power_state"] = json!("off");
    let others = [9, 8, 14, 16].map(|status| machine("c", status, KEY));
    cloud.expect(LIST).json(200, json!([&[deployed, off][..], &others].concat()));

    let instances = listed(Owner::Model);
    let states: Vec<_> = instances.iter().map(|instance| instance.state).collect();
    use State::*;
    assert_eq!(states, [Running, Stopped, Pending, Failed, Terminating, Unknown]);
    let Instance { addresses, hardware, zone, .. } = &instances[0];
    assert_eq!(addresses[0].ip.to_string(), "10.0.0.4");
    assert_eq!((hardware.arch, hardware.root_disk_mib), (Some(Arch::Amd64), Some(1024)));
    assert_eq!(zone.as_deref(), Some("rack-2"));
}

#[test]
fn a_controller_s_listing_asks_after_no_stranger_but_an_allocated_one() {
    let cloud = Script::start();
    let listing = json!([bare("a", 4), bare("b", 6), bare("c", 10), bare("d", 10)]);
    cloud.expect("GET /MAAS/api/2.0/machines/").json(200, listing);
    let theirs = event("User acquiring node", "(admin)");
    cloud.expect(&events("c")).json(200, json!({"events": [theirs, allocation(KEY)]}));
    cloud.expect(&events("d")).json(200, json!({"events": [allocation(KEY)]}));
    let ids: Vec<_> = listed(Owner::Controller).into_iter().map(|it| it.id).collect();
    assert_eq!(ids, ["d"]);
}

#[test]
fn a_failed_deployment_says_why_at_the_cost_of_one_request() {
    let cloud = Script::start();
    let mut failed = machine("a", 11, KEY);
    failed["error_description"] = json!("Installation failed.");
    cloud.expect(LIST).json(200, json!([failed]));
    let log = "GET /MAAS/api/2.0/nodes/a/results/current-installation/?op=download";
    cloud.expect(log).text(200, "start\nI/O error on sda\nStderr: ''\n");
    cloud.expect(LIST).json(200, json!([failed]));
    for _ in 0..2 {
        let detail = listed(Owner::Model).remove(0).detail.unwrap();
        assert_eq!(detail, "Installation failed. The installer said: I/O error on sda");
    }
}

#[test]
fn stop_releases_every_match_but_those_kept_even_past_a_refusal() {
    let cloud = Script::start();
    let (locked, kept) = (machine("a", 6, KEY), machine("b", 6, KEY));
    let listing = json!([locked, kept, bare("c", 10), machine("d", 6, OTHER_KEY)]);
    cloud.expect(LIST).json(200, listing);
    cloud.expect(&events("c")).json(200, json!({"events": [allocation(KEY)]}));
    cloud.expect(&post("a", "release")).text(403, "Machine is locked.");
    cloud.expect(&post("c", "release")).json(200, json!({}));
    let error = maas().stop(&[KEY.into()], &["b".into()]).unwrap_err();
    assert_eq!(error.message, "cannot release host-a: Machine is locked.");
}

#[test]
fn stop_works_in_batches() {
    let cloud = Script::start();
    cloud.expect(LIST).json(200, json!(vec![machine("a", 6, KEY); BATCH + 2]));
    (0..BATCH).for_each(|_| cloud.expect(&post("a", "release")).json(200, json!({})));
    let left = Progress::Working("releasing machines, 2 to go".into());
    assert_eq!(maas().stop(&[KEY.into()], &[]), Ok(left));
}

#[test]
fn clean_up_releases_only_what_was_never_marked() {
    let cloud = Script::start();
    cloud.expect(LIST).json(200, json!([machine("a", 10, KEY), bare("b", 6), bare("c", 10)]));
    cloud.expect(&post("c", "release")).json(200, json!({}));
    assert_eq!(maas().clean_up(), Ok(Progress::Done));
}

#[test]
fn adopt_rewrites_another_controller_s_mark() {
    let cloud = Script::start();
    let mut foreign = machine("b", 6, OTHER_KEY);
    foreign["owner_data"]["coven-controller"] = json!("old");
    cloud.expect(LIST).json(200, json!([machine("a", 6, KEY), foreign]));
    let marks = format!("&coven-key={OTHER_KEY}&coven-controller={}", target().controller_uuid);
    cloud.expect(&(post("b", "set_owner_data") + &marks)).json(200, json!({}));
    assert_eq!(maas().adopt(), Ok(Progress::Done));
}

#[test]
fn the_boot_log_is_this_tenancy_s_events_oldest_first() {
    let cloud = Script::start();
    let said = |text| event("Node status event", text);
    let began = event("User acquiring node", "(admin)");
    let newest_first = json!([said("second"), event("Deployed", ""), began, said("last tenant")]);
    cloud.expect(&events("a")).json(200, json!({"events": newest_first}));
    assert_eq!(
        maas().boot_log("a").unwrap(),
        "Fri INFO User acquiring node: (admin)\nFri INFO Deployed\nFri INFO Node status event: second"
    );
}

#[test]
fn every_way_of_writing_the_endpoint_reaches_the_api() {
    for tail in ["", "/", "/MAAS", "/MAAS/", "/MAAS/api/2.0", "/MAAS/api/2.0/"] {
        let cloud = Script::start();
        cloud.expect("GET http://m:5240/MAAS/api/2.0/zones/").json(200, json!([{"name": "a"}]));
        let mut target = target();
        target.endpoint = format!("http://m:5240{tail}");
        assert_eq!(Maas::new(target).unwrap().zones(), Ok(vec![Zone::new("a")]));
    }
}

#[test]
fn errors_keep_maas_s_words_and_get_a_kind() {
    let busy = Response::new(503, "No rack controller.").with_header("Retry-After", "10");
    for (reply, kind, seconds) in [
        (
            Response::new(401, "Authorization Error: Invalid API key."),
            ErrorKind::Unauthorized,
            None,
        ),
        (Response::new(403, "You may not."), ErrorKind::Invalid, None),
        (busy, ErrorKind::Transient, Some(10)),
    ] {
        let cloud = Script::start();
        cloud.expect("GET /MAAS/api/2.0/zones/").reply(reply.clone());
        let error = maas().check().unwrap_err();
        assert_eq!((error.kind, error.message), (kind, reply.text().into_owned()));
        assert_eq!(error.retry_after, seconds.map(Duration::from_secs));
    }
}
