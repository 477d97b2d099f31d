//! The server's side of TLS.

use std::sync::Arc;

use coven_api::pki;
use coven_model::{Refusal, registry::ControllerInfo};
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};
use tokio_rustls::TlsAcceptor;

pub fn acceptor(info: &ControllerInfo) -> Result<TlsAcceptor, Refusal> {
    let authority =
        pki::Identity { certificate: info.ca_certificate.clone(), key: info.ca_key.clone() };
    let (certificate, key) = pki::server(&authority)?.to_der()?;
    let provider = pki::crypto();
    let verifier = Arc::new(AnyProvenKey(provider.signature_verification_algorithms));
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|tls| {
            tls.with_client_cert_verifier(verifier).with_single_cert(vec![certificate], key)
        })
        .map_err(|error| Refusal::unavailable(format!("cannot set up TLS: {error}")))?;
    Ok(Arc::new(config).into())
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
