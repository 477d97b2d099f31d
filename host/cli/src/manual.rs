//! Making a machine of a host that exists already.

use std::{path::Path, time::Duration};

use coven_api::calls::{EnrolMachine, RemoveMachines, ShowLogin, Target};
use coven_model::{MachineId, Refusal, state::SshHost};

use crate::{
    error::Result,
    session::Model,
    ssh::Login,
    ui::{self, Progress},
};

/// How long the host has to fetch its agent, and then for that to join.
const PATIENCE: Duration = Duration::from_secs(60);

/// Installs an agent over SSH, and waits for it to join. If that fails, the machine is removed.
pub async fn enrol(model: &Model, host: SshHost, private_key: Option<&Path>) -> Result<MachineId> {
    let login = Login::new(host.clone()).with_key(private_key);
    let survey = login.survey().await?;
    if survey.has_agent {
        return Err(Refusal::conflict(format!("{host} is a machine of some model already"))
            .hint("remove it there first; if its controller is gone, stop coven-agent and delete /var/lib/coven")
            .into());
    }
    let enrolled = model.call(&EnrolMachine { host, base: survey.base, arch: survey.arch }).await?;
    let id = enrolled.machine;
    let mut progress = Progress::new();
    progress.step(format!("Installing the agent of machine {id} on {}", login.host));
    let outcome = install(model, &login, id, enrolled.script.expose()).await;
    if outcome.is_err() {
        let undo = "cd \"${COVEN_ROOT:-}/var/lib/coven\"; [ -e coven-agent ] || rm -f enrolment.json ca.pem";
        let _ = login.run(undo, tokio::io::empty()).await;
        if model.call(&RemoveMachines { machines: vec![id], force: true }).await.is_err() {
            ui::warn(format!("machine {id} is left: remove it with `coven remove-machine {id}`"));
        }
    }
    outcome.map(|()| id)
}

async fn install(model: &Model, login: &Login, id: MachineId, script: &str) -> Result {
    let run = "COVEN_BOOT_PATIENCE=20 COVEN_BOOT_GIVE_UP=yes exec sh";
    login.run(run, script.as_bytes()).await.map_err(|why| {
        why.at("cannot install the agent").hint("the host must be able to reach the controller")
    })?;
    let began = tokio::time::Instant::now();
    while !model.call(&ShowLogin { target: Target::Machine(id) }).await?.joined {
        if began.elapsed() > PATIENCE {
            return Err(Refusal::unavailable(format!("the agent on {} did not join", login.host))
                .hint("see `journalctl -u coven-agent` there, or /var/log/juju")
                .into());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
