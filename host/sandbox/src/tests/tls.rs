//! Pins, authorities, client certificates and enrolment, against a real TLS server.

use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{signing::base64_of, *};
use crate::{ClientIdentity, egress::fingerprint};

/// Answers "trusted" to `client`, and "stranger" to one with no certificate. Gives its URL and PEM.
async fn serve(name: &str, client: &ClientIdentity) -> (String, String) {
    let own = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    #[allow(deprecated)]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let mut clients = RootCertStore::empty();
    clients.add(CertificateDer::from_pem_slice(client.certificate.as_bytes()).unwrap()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), crypto.clone());
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.allow_unauthenticated().build().unwrap())
        .with_single_cert(vec![own.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(stream) = acceptor.accept(socket).await else { continue };
            let known = stream.get_ref().1.peer_certificates().is_some();
            let mut lines = BufReader::new(stream).lines();
            while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            let who = if known { "trusted" } else { "stranger" };
            let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{who}");
            lines.get_mut().write_all(reply.as_bytes()).await.unwrap();
            _ = lines.get_mut().shutdown().await;
        }
    });
    (url, own.cert.pem())
}

fn certificate(client: &ClientIdentity, server: &str) -> Credential {
    let own = [("client-cert", &*client.certificate), ("client-key", client.key.expose())];
    credential("certificate", &[own[0], own[1], ("server-cert", server)])
}

#[tokio::test]
async fn the_client_certificate_goes_only_to_the_pinned_server() {
    let client = ClientIdentity::generate("test").unwrap();
    let (own, own_pem) = serve("some-other-name", &client).await;
    let (extra, extra_pem) = serve("127.0.0.1", &client).await;
    let rig = Rig::new(&format!("extra-hosts = ['{extra}']"));
    let definition = Cloud { ca_certificates: vec![extra_pem.clone()], ..cloud(&own) };
    let connect = |pin: &str| rig.plugin.connect(&definition, None, &certificate(&client, pin));

    let cloud = connect(&format!("\u{feff}{}", own_pem.replace('\n', " \r\n  "))).unwrap();
    assert_eq!(rig.act(&cloud, Act::Fetch, &own).await.unwrap(), "trusted");
    assert_eq!(rig.act(&cloud, Act::Fetch, &extra).await.unwrap(), "stranger");
    let impostor = rig.act(&connect(&extra_pem).unwrap(), Act::Fetch, &own).await;
    assert_fails(impostor, ErrorKind::Unreachable, "not the one that the credential names");
    assert!(connect("junk").unwrap_err().message.contains("\"server-cert\": this is not a"));
}

#[tokio::test]
async fn an_unknown_or_misnamed_server_is_believed_only_if_the_operator_says_so() {
    let client = ClientIdentity::generate("test").unwrap();
    let (url, pem) = serve("some-other-name", &client).await;
    let (extra, _) = serve("127.0.0.1", &client).await;
    let rig = Rig::new(&format!("extra-hosts = ['{extra}']"));
    let fetch = async |cloud: Cloud, url| {
        rig.act(&rig.plugin.connect(&cloud, None, &token()).unwrap(), Act::Fetch, url).await
    };
    assert_fails(fetch(cloud(&url), &url).await, ErrorKind::Unreachable, "UnknownIssuer");
    let misnamed = fetch(Cloud { ca_certificates: vec![pem], ..cloud(&url) }, &url).await;
    assert_fails(misnamed, ErrorKind::Unreachable, "not valid for name");
    let careless = || Cloud { skip_tls_verify: true, ..cloud(&url) };
    assert_eq!(fetch(careless(), &url).await.unwrap(), "stranger");
    assert_fails(fetch(careless(), &extra).await, ErrorKind::Unreachable, "UnknownIssuer");
}

#[tokio::test]
async fn a_token_is_traded_for_a_whole_credential() {
    let client = ClientIdentity::generate("test").unwrap();
    let (url, pem) = serve("some-other-name", &client).await;
    let pin = fingerprint(&pem).unwrap().to_string();
    let token = base64_of(&format!("{{\"fingerprint\":\"{pin}\"}}"));
    let rig = Rig::new("");
    let cloud = rig.connect(&url, &credential("trust-token", &[("trust-token", &token)]));
    let enrol = async |endpoint| {
        let provider = rig.provider(&cloud, Act::Fetch, &[("text", &url), ("value", endpoint)]);
        provider.enrol(&client, false).await
    };

    let access = enrol(&url).await.unwrap();
    assert_eq!((&access.endpoint, &access.credential), (&url, &certificate(&client, &pin)));
    let trusted = format!("200, {} bytes", "trusted".len());
    assert!(rig.logged(Level::Debug)[0].contains(&trusted), "the new key was presented");
    assert_fails(enrol("unix:///run/other.sock").await, ErrorKind::Faulty, "not an https URL");
}
