//! Tells the machines of a restored controller where it now is.

use std::{path::PathBuf, time::Duration};

use coven_api::calls::{AbsentAgent, ListAbsentAgents};
use coven_model::{Refusal, boot::RELAYS_PATH};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::{
    error::Result,
    relay::rescue,
    session::Controller,
    ui::{self, Progress, count},
};

const POLL: Duration = Duration::from_millis(200);

/// Gives the machines that have not connected within `patience`, and warns of each.
pub async fn all(controller: &Controller, keys: &[PathBuf], patience: Duration) -> Result<usize> {
    let mut progress = Progress::new();
    let absent = controller.call(&ListAbsentAgents {}).await?;
    if !absent.is_empty() {
        progress.step(format!("Pointing {} at the controller", count(absent.len(), "machine")));
    }
    let visits = absent.iter().map(|agent| async move { (agent, tell(agent, keys).await) });
    let mut outcomes: Vec<_> = stream::iter(visits).buffered(rescue::AT_ONCE).collect().await;

    // One that could not be told may come anyway: by a relay, or at an address that has not changed.
    let deadline = Instant::now() + patience;
    while !outcomes.is_empty() && Instant::now() < deadline {
        sleep(POLL).await;
        let still = controller.call(&ListAbsentAgents {}).await?;
        outcomes.retain(|(agent, _)| still.contains(agent));
    }
    drop(progress);
    for (AbsentAgent { model, machine, addresses, .. }, outcome) in &outcomes {
        let (which, addresses) =
            (format!("machine {machine} of model \"{model}\""), addresses.join(" "));
        ui::warn(match outcome {
            Ok(()) => format!("{which} was told of {addresses}, but has not connected"),
            Err(why) => format!(
                "cannot point {which} at the controller: {why}\n  Write {addresses} in /{RELAYS_PATH} there"
            ),
        });
    }
    Ok(outcomes.len())
}

async fn tell(agent: &AbsentAgent, keys: &[PathBuf]) -> Result<(), Refusal> {
    let host = agent.host.clone().ok_or_else(|| Refusal::conflict("it had no address yet"))?;
    let mut login = rescue::login(host, keys);
    if let Some(jump) = agent.through.clone() {
        login = login.through(&rescue::login(jump, keys));
    }
    rescue::leave_addresses(&login, &agent.addresses).await
}
