//! Trading a credential for a client certificate whose key the plugin never sees.

use coven_model::{
    Refusal, Secret,
    cloud::Credential,
    manifest::{Endpoint, Signing},
};
use serde::{Deserialize, Serialize};

use crate::{Connection, egress::fingerprint};

/// A self-signed TLS client certificate and its key, in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientIdentity {
    pub certificate: String,
    pub key: Secret,
}

impl ClientIdentity {
    /// The cloud's operator will see `name` in their list of trusted clients.
    pub fn generate(name: &str) -> Result<Self, Refusal> {
        let generate = || {
            let key = rcgen::KeyPair::generate()?;
            let mut params = rcgen::CertificateParams::default();
            params.distinguished_name.push(rcgen::DnType::CommonName, name);
            params.key_usages = vec![rcgen::KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ClientAuth];
            let certificate = params.self_signed(&key)?.pem();
            Ok(Self { certificate, key: Secret::new(key.serialize_pem()) })
        };
        generate().map_err(|error: rcgen::Error| {
            Refusal::unavailable(format!("cannot make a client certificate: {error}"))
        })
    }
}

/// How to reach a cloud once it trusts a [`ClientIdentity`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub endpoint: String,
    pub credential: Credential,
}

impl Access {
    /// Checks what the plugin returned, and adds the identity to it.
    pub(crate) fn complete(
        mut self,
        connection: &Connection,
        identity: &ClientIdentity,
    ) -> Result<Self, Refusal> {
        if !matches!(self.endpoint.parse()?, Endpoint::Http(url) if url.scheme() == "https")
            || !self.endpoint.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(Refusal::invalid(format!("{:?} is not an https URL", self.endpoint)));
        }
        let manifest = connection.plugin().manifest();
        let auth = manifest.auth_type(&self.credential.auth_type)?;
        let Signing::ClientCertificate { certificate, key, server_certificate } = &auth.signing
        else {
            return Err(Refusal::invalid(format!("auth type {:?} has no certificate", auth.name)));
        };

        let attributes = &mut self.credential.attributes;
        attributes.insert(certificate.clone(), Secret::new(&identity.certificate));
        attributes.insert(key.clone(), identity.key.clone());
        if let (Some(name), Some(pin)) = (server_certificate, connection.site().pin()?) {
            let server = attributes.entry(name.clone()).or_insert(Secret::new(pin.to_string()));
            if fingerprint(server.expose())? != pin {
                return Err(Refusal::invalid("the server's certificate is not the pinned one"));
            }
        }
        manifest.check_credential(&self.credential)?;
        Ok(self)
    }
}
