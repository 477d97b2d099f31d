//! Putting a controller on a machine of a cloud, and clearing a controller out of a cloud.
//!
//! No controller can do either for itself, so here the cloud's plugin runs inside the client.

pub mod enrol;
mod footprint;
mod install;
mod launch;
pub mod service;
mod vetting;

use std::{sync::Arc, time::Duration};

use coven_model::{
    ControllerUuid, ModelUuid, Refusal,
    cloud::Credential,
    config::Settings,
    provider::{CloudError, ErrorKind, Progress},
};
use coven_sandbox::{Connection, Grants, Level, Provider, Sandbox, Scope};

pub use self::{
    footprint::Footprint,
    install::{HOST_ALIAS, install, install_node, upload},
    launch::Wanted,
    vetting::{Vetted, Vetting},
};
use crate::{clouds::local::Resolved, files, ui};

/// How many times in a row a call may fail in a way that might pass.
const TRIES: u32 = 8;

const POLL: Duration = Duration::from_secs(1);

/// A cloud region, as this client reaches it on behalf of one controller.
pub struct Direct {
    connection: Connection,
    controller: ControllerUuid,
    config: Settings,
}

impl Direct {
    pub fn of(place: &Resolved, footprint: &Footprint) -> Result<Self, Refusal> {
        let sandbox =
            Sandbox::new(coven_controller::compile_cache(&files::data_dir()?), Vec::new())?;
        let plugin = sandbox.load(place.plugin.component, Grants::all(&place.plugin.manifest))?;
        let credential =
            place.credential.as_ref().map_or_else(Credential::empty, |(_, c)| c.clone());
        // A credential that is only good for enrolment is not among the cloud's own kinds.
        let cloud = coven_model::cloud::Cloud { auth_types: Vec::new(), ..place.cloud.clone() };
        let connection = plugin.connect(&cloud, place.region.as_deref(), &credential)?;
        let mut config = place.cloud.config.clone();
        config.extend(
            place.cloud.region(place.region.as_deref())?.into_iter().flat_map(|r| r.config.clone()),
        );
        config.extend(footprint.config.clone());
        Ok(Self { connection, controller: footprint.controller, config })
    }

    /// Proves the endpoint and the credential, before anything is made.
    pub async fn check(&self, footprint: &Footprint) -> Result<(), Refusal> {
        let checked = self.provider(footprint.model).check().await.map_err(Refusal::from);
        checked.map_err(|why| why.at(format_args!("cannot use cloud \"{}\"", footprint.cloud)))
    }

    pub fn provider(&self, model: ModelUuid) -> Provider {
        self.connection.provider(Scope {
            controller: self.controller,
            model,
            config: self.config.clone(),
            log: Arc::new(|level, message| {
                if level == Level::Warn {
                    ui::warn(message);
                }
            }),
        })
    }
}

/// Repeats a call while the cloud is throttling, briefly broken or not answering.
async fn insist<T>(call: impl AsyncFn() -> Result<T, CloudError>) -> Result<T, CloudError> {
    let mut pause = Duration::from_millis(250);
    for _ in 1..TRIES {
        match call().await {
            Err(error) if matches!(error.kind, ErrorKind::Transient | ErrorKind::Unreachable) => {
                let asked = Duration::from_millis(error.retry_after_ms.unwrap_or(0).into());
                tokio::time::sleep(pause.max(asked).min(Duration::from_secs(60))).await;
                pause *= 2;
            }
            outcome => return outcome,
        }
    }
    call().await
}

/// Repeats a call until the cloud has finished what it asks.
async fn finish(call: impl AsyncFn() -> Result<Progress, CloudError>) -> Result<(), CloudError> {
    while insist(&call).await? != Progress::Done {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
