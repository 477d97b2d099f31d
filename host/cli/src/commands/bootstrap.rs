use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use clap::Args;
use coven_api::{DEFAULT_PORT, calls::NewModel, client::Endpoint};
use coven_controller::Setup;
use coven_model::{
    Arch, CloudName, ControllerName, ModelName, Refusal, UserName, cloud::Cloud, commands::SshKey,
};
use tokio::signal::unix::{SignalKind, signal};

use super::add_model;
use crate::{
    arguments::{self, CloudRegion},
    error::{Result, cannot},
    files::{Account, Controllers},
    here::Here,
    session::Controller,
    ui,
};

/// The cloud that is started along with its controller.
const DEV: &str = "dev";

/// Make a controller
#[derive(Args)]
#[command(after_help = "Examples:
  coven bootstrap dev
  coven bootstrap dev lab --add-model demo --model-default update-status-hook-interval=30s")]
pub struct Bootstrap {
    /// Its first cloud. The machines of `dev` are processes on this computer
    #[arg(value_name = "CLOUD[/REGION]")]
    cloud: CloudRegion,
    /// The controller's name [default: the cloud's]
    name: Option<ControllerName>,
    /// Run the controller on this computer, as `dev` always does
    #[arg(long)]
    here: bool,
    /// Where to listen, as IP or IP:PORT [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    listen: Option<SocketAddr>,
    /// Where machines find the controller, as HOST or HOST:PORT [default: where it listens]
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',')]
    advertise: Vec<String>,
    /// Make a first model
    #[arg(long, value_name = "NAME")]
    add_model: Option<ModelName>,
    /// A default for every model, as KEY=VALUE or a YAML file. May be repeated
    #[arg(long, visible_alias = "config", value_name = "KEY=VALUE|FILE")]
    model_default: Vec<String>,
    /// Keep the current controller
    #[arg(long)]
    no_switch: bool,
}

fn listen_address(text: &str) -> Result<SocketAddr, Refusal> {
    let without_port = |_| text.parse::<IpAddr>().map(|ip| (ip, DEFAULT_PORT).into());
    text.parse().or_else(without_port).map_err(|_| {
        Refusal::invalid(format!("{text:?} is not an address to listen on"))
            .hint("write it like 0.0.0.0, 10.0.0.5:17070 or [::]:17070")
    })
}

impl Bootstrap {
    pub async fn run(self) -> Result {
        let setup = self.setup()?;
        if Controllers::load()?.controllers.contains_key(&setup.name) {
            return Err(taken(&setup.name).into());
        }
        let controller = self.bootstrap_here(setup).await?;
        let address = controller.account.endpoint.addresses.first().map_or("", String::as_str);
        ui::note(format!("Controller \"{}\" is running at {address}", controller.name));
        if controller.account.cloud.as_str() == DEV {
            ui::warn("charms on the dev cloud run as you, unconfined: deploy only what you trust");
        }
        let Some(name) = self.add_model else {
            ui::note("Next, make a model with `coven add-model NAME`");
            return Ok(());
        };
        let model = NewModel {
            name,
            cloud: None,
            region: None,
            credential: None,
            config: Default::default(),
            constraints: Default::default(),
        };
        add_model::add(&controller, &model, !self.no_switch).await
    }

    /// Reads and checks all that can be before anything is made.
    fn setup(&self) -> Result<Setup> {
        let CloudRegion { cloud: cloud_name, region } = self.cloud.clone();
        let cloud = find_cloud(&cloud_name)?;
        let region = cloud.region(region.as_deref())?.map(|region| region.name.clone());
        Ok(Setup {
            name: self.name.clone().map_or_else(|| cloud_name.as_str().parse(), Ok)?,
            listen: self.listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into()),
            advertise: self.advertise.clone(),
            cloud_name,
            cloud,
            region,
            credential: None,
            model_defaults: arguments::settings(&self.model_default, None)?,
            ssh_keys: own_ssh_keys(),
            agents: vec![(Arch::NATIVE, agent_binary()?)],
        })
    }

    /// If it fails or is interrupted, it leaves nothing.
    async fn bootstrap_here(&self, setup: Setup) -> Result<Controller> {
        let interrupted = interruption()?;
        let here = Here::named(&setup.name)?;
        let _claim = here.claim().await?;
        let result = install_here(&here, setup, !self.no_switch, interrupted).await;
        if result.is_err()
            && let Err(refusal) = here.remove().await
        {
            ui::warn(refusal);
        }
        result
    }
}

async fn install_here(
    here: &Here,
    mut setup: Setup,
    switch: bool,
    interrupted: impl Future<Output = Refusal>,
) -> Result<Controller> {
    if setup.cloud_name.as_str() == DEV {
        setup.cloud.endpoints.api = Some(here.start_dev_cloud().await?);
    }
    let (name, cloud, region) =
        (setup.name.clone(), setup.cloud_name.clone(), setup.region.clone());
    let made = coven_controller::initialise(&here.state(), setup, coven_builtins::ALL).await?;
    let account = Account {
        uuid: made.uuid,
        endpoint: Endpoint {
            addresses: vec![here.address()?],
            ca_certificate: made.ca_certificate,
        },
        user: UserName::admin(),
        token: made.admin_token,
        cloud,
        region,
        current_model: None,
        here: true,
    };
    let controller = Controller::new(name, account)?;
    // No earlier: a write that was cut short could land while the directory is being removed.
    tokio::select! {
        started = here.start(&controller) => started?,
        refusal = interrupted => return Err(refusal.into()),
    };
    remember(&controller, switch)?;
    here.finish()?;
    Ok(controller)
}

fn remember(controller: &Controller, switch: bool) -> Result<(), Refusal> {
    Controllers::update(|known| {
        let name = &controller.name;
        if known.controllers.insert(name.clone(), controller.account.clone()).is_some() {
            return Err(taken(name));
        }
        if switch { known.switch(name, None) } else { Ok(()) }
    })
}

fn taken(name: &ControllerName) -> Refusal {
    Refusal::conflict(format!("controller \"{name}\" already exists")).hint(format!(
        "give another name after the cloud, or remove it with `coven destroy-controller {name}`"
    ))
}

/// Catches the signals that end a command from now on, and resolves at the first.
pub fn interruption() -> Result<impl Future<Output = Refusal>, Refusal> {
    let catch = |kind| signal(kind).map_err(cannot("catch", "signals"));
    let mut interrupt = catch(SignalKind::interrupt())?;
    let mut terminate = catch(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        Refusal::unavailable("the bootstrap was interrupted")
    })
}

fn find_cloud(name: &CloudName) -> Result<Cloud, Refusal> {
    let dev = coven_builtins::ALL.iter().find(|(plugin, _)| *plugin == DEV);
    let manifest = dev.map(|(_, component)| coven_sandbox::inspect(component)).transpose()?;
    manifest.and_then(|found| found.manifest.clouds().remove(name)).ok_or_else(|| {
        Refusal::unsupported(format!("cannot bootstrap on cloud \"{name}\""))
            .hint("run `coven bootstrap dev`")
    })
}

fn agent_binary() -> Result<PathBuf, Refusal> {
    let coven = std::env::current_exe().map_err(cannot("find", "this program"))?;
    let agent = coven.with_file_name("coven-agent");
    match agent.is_file() {
        true => Ok(agent),
        false => Err(Refusal::not_found(agent.display())
            .hint("install coven-agent in the same directory as coven")),
    }
}

/// The public halves of the keys that `ssh` offers by default.
fn own_ssh_keys() -> Vec<String> {
    let read = |name| {
        let path = std::env::home_dir()?.join(".ssh").join(name);
        Some(std::fs::read_to_string(path).ok()?.parse::<SshKey>().ok()?.to_string())
    };
    ["id_ed25519.pub", "id_ecdsa.pub", "id_rsa.pub"].into_iter().filter_map(read).collect()
}
