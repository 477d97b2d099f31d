//! A plugin that misbehaves fails that one call, by name.

use coven_model::provider::Owner;

use super::{server::Server, *};

#[tokio::test]
async fn each_broken_limit_ends_only_its_own_call() {
    let rig = Rig::new("limits.memory-mib = 64");
    let cloud = rig.offline();
    for (act, deed) in [
        (Act::GrowMemory, "used over 64 MiB of memory"),
        (Act::GrowTable, "used over 50000 table elements"),
        (Act::Recurse, "overflowed its stack"),
        (Act::HugeResult, "handed the host over 16 MiB"),
    ] {
        let words = format!("plugin \"hostile\" {deed} in `boot-log`");
        assert_fails(rig.act(&cloud, act, "").await, ErrorKind::Faulty, &words);
        assert_eq!(rig.act(&cloud, Act::CountCalls, "").await.unwrap(), "1");
    }
}

#[tokio::test]
async fn an_endless_loop_is_stopped() {
    let rig = Rig::new("limits.cpu-seconds = 1");
    let outcome = rig.act(&rig.offline(), Act::Spin, "").await;
    assert_fails(outcome, ErrorKind::Faulty, "plugin \"hostile\" computed for over 1s");
}

#[tokio::test]
async fn an_endless_loop_stalls_nothing_even_on_one_thread() {
    let (rig, server) = (Rig::new("limits.cpu-seconds = 60"), Server::redirecting().await);
    let cloud = rig.connect(&server.url, &token());
    rig.plugin.compile().await.unwrap();
    tokio::select! {
        biased;
        ended = rig.act(&cloud, Act::Spin, "") => panic!("the loop ended first: {ended:?}"),
        fetched = rig.act(&cloud, Act::Fetch, &server.url) => assert_eq!(fetched.unwrap(), "hello"),
    }
}

#[tokio::test]
async fn calls_past_the_parallel_limit_wait_and_a_dropped_call_frees_its_turn() {
    let rig = Rig::new("limits = { parallel-calls = 1, cpu-seconds = 60 }");
    let cloud = rig.offline();
    rig.plugin.compile().await.unwrap();
    let other = rig.offline();
    tokio::select! {
        biased;
        _ = rig.act(&cloud, Act::Spin, "") => panic!("the loop ended"),
        _ = rig.act(&cloud, Act::CountCalls, "") => panic!("a second call ran"),
        () = async { for _ in 0..3 { rig.act(&other, Act::CountCalls, "").await.unwrap(); } } => {}
    }
    assert!(rig.act(&cloud, Act::CountCalls, "").await.is_ok());
}

#[tokio::test]
async fn a_silent_cloud_costs_only_the_wall_time() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let rig = Rig::new("limits.wall-seconds = 1");
    let error = rig.act(&rig.connect(&url, &token()), Act::Fetch, &url).await.unwrap_err();
    // On a busy machine the second may pass before the request is made.
    let waited = format!("plugin \"hostile\" ran out of its 1s waiting for GET {url}");
    let computed = "plugin \"hostile\" took over 1s in `boot-log`";
    assert!(error.message == waited || error.message == computed, "{error:?}");
    assert!(!error.kind.is_definite());
}

#[tokio::test]
async fn floods_of_requests_and_log_lines_are_cut_off() {
    let (rig, server) = (Rig::new("limits.requests = 5"), Server::redirecting().await);
    let cloud = rig.connect(&server.url, &token());
    let outcome = rig.act(&cloud, Act::FloodRequests, &server.url).await;
    assert_fails(outcome, ErrorKind::Faulty, "plugin \"hostile\" made over 5 requests");
    assert_eq!(server.take().len(), 5);

    rig.act(&cloud, Act::FloodLog, "noise").await.unwrap();
    assert_eq!(rig.logged(Level::Info).len(), 200);
    let notice = "plugin \"hostile\" logged over 200 lines in a call: dropping more";
    assert_eq!(rig.logged(Level::Warn), [notice]);
}

#[tokio::test]
async fn a_huge_reply_is_refused_whether_or_not_it_gives_its_length() {
    let server = Server::start(|request| {
        let body = axum::body::Body::from(vec![0; 2 << 20]);
        match request.uri().path() {
            "/chunked" => axum::body::Body::from_stream(body.into_data_stream()),
            _ => body,
        }
    });
    let (rig, server) = (Rig::new("limits.response-mib = 1"), server.await);
    let cloud = rig.connect(&server.url, &token());
    for path in ["/sized", "/chunked"] {
        let outcome = rig.act(&cloud, Act::Fetch, &format!("{}{path}", server.url)).await;
        assert_fails(outcome, ErrorKind::Faulty, "\"hostile\" asked for a reply of over 1 MiB");
    }
}

#[tokio::test]
async fn a_crash_shows_its_last_words_and_no_escape_reaches_a_terminal() {
    let rig = Rig::new("");
    let cloud = rig.offline();
    for act in [Act::Panic, Act::PrintAndDie] {
        let words = "plugin \"hostile\" crashed in `boot-log`: lib.rs:7: \\u{1b}[2J";
        assert_fails(rig.act(&cloud, act, "lib.rs:7: \x1b[2J").await, ErrorKind::Faulty, words);
    }
    let error = rig.act(&cloud, Act::Complain, "\x1b]0;a\x07\nforged").await.unwrap_err();
    assert_eq!(error, CloudError::new(ErrorKind::Invalid, "\\u{1b}]0;a\\u{7}\nforged"));
    assert_eq!(rig.logged(Level::Info), ["\\u{1b}]0;a\\u{7}\\nforged"]);
    let long = rig.act(&cloud, Act::Complain, &"\x1b".repeat(9000)).await.unwrap_err();
    assert_eq!(long.message.len(), 4096);
}

#[tokio::test]
async fn there_are_no_files_or_variables_and_a_secret_needs_a_grant() {
    let denied = "plugin \"hostile\" may not read the secret \"token\"";
    let granted = || Grants { reveal: ["token".into()].into() };
    for rig in [Rig::new("reveal = ['token']"), Rig::with("", granted(), Vec::new())] {
        rig.act(&rig.offline(), Act::Snoop, "").await.unwrap();
        assert_fails(
            rig.act(&rig.offline(), Act::Reveal, "token").await,
            ErrorKind::Denied,
            denied,
        );
    }
    let rig = Rig::with("reveal = ['token']", granted(), Vec::new());
    assert_eq!(rig.act(&rig.offline(), Act::Reveal, "token").await.unwrap(), "[redacted]");
    assert_eq!(rig.logged(Level::Info), ["plugin \"hostile\" read the secret \"token\""]);
}

#[tokio::test]
async fn a_listing_must_make_sense_and_be_the_models_own() {
    let rig = Rig::new("");
    let list = async |key, model, of| {
        let config = [("text", key), ("value", model), ("header", "up\n\x1b")];
        rig.provider(&rig.offline(), Act::Fetch, &config).instances(of).await
    };
    let key = "0123456789abcdef";
    let listed = &list(key, MODEL, Owner::Model).await.unwrap()[0].instances[0];
    assert_eq!((listed.key.as_str(), listed.status.as_str()), (key, "up\\n\\u{1b}"));
    assert!(list(key, CONTROLLER, Owner::Controller).await.is_ok());
    assert_fails(list(key, CONTROLLER, Owner::Model).await, ErrorKind::Faulty, "a stranger's");
    let nonsense = "plugin \"hostile\" returned nonsense in `instances`: \"../x\" is not a valid";
    assert_fails(list("../x", MODEL, Owner::Model).await, ErrorKind::Faulty, nonsense);
}

#[tokio::test]
async fn what_is_remembered_stays_with_its_connection() {
    let rig = Rig::new("");
    let cloud = rig.offline();
    rig.act_with(&cloud, Act::Remember, &[("text", "k"), ("value", "v")]).await.unwrap();
    assert_eq!(rig.act(&cloud.clone(), Act::Recall, "k").await.unwrap(), "v");
    assert_eq!(rig.act(&rig.offline(), Act::Recall, "k").await.unwrap(), "");
}
