use coven_sdk::serde_json::Value;
use coven_sdk::testing::{self, Script};
use coven_sdk::{Address, Arch, Attributes, Response, State};

use super::*;

const KEY: &str = "0123456789abcdef";
const LIST: &str = "GET /nova/servers/detail";

fn endpoints(kind: &str, path: &str) -> Value {
    let endpoint = |interface: &str, region: &str, host: &str| json!({"interface": interface, "region_id": region, "url": format!("https://{host}{path}")});
    json!({"type": kind, "endpoints": [
        endpoint("internal", "north", "inside.test"),
        endpoint("public", "south", "south.test"),
        endpoint("public", "north", "north.test"),
    ]})
}

fn login() -> Script {
    let cloud = Script::start();
    let catalog =
        [endpoints("compute", "/nova"), endpoints("network", "/"), endpoints("image", "/v2")];
    cloud.login_reply(json!({"token": {"project": {"id": "ours"}, "catalog": catalog}}));
    cloud
}

fn plugin(config: Attributes) -> OpenStack {
    let mut target = testing::target();
    target.region = Some("north".into());
    target.config = config;
    OpenStack::new(target).unwrap()
}

fn setup() -> (Script, OpenStack) {
    (login(), plugin(Attributes::default()))
}

fn server(id: &str, key: &str, status: &str) -> Value {
    let tags = testing::target().marks(key).map(|(name, value)| servers::tag(name, value));
    json!({"id": id, "status": status, "tags": tags})
}

fn expect_servers(cloud: &Script, servers: &[Value]) {
    cloud.expect(LIST).json(200, json!({"servers": servers}));
}

fn flavors() -> Value {
    let flavor = |name, vcpus, ram, disk| json!({"id": name, "name": name, "vcpus": vcpus, "ram": ram, "disk": disk});
    let mut gpu = flavor("gpu", 1, 2048, 10);
    gpu["extra_specs"] = json!({"pci_passthrough:alias": "a100:1"});
    json!([
        flavor("large", 4, 8192, 80),
        gpu,
        flavor("tiny", 1, 512, 1),
        flavor("micro", 1, 1024, 10),
        flavor("small", 1, 2048, 20),
        flavor("diskless", 16, 4096, 0),
    ])
}

fn image() -> Value {
    json!({"id": "noble", "architecture": "x86_64", "min_disk": 3, "visibility": "public"})
}

fn network(name: &str, project: &str, external: bool) -> Value {
    json!({"id": name, "name": name, "project_id": project, "router:external": external})
}

fn expect_choices(cloud: &Script, networks: &[Value]) {
    let strangers = json!({"id": "trap", "visibility": "community", "owner": "them"});
    let arm = json!({"id": "arm", "architecture": "aarch64", "visibility": "public"});
    (cloud.expect("GET /v2/images?os_distro=ubuntu&os_version=24.04&status=active"))
        .json(200, json!({"images": [strangers, arm], "next": "/v2/images?marker=arm"}));
    cloud.expect("GET /v2/images?marker=arm").json(200, json!({"images": [image()]}));
    cloud.expect("GET /nova/flavors/detail").json(200, json!({"flavors": flavors()}));
    cloud.expect("GET /v2.0/networks").json(200, json!({"networks": networks}));
}

fn memo_of(step: Result<Started>) -> Memo {
    match step.unwrap() {
        Started::Working { memo, .. } => memo,
        done => panic!("{done:?}"),
    }
}

fn planned(cloud: &Script, plugin: &OpenStack, spec: &Spec) -> Memo {
    expect_choices(cloud, &[network("private", "ours", false), network("public", "admin", true)]);
    memo_of(plugin.start(spec, &Memo::default()))
}

fn created(cloud: &Script, plugin: &OpenStack, spec: &Spec) -> Memo {
    let memo = planned(cloud, plugin, spec);
    expect_servers(cloud, &[]);
    cloud.expect("POST /nova/servers").json(202, json!({"server": {"id": "s1"}}));
    memo_of(plugin.start(spec, &memo))
}

fn last_json(cloud: &Script) -> Value {
    cloud.sent_json(cloud.sent().len() - 1)
}

#[test]
fn calls_the_regions_public_endpoint_with_a_microversion() {
    let (cloud, plugin) = setup();
    cloud.expect("GET https://north.test/nova/limits").json(200, json!({}));
    plugin.check().unwrap();
    assert_eq!(cloud.sent()[0].headers, [("OpenStack-API-Version".into(), "compute 2.61".into())]);

    for region in [Some("west".to_owned()), None] {
        let mut target = testing::target();
        target.region = region;
        let error = OpenStack::new(target).err().unwrap();
        assert_eq!(error.hint.unwrap(), "define the cloud with one of: north, south");
    }
}

#[test]
fn starts_the_smallest_usual_server_and_waits_for_it() {
    let (cloud, plugin) = setup();
    let mut spec = testing::spec();
    spec.zone = Some("az2".into());
    let memo = created(&cloud, &plugin, &spec);
    assert_eq!(
        last_json(&cloud)["server"],
        json!({
            "name": spec.hostname, "flavorRef": "small", "imageRef": "noble",
            "availability_zone": "az2", "networks": [{"uuid": "private"}],
            "tags": server("", KEY, "")["tags"], "metadata": {"coven-arch": "amd64"},
            "user_data": "I2Nsb3VkLWNvbmZpZwo=",
        })
    );
    expect_servers(&cloud, &[server("s1", KEY, "BUILD")]);
    let memo = memo_of(plugin.start(&spec, &memo));
    expect_servers(&cloud, &[server("s1", KEY, "ACTIVE")]);
    assert_eq!(plugin.start(&spec, &memo), Ok(Started::Done("s1".into())));
}

#[test]
fn chooses_flavors_by_constraints() {
    let flavors: Vec<flavors::Flavor> = coven_sdk::serde_json::from_value(flavors()).unwrap();
    let image = coven_sdk::serde_json::from_value(image()).unwrap();
    let choose = |cores, memory_mib, root_disk_mib, constraints: Attributes| {
        let mut spec = testing::spec();
        spec.at_least.cores = cores;
        spec.at_least.memory_mib = memory_mib;
        spec.at_least.root_disk_mib = root_disk_mib;
        spec.constraints = constraints;
        let chosen = flavors::choose(&flavors, &spec, &image);
        chosen.map(|(flavor, volume)| (flavor.id.as_str(), volume)).map_err(|error| error.message)
    };
    let none = Attributes::default;
    assert_eq!(choose(None, Some(256), None, none()), Ok(("micro", None)));
    assert_eq!(choose(Some(2), None, None, none()), Ok(("large", None)));
    assert_eq!(choose(Some(8), None, None, none()), Ok(("diskless", Some(20))));
    assert_eq!(choose(None, None, Some(102_401), none()), Ok(("diskless", Some(101))));
    assert_eq!(
        choose(None, None, None, [("root-disk-source", "volume")].into()),
        Ok(("small", Some(20)))
    );
    assert_eq!(choose(None, None, None, [("instance-type", "micro")].into()), Ok(("micro", None)));
    for (constraints, words) in [
        ([("instance-type", "tiny")], "does not have root-disk=3072M"),
        ([("instance-type", "huge")], "there is no flavor \"huge\""),
        ([("root-disk-source", "tape")], "cannot be \"tape\""),
    ] {
        assert!(choose(None, None, None, constraints.into()).unwrap_err().contains(words));
    }
    assert!(
        choose(Some(99), None, None, none()).unwrap_err().starts_with("no flavor has cores=99")
    );
}

#[test]
fn asks_which_network_and_finds_images_by_name() {
    let (cloud, plugin) = setup();
    expect_choices(&cloud, &[network("a", "ours", false), network("b", "ours", false)]);
    let error = plugin.start(&testing::spec(), &Memo::default()).unwrap_err();
    assert!(error.hint.unwrap().ends_with("network=NAME` with one of: a (a), b (b)"));

    let plugin = self::plugin([("image-name", "gold-{code-name}-{arch}")].into());
    cloud.expect("GET /v2/images?name=gold-noble-amd64").json(200, json!({"images": []}));
    let error = plugin.start(&testing::spec(), &Memo::default()).unwrap_err();
    assert_eq!(error.message, "Glance has no active x86_64 image named \"gold-noble-amd64\"");
}

#[test]
fn a_lost_reply_makes_no_second_server() {
    let (cloud, plugin) = setup();
    let memo = planned(&cloud, &plugin, &testing::spec());
    expect_servers(&cloud, &[]);
    cloud.expect("POST /nova/servers").no_reply();
    assert_eq!(plugin.start(&testing::spec(), &memo).unwrap_err().kind, ErrorKind::Unreachable);
    expect_servers(&cloud, &[server("s1", KEY, "ACTIVE")]);
    assert_eq!(plugin.start(&testing::spec(), &memo), Ok(Started::Done("s1".into())));
}

#[test]
fn a_created_server_is_never_created_again() {
    let (cloud, plugin) = setup();
    let memo = created(&cloud, &plugin, &testing::spec());

    expect_servers(&cloud, &[]);
    cloud
        .expect("GET /nova/servers/s1")
        .json(200, json!({"server": {"id": "s1", "status": "UNKNOWN"}}));
    memo_of(plugin.start(&testing::spec(), &memo));

    expect_servers(&cloud, &[server("twin", KEY, "ACTIVE")]);
    assert_eq!(plugin.start(&testing::spec(), &memo), Ok(Started::Done("twin".into())));

    expect_servers(&cloud, &[]);
    cloud.expect("GET /nova/servers/s1").text(404, "");
    let error = plugin.start(&testing::spec(), &memo).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Invalid);
    assert_eq!(error.message, "server s1 was created, but has been deleted");
}

#[test]
fn no_valid_host_is_no_capacity() {
    let (cloud, plugin) = setup();
    let memo = created(&cloud, &plugin, &testing::spec());
    let mut failed = server("s1", KEY, "ERROR");
    failed["fault"] = json!({"code": 500, "message": "No valid host was found. "});
    expect_servers(&cloud, &[failed]);
    let error = plugin.start(&testing::spec(), &memo).unwrap_err();
    assert_eq!(error, Error::new(ErrorKind::NoCapacity, "No valid host was found."));
}

#[test]
fn a_refusal_does_not_quote_the_user_data() {
    let (cloud, plugin) = setup();
    let memo = planned(&cloud, &plugin, &testing::spec());
    expect_servers(&cloud, &[]);
    let words = "Invalid input. Value: {'user_data': 'I2Nsb3VkLWNvbmZpZwo='}.";
    cloud.expect("POST /nova/servers").json(400, json!({"badRequest": {"message": words}}));
    let error = plugin.start(&testing::spec(), &memo).unwrap_err();
    assert_eq!(error.message, "Invalid input. Value: {'user_data': '(user-data)'}.");
}

#[test]
fn errors_keep_the_clouds_words_and_get_a_kind() {
    for (status, body, kind) in [
        (
            401,
            json!({"error": {"title": "Unauthorized", "message": "No"}}),
            ErrorKind::Unauthorized,
        ),
        (403, json!({"forbidden": {"message": "Quota exceeded for cores"}}), ErrorKind::Quota),
        (403, json!({"forbidden": {"message": "Policy doesn't allow it"}}), ErrorKind::Invalid),
        (406, json!({"computeFault": {"message": "Version 2.61"}}), ErrorKind::Unsupported),
        (409, json!({"NeutronError": {"type": "OverQuota", "message": "Full"}}), ErrorKind::Quota),
        (409, json!({"conflictingRequest": {"message": "Busy"}}), ErrorKind::Transient),
        (429, json!({"overLimit": {"message": "Slow down"}}), ErrorKind::Transient),
    ] {
        let error = api::error(&Response::new(status, body.to_string()));
        let fault = body.as_object().unwrap().values().next().unwrap();
        assert_eq!((error.kind, json!(error.message)), (kind, fault["message"].clone()));
    }
    assert!(api::error(&Response::new(502, "<h1>Bad Gateway</h1>")).message.contains("Gateway"));
}

#[test]
fn a_listing_is_whole_or_an_error() {
    let (cloud, plugin) = setup();
    let mut first = server("s1", KEY, "ACTIVE");
    first["flavor"] = json!({"vcpus": 2, "ram": 4096, "disk": 40});
    first["metadata"] = json!({"coven-arch": "arm64"});
    first["addresses"] = json!({"private": [
        {"addr": "10.0.0.5", "OS-EXT-IPS:type": "fixed"},
        {"addr": "172.24.4.9", "OS-EXT-IPS:type": "floating"},
    ]});
    let link = json!([{"rel": "next", "href": "http://inside.test/servers/detail?marker=s1"}]);
    let page = json!({"servers": [first], "servers_links": link});
    let second = "GET https://north.test/nova/servers/detail?marker=s1";

    cloud.expect(LIST).json(200, page.clone());
    let bystander = json!({"id": "theirs", "status": "ACTIVE", "tags": []});
    cloud.expect(second).json(200, json!({"servers": [bystander, server("s2", "k2", "SHUTOFF")]}));
    let instances = plugin.instances(Owner::Model).unwrap().remove(0).instances;
    assert_eq!(Vec::from_iter(instances.iter().map(|i| i.state)), [State::Running, State::Stopped]);
    assert_eq!(instances[0].addresses[1], Address::public([172, 24, 4, 9].into()));
    assert_eq!(instances[0].hardware.arch, Some(Arch::Arm64));
    assert_eq!(instances[0].hardware.root_disk_mib, Some(40960));

    cloud.expect(LIST).json(200, page);
    cloud.expect(second).json(400, json!({"badRequest": {"message": "marker [s1] not found"}}));
    assert_eq!(plugin.instances(Owner::Model).unwrap_err().kind, ErrorKind::Transient);

    cloud.expect(LIST).json(200, json!({"maintenance": true}));
    assert_eq!(plugin.instances(Owner::Model).unwrap_err().kind, ErrorKind::Transient);
}

#[test]
fn stop_spares_what_is_kept_and_releases_addresses() {
    let (cloud, plugin) = setup();
    let (keys, keep) = (["a".to_owned(), "b".to_owned()], ["kept".to_owned()]);
    let spared = [server("kept", "a", "ACTIVE"), server("other", "c", "ACTIVE")];
    let doomed = [server("twin", "a", "ACTIVE"), server("failed", "b", "ERROR")];
    expect_servers(&cloud, &[spared.clone(), doomed].concat());
    cloud.expect("DELETE /nova/servers/twin").text(204, "");
    cloud.expect("DELETE /nova/servers/failed").text(404, "");
    assert!(matches!(plugin.stop(&keys, &keep), Ok(Progress::Working(_))));

    let model = testing::target().model_uuid;
    let address = |key, id| json!({"id": id, "description": format!("coven-model={model} coven-key={key} server={id}")});
    let addresses =
        [address("a", "kept"), address("a", "twin"), address("c", "other"), json!({"id": "x"})];
    expect_servers(&cloud, &spared);
    cloud.expect("GET /v2.0/floatingips").json(200, json!({"floatingips": addresses}));
    cloud.expect("DELETE /v2.0/floatingips/twin").text(204, "");
    assert_eq!(plugin.stop(&keys, &keep), Ok(Progress::Done));
}

#[test]
fn a_public_address_is_allocated_once() {
    let (cloud, plugin) = setup();
    let mut spec = testing::spec();
    spec.constraints.set("allocate-public-ip", "true");
    let memo = created(&cloud, &plugin, &spec);
    for held in [json!([]), json!([{"id": "f"}])] {
        expect_servers(&cloud, &[server("s1", KEY, "ACTIVE")]);
        let port = json!({"id": "p", "device_id": "s1", "network_id": "private"});
        cloud.expect("GET /v2.0/ports?device_id=s1").json(200, json!({"ports": [port]}));
        cloud.expect("GET /v2.0/floatingips?port_id=p").json(200, json!({"floatingips": held}));
        if held == json!([]) {
            cloud.expect("POST /v2.0/floatingips").json(201, json!({}));
        }
        assert_eq!(plugin.start(&spec, &memo), Ok(Started::Done("s1".into())));
    }
}

#[test]
fn a_group_ends_with_exactly_its_rules_and_members() {
    let (cloud, plugin) = setup();
    let name = format!("coven-{}-app-web", testing::target().model_uuid);
    let held = |id, direction, port| {
        json!({"id": id, "direction": direction, "ethertype": "IPv4", "protocol": "tcp",
               "port_range_min": port, "port_range_max": port, "remote_ip_prefix": "0.0.0.0/0"})
    };
    let rules =
        [held("keep", "ingress", 80), held("stale", "ingress", 81), held("out", "egress", 1)];
    let groups = json!([
        {"id": "duplicate", "name": name},
        {"id": "g", "name": name, "security_group_rules": rules},
    ]);
    let port = |id, groups| json!({"id": id, "device_id": id, "network_id": "n", "security_groups": groups, "revision_number": 7});
    let ports = json!({"ports": [port("in", json!(["m", "g"])), port("join", json!(["m"])), port("leave", json!(["m", "g"]))]});
    cloud.expect("GET /v2.0/security-groups").json(200, json!({"security_groups": groups}));
    cloud.expect("DELETE /v2.0/security-group-rules/stale").text(204, "");
    cloud.expect("POST /v2.0/security-group-rules").json(201, json!({}));
    cloud.expect("GET /v2.0/ports").json(200, ports.clone());
    cloud.expect("PUT /v2.0/ports/join").json(200, json!({}));
    cloud.expect("PUT /v2.0/ports/leave").json(200, json!({}));
    cloud.expect("GET /v2.0/ports").json(200, ports);
    cloud.expect("DELETE /v2.0/security-groups/duplicate").text(204, "");

    let rule = Rule::new("tcp", 80..=80, &["0.0.0.0/0", "2001:db8::/32"]);
    let done = plugin.set_ingress("app-web", &["in".into(), "join".into()], &[rule]);
    assert_eq!(done, Ok(Progress::Done));
    assert_eq!(
        cloud.sent_json(2)["security_group_rules"],
        json!([{"security_group_id": "g", "direction": "ingress", "ethertype": "IPv6",
                "protocol": "tcp", "port_range_min": 80, "port_range_max": 80,
                "remote_ip_prefix": "2001:db8::/32", "remote_group_id": null}])
    );
    assert_eq!(cloud.sent_json(4)["port"]["security_groups"], json!(["m", "g"]));
    assert_eq!(cloud.sent_json(5)["port"]["security_groups"], json!(["m"]));
}

#[test]
fn clean_up_waits_for_a_group_in_use_and_leaves_others() {
    let (cloud, plugin) = setup();
    let name = format!("coven-{}-model", testing::target().model_uuid);
    let missing = json!({"NeutronError": {"type": "HTTPNotFound", "message": "No such resource"}});
    cloud.expect("GET /v2.0/floatingips").json(404, missing);
    let groups = json!([{"id": "a", "name": "default"}, {"id": "g", "name": name}]);
    cloud.expect("GET /v2.0/security-groups").json(200, json!({"security_groups": groups}));
    let in_use = json!({"NeutronError": {"type": "SecurityGroupInUse", "message": "g in use."}});
    cloud.expect("DELETE /v2.0/security-groups/g").json(409, in_use);
    assert_eq!(plugin.clean_up(), Ok(Progress::Working("g in use.".into())));
}

#[test]
fn adopting_replaces_only_the_controllers_tag() {
    let (cloud, plugin) = setup();
    let Target { model_uuid, controller_uuid, .. } = testing::target();
    let model = format!("coven-model={model_uuid}");
    let theirs = json!({"id": "s2", "status": "ACTIVE", "tags": [model, "coven-controller=old"]});
    expect_servers(&cloud, &[server("s1", KEY, "ACTIVE"), theirs]);
    cloud.expect("PUT /nova/servers/s2/tags").json(200, json!({}));
    assert_eq!(plugin.adopt(), Ok(Progress::Done));
    assert_eq!(
        last_json(&cloud)["tags"],
        json!([model, format!("coven-controller={controller_uuid}")])
    );
}

#[test]
fn a_server_with_no_console_yet_has_an_empty_log() {
    let (cloud, plugin) = setup();
    cloud.expect("POST /nova/servers/s1/action").text(409, "");
    cloud.expect("POST /nova/servers/s1/action").json(200, json!({"output": "a\nb"}));
    assert_eq!(plugin.boot_log("s1").unwrap(), "");
    assert_eq!(plugin.boot_log("s1").unwrap(), "a\nb");
}
