//! Takes in clouds and credentials as people write them, for Juju as well as for coven.

use super::{Endpoint, Manifest, Signing};
use crate::{
    Refusal, Secret,
    cloud::{Cloud, Credential},
    model_config, text,
};

const MAX_REGIONS: usize = 1000;

/// Juju's name for any auth type that is traded for another before use.
const INTERACTIVE: &str = "interactive";

impl Manifest {
    /// The cloud as it is to be kept, and a warning for each part of it that has no effect.
    pub fn admit_cloud(&self, mut cloud: Cloud) -> Result<(Cloud, Vec<String>), Refusal> {
        if cloud.regions.len() > MAX_REGIONS {
            return Err(Refusal::invalid(format!("there are over {MAX_REGIONS} regions")));
        }
        if !cloud.ca_certificates.iter().all(|pem| model_config::is_certificates(pem)) {
            return Err(Refusal::invalid("ca-certificates must hold PEM certificates, and no key")
                .hint("give the text of each certificate, not the name of its file"));
        }
        let mut warnings = self.settle_auth_types(&mut cloud);
        self.check_cloud(&cloud)?;
        let regional = cloud.regions.iter().flat_map(|region| &region.config);
        for (key, value) in cloud.config.iter().chain(regional) {
            match model_config::is_known(key, &self.config) {
                true => drop(model_config::parse(key, value, &self.config)?),
                false => warnings.push(format!("coven has no model option {key:?}, so ignores it")),
            }
        }
        Ok((cloud, warnings))
    }

    fn settle_auth_types(&self, cloud: &mut Cloud) -> Vec<String> {
        let mut warnings = Vec::new();
        if cloud.auth_types.is_empty() {
            // Over a network, a plugin that can sign its requests is expected to.
            let api = cloud.endpoints_in(cloud.regions.first()).api;
            let remote = api.is_some_and(|url| matches!(url.parse(), Ok(Endpoint::Http(_))));
            let empty = Credential::empty().auth_type;
            let fits = |name: &&str| *name != empty || !remote || self.auth.len() == 1;
            cloud.auth_types = self.auth_types().filter(fits).map(String::from).collect();
        }
        let named = cloud.auth_types.iter().map(|name| self.own_name(name).to_owned());
        let (mut known, unknown): (Vec<_>, Vec<_>) =
            named.partition(|name| self.auth_type(name).is_ok());
        if known.is_empty() {
            return warnings;
        }
        for name in unknown {
            warnings.push(format!("coven has no auth type {name:?} for it, so leaves that out"));
        }
        if self.auth.iter().any(|auth| auth.needs_enrolment() && known.contains(&auth.name)) {
            for auth in &self.auth {
                let is_result = matches!(auth.signing, Signing::ClientCertificate { .. });
                if is_result && !known.contains(&auth.name) {
                    known.push(auth.name.clone());
                }
            }
        }
        cloud.auth_types = known;
        warnings
    }

    fn own_name<'a>(&'a self, auth_type: &'a str) -> &'a str {
        let enrolling = self.auth.iter().find(|auth| auth.needs_enrolment());
        match enrolling {
            Some(auth) if auth_type == INTERACTIVE && self.auth_type(auth_type).is_err() => {
                &auth.name
            }
            _ => auth_type,
        }
    }

    /// The credential as it is to be kept, if it is whole and of a kind that the cloud takes.
    pub fn admit_credential(
        &self,
        cloud: &Cloud,
        given: Credential,
    ) -> Result<Credential, Refusal> {
        let tidy = |(name, value): (String, Secret)| {
            // A YAML block ends its one line with a break.
            let line = value.expose().trim_end_matches(['\r', '\n']);
            let value = if line.contains('\n') { value.expose() } else { line };
            (!value.is_empty()).then(|| (name, Secret::new(value)))
        };
        let auth = self.auth_type(self.own_name(&given.auth_type))?;
        let stray = |(name, value): (&String, &Secret)| {
            value.expose().is_empty() && auth.attribute(name).is_none()
        };
        if given.attributes.iter().any(stray) {
            // The key is not repeated, since it may be the rest of a password.
            return Err(Refusal::invalid("it has an unknown key with no value")
                .hint("quote any value that has a comma, and put a space after each colon"));
        }
        let credential = Credential {
            auth_type: auth.name.clone(),
            attributes: given.attributes.into_iter().filter_map(tidy).collect(),
        };
        self.check_credential(&credential)?;
        if !self.takes(cloud, &credential.auth_type) {
            let message = format!("the cloud does not take auth type {:?}", credential.auth_type);
            return Err(Refusal::invalid(message)
                .hint(format!("its definition lists {}", text::list(&cloud.auth_types))));
        }
        Ok(credential)
    }

    /// Whether a cloud takes an auth type, either as it is or once it is enrolled.
    pub fn takes(&self, cloud: &Cloud, auth_type: &str) -> bool {
        let listed = |name: &str| cloud.auth_types.iter().any(|listed| listed == name);
        let takes_certificates = || {
            let mut listed = self.auth.iter().filter(|auth| listed(&auth.name));
            listed.any(|auth| matches!(auth.signing, Signing::ClientCertificate { .. }))
        };
        cloud.auth_types.is_empty()
            || listed(auth_type)
            || self
                .auth_type(auth_type)
                .is_ok_and(|it| it.needs_enrolment() && takes_certificates())
    }
}
