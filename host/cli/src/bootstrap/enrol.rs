//! Getting a controller a certificate, on a cloud that trusts its clients by theirs.

use std::path::Path;

use coven_api::calls::CredentialSet;
use coven_controller::Setup;
use coven_model::Refusal;
use coven_sandbox::ClientIdentity;

use super::{Direct, Footprint, insist};
use crate::clouds::local::{self, Resolved};

/// A token works once, so the certificate that it buys takes its place in the client's files.
pub async fn spend_token(place: &mut Resolved, footprint: &Footprint) -> Result<(), Refusal> {
    let Some((name, credential)) = place.credential.clone() else { return Ok(()) };
    if !place.plugin.manifest.auth_type(&credential.auth_type)?.needs_enrolment() {
        return Ok(());
    }
    let provider = Direct::of(place, footprint)?.provider(footprint.model);
    let access = provider.enrol(&ClientIdentity::generate("coven")?, false).await?;
    local::save_credentials(CredentialSet {
        cloud: footprint.cloud.clone(),
        credentials: [(name.clone(), access.credential.clone())].into(),
        preference: Default::default(),
        replace: true,
    })?;
    place.credential = Some((name, access.credential));
    Ok(())
}

/// A controller on a machine of the cloud cannot open this computer's socket. It gets an HTTPS
/// endpoint and a certificate of its own instead, which is withdrawn when it is destroyed.
pub async fn replace_socket(
    direct: &Direct,
    setup: &mut Setup,
    footprint: &mut Footprint,
    file: &Path,
) -> Result<(), Refusal> {
    let region = setup.cloud.region(setup.region.as_deref())?;
    if setup.cloud.endpoints_in(region).api.is_some_and(|url| !url.starts_with("unix:")) {
        return Ok(());
    }
    let provider = direct.provider(footprint.model);
    if !provider.has_enrolment() {
        let message = format!("only this computer can reach cloud \"{}\"", footprint.cloud);
        return Err(Refusal::unsupported(message).hint("run the controller on it, with --here"));
    }
    let identity = ClientIdentity::generate(&format!("coven-{}", setup.name))?;
    footprint.certificate = Some(identity.certificate.clone());
    footprint.save(file)?;
    let access = insist(async || provider.enrol(&identity, true).await).await?;
    setup.cloud.endpoints.api = Some(access.endpoint);
    setup.cloud.regions.iter_mut().for_each(|region| region.endpoints.api = None);
    setup.cloud.auth_types = vec![access.credential.auth_type.clone()];
    setup.credential = Some((footprint.cloud.as_str().parse()?, access.credential));
    Ok(())
}
