mod enrol;
mod start;

use coven_sdk::serde_json::Value;
use coven_sdk::testing::{Script, spec, target};
use coven_sdk::{Arch, ErrorKind, Hardware, Instance, State};

use super::*;

const KEY: &str = "0123456789abcdef";
const NAME: &str = "coven-000002-0123456789abcdef";
const LIST: &str = "GET /1.0/instances?project=default";
const OPERATIONS: &str = "GET /1.0/operations?recursion=1&project=default";
const WAIT: &str = "GET /1.0/operations/op/wait";

/// LXD's side of a conversation.
struct Server(Script);

impl Server {
    fn start() -> Self {
        Self(Script::start())
    }

    fn answer(&self, request: &str, metadata: Value) {
        self.0.expect(request).json(200, json!({"type": "sync", "metadata": metadata}));
    }

    fn refuse(&self, request: &str, status: u16, why: &str) {
        let body = json!({"type": "error", "error": why, "error_code": status, "metadata": null});
        self.0.expect(request).json(status, body);
    }

    /// Begins an operation, which a wait then finds with this status and error.
    fn operate(&self, request: &str, status: u16, err: &str) {
        self.0.expect(request).json(202, json!({"type": "async", "metadata": operation(103, "")}));
        self.answer(WAIT, operation(status, err));
    }
}

fn lxd() -> Lxd {
    Lxd::new(target()).unwrap()
}

fn about(method: &str, part: &str) -> String {
    format!("{method} /1.0/instances/{NAME}{part}?project=default")
}

fn operation(status: u16, err: &str) -> Value {
    let resources = json!({"instances": [format!("/1.0/instances/{NAME}?project=default")]});
    json!({"id": "op", "status_code": status, "err": err, "resources": resources, "metadata": null})
}

fn server(auth: &str, extensions: &[&str], https_address: &str) -> Value {
    json!({
        "auth": auth, "api_extensions": extensions, "config": {"core.https_address": https_address},
        "environment": {"certificate": "SERVER", "server_clustered": true},
    })
}

fn record(status: &str) -> Value {
    let mut record = json!({"name": NAME, "status": status, "location": "none", "config": {}});
    for (mark, value) in target().marks(KEY) {
        record["config"][instance::config_key(mark)] = json!(value);
    }
    record
}

fn offline(name: &str) -> Value {
    json!({"name": name, "status": "Error", "location": "node2", "config": null, "state": null})
}

fn listed(of: Owner) -> Result<Vec<Instance>> {
    Ok(lxd().instances(of)?.into_iter().flat_map(|fleet| fleet.instances).collect())
}

#[test]
fn check_wants_trust_a_recent_lxd_and_the_project() {
    let cloud = Server::start();
    cloud.answer("GET /1.0", server("untrusted", &["cloud_init"], ""));
    assert_eq!(lxd().check().unwrap_err().kind, ErrorKind::Unauthorized);
    cloud.answer("GET /1.0", server("trusted", &[], ""));
    assert_eq!(lxd().check().unwrap_err().kind, ErrorKind::Unsupported);
    cloud.answer("GET /1.0", server("trusted", &["cloud_init"], ""));
    cloud.refuse("GET /1.0/projects/default", 404, "Project not found");
    assert_eq!(lxd().check().unwrap_err().message, "LXD has no project \"default\"");
}

#[test]
fn only_online_members_are_available_zones() {
    let cloud = Server::start();
    cloud.answer("GET /1.0", server("trusted", &[], ""));
    let members =
        ["Online", "Offline", "Evacuated"].map(|it| json!({"server_name": it, "status": it}));
    cloud.answer("GET /1.0/cluster/members?recursion=1", json!(members));
    let available: Vec<_> = lxd().zones().unwrap().iter().map(|zone| zone.available).collect();
    assert_eq!(available, [true, false, false]);
}

#[test]
fn a_listing_gives_hardware_and_the_addresses_that_others_can_reach() {
    let cloud = Server::start();
    let address = |address, scope| json!({"address": address, "scope": scope});
    let mut running = record("Running");
    running["architecture"] = json!("aarch64");
    running["expanded_config"] = json!({"limits.cpu": "2", "limits.memory": "4GiB"});
    running["expanded_devices"] = json!({"d": {"type": "disk", "path": "/", "size": "10GB"}});
    running["state"] = json!({"network": {
        "docker0": {"addresses": [address("172.17.0.1", "global")], "host_name": ""},
        "eth0": {"addresses": [address("10.0.0.4", "global"), address("fe80::1", "link")]},
    }});
    let stranger = json!({"name": NAME, "status": "Running", "config": {}});
    cloud.answer(LIST, json!([running, stranger]));

    let [instance] = &listed(Owner::Model).unwrap()[..] else { panic!("not one instance") };
    assert_eq!((instance.state, &instance.zone), (State::Running, &None));
    let addresses: Vec<_> = instance.addresses.iter().map(|it| it.ip.to_string()).collect();
    assert_eq!(addresses, ["10.0.0.4"]);
    let Hardware { arch, cores, memory_mib, root_disk_mib, .. } = instance.hardware;
    assert_eq!((arch, cores), (Some(Arch::Arm64), Some(2)));
    assert_eq!((memory_mib, root_disk_mib), (Some(4096), Some(9536)));
}

#[test]
fn an_instance_that_has_never_run_is_pending_not_stopped() {
    let cloud = Server::start();
    let mut halted = record("Stopped");
    halted["config"]["volatile.last_state.power"] = json!("STOPPED");
    cloud.answer(LIST, json!([record("Stopped"), halted]));
    let states: Vec<_> = listed(Owner::Model).unwrap().iter().map(|it| it.state).collect();
    assert_eq!(states, [State::Pending, State::Stopped]);
}

#[test]
fn an_instance_on_an_offline_member_is_known_by_its_name() {
    let cloud = Server::start();
    let listing = json!([offline(NAME), offline("coven-99ffff-0123456789abcdef"), offline("web")]);
    cloud.answer(LIST, listing.clone());
    let [instance] = &listed(Owner::Model).unwrap()[..] else { panic!("not one instance") };
    assert_eq!((instance.state, instance.key.as_str()), (State::Unknown, KEY));
    assert_eq!(instance.detail.as_deref(), Some("cluster member node2 is offline"));

    // The second may be in another of this controller's models.
    cloud.answer("GET /1.0/instances?all-projects=true", listing);
    assert_eq!(listed(Owner::Controller).unwrap_err().kind, ErrorKind::Transient);
}

#[test]
fn stop_forces_a_halt_then_deletes() {
    let cloud = Server::start();
    cloud.answer(OPERATIONS, json!({"success": [operation(200, "")]}));
    cloud.answer(LIST, json!([record("Running")]));
    cloud.operate(&about("PUT", "/state"), 200, "");
    cloud.operate(&about("DELETE", ""), 200, "");
    assert_eq!(lxd().stop(&[KEY.into()], &[]), Ok(Progress::Done));
    assert_eq!(cloud.0.sent_json(2)["force"], true);
}

#[test]
fn stop_spares_other_keys_and_what_is_kept() {
    for (key, keep) in [("fedcba9876543210", ""), (KEY, NAME)] {
        let cloud = Server::start();
        cloud.answer(OPERATIONS, json!({"running": [operation(103, "")]}));
        cloud.answer(LIST, json!([record("Running")]));
        assert_eq!(lxd().stop(&[key.into()], &[keep.into()]), Ok(Progress::Done));
    }
}

#[test]
fn stop_is_not_done_while_an_instance_may_remain() {
    let cloud = Server::start();
    let stop = || lxd().stop(&[KEY.into()], &[]);
    cloud.answer(OPERATIONS, json!({"running": [operation(103, "")]}));
    cloud.answer(LIST, json!([]));
    assert_eq!(stop(), Ok(Progress::Working("removing instances, 1 to go".into())));

    cloud.answer(OPERATIONS, json!({}));
    cloud.answer(LIST, json!([offline(NAME)]));
    assert!(stop().unwrap_err().message.ends_with("on cluster member node2"));

    cloud.answer(OPERATIONS, json!({}));
    cloud.answer(LIST, json!([record("Stopped")]));
    cloud.operate(&about("DELETE", ""), 400, "Container is protected");
    assert_eq!(stop().unwrap_err().message, "Container is protected");
}

#[test]
fn the_boot_log_is_cloud_init_s_or_else_the_console() {
    let cloud = Server::start();
    cloud.0.expect(&about("GET", "/files")).text(200, &("x".repeat(LOG_TAIL_BYTES) + "end"));
    let log = lxd().boot_log(NAME).unwrap();
    assert!(log.ends_with("end") && log.len() == LOG_TAIL_BYTES);
    cloud.refuse(&about("GET", "/files"), 404, "not found");
    cloud.0.expect(&about("GET", "/console")).text(200, "systemd");
    assert_eq!(lxd().boot_log(NAME).unwrap(), "systemd");
}

#[test]
fn adopt_rewrites_another_controller_s_mark() {
    let cloud = Server::start();
    let mut foreign = record("Running");
    foreign["config"]["user.coven-controller"] = json!("old");
    cloud.answer(LIST, json!([record("Running"), foreign]));
    cloud.answer(&about("PATCH", ""), json!({}));
    assert_eq!(lxd().adopt(), Ok(Progress::Done));
    let config = json!({"user.coven-controller": target().controller_uuid});
    assert_eq!(cloud.0.sent_json(1), json!({"config": config}));
}
