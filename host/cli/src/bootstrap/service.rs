//! The part of a bootstrap that runs on the controller's own machine.

use std::{env, net::SocketAddr, path::PathBuf, process::Stdio};

use clap::Args;
use coven_controller::{Setup, backup::Site};
use coven_model::Refusal;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{
    binaries,
    error::{Result, cannot},
    ui,
};

/// Holds the controller's programs and state, below the machine's root.
pub const HOME: &str = "var/lib/coven-controller";

/// Make this machine a controller, as the JSON on standard input says, and print how to reach it
#[derive(Args)]
#[command(hide = true)]
pub struct InstallController {}

impl InstallController {
    pub async fn run(self) -> Result {
        let mut setup: Setup = serde_json::from_reader(std::io::stdin().lock())
            .map_err(|_| Refusal::invalid("standard input does not describe a controller"))?;
        setup.agents = binaries::agents()?;
        keep_to_own_address(&mut setup.listen);
        let made = coven_controller::initialise(&state(), setup, coven_builtins::ALL).await?;
        start().await?;
        ui::print(serde_json::json!(made))
    }
}

/// Make this machine a node, as the JSON on standard input says, and print its addresses
#[derive(Args)]
#[command(hide = true)]
pub struct InstallNode {}

impl InstallNode {
    pub async fn run(self) -> Result {
        let (membership, mut site): (_, Site) = serde_json::from_reader(std::io::stdin().lock())
            .map_err(|_| Refusal::invalid("standard input does not describe a node"))?;
        keep_to_own_address(&mut site.listen);
        let addresses = coven_controller::initialise_node(&state(), &membership, &site)?;
        start().await?;
        ui::print(serde_json::json!(addresses))
    }
}

/// A machine of the dev cloud has one address, and shares the others with its neighbours.
pub fn keep_to_own_address(listen: &mut SocketAddr) {
    if let Some(own) = env::var("COVEN_ADDRESS").ok().and_then(|text| text.parse().ok()) {
        listen.set_ip(own);
    }
}

/// The controller's data directory on this machine.
pub fn state() -> PathBuf {
    let root = env::var_os("COVEN_ROOT").filter(|root| !root.is_empty());
    root.map_or("/".into(), PathBuf::from).join(HOME).join("state")
}

pub async fn start() -> Result<(), Refusal> {
    let run = async {
        let mut shell = Command::new("sh");
        shell.args(["-c", include_str!("start-controller.sh")]).stdin(Stdio::piped());
        let mut child = shell.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            stdin.write_all(include_bytes!("coven-controller.service")).await?;
        }
        child.wait().await
    };
    match run.await.map_err(cannot("start", "the controller"))?.success() {
        true => Ok(()),
        false => Err(Refusal::unavailable("cannot start the controller")),
    }
}
