//! The agent as a host of containers: it sets up LXD, keeps each container's profile, and carries
//! the controller's requests to LXD's socket.
//!
//! Programs, files and the socket are all named by their paths under the machine's root. So the
//! agent of a machine that is only a directory never touches the computer that it is on.

mod bridge;
mod lxd;
mod netplan;
mod program;
mod socket;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use coven_model::{
    MachineId, ModelUuid,
    agent::Request,
    containers::{self, Bridge, HostReport, HostState, HostView, Networking},
    log::Level,
};
use tokio::time::timeout;

use self::lxd::Lxd;
pub use self::socket::carry;
use crate::{link::Shown, machine::Machine};

/// The longest pause after a failure.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

struct Keeper {
    machine: Arc<Machine>,
    /// How many passes in a row have failed.
    failures: u32,
    /// The containers that there were when the profiles of others were last deleted.
    tidied: Option<BTreeSet<MachineId>>,
}

/// Runs for as long as the agent does.
pub async fn run(machine: Arc<Machine>) {
    // A change that was cut short may be what keeps the controller out of reach.
    if let Err(error) = bridge::roll_back(&machine.layout).await {
        machine.logs.say(Level::Error, format!("cannot restore the network: {error:#}"));
    }
    let mut keeper = Keeper { machine: machine.clone(), failures: 0, tidied: None };
    loop {
        let shown = machine.link.view(0).await;
        let Some(host) = &shown.view.host else {
            machine.link.view(shown.number).await;
            continue;
        };
        if keeper.pass(&shown, host).await {
            keeper.failures = 0;
            machine.link.view(shown.number).await;
        } else {
            let pause = Duration::from_secs(1 << keeper.failures.min(6)).min(LONGEST_PAUSE);
            keeper.failures += 1;
            let other_work = machine.link.view_where(|view| view.host.as_ref() != Some(host));
            let _ = timeout(pause, other_work).await;
        }
    }
}

/// Deletes what is left in LXD of a model that the machine is leaving.
pub async fn leave(machine: &Machine, model: ModelUuid) {
    if let Err(error) = Lxd(&machine.layout).tidy(model, &BTreeSet::new()).await {
        machine.logs.say(Level::Debug, format!("cannot delete profiles: {error:#}"));
    }
}

impl Keeper {
    /// Whether all is done that the view asks for.
    async fn pass(&mut self, shown: &Shown, host: &HostView) -> bool {
        if let Some(networking) = host.set_up {
            let state = self.set_up(shown, networking).await;
            let is_over = !matches!(state, HostState::Failed { gave_up: false, .. });
            return self.report(HostReport::State(state)).await && is_over;
        }
        let (lxd, model) = (Lxd(&self.machine.layout), shown.view.model.uuid);
        let mut done = true;
        for (&container, profile) in &host.profiles {
            let applied = lxd.apply(&containers::profile_name(model, container), profile).await;
            let outcome = applied.map(|()| profile.clone()).map_err(|error| format!("{error:#}"));
            done &= outcome.is_ok();
            done &= self.report(HostReport::Profile { container, outcome }).await;
        }
        if lxd.is_installed() && self.tidied.as_ref() != Some(&host.containers) {
            // LXD keeps a profile until its container has been deleted.
            let tidied = lxd.tidy(model, &host.containers).await;
            self.tidied = tidied.ok().map(|()| host.containers.clone());
            done &= self.tidied.is_some();
        }
        done
    }

    async fn report(&self, report: HostReport) -> bool {
        let answer = self.machine.link.request(Request::Host(report)).await;
        answer.inspect_err(|why| self.machine.logs.say(Level::Warning, why.to_string())).is_ok()
    }

    async fn doing(&self, step: &str) {
        self.report(HostReport::State(HostState::Working(step.into()))).await;
    }

    async fn set_up(&self, shown: &Shown, networking: Networking) -> HostState {
        let logs = &self.machine.logs;
        let failed = |error: anyhow::Error, gave_up| {
            logs.say(Level::Error, format!("cannot set up LXD: {error:#}"));
            HostState::Failed { why: format!("{error:#}"), gave_up }
        };
        if let Err(error) = self.install(shown).await {
            return failed(error, false);
        }
        let name = match networking {
            Networking::Local => Lxd(&self.machine.layout).nat_bridge().await,
            Networking::Provider => self.bridge(shown).await,
        };
        match name {
            Ok(name) => {
                if networking == Networking::Local {
                    let line = "this machine's containers are behind NAT, so other machines and \
                                their containers cannot reach them";
                    logs.say(Level::Warning, line);
                }
                HostState::Ready(Bridge { name, networking })
            }
            // Each try at a bridge may cut the machine off for a time, so an operator starts it.
            Err(error) => failed(error, networking == Networking::Provider),
        }
    }

    async fn install(&self, shown: &Shown) -> Result<()> {
        let lxd = Lxd(&self.machine.layout);
        // Otherwise the last failure stays on show.
        if self.failures == 0 {
            self.doing("installing LXD").await;
        }
        lxd.install().await?;
        lxd.use_proxies(&shown.view.model.proxies).await?;
        lxd.prepare_storage().await
    }

    async fn bridge(&self, shown: &Shown) -> Result<String> {
        let step = "bridging its network";
        self.doing(step).await;
        let _no_hooks = self.machine.hook_lock.lock().await;
        // Long enough to give up on a connection that broke, and to make another.
        let patience = shown.view.model.lease.unsigned_abs() * 2;
        let reaches_controller = async { timeout(patience, self.doing(step)).await.is_ok() };
        bridge::make(&self.machine.layout, &shown.facts, reaches_controller).await
    }
}
