//! Which servers to believe, and which certificate to show them.

use std::sync::{Arc, LazyLock, OnceLock};

use coven_model::{Digest, Refusal, manifest::Signing};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};

use super::{Site, policy::Route};
use crate::ClientIdentity;

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs no C++ or CMake")]
static CRYPTO: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(crypto::ring::default_provider()));

pub struct Settings {
    cloud: Arc<Verifier>,
    extra: Arc<Verifier>,
    identity: Option<Arc<CertifiedKey>>,
}

impl Settings {
    pub fn new(site: &Site, enrolling: Option<&ClientIdentity>) -> Result<Self, Refusal> {
        let mut given = Vec::new();
        for pem in &site.ca_certificates {
            given.extend(certificates(pem).map_err(|why| why.at("the cloud's CA certificates"))?);
        }
        let extra = Arc::new(Verifier::Authorities(given));
        let cloud = match site.pin()? {
            Some(pin) => Arc::new(Verifier::Pinned(pin)),
            None if site.skip_tls_verify => Arc::new(Verifier::Anyone),
            None => extra.clone(),
        };
        let identity = match (&site.auth.signing, enrolling) {
            (Signing::ClientCertificate { certificate, key, .. }, _) => {
                Some(identity(site.required(certificate)?, site.required(key)?)?)
            }
            (Signing::Enrolment { .. }, Some(new)) => {
                Some(identity(&new.certificate, new.key.expose())?)
            }
            _ => None,
        };
        Ok(Self { cloud, extra, identity })
    }

    /// An extra host gets no client certificate, and none of the cloud's exceptions.
    pub fn config(&self, route: Route) -> Result<ClientConfig, Error> {
        let (verifier, identity) = match route {
            Route::Extra => (self.extra.clone(), None),
            Route::Cloud | Route::Socket => (self.cloud.clone(), self.identity.clone()),
        };
        config(verifier, identity)
    }
}

/// Believes the system's authorities, and any that are given in PEM.
pub fn trusting(authorities: Option<&str>) -> Result<ClientConfig, Refusal> {
    let given =
        authorities.map(certificates).transpose().map_err(|why| why.at("ca-certificates"))?;
    config(Arc::new(Verifier::Authorities(given.unwrap_or_default())), None)
        .map_err(|error| Refusal::unavailable(format!("cannot set up TLS: {error}")))
}

fn config(
    verifier: Arc<Verifier>,
    identity: Option<Arc<CertifiedKey>>,
) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(CRYPTO.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    Ok(match identity {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    })
}

/// PEM as people paste it, perhaps indented or with a byte order mark.
fn unindented(pem: &str) -> Vec<u8> {
    let lines = pem.trim_start_matches('\u{feff}').lines();
    lines.flat_map(|line| line.trim().bytes().chain(*b"\n")).collect()
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, Refusal> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&unindented(pem)).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        Refusal::invalid("this is not a certificate in PEM")
            .hint("a certificate starts with -----BEGIN CERTIFICATE-----")
    })
}

/// Reads a SHA-256 fingerprint, or takes that of a certificate in PEM.
pub fn fingerprint(text: &str) -> Result<Digest, Refusal> {
    let written = text.trim().replace(':', "").parse();
    written.or_else(|_| certificates(text).map(|chain| Digest::of(&chain[0])))
}

fn identity(certificate: &str, key: &str) -> Result<Arc<CertifiedKey>, Refusal> {
    let chain = certificates(certificate).map_err(|why| why.at("the client certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(&unindented(key))
        .map_err(|_| Refusal::invalid("the client key is not an unencrypted key in PEM"))?;
    CertifiedKey::from_der(chain, key, &CRYPTO).map(Arc::new).map_err(|error| {
        Refusal::invalid(format!("cannot use the client certificate with its key: {error}"))
    })
}

#[derive(Debug)]
enum Verifier {
    /// One certificate, whatever names and dates it holds.
    Pinned(Digest),
    /// The cloud's own authorities, and the system's.
    Authorities(Vec<CertificateDer<'static>>),
    /// The operator set `skip-tls-verify`.
    Anyone,
}

/// Read when first needed, which on a private cloud may be never.
fn system_roots() -> &'static RootCertStore {
    static ROOTS: OnceLock<RootCertStore> = OnceLock::new();
    ROOTS.get_or_init(|| roots(rustls_native_certs::load_native_certs().certs))
}

fn roots(certificates: Vec<CertificateDer<'static>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::Anyone => {}
            Self::Pinned(pin) if *pin == Digest::of(leaf) => {}
            Self::Pinned(_) => return Err(CertificateError::ApplicationVerificationFailure.into()),
            Self::Authorities(given) => {
                let parsed = ParsedCertificate::try_from(leaf)?;
                let algorithms = CRYPTO.signature_verification_algorithms.all;
                let signed_by = |roots: &RootCertStore| {
                    verify_server_cert_signed_by_trust_anchor(
                        &parsed, roots, chain, now, algorithms,
                    )
                };
                // Small sites give the server's self-signed certificate as their authority.
                if !given.contains(leaf) {
                    signed_by(&roots(given.clone())).or_else(|error| match error {
                        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                            signed_by(system_roots())
                        }
                        error => Err(error),
                    })?;
                }
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &CRYPTO.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, leaf, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &CRYPTO.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, leaf, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        CRYPTO.signature_verification_algorithms.supported_schemes()
    }
}
