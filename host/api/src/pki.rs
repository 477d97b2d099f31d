//! Keys and certificates.
//!
//! Each is valid from 1975, since a new machine's clock is often behind. Only the API server's ends
//! before the year 4096: trust in the others is withdrawn by removing their machine or controller.

use std::time::Duration;

use coven_model::{Refusal, Secret, Timestamp, registry::RelayKeys};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde::{Deserialize, Serialize};

use crate::{SERVER_NAME, relay::RELAY_NAME};

/// How long the API server's certificate is valid after it was made.
pub const SERVER_LIFETIME: Duration = Duration::from_hours(365 * 24);

/// A key and its certificate, in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub certificate: String,
    pub key: Secret,
}

impl Identity {
    /// A new key with a self-signed certificate, as an agent presents.
    pub fn generate() -> Result<Self, Refusal> {
        let mut params = named("coven agent");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Self::self_signed(&params)
    }

    /// The certificate and the key, as rustls takes them.
    pub fn to_der(&self) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>), Refusal> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())
            .map_err(|error| Refusal::invalid(format!("cannot read a certificate: {error}")))?;
        let key = PrivateKeyDer::from_pem_slice(self.key.expose().as_bytes())
            .map_err(|_| Refusal::invalid("cannot read a private key: it is not in PEM"))?;
        Ok((certificate, key))
    }

    fn self_signed(params: &CertificateParams) -> Result<Self, Refusal> {
        let key = new_key()?;
        let certificate = params.self_signed(&key).map_err(failed)?;
        Ok(Self { certificate: certificate.pem(), key: Secret::new(key.serialize_pem()) })
    }
}

/// Makes a controller's certificate authority.
pub fn authority() -> Result<Identity, Refusal> {
    Identity::self_signed(&authority_params())
}

/// Makes the API server's certificate for [`SERVER_NAME`], signed by an [`authority`].
pub fn server(authority: &Identity, now: Timestamp) -> Result<Identity, Refusal> {
    let mut params = leaf(SERVER_NAME, ExtendedKeyUsagePurpose::ServerAuth)?;
    let elapsed = Duration::from_secs(now.as_second().try_into().unwrap_or_default());
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + elapsed + SERVER_LIFETIME;
    issue(authority, &params)
}

/// Makes the keys of a controller and of its relay, in that order. They have an authority of their
/// own, which no agent takes for the controller's.
pub fn relay() -> Result<(RelayKeys, RelayKeys), Refusal> {
    let authority = authority()?;
    let keys = |name: &str, purpose: ExtendedKeyUsagePurpose| -> Result<RelayKeys, Refusal> {
        let Identity { certificate, key } = issue(&authority, &leaf(name, purpose)?)?;
        Ok(RelayKeys { authority: authority.certificate.clone(), certificate, key })
    };
    let controller = keys(SERVER_NAME, ExtendedKeyUsagePurpose::ClientAuth)?;
    Ok((controller, keys(RELAY_NAME, ExtendedKeyUsagePurpose::ServerAuth)?))
}

fn leaf(name: &str, purpose: ExtendedKeyUsagePurpose) -> Result<CertificateParams, Refusal> {
    let mut params = named(name);
    params.subject_alt_names = vec![rcgen::SanType::DnsName(name.parse().map_err(failed)?)];
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![purpose];
    params.use_authority_key_identifier_extension = true;
    Ok(params)
}

fn issue(authority: &Identity, params: &CertificateParams) -> Result<Identity, Refusal> {
    let signer = KeyPair::from_pem(authority.key.expose()).map_err(failed)?;
    let key = new_key()?;
    let signed =
        params.signed_by(&key, &Issuer::new(authority_params(), signer)).map_err(failed)?;
    Ok(Identity { certificate: signed.pem(), key: Secret::new(key.serialize_pem()) })
}

/// The algorithms of both sides.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs no C++ or CMake")]
pub fn crypto() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // rustls takes P-384 whenever both sides have it, and it makes a handshake ten times as costly.
    provider.kx_groups.retain(|group| group.name() != rustls::NamedGroup::secp384r1);
    provider.into()
}

/// Every command pays for a handshake, and P-256 is several times quicker than rcgen's default.
fn new_key() -> Result<KeyPair, Refusal> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(failed)
}

fn authority_params() -> CertificateParams {
    let mut params = named("coven controller CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn named(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn failed(error: rcgen::Error) -> Refusal {
    Refusal::unavailable(format!("cannot make a certificate: {error}"))
}
