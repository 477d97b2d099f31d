//! From a cloud and a credential to a controller running on a new machine.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use coven_api::DEFAULT_PORT;
use coven_controller::{Initialised, Setup, backup::Site};
use coven_model::{
    Arch, InstanceId, Refusal, Secret,
    cluster::Membership,
    provider::{Address, Instance, InstanceState, Owner},
    state::SshHost,
};
use coven_sandbox::Provider;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Footprint, POLL, finish, insist,
    launch::{Launch, Wanted},
    service::HOME,
};
use crate::{
    binaries,
    error::cannot,
    here::Here,
    ssh::{self, Login, Survey},
    ui::Progress,
};

/// The name of the controller's machine in its `known_hosts` file.
pub const HOST_ALIAS: &str = "controller";

/// A new machine that admits this client.
struct Machine {
    login: Login,
    arch: Arch,
    /// With the controller's port. The cloud's own machines do best with the first, which is private.
    addresses: Vec<String>,
}

/// Gives what the controller said of itself, and where this client may find it.
pub async fn install(
    here: &Here,
    provider: &Provider,
    footprint: &mut Footprint,
    wanted: &Wanted,
    mut setup: Setup,
) -> Result<(Initialised, Vec<String>), Refusal> {
    let (mut progress, port) = (Progress::new(), setup.listen.port());
    let ssh_keys = setup.ssh_keys.clone();
    let launch =
        Launch { provider, wanted, port, user_data: user_data(here, &ssh_keys).await?, ssh_keys };
    let Machine { login, arch, mut addresses } =
        start(here, &launch, footprint, &mut progress).await?;
    let agents = std::mem::take(&mut setup.agents);
    upload(&login, agents.into_iter().map(|(of, path)| (agent_name(of, arch), path))).await?;
    if setup.advertise.is_empty() {
        setup.advertise = addresses.clone();
    }
    addresses.reverse();
    Ok((run_installer(&login, "install-controller", &setup).await?, addresses))
}

/// Puts one more node on a new machine, and gives its addresses. `here` is the node's directory.
pub async fn install_node(
    here: &Here,
    provider: &Provider,
    footprint: &mut Footprint,
    wanted: &Wanted,
    (membership, mut ssh_keys): (Membership, Vec<String>),
) -> Result<Vec<String>, Refusal> {
    ssh_keys.push(here.make_ssh_key().await?);
    let (port, user_data) = (DEFAULT_PORT, user_data(here, &ssh_keys).await?);
    let launch = Launch { provider, wanted, port, ssh_keys, user_data };
    let Machine { login, addresses, .. } =
        start(here, &launch, footprint, &mut Progress::new()).await?;
    let site = Site { listen: (Ipv4Addr::UNSPECIFIED, port).into(), advertise: addresses };
    run_installer(&login, "install-node", &(membership, site)).await
}

async fn run_installer<R: DeserializeOwned>(
    login: &Login,
    command: &str,
    order: &impl Serialize,
) -> Result<R, Refusal> {
    let garbled = |_| Refusal::invalid("the controller's installer gave a garbled answer");
    let input = serde_json::to_vec(order).map_err(garbled)?;
    let script = format!("exec \"${{COVEN_ROOT:-}}/{HOME}/bin/coven\" {command}");
    let said = login.run(&script, &input[..]).await?;
    serde_json::from_str(said.lines().last().unwrap_or_default()).map_err(garbled)
}

/// Starts a machine, and puts `coven` on it.
async fn start(
    here: &Here,
    launch: &Launch<'_>,
    footprint: &mut Footprint,
    progress: &mut Progress,
) -> Result<Machine, Refusal> {
    let Launch { provider, wanted, port, .. } = *launch;
    progress.step(format!("Starting the controller's machine on cloud \"{}\"", footprint.cloud));
    let mut waiting_for = "the cloud to start it".to_owned();
    let reached = tokio::time::timeout(wanted.timeout, async {
        let id = launch.run(footprint, &here.footprint(), progress).await?;
        progress.step(format!("Waiting for SSH on instance {id}"));
        reach(here, provider, &id, &mut waiting_for).await
    });
    let (instance, login, survey) = reached.await.map_err(|_| {
        Refusal::unavailable(format!(
            "timed out waiting for the controller's machine: {waiting_for}"
        ))
        .hint("this computer must reach it on TCP 22; --bootstrap-timeout allows more time")
    })??;
    // A repeated start may have made more than one.
    let keep = std::slice::from_ref(&instance.id);
    finish(async || provider.stop(&footprint.keys, keep).await).await?;

    progress.step(format!("Installing the controller on {}", login.host.host));
    upload(&login, [("coven".into(), binaries::find("coven", survey.arch)?)].into_iter()).await?;
    let mut addresses = instance.addresses;
    addresses.sort_by_key(|address| address.public);
    let at_port = |address: &Address| SocketAddr::new(address.ip, port).to_string();
    Ok(Machine { login, arch: survey.arch, addresses: addresses.iter().map(at_port).collect() })
}

/// As [`binaries::find`] will look for it on the controller's machine.
fn agent_name(arch: Arch, of_controller: Arch) -> String {
    if arch == of_controller { "coven-agent".into() } else { format!("coven-agent-{arch}") }
}

/// The machine's host key is made here, so that the first login can tell it from an impostor
/// before it hands over the cloud's credential.
async fn user_data(here: &Here, authorized: &[String]) -> Result<Secret, Refusal> {
    let key = ssh::make_host_key(&here.known_hosts(), HOST_ALIAS).await?;
    let config = serde_json::json!({
        "ssh_authorized_keys": authorized,
        "ssh_keys": {"ed25519_private": key.private.expose(), "ed25519_public": key.public},
    });
    Ok(Secret::new(format!("#cloud-config\n{config}\n")))
}

/// Tries each address of the instance until one lets us in. `trouble` is kept up to date.
async fn reach(
    here: &Here,
    provider: &Provider,
    id: &InstanceId,
    trouble: &mut String,
) -> Result<(Instance, Login, Survey), Refusal> {
    loop {
        let fleets = insist(async || provider.instances(Owner::Model).await).await?;
        let found = fleets.into_iter().flat_map(|fleet| fleet.instances).find(|it| it.id == *id);
        let Some(instance) = found else {
            *trouble = format!("the cloud does not list instance {id}");
            tokio::time::sleep(POLL).await;
            continue;
        };
        let detail = instance.detail.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        let state = format!("the cloud says {}{detail}", instance.status);
        match instance.state {
            InstanceState::Failed => {
                return Err(Refusal::unavailable(format!(
                    "the controller's machine failed: {state}"
                )));
            }
            InstanceState::Running if !instance.addresses.is_empty() => {}
            _ => *trouble = state,
        }
        let mut addresses = instance.addresses.clone();
        addresses.retain(|_| instance.state == InstanceState::Running);
        addresses.sort_by_key(|address| !address.public);
        for address in addresses {
            let host = SshHost {
                user: Some(coven_model::ssh::CLOUD_USER.into()),
                host: address.ip.to_string(),
                port: None,
            };
            let mut login = Login::new(host)
                .with_key(here.ssh_key())
                .with_known_hosts(&here.known_hosts(), HOST_ALIAS);
            login.options.push("-oBatchMode=yes".into());
            match login.survey().await {
                Ok(survey) => return Ok((instance, login, survey)),
                Err(why) if why.kind == coven_model::RefusalKind::Unsupported => return Err(why),
                // While cloud-init is at work, the key or sudo may not be in place yet.
                Err(why) => *trouble = why.message,
            }
        }
        tokio::time::sleep(POLL * 2).await;
    }
}

pub async fn upload(
    login: &Login,
    files: impl Iterator<Item = (String, PathBuf)>,
) -> Result<(), Refusal> {
    for (name, path) in files {
        let (digest, _) = binaries::measure(&path).map_err(cannot("read", path.display()))?;
        let file = tokio::fs::File::open(&path).await.map_err(cannot("read", path.display()))?;
        let script = format!(
            r#"mkdir -p "${{COVEN_ROOT:-}}/{HOME}/bin"; cd "${{COVEN_ROOT:-}}/{HOME}/bin"
            cat >{name}; chmod 755 {name}; echo '{digest}  {name}' | sha256sum --check --quiet"#
        );
        login.run(&script, tokio::io::BufReader::with_capacity(256 << 10, file)).await?;
    }
    Ok(())
}
