//! One cloud region and one credential, resolved against a manifest.

use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};
use coven_model::{
    Digest, Refusal,
    cloud::{Cloud, Credential},
    manifest::{AuthType, Endpoint, HostPattern, Manifest, Signing},
};
use url::Url;

use super::fingerprint;

/// The endpoint that a plugin sees in place of a unix socket.
const OVER_SOCKET: &str = "http://localhost";

pub struct Site {
    /// As the plugin sees it.
    pub endpoint: String,
    pub api: Url,
    pub identity: Option<Url>,
    pub storage: Option<Url>,
    /// If there are any, the first that exists stands for `api`.
    pub sockets: Vec<PathBuf>,
    pub region: Option<String>,
    pub extra_hosts: Vec<HostPattern>,
    pub ca_certificates: Vec<String>,
    pub skip_tls_verify: bool,
    pub auth: AuthType,
    credential: Credential,
}

impl Site {
    pub fn new(
        manifest: &Manifest,
        cloud: &Cloud,
        region: Option<&str>,
        credential: &Credential,
    ) -> Result<Self, Refusal> {
        Ok(Self {
            skip_tls_verify: cloud.skip_tls_verify,
            auth: manifest.auth_type(&credential.auth_type)?.clone(),
            credential: credential.clone(),
            ..Self::anonymous(manifest, cloud, region)?
        })
    }

    /// With nothing to sign and so nothing to give away, it takes any server's certificate: the
    /// one that a cloud is known by may be pinned in its credential.
    pub fn anonymous(
        manifest: &Manifest,
        cloud: &Cloud,
        region: Option<&str>,
    ) -> Result<Self, Refusal> {
        let region = cloud.region(region)?;
        let endpoints = cloud.endpoints_in(region);
        let given = endpoints.api.as_deref().map(str::trim);
        let known = manifest.known_cloud_at(given);

        let mut endpoint = OVER_SOCKET;
        let mut sockets = Vec::new();
        let fallbacks = known.filter(|_| given.is_none()).into_iter().flat_map(|it| &it.sockets);
        for candidate in given.into_iter().chain(fallbacks.map(String::as_str)) {
            match candidate.parse()? {
                Endpoint::Http(_) => endpoint = candidate,
                Endpoint::Unix(path) => sockets.push(path),
            }
        }
        let known_hosts = known.iter().flat_map(|known| &known.extra_hosts);
        Ok(Self {
            endpoint: endpoint.into(),
            api: web(endpoint)?,
            identity: endpoints.identity.as_deref().map(web).transpose()?,
            storage: endpoints.storage.as_deref().map(web).transpose()?,
            sockets,
            region: region.map(|region| region.name.clone()),
            extra_hosts: manifest.extra_hosts.iter().chain(known_hosts).cloned().collect(),
            ca_certificates: cloud.ca_certificates.clone(),
            skip_tls_verify: true,
            auth: AuthType::default(),
            credential: Credential::empty(),
        })
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.credential.attributes.get(name).map(|it| it.expose()).filter(|it| !it.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str, Refusal> {
        self.attribute(name)
            .ok_or_else(|| Refusal::invalid(format!("the credential has no {name:?}")))
    }

    /// What a name in a template stands for.
    pub fn value(&self, name: &str) -> Option<&str> {
        match name {
            "@endpoint" => Some(self.endpoint.trim_end_matches('/')),
            "@region" => self.region.as_deref(),
            _ => self.attribute(name),
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let secret = self.auth.attributes.iter().filter(|attribute| attribute.secret);
        secret.filter_map(|attribute| self.attribute(&attribute.name))
    }

    /// The fingerprint of the one certificate that the credential lets the cloud present.
    pub fn pin(&self) -> Result<Option<Digest>, Refusal> {
        match &self.auth.signing {
            Signing::ClientCertificate { server_certificate: Some(name), .. } => {
                let pin = self.attribute(name).map(fingerprint).transpose();
                pin.map_err(|why| why.at(format_args!("attribute {name:?}")))
            }
            Signing::Enrolment { token, fingerprint: pointer } => {
                let json = BASE64_STANDARD.decode(self.required(token)?.trim()).unwrap_or_default();
                let json: serde_json::Value = serde_json::from_slice(&json).unwrap_or_default();
                let pin = json.pointer(pointer).and_then(|it| fingerprint(it.as_str()?).ok());
                pin.map(Some).ok_or_else(|| {
                    Refusal::invalid(format!("attribute {token:?} is not a whole token"))
                        .hint("copy it again, exactly as the cloud printed it")
                })
            }
            _ => Ok(None),
        }
    }
}

fn web(endpoint: &str) -> Result<Url, Refusal> {
    match endpoint.parse()? {
        Endpoint::Http(url) => Ok(url),
        Endpoint::Unix(_) => Err(Refusal::invalid("only the API's endpoint may be a unix socket")),
    }
}
