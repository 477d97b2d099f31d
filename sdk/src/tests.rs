//! The edges that the examples in the documentation leave out.

use std::time::Duration;

use crate::testing::{self, Script};
use crate::*;

#[test]
fn a_segment_cannot_name_another_resource() {
    let _cloud = Script::start();
    for name in ["", ".", ".."] {
        let error = Request::delete("https://cloud.test/servers").segment(name).send().unwrap_err();
        assert_eq!(error.kind, ErrorKind::Invalid);
    }
    let request =
        Request::get("https://cloud.test/?v=1").segment("../é ?#%").path("").query("a b", "+");
    assert_eq!(request.url, "https://cloud.test/..%2F%C3%A9%20%3F%23%25/?v=1&a%20b=%2B");
}

#[test]
fn a_form_carries_any_text() {
    let fields = [("a=b", "1&2 + 3"), ("empty", ""), ("é", "%41\n")];
    let sent = Request::post("https://cloud.test").form(fields).parameters();
    assert_eq!(sent, fields.map(|(name, value)| (name.to_owned(), value.to_owned())));
}

#[test]
fn an_error_names_the_request_and_quotes_the_cloud() {
    let cloud = Script::start();
    cloud.expect("GET /a").text(401, "Who are you?\n");
    cloud.expect("GET /a").text(502, &"€".repeat(5000));
    let call = || Request::get("https://cloud.test/a").query("secret", "x").call().unwrap_err();
    assert_eq!(call(), Error::new(ErrorKind::Unauthorized, "HTTP 401 from GET /a: Who are you?"));
    assert!(call().message.len() < 4200);
}

#[test]
fn an_unreadable_reply_is_no_definite_refusal() {
    assert_eq!(Response::new(200, "<html>").json::<u8>().unwrap_err().kind, ErrorKind::Transient);
    assert_eq!(Response::new(200, [0xff]).xml().unwrap_err().kind, ErrorKind::Transient);
    assert_eq!(Response::new(200, "\u{feff}7").json(), Ok(7));
}

#[test]
fn xml_is_read_by_local_names_and_only_elements_are_visited() {
    let body = r#"<n:r xmlns:n="urn:n"> <n:a n:id="7"><b> x </b></n:a> <!-- --> <c/> </n:r>"#;
    let reply = Response::new(200, body);
    let document = reply.xml().unwrap();
    let root = document.root_element();
    assert_eq!(Vec::from_iter(root.children().map(|it| it.name())), ["a", "c"]);
    assert_eq!(Vec::from_iter(root.descendants().map(|it| it.name())), ["r", "a", "b", "c"]);
    assert_eq!(root.at("a").unwrap().attribute("id"), Some("7"));
    assert_eq!((root.text_at("a/b"), root.text_at("c"), root.text()), (Some("x"), None, None));
}

#[test]
fn retry_after_may_be_a_date() {
    let _cloud = Script::start();
    let wait = |value| {
        Response::new(503, "")
            .with_header("Retry-After", value)
            .retry_after()
            .map(|wait| wait.as_secs())
    };
    assert_eq!(wait("Thu, 01 Jan 2026 00:01:30 GMT"), Some(90));
    assert_eq!(wait("Wed, 01 Mar 2028 00:00:00 GMT"), Some((365 + 365 + 31 + 29) * 86_400));
    assert_eq!(wait("Sun, 06 Nov 1994 08:49:37 GMT"), Some(0));
    for nonsense in ["soon", "-1", "Thu, 01 Jan 0000 00:00:00 GMT"] {
        assert_eq!(wait(nonsense), None);
    }
}

#[test]
fn a_listing_is_whole_or_an_error() {
    let page = |next: &str| Ok(Page { items: vec![1], next: Some(next.to_owned()) });
    assert_eq!(paged(|next| page(if next.is_none() { "2" } else { "" })), Ok(vec![1, 1]));
    assert!(
        paged(|next| if next.is_none() { page("2") } else { Err(Error::transient("gone")) })
            .is_err()
    );
    assert!(paged(|next| page(if next == Some("a") { "b" } else { "a" })).is_err());
}

#[test]
fn the_cache_keeps_no_error_and_expires() {
    let cloud = Script::start();
    let minute = Duration::from_secs(60);
    assert!(cached::<u8>("k", minute, || Err(Error::transient("down"))).is_err());
    assert_eq!(cached("k", minute, || Ok(1)), Ok(1));
    assert_eq!(cached("k", minute, || Ok(2)), Ok(1));
    cloud.advance(minute);
    assert_eq!(cached("k", minute, || Ok(3)), Ok(3));
}

#[test]
fn cost_outranks_size_and_the_architecture_must_match() {
    let offer = |arch, cores, cost| Offer {
        hardware: Hardware { arch: Some(arch), cores: Some(cores), ..Hardware::default() },
        cost,
    };
    let offers = [
        offer(Arch::Arm64, 2, 1),
        offer(Arch::Amd64, 1, 2),
        offer(Arch::Amd64, 2, 9),
        offer(Arch::Amd64, 4, 5),
    ];
    let need = Hardware { root_disk_mib: Some(8192), ..offers[2].hardware };
    assert_eq!(cheapest(offers, &need, |offer| *offer), Some(offers[3]));
}

#[test]
fn a_model_s_listing_shows_what_another_controller_made() {
    let target = testing::target();
    let mut fleets = Fleets::new(&target, Owner::Model);
    fleets.add("the last controller", &target.model_uuid, Instance::default());
    fleets.add(&target.controller_uuid, "another model", Instance::default());
    let controllers: Vec<_> =
        fleets.finish().into_iter().map(|fleet| fleet.controller_uuid).collect();
    assert_eq!(controllers, ["the last controller"]);
}

#[test]
#[should_panic(expected = "never sent `GET /a`")]
fn a_script_fails_when_a_request_is_missing() {
    Script::start().expect("GET /a").text(200, "");
}

#[test]
#[should_panic(expected = "expected `GET /a?x=1`")]
fn a_script_fails_at_the_wrong_request() {
    let cloud = Script::start();
    cloud.expect("GET /a?x=1").text(200, "");
    let _ = Request::get("https://cloud.test/a?x=2").send();
}
