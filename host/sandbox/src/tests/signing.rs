//! What each scheme puts on the wire, and that none of it gets back to the plugin.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::{Json, response::IntoResponse};
use http::StatusCode;
use serde_json::{Value, json};

use super::{
    server::{Server, header},
    *,
};

const TOKEN: &str = "a-token-from-the-login";

fn password(password: &str) -> Credential {
    credential("userpass", &[("username", "u"), ("password", password), ("tenant-id", "t")])
}

fn principal() -> Credential {
    let attributes = [("tenant-id", "a/b"), ("client-id", "c&d=e"), ("client-secret", SECRET)];
    credential("service-principal", &attributes)
}

#[tokio::test]
async fn each_scheme_signs_as_its_standard_says() {
    let (rig, server) = (Rig::new(""), Server::redirecting().await);
    let sent = async |credential: Credential| {
        let forged = [("text", &*server.url), ("header", "authorization"), ("value", "{token}")];
        rig.act_with(&rig.connect(&server.url, &credential), Act::Fetch, &forged).await.unwrap();
        let request = server.take().remove(0);
        assert_eq!(request.headers().get_all("authorization").iter().count(), 1);
        (header(&request, "authorization").unwrap().to_owned(), request)
    };
    assert_eq!(sent(Credential::empty()).await.0, "{token}");
    assert_eq!(sent(credential("token", &[("token", "abc\n")])).await.0, "Bearer abc");

    // RFC 7617, section 2.
    let basic = credential("basic", &[("username", "Aladdin"), ("password", "open sesame")]);
    assert_eq!(sent(basic).await.0, "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==");

    // OAuth Core 1.0, section 9.4.1, less the consumer's secret.
    let oauth = || sent(credential("oauth1", &[("api-key", "C:T:jjd99$tj88uiths3")]));
    let (first, second) = (oauth().await.0, oauth().await.0);
    let fixed = "OAuth oauth_version=\"1.0\", oauth_signature_method=\"PLAINTEXT\", \
        oauth_consumer_key=\"C\", oauth_token=\"T\", oauth_signature=\"%26jjd99%2524tj88uiths3\", \
        oauth_nonce=\"";
    assert!(first.starts_with(fixed), "{first}");
    assert_ne!(first[fixed.len()..][..32], second[fixed.len()..][..32]);

    let keys = [("access-key", "AKID"), ("secret-key", SECRET), ("session-token", "session")];
    let (signature, request) = sent(credential("access-key", &keys)).await;
    let scope = "/north/ec2/aws4_request, SignedHeaders=host;x-amz-date;x-amz-security-token,";
    assert!(signature.contains(scope), "{signature}");
    assert_eq!(header(&request, "x-amz-security-token"), Some("session"));
}

#[tokio::test]
async fn a_login_is_shared_reaches_its_catalog_and_is_repeated_once_after_a_401() {
    let compute = Server::start(|request| match header(request, "x-auth-token") {
        Some("token-1") if request.uri().path() == "/" => (StatusCode::OK, "servers"),
        _ => (StatusCode::UNAUTHORIZED, "who?"),
    });
    let (compute, logins) = (compute.await, AtomicUsize::new(0));
    let reply = json!({"token": {"catalog": [{"endpoints": [{"url": compute.url}]}]}});
    let catalog = reply.clone();
    let identity = Server::start(move |_| {
        let token = format!("token-{}", logins.fetch_add(1, Ordering::SeqCst));
        ([("x-subject-token", token)], Json(catalog.clone()))
    });
    let (rig, identity) = (Rig::new(""), identity.await);
    let cloud = rig.connect(&format!("{}/id/", identity.url), &password("\"},\\{x}"));

    let fetch = || rig.act(&cloud, Act::Fetch, &compute.url);
    let (one, two) = tokio::join!(fetch(), fetch());
    assert_eq!([one.unwrap(), two.unwrap()], ["servers"; 2]);
    assert_eq!(rig.act(&cloud, Act::LoginReply, "").await.unwrap(), reply.to_string());
    let logins = identity.take();
    assert_eq!((logins.len(), logins[0].uri().path()), (2, "/id/v3/auth/tokens"));
    let user = json!({"name": "u", "password": "\"},\\{x}", "domain": {"name": "Default"}});
    let expected = json!({"auth": {
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"id": "t", "domain": {"name": "Default"}}},
    }});
    assert_eq!(serde_json::from_slice::<Value>(logins[0].body()).unwrap(), expected);

    let refused = rig.act(&cloud, Act::Fetch, &format!("{}/never", compute.url)).await;
    assert_eq!((refused.unwrap().as_str(), identity.take().len()), ("who?", 1));
}

#[tokio::test]
async fn a_form_login_goes_to_the_identity_endpoint_with_its_values_escaped() {
    let identity =
        Server::start(|_| Json(json!({"access_token": "t", "refresh_token": "r"}))).await;
    let (rig, api) = (Rig::new(""), Server::redirecting().await);
    let mut definition = cloud(&api.url);
    definition.endpoints.identity = Some(identity.url.clone());
    let cloud = rig.plugin.connect(&definition, None, &principal()).unwrap();

    rig.act(&cloud, Act::Fetch, &api.url).await.unwrap();
    assert_eq!(header(&api.take()[0], "authorization"), Some("Bearer t"));
    assert_eq!(rig.act(&cloud, Act::LoginReply, "").await.unwrap(), r#"{"access_token":null}"#);
    let login = identity.take().remove(0);
    assert_eq!(login.uri().path(), "/a%2Fb/oauth2/v2.0/token");
    let values: Vec<_> = form_urlencoded::parse(login.body()).map(|(_, value)| value).collect();
    assert_eq!(values, ["c&d=e", SECRET, "client_credentials", &format!("{}/.default", api.url)]);
}

#[tokio::test]
async fn a_refused_login_keeps_the_clouds_words_but_not_the_password() {
    let server = Server::start(|request| match request.uri().path() {
        "/v3/auth/tokens" => (StatusCode::UNAUTHORIZED, "hunter2 is wrong"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "later"),
    });
    let (rig, server) = (Rig::new(""), server.await);
    for (path, kind, words) in [
        ("/v3", ErrorKind::Unauthorized, "got 401 Unauthorized: [redacted] is wrong"),
        ("/busy", ErrorKind::Transient, "later"),
    ] {
        let cloud = rig.connect(&format!("{}{path}", server.url), &password("hunter2"));
        assert_fails(rig.act(&cloud, Act::LoginReply, "").await, kind, words);
    }
}

#[tokio::test]
async fn no_secret_is_in_a_plugins_memory_or_log_even_if_the_cloud_echoes_it() {
    let server = Server::start(|request| {
        let echo = format!(
            "echo {:?}",
            request.headers().values().map(|it| it.to_str()).collect::<Vec<_>>()
        );
        let said = String::from_utf8_lossy(request.body());
        match request.uri().path() {
            "/" => ([("x-echo", echo.clone())], echo).into_response(),
            _ => (
                [("x-subject-token", TOKEN)],
                Json(json!({"access_token": TOKEN, "a": TOKEN, "b": said})),
            )
                .into_response(),
        }
    });
    let (rig, server) = (Rig::new(""), server.await);
    let (oauth, pair) = (format!("C:T:{SECRET}"), base64_of(&format!("u:{SECRET}")));
    let keys = [("access-key", "AKID"), ("secret-key", SECRET), ("session-token", TOKEN)];
    for (credential, secret_attribute) in [
        (token(), "token"),
        (credential("basic", &[("username", "u"), ("password", SECRET)]), "password"),
        (credential("oauth1", &[("api-key", &oauth)]), "api-key"),
        (credential("access-key", &keys), "secret-key"),
        (password(SECRET), "password"),
        (principal(), "client-secret"),
    ] {
        let config = [("text", &*server.url), ("value", secret_attribute)];
        let cloud = rig.connect(&server.url, &credential);
        rig.act_with(&cloud, Act::PostMemory, &config).await.unwrap();
        let memory = String::from_utf8_lossy(server.take().pop().unwrap().body()).into_owned();
        assert!(
            memory.contains(MODEL) && memory.contains("echo [") && memory.contains("[redacted]")
        );
        let seen = format!("{memory} {:?}", rig.log.lock());
        for secret in [SECRET, TOKEN, &pair] {
            assert!(!seen.contains(secret), "{} shows {secret}", credential.auth_type);
        }
    }
}

pub fn base64_of(text: &str) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, text)
}
