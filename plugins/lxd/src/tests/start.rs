use super::*;
use crate::start::Step;

const CREATE: &str = "POST /1.0/instances?project=default";

fn step(from: Option<Step>) -> Result<Started> {
    lxd().start(&spec(), &from.map(|step| Memo::of(&step).unwrap()).unwrap_or_default())
}

fn next(from: Option<Step>) -> Step {
    let started = step(from);
    let Ok(Started::Working { memo, .. }) = started else { panic!("{started:?}") };
    memo.read().unwrap().unwrap()
}

fn creating(tries: u8) -> Step {
    Step::Creating { operation: "op".into(), tries }
}

impl Server {
    fn lacks_the_instance(&self) {
        self.refuse(&about("GET", ""), 404, "Instance not found");
    }
}

#[test]
fn an_instance_is_created_and_only_once_that_is_stored_started() {
    let cloud = Server::start();
    cloud.lacks_the_instance();
    cloud.operate(CREATE, 103, "");
    assert_eq!(next(None), creating(1));
    let sent = cloud.0.sent_json(1);
    assert_eq!((&sent["name"], &sent["source"]["alias"]), (&json!(NAME), &json!("24.04")));
    let mut config = record("")["config"].take();
    config["cloud-init.user-data"] = json!("#cloud-config\n");
    assert_eq!(sent["config"], config);

    cloud.answer(WAIT, operation(200, ""));
    assert_eq!(next(Some(creating(1))), Step::Created);

    cloud.answer(&about("GET", ""), record("Stopped"));
    cloud.operate(&about("PUT", "/state"), 200, "");
    assert_eq!(step(Some(Step::Created)), Ok(Started::Done(NAME.into())));
}

#[test]
fn constraints_and_placement_shape_the_request() {
    let cloud = Server::start();
    cloud.lacks_the_instance();
    let disk = json!({"type": "disk", "path": "/", "pool": "fast", "limits.read": "1MB"});
    cloud.answer("GET /1.0/profiles/default", json!({"devices": {"main": disk}}));
    cloud.operate(&format!("{CREATE}&target=@gpus"), 200, "");
    let mut spec = spec();
    spec.at_least = Hardware::default()
        .with_arch(Some(Arch::Arm64))
        .with_cores(Some(2))
        .with_memory_mib(Some(0))
        .with_root_disk_mib(Some(9000));
    spec.constraints.set("virt-type", "virtual-machine");
    spec.zone = Some("node1".into());
    spec.placement = Some("@gpus".into());
    lxd().start(&spec, &Memo::default()).unwrap();

    let sent = cloud.0.sent_json(2);
    assert_eq!(sent["type"], "virtual-machine");
    assert_eq!(sent["source"]["alias"], "24.04/arm64");
    assert_eq!(sent["config"]["limits.cpu"], "2");
    assert_eq!(sent["config"].get("limits.memory"), None);
    let mut resized = disk;
    resized["size"] = json!("9000MiB");
    assert_eq!(sent["devices"], json!({"main": resized}));
}

#[test]
fn image_id_is_a_local_alias_or_fingerprint() {
    for (field, id) in [("alias", "golden"), ("fingerprint", "5f5f5f5f5f5f")] {
        let cloud = Server::start();
        cloud.lacks_the_instance();
        cloud.operate(CREATE, 200, "");
        let mut spec = spec();
        spec.constraints.set("image-id", id);
        lxd().start(&spec, &Memo::default()).unwrap();
        assert_eq!(cloud.0.sent_json(1)["source"], json!({"type": "image", field: id}));
    }
}

#[test]
fn the_host_name_is_used_if_it_names_the_model() {
    let hostname = format!("coven-000002-7-{KEY}");
    let mut spec = spec();
    spec.hostname = hostname.clone();
    assert_eq!(instance::name_for(&spec, &target().model_uuid), hostname);
}

#[test]
fn a_create_that_loses_to_its_twin_has_succeeded() {
    let cloud = Server::start();
    cloud.lacks_the_instance();
    cloud.operate(CREATE, 400, "This \"instances\" entry already exists");
    cloud.answer(&about("GET", ""), record("Stopped"));
    assert_eq!(next(None), Step::Created);
}

#[test]
fn a_start_that_loses_to_its_twin_has_succeeded() {
    let cloud = Server::start();
    cloud.answer(WAIT, operation(400, "The instance is already running"));
    cloud.answer(&about("GET", ""), record("Running"));
    let starting = Step::Starting { operation: "op".into() };
    assert_eq!(step(Some(starting)), Ok(Started::Done(NAME.into())));
}

#[test]
fn an_instance_that_has_gone_is_not_made_again() {
    let cloud = Server::start();
    cloud.lacks_the_instance();
    let error = step(Some(Step::Created)).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Invalid);
    assert!(error.message.ends_with("was created, but has since been deleted"));
}

#[test]
fn a_stranger_s_instance_of_the_same_name_is_left_alone() {
    let cloud = Server::start();
    cloud.answer(&about("GET", ""), json!({"name": NAME, "status": "Stopped", "config": {}}));
    assert!(step(None).unwrap_err().message.ends_with("that coven did not make"));
}

#[test]
fn a_forgotten_create_that_left_nothing_is_tried_again_but_not_for_ever() {
    let cloud = Server::start();
    cloud.refuse(WAIT, 404, "Operation not found");
    cloud.lacks_the_instance();
    cloud.operate(CREATE, 103, "");
    assert_eq!(next(Some(creating(2))), creating(3));

    cloud.refuse(WAIT, 404, "Operation not found");
    cloud.lacks_the_instance();
    assert_eq!(step(Some(creating(3))).unwrap_err().kind, ErrorKind::Invalid);
}

#[test]
fn a_newer_lxd_s_wait_that_times_out_is_no_failure() {
    let cloud = Server::start();
    let late = json!({"type": "error", "error": "deadline", "error_code": 500, "metadata": null});
    cloud.0.expect(WAIT).json(200, late);
    let mut fetching = operation(103, "");
    fetching["metadata"] = json!({"download_progress": "rootfs: 40%"});
    cloud.answer("GET /1.0/operations/op", fetching);
    assert_eq!(
        step(Some(creating(1))),
        Started::working("fetching the image: rootfs: 40%", &creating(1))
    );
}

#[test]
fn failures_keep_lxd_s_words_and_get_a_kind() {
    for (status, words, kind) in [
        (403, "not authorized", ErrorKind::Unauthorized),
        (403, "Cluster member is evacuated", ErrorKind::NoCapacity),
        (500, "Missing event connection with target cluster member", ErrorKind::NoCapacity),
        (500, "Reached maximum number of instances in project \"a\"", ErrorKind::Quota),
        (500, "Requested profile \"a\" doesn't exist", ErrorKind::Invalid),
        (503, "LXD is shutting down", ErrorKind::Transient),
        (202, "write /var/lib/lxd: No space left on device", ErrorKind::NoCapacity),
        (202, "Failed getting remote image info: i/o timeout", ErrorKind::Transient),
        (
            202,
            "Failed getting remote image info: The requested image couldn't be found",
            ErrorKind::Invalid,
        ),
    ] {
        let cloud = Server::start();
        cloud.lacks_the_instance();
        match status {
            202 => cloud.operate(CREATE, 400, words),
            _ => cloud.refuse(CREATE, status, words),
        }
        if kind == ErrorKind::Quota {
            cloud.lacks_the_instance();
        }
        let error = step(None).unwrap_err();
        assert_eq!((error.kind, error.message.as_str()), (kind, words));
    }
}
