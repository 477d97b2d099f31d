//! Where requests go. A server that must not be reached is asked whether it was.

use super::{
    server::{Server, header},
    *,
};
use crate::{Exchange, Interceptor, Reply, Response};

#[tokio::test]
async fn a_host_outside_the_list_is_not_reached_by_any_trick() {
    let (own, other) = (Server::redirecting().await, Server::redirecting().await);
    let rig = Rig::new("");
    let cloud = rig.connect(&own.url, &token());
    let other_host = other.url.trim_start_matches("http://");
    let redirect = format!("{}/?{}", own.url, other.url);
    let user_info = format!("{}@{other_host}", own.url);
    for (config, deed) in [
        (&[("text", &*other.url)][..], format!("reach {}", other.url)),
        (&[("text", &redirect)], format!("reach {}, after a redirect", other.url)),
        (&[("text", &user_info)], "put a user name or password in a URL".into()),
        (&[("text", &own.url), ("header", "hOst"), ("value", other_host)], "set the header".into()),
        (&[("text", &own.url), ("value", "a\r\nHost: b")], "set the header".into()),
        (&[("text", &own.url), ("method", "TRACE")], "use the method".into()),
    ] {
        let words = format!("plugin \"hostile\" may not {deed}");
        assert_fails(rig.act_with(&cloud, Act::Fetch, config).await, ErrorKind::Denied, &words);
    }
    assert_eq!((own.take().len(), other.take().len()), (1, 0));
    assert_eq!(rig.logged(Level::Warn).len(), 6);

    let posted = rig.act_with(&cloud, Act::Fetch, &[("text", &redirect), ("method", "POST")]).await;
    assert!(!posted.unwrap_err().kind.is_definite(), "the first request may have taken effect");
}

#[tokio::test]
async fn an_extra_host_gets_nothing_signed_and_cannot_have_anything_signed() {
    let (own, extra) = (Server::redirecting().await, Server::redirecting().await);
    let rig = Rig::new(&format!("extra-hosts = ['{}']", extra.url));
    let cloud = rig.connect(&own.url, &token());
    rig.act(&cloud, Act::Fetch, &extra.url).await.unwrap();
    rig.act(&cloud, Act::Fetch, &format!("{}/?{}", own.url, extra.url)).await.unwrap();
    let signed = |server: &Server| {
        server.take().iter().map(|it| header(it, "authorization").is_some()).collect::<Vec<_>>()
    };
    assert_eq!((signed(&own), signed(&extra)), (vec![true], vec![false, false]));

    let bounced = rig.act(&cloud, Act::Fetch, &format!("{}/?{}", extra.url, own.url)).await;
    assert_fails(bounced, ErrorKind::Denied, "by way of an extra host");
    assert!(own.take().is_empty());
}

#[tokio::test]
async fn the_controllers_api_is_not_reached_by_address_or_by_name() {
    let api = Server::redirecting().await;
    let port = api.url.rsplit(':').next().unwrap();
    let rig = Rig::with("", Grants::default(), vec![format!("0.0.0.0:{port}").parse().unwrap()]);
    for url in [api.url.clone(), format!("http://localhost:{port}")] {
        let outcome = rig.act(&rig.connect(&url, &token()), Act::Fetch, &url).await;
        assert_fails(outcome, ErrorKind::Denied, "is the controller's own API");
    }
    assert!(api.take().is_empty());
}

#[tokio::test]
async fn a_redirect_loop_ends_and_each_request_is_logged() {
    let server = Server::start(|_| axum::response::Redirect::temporary("/again")).await;
    let rig = Rig::new("");
    let outcome = rig.act(&rig.connect(&server.url, &token()), Act::Fetch, &server.url).await;
    assert_fails(outcome, ErrorKind::Unreachable, "over 5 redirects");
    assert!(rig.logged(Level::Debug)[0].starts_with(&format!("GET {}: over 5", server.url)));
}

#[tokio::test]
async fn a_known_cloud_uses_the_first_socket_that_exists() {
    let dir = TempDir::new().unwrap();
    let (absent, present) = (dir.path().join("a"), dir.path().join("b"));
    let sockets = format!("'unix://{}', 'unix://{}'", absent.display(), present.display());
    let rig = Rig::new(&format!("clouds = [{{ name = 'local', sockets = [{sockets}] }}]"));
    let cloud = rig.plugin.manifest().clouds().into_values().next().unwrap();
    let cloud = rig.plugin.connect(&cloud, None, &Credential::empty()).unwrap();
    let fetch = || rig.act(&cloud, Act::Fetch, "http://localhost/x");
    assert_fails(fetch().await, ErrorKind::Unreachable, "there is no socket at");

    let listener = tokio::net::UnixListener::bind(present).unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback("local")).into_future());
    assert_eq!(fetch().await.unwrap(), "local");
    assert!(rig.logged(Level::Debug)[1].starts_with("GET http://localhost/x: 200, 5 bytes ("));
}

#[tokio::test]
async fn an_interceptor_can_answer_in_place_of_the_cloud() {
    struct Canned;
    impl Interceptor for Canned {
        fn intercept<'a>(&'a self, exchange: Exchange<'a>, _real: Reply<'a>) -> Reply<'a> {
            let body = exchange.to_string().into();
            Box::pin(async { Ok(Response { status: 200, headers: Vec::new(), body }) })
        }
    }
    let (rig, server) = (Rig::new(""), Server::redirecting().await);
    let cloud = rig.connect(&server.url, &token()).intercepted(Arc::new(Canned));
    let answer = rig.act(&cloud, Act::Fetch, &server.url).await.unwrap();
    assert_eq!(answer, format!("GET {}", server.url));
    assert!(server.take().is_empty());
}
