//! What the client does for a relay: it has the SSH access that the controller lacks.

pub mod install;
pub mod rescue;

use std::time::Duration;

use coven_api::{
    calls::{ListRelays, RelayRemoved, RelaySummary, RemoveRelay},
    relay::HOME,
};
use coven_model::{CloudName, Refusal};

use crate::{commands::wait_until_gone, error::Result, session::Controller, ui};

pub async fn find(controller: &Controller, cloud: &CloudName) -> Result<RelaySummary> {
    let all = controller.call(&ListRelays {}).await?;
    all.into_iter().find(|relay| relay.cloud == *cloud).ok_or_else(|| {
        let missing = Refusal::not_found(format!("a relay for cloud \"{cloud}\""));
        missing.hint("`coven relays` lists the relays").into()
    })
}

/// Removes a relay, and waits until the machine that was made for it has gone.
pub async fn remove(
    controller: &Controller,
    cloud: CloudName,
    force: bool,
    timeout: Option<Duration>,
) -> Result {
    match controller.call(&RemoveRelay { cloud, force }).await? {
        RelayRemoved::Wholly => {}
        RelayRemoved::WithModel(model) => wait_until_gone(controller, &[model], timeout).await?,
        RelayRemoved::LeftTo(owner) => {
            ui::note(format!("The relay runs on for controller \"{owner}\", whose it is"));
        }
        RelayRemoved::Forgotten(host) => ui::warn(format!(
            "the relay may still be on {host}: run `sudo sh /{HOME}/uninstall` there"
        )),
    }
    Ok(())
}
