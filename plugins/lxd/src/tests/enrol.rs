use coven_sdk::Enrolment;

use super::*;

const PEM: &str = "-----BEGIN CERTIFICATE-----\r\nQUJD\r\nREVG\r\n-----END CERTIFICATE-----\r\n";
const SAME_PEM: &str = "-----BEGIN CERTIFICATE-----\nQUJDREVG\n-----END CERTIFICATE-----\n";
const STORE: &str = "GET /1.0/certificates?recursion=1";

fn with_token() -> Lxd {
    let mut target = target();
    target.auth_type = "trust-token".into();
    Lxd::new(target).unwrap()
}

fn over_the_socket() -> Lxd {
    let mut target = target();
    target.endpoint = "http://localhost".into();
    Lxd::new(target).unwrap()
}

fn bridged_server(https_address: &str) -> Server {
    let cloud = Server::start();
    cloud.answer("GET /1.0", server("trusted", &[], https_address));
    let nic = json!({"type": "nic", "network": "lxdbr0"});
    cloud.answer("GET /1.0/profiles/default", json!({"devices": {"eth0": nic}}));
    cloud.answer("GET /1.0/networks/lxdbr0", json!({"config": {"ipv4.address": "10.9.0.1/24"}}));
    cloud
}

#[test]
fn a_token_goes_in_the_field_that_this_lxd_reads() {
    for (extension, field) in [("explicit_trust_token", "trust_token"), ("", "password")] {
        let cloud = Server::start();
        cloud.0.grant_secret("trust-token", " dG9r\nZW4=\n");
        cloud.answer("GET /1.0", server("untrusted", &[extension], ""));
        cloud.answer("POST /1.0/certificates", json!(null));
        cloud.answer("GET /1.0", server("trusted", &[], ""));
        let access = with_token().enrol(PEM, true).unwrap();
        assert_eq!(cloud.0.sent_json(1), json!({"type": "client", field: "dG9rZW4="}));
        assert_eq!((&*access.endpoint, &*access.auth_type), ("https://cloud.test", "certificate"));
        assert_eq!(access.credential.get("server-cert"), Some("SERVER"));
    }
}

#[test]
fn a_token_that_has_worked_is_not_sent_again() {
    let cloud = Server::start();
    cloud.answer("GET /1.0", server("trusted", &[], ""));
    assert!(with_token().enrol(PEM, false).is_ok());
}

#[test]
fn https_is_turned_on_for_the_bridge_alone() {
    let cloud = bridged_server("");
    cloud.answer("PATCH /1.0", json!({}));
    cloud.answer(STORE, json!([]));
    cloud.answer("POST /1.0/certificates", json!(null));
    assert_eq!(over_the_socket().enrol(PEM, true).unwrap().endpoint, "https://10.9.0.1:8443");
    assert_eq!(cloud.0.sent_json(3), json!({"config": {"core.https_address": "10.9.0.1:8443"}}));
    assert_eq!(cloud.0.sent_json(5)["certificate"], "QUJDREVG");
}

#[test]
fn an_address_that_is_already_set_is_kept() {
    for (setting, endpoint) in [
        ("[::]", "10.9.0.1:8443"),
        ("::", "10.9.0.1:8443"),
        (":9000", "10.9.0.1:9000"),
        ("0.0.0.0:9000", "10.9.0.1:9000"),
        ("192.168.1.5", "192.168.1.5:8443"),
        ("[fd00::5]:9000", "[fd00::5]:9000"),
        ("lxd.example", "lxd.example:8443"),
    ] {
        let cloud = bridged_server(setting);
        cloud.answer(STORE, json!([{"certificate": SAME_PEM, "fingerprint": "f"}]));
        let access = over_the_socket().enrol(PEM, true).unwrap();
        assert_eq!(access.endpoint, format!("https://{endpoint}"), "{setting}");
    }
}

#[test]
fn a_loopback_address_is_refused_before_anything_is_trusted() {
    for setting in ["127.0.0.1:8443", "localhost"] {
        let _cloud = bridged_server(setting);
        let error = over_the_socket().enrol(PEM, true).unwrap_err();
        assert!(error.message.ends_with("which its machines cannot reach"));
    }
}

#[test]
fn withdrawing_may_be_repeated_even_by_the_certificate_itself() {
    let cloud = Server::start();
    let mut own = target();
    own.credential.set("client-cert", PEM);
    let lxd = Lxd::new(own).unwrap();
    cloud.answer("GET /1.0", server("trusted", &[], ""));
    cloud.answer(STORE, json!([{"certificate": SAME_PEM, "fingerprint": "f"}]));
    cloud.answer("DELETE /1.0/certificates/f", json!({}));
    assert_eq!(lxd.withdraw(PEM), Ok(()));
    cloud.answer("GET /1.0", server("untrusted", &[], ""));
    assert_eq!(lxd.withdraw(PEM), Ok(()));
}
