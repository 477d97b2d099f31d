use std::time::Duration;

use coven_sdk::serde_json::Value;
use coven_sdk::testing::{Script, spec, target};
use coven_sdk::{Address, ErrorKind, State, json};

use super::*;

fn provider() -> Cloud {
    Cloud::new(target()).unwrap()
}

fn machine(id: &str, key: &str) -> Value {
    json!({
        "id": id, "key": key, "name": null, "state": "running", "zone": "zone-a",
        "address": "127.1.2.3", "hardware": {"arch": "amd64"},
        "marks": {"coven-controller": target().controller_uuid, "coven-model": target().model_uuid},
    })
}

fn marked(mut machine: Value, mark: &str, value: &str) -> Value {
    machine["marks"][mark] = json!(value);
    machine
}

#[test]
fn start_sends_the_key_the_marks_and_the_user_data() {
    let cloud = Script::start();
    cloud.expect("POST /v1/machines").json(201, machine("m-1", &spec().key));

    assert_eq!(provider().start(&spec(), &Memo::default()), Ok(Started::Done("m-1".into())));
    let sent = cloud.sent_json(0);
    assert_eq!(sent["key"], spec().key);
    assert_eq!(sent["marks"], machine("", "")["marks"]);
    assert_eq!(sent["user_data"], "I2Nsb3VkLWNvbmZpZwo=");
}

#[test]
fn a_refusal_keeps_the_cloud_s_words_and_says_what_to_do() {
    let cloud = Script::start();
    for (status, code, kind) in [
        (409, "no-capacity", ErrorKind::NoCapacity),
        (403, "quota", ErrorKind::Quota),
        (400, "invalid", ErrorKind::Invalid),
        (500, "internal", ErrorKind::Transient),
    ] {
        cloud
            .expect("POST /v1/machines")
            .json(status, json!({"code": code, "message": "its own words"}));
        assert_eq!(
            provider().start(&spec(), &Memo::default()),
            Err(Error::new(kind, "its own words").with_code(code))
        );
    }
    cloud
        .expect("GET /v1/zones")
        .reply(Response::new(429, "slow down").with_header("Retry-After", "2"));
    assert_eq!(provider().check().unwrap_err().retry_after, Some(Duration::from_secs(2)));
}

#[test]
fn a_listing_leaves_out_strangers() {
    let cloud = Script::start();
    let machines = [machine("m-1", "a"), marked(machine("m-2", "b"), "coven-model", "another")];
    cloud
        .expect(&format!("GET /v1/machines?coven-model={}", target().model_uuid))
        .json(200, json!({"machines": machines}));

    let fleets = provider().instances(Owner::Model).unwrap();
    let [Fleet { instances, .. }] = &fleets[..] else { panic!("{fleets:?}") };
    let [instance] = &instances[..] else { panic!("{instances:?}") };
    assert_eq!(
        (instance.id.as_str(), instance.key.as_str(), instance.state),
        ("m-1", "a", State::Running)
    );
    assert_eq!(instance.addresses, [Address::cloud_local([127, 1, 2, 3].into())]);
}

#[test]
fn stop_spares_other_keys_and_kept_instances() {
    let cloud = Script::start();
    let machines = [
        machine("kept", "a"),
        machine("duplicate", "a"),
        machine("other", "b"),
        machine("gone", "c"),
    ];
    cloud.expect("GET /v1/machines").json(200, json!({"machines": machines}));
    cloud.expect("DELETE /v1/machines/duplicate").text(204, "");
    cloud
        .expect("DELETE /v1/machines/gone")
        .json(404, json!({"code": "not-found", "message": "no such machine"}));

    assert_eq!(provider().stop(&["a".into(), "c".into()], &["kept".into()]), Ok(Progress::Done));
}

#[test]
fn a_long_stop_takes_more_calls() {
    let cloud = Script::start();
    cloud
        .expect("GET /v1/machines")
        .json(200, json!({"machines": vec![machine("m", "a"); BATCH + 2]}));
    (0..BATCH).for_each(|_| cloud.expect("DELETE /v1/machines/m").text(204, ""));

    assert_eq!(
        provider().stop(&["a".into()], &[]),
        Ok(Progress::Working("deleting machines, 2 to go".into()))
    );
}

#[test]
fn adopt_marks_what_another_controller_made() {
    let cloud = Script::start();
    let machines =
        [machine("ours", "a"), marked(machine("theirs", "b"), "coven-controller", "another")];
    cloud.expect("GET /v1/machines").json(200, json!({"machines": machines}));
    cloud.expect("PATCH /v1/machines/theirs/marks").json(200, machine("theirs", "b"));

    assert_eq!(provider().adopt(), Ok(Progress::Done));
    assert_eq!(cloud.sent_json(1)["coven-controller"], target().controller_uuid);
}
