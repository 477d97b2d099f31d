//! The server's side of TLS.

use std::sync::Arc;

use coven_api::pki;
use coven_model::{Refusal, Secret, SignedDuration, Timestamp};
use parking_lot::Mutex;
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, UnixTime},
    server::{
        ClientHello, ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

/// The age at which the certificate and its key are replaced, long before [`pki::SERVER_LIFETIME`].
const RENEW_AFTER: SignedDuration = SignedDuration::from_hours(30 * 24);

pub fn acceptor(ca_certificate: &str, ca_key: &Secret) -> Result<TlsAcceptor, Refusal> {
    let authority = pki::Identity { certificate: ca_certificate.into(), key: ca_key.clone() };
    let certificate = Arc::new(Renewing::new(authority, Timestamp::now())?);
    let provider = pki::crypto();
    let verifier = Arc::new(AnyProvenKey(provider.signature_verification_algorithms));
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map(|tls| tls.with_client_cert_verifier(verifier).with_cert_resolver(certificate))
        .map_err(unusable)?;
    Ok(Arc::new(config).into())
}

fn unusable(error: Error) -> Refusal {
    Refusal::unavailable(format!("cannot set up TLS: {error}"))
}

/// The server's certificate. Its age is checked at each handshake, so no timer can be missed.
#[derive(Debug)]
struct Renewing {
    authority: pki::Identity,
    /// With when it was made.
    present: Mutex<(Timestamp, Arc<CertifiedKey>)>,
}

impl Renewing {
    fn new(authority: pki::Identity, now: Timestamp) -> Result<Self, Refusal> {
        Ok(Self { present: Mutex::new((now, Self::issue(&authority, now)?)), authority })
    }

    fn issue(authority: &pki::Identity, now: Timestamp) -> Result<Arc<CertifiedKey>, Refusal> {
        let (certificate, key) = pki::server(authority, now)?.to_der()?;
        CertifiedKey::from_der(vec![certificate], key, &pki::crypto())
            .map(Arc::new)
            .map_err(unusable)
    }

    fn at(&self, now: Timestamp) -> Arc<CertifiedKey> {
        let mut present = self.present.lock();
        if now.duration_since(present.0) >= RENEW_AFTER {
            match Self::issue(&self.authority, now) {
                Ok(renewed) => *present = (now, renewed),
                Err(error) => tracing::error!("cannot renew the API's certificate: {error}"),
            }
        }
        present.1.clone()
    }
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.at(Timestamp::now()))
    }
}

/// Takes any certificate whose key the client proves that it holds. That grants nothing: a
/// request is an agent's only if the certificate is the very one that its machine joined with.
#[derive(Debug)]
struct AnyProvenKey(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyProvenKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rustls::{
        RootCertStore,
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    };

    use super::*;

    #[test]
    fn the_certificate_is_renewed_before_it_expires() {
        let authority = pki::authority().unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(authority.to_der().unwrap().0).unwrap();
        let client = WebPkiServerVerifier::builder_with_provider(roots.into(), pki::crypto());
        let (client, name) = (client.build().unwrap(), coven_api::SERVER_NAME.try_into().unwrap());
        let start: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
        let day = |number: i64| start + SignedDuration::from_hours(number * 24);
        let is_valid = |key: &CertifiedKey, number: i64| {
            let now = UnixTime::since_unix_epoch(day(number).as_duration().unsigned_abs());
            client.verify_server_cert(&key.cert[0], &[], &name, &[], now).is_ok()
        };

        let renewing = Renewing::new(authority, start).unwrap();
        let first = renewing.at(day(29));
        assert!(is_valid(&first, -10_000) && is_valid(&first, 364) && !is_valid(&first, 366));
        for number in [30, 400, 40_000] {
            assert!(is_valid(&renewing.at(day(number)), number + 364), "{number}");
        }
    }
}
