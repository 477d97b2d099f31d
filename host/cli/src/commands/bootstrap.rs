use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    pin::{Pin, pin},
    time::Duration,
};

use clap::Args;
use coven_api::{
    DEFAULT_PORT,
    calls::{NewModel, ShowController},
    client::Endpoint,
};
use coven_controller::{Initialised, Setup};
use coven_model::{
    Arch, Base, ControllerName, ControllerUuid, CredentialName, ModelName, ModelUuid, Refusal,
    UserName, address, constraints::Constraints, model_config, placement::Placement,
};
use uuid::Uuid;

use super::add_model;
use crate::{
    arguments::{self, CloudRegion},
    binaries,
    bootstrap::{self, Direct, Footprint, Vetted, Vetting, Wanted, enrol},
    clouds::local::{self, Resolved},
    error::{Error, Result},
    files::{Account, Controllers},
    here::Here,
    interrupt::{interruption, unless},
    plugin_file::PluginFile,
    session::Controller,
    ssh::own_ssh_keys,
    ui,
};

/// The cloud that is started along with its controller.
pub const DEV: &str = "dev";

/// Make a controller
#[derive(Args)]
#[command(after_help = "Examples:
  coven bootstrap dev
  coven bootstrap dev lab --add-model demo --model-default update-status-hook-interval=30s
  coven bootstrap localhost
  coven bootstrap aws/eu-west-1 prod --bootstrap-constraints mem=2G
  coven bootstrap lab-maas --here --listen 10.0.8.5
  coven bootstrap lab --plugin acme.wasm --trust vendor.pub")]
pub struct Bootstrap {
    /// Its first cloud. The machines of `dev` are processes on this computer
    #[arg(value_name = "CLOUD[/REGION]")]
    cloud: CloudRegion,
    /// The controller's name [default: the cloud's]
    name: Option<ControllerName>,
    /// Run the controller on this computer, as `dev` always does
    #[arg(long)]
    here: bool,
    /// Where to listen, as IP or IP:PORT [default: port 17070 of its machine, or with --here a free
    /// port on 127.0.0.1]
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
    /// What the controller's machine, and those of the first model, must offer
    #[arg(long)]
    constraints: Vec<String>,
    /// In Juju it allows an unsupported base, and coven allows any
    #[arg(long, hide = true)]
    force: bool,
    /// Keep the current controller
    #[arg(long)]
    no_switch: bool,
    /// Which of this client's credentials to use
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    vetting: Vetting,
}

#[derive(Args)]
#[command(next_help_heading = "The controller's machine")]
struct Machine {
    /// Its operating system [default: ubuntu@24.04]
    #[arg(long, value_name = "BASE")]
    bootstrap_base: Option<Base>,
    /// What it must offer, such as "mem=2G"
    #[arg(long, value_name = "CONSTRAINTS")]
    bootstrap_constraints: Vec<String>,
    /// Where to start it: zone=NAME, or a host that the cloud knows
    #[arg(long, value_name = "PLACEMENT")]
    to: Option<Placement>,
    /// How long it has to start and admit SSH [default: 20m]
    #[arg(long, value_name = "TIMEOUT", value_parser = arguments::duration)]
    bootstrap_timeout: Option<Duration>,
}

impl Machine {
    /// None for a controller that runs here.
    fn wanted(&self, here: bool, general: &Constraints) -> Result<Option<Wanted>> {
        let mut constraints = arguments::constraints(&self.bootstrap_constraints)?;
        let Self { bootstrap_base: base, to: placement, bootstrap_timeout: timeout, .. } = self;
        if here
            && (base.is_some()
                || placement.is_some()
                || timeout.is_some()
                || !constraints.is_empty())
        {
            let message = "--bootstrap-* and --to do not apply to a controller on this computer";
            return Err(Error::usage(message, "run the command without them"));
        }
        if let Some(Placement::Machine(id)) = placement {
            return Err(Error::usage(
                format!("there is no machine {id} yet"),
                "give zone=NAME or a host",
            ));
        }
        if let Some(Placement::Container { .. }) = placement {
            let message = "a controller cannot be bootstrapped into a container on a machine";
            return Err(Error::usage(message, "give zone=NAME or a host"));
        }
        if !here {
            constraints = constraints.over(general);
        }
        let arch = constraints.hardware().arch.unwrap_or(Arch::NATIVE);
        binaries::find("coven", arch)?;
        binaries::find("coven-agent", arch)?;
        constraints = constraints.with_arch(arch);
        Ok((!here).then(|| Wanted {
            base: base.clone().unwrap_or_default(),
            constraints,
            placement: placement.clone(),
            timeout: timeout.unwrap_or(Duration::from_secs(20 * 60)),
        }))
    }
}

pub fn listen_address(text: &str) -> Result<SocketAddr, Refusal> {
    let without_port = |_| text.parse::<IpAddr>().map(|ip| (ip, DEFAULT_PORT).into());
    text.parse().or_else(without_port).map_err(|_| {
        Refusal::invalid(format!("{text:?} is not an address to listen on"))
            .hint("write it like 0.0.0.0, 10.0.0.5:17070 or [::]:17070")
    })
}

impl Bootstrap {
    pub async fn run(self) -> Result {
        let constraints = arguments::constraints(&self.constraints)?;
        let here = self.here || self.cloud.cloud.as_str() == DEV;
        if here && self.add_model.is_none() && !constraints.is_empty() {
            ui::warn("--constraints has no machine to apply to: give it to `coven add-model`");
        }
        let wanted = self.machine.wanted(here, &constraints)?;
        let vetted = self.vetting.read()?;
        let place = local::resolve(&self.cloud, self.credential.as_ref())?;
        vetted.permit(place.plugin)?;
        place.plugin.manifest.check_constraints(&constraints)?;
        let setup = self.setup(&place, wanted.as_ref(), vetted)?;
        let on_loopback = setup.listen.ip().is_loopback() && setup.advertise.is_empty();
        if Controllers::load()?.controllers.contains_key(&setup.name) {
            return Err(taken(&setup.name).into());
        }
        let controller = self.bootstrap(place, wanted, setup).await?;
        let address = controller.account.endpoint.addresses.first().map_or("", String::as_str);
        ui::note(format!("Controller \"{}\" is running at {address}", controller.name));
        if controller.account.cloud.as_str() == DEV {
            ui::warn("charms on the dev cloud run as you, unconfined: deploy only what you trust");
        } else if on_loopback {
            ui::warn("no machine of the cloud can reach that address: --listen chooses another");
        }
        let Some(name) = self.add_model else {
            ui::note("Next, make a model with `coven add-model NAME`");
            return Ok(());
        };
        let model = NewModel {
            name,
            owner: None,
            cloud: None,
            region: None,
            credential: None,
            config: Default::default(),
            constraints,
        };
        add_model::add(&controller, &model, !self.no_switch).await
    }

    /// Reads and checks all that can be before anything is made.
    fn setup(&self, place: &Resolved, wanted: Option<&Wanted>, vetted: Vetted) -> Result<Setup> {
        let manifest = &place.plugin.manifest;
        let mut model_defaults = arguments::settings(&self.model_default, None)?;
        if let Some(mirror) = crate::store::from_environment() {
            model_defaults.entry(model_config::CHARMHUB_URL.into()).or_insert(mirror);
        }
        for (key, text) in &model_defaults {
            model_config::parse(key, text, &manifest.config)?;
        }
        self.advertise.iter().try_for_each(|text| address::parse(text, DEFAULT_PORT).map(drop))?;
        wanted.iter().try_for_each(|wanted| manifest.check_constraints(&wanted.constraints))?;
        let listen = match (self.listen, wanted) {
            (Some(listen), Some(_)) if listen.port() == 0 => {
                let message = "a controller on a machine needs a fixed port, for its firewall";
                return Err(Error::usage(message, "give one, as in --listen 0.0.0.0:17070"));
            }
            (Some(listen), _) => listen,
            (None, Some(_)) => (Ipv4Addr::UNSPECIFIED, DEFAULT_PORT).into(),
            (None, None) => (Ipv4Addr::LOCALHOST, 0).into(),
        };
        let region = place.cloud.region(place.region.as_deref())?;
        Ok(Setup {
            uuid: ControllerUuid(Uuid::new_v4()),
            name: self.name.clone().map_or_else(|| self.cloud.cloud.as_str().parse(), Ok)?,
            listen,
            advertise: self.advertise.clone(),
            cloud_name: self.cloud.cloud.clone(),
            cloud: place.cloud.clone(),
            region: region.map(|region| region.name.clone()),
            credential: None,
            model_defaults,
            ssh_keys: own_ssh_keys(),
            agents: binaries::agents()?,
            trust: vetted.trust,
            plugin: vetted.plugin,
        })
    }

    /// If it fails or is interrupted, it leaves nothing.
    async fn bootstrap(
        &self,
        place: Resolved,
        wanted: Option<Wanted>,
        setup: Setup,
    ) -> Result<Controller> {
        let interrupted = interruption("the bootstrap")?;
        let (here, name) = (Here::named(&setup.name)?, setup.name.clone());
        let _claim = here.claim().await?;
        let result = install(&here, place, wanted, setup, !self.no_switch, pin!(interrupted)).await;
        if result.is_err()
            && let Err(refusal) = undo(&here).await
        {
            ui::warn(format!("{refusal}; `coven kill-controller {name}` tries again"));
        }
        result
    }
}

/// A second interruption ends it, and leaves the footprint for `kill-controller`.
async fn undo(here: &Here) -> Result<(), Refusal> {
    if let Some(footprint) = Footprint::load(&here.footprint())? {
        unless(pin!(interruption("the bootstrap")?), footprint.erase()).await?;
    }
    here.remove().await
}

async fn install(
    here: &Here,
    mut place: Resolved,
    wanted: Option<Wanted>,
    mut setup: Setup,
    switch: bool,
    mut interrupted: Pin<&mut impl Future<Output = Refusal>>,
) -> Result<Controller> {
    let (name, mut footprint) = (setup.name.clone(), footprint(&place, &setup));
    footprint.plugin =
        setup.plugin.as_ref().map(|it| here.keep_plugin(&it.component)).transpose()?;
    // Cleaning up after an abandoned bootstrap may have taken up another.
    local::use_plugin(footprint.plugin.as_deref().map(PluginFile::without_signatures).transpose()?);
    if setup.cloud_name.as_str() == DEV {
        setup.cloud.endpoints.api = Some(here.start_dev_cloud().await?);
    } else {
        enrol::spend_token(&mut place, &footprint).await?;
        unless(interrupted.as_mut(), Direct::of(&place, &footprint)?.check(&footprint)).await?;
        setup.credential = place.credential.clone();
        setup.ssh_keys.push(here.make_ssh_key().await?);
    }
    let (made, addresses) = match &wanted {
        None => {
            // Not interrupted: a write that was cut short could land while the directory is removed.
            let made =
                coven_controller::initialise(&here.state(), setup, coven_builtins::ALL).await?;
            (made, vec![here.address()?])
        }
        Some(wanted) => {
            let direct = Direct::of(&place, &footprint)?;
            footprint.save(&here.footprint())?;
            enrol::replace_socket(&direct, &mut setup, &mut footprint, &here.footprint()).await?;
            let provider = direct.provider(footprint.model);
            let installing = bootstrap::install(here, &provider, &mut footprint, wanted, setup);
            unless(interrupted.as_mut(), installing).await?
        }
    };
    let controller = Controller::new(name, account(made, addresses, &footprint, wanted.is_none()))?;
    match wanted {
        None => drop(unless(interrupted, here.start(&controller)).await?),
        Some(_) => unless(interrupted, await_answer(&controller)).await?,
    }
    footprint.save(&here.footprint())?;
    remember(&controller, switch)?;
    here.finish()?;
    Ok(controller)
}

fn footprint(place: &Resolved, setup: &Setup) -> Footprint {
    Footprint {
        controller: setup.uuid,
        model: ModelUuid(Uuid::new_v4()),
        cloud: setup.cloud_name.clone(),
        region: setup.region.clone(),
        credential: place.credential.as_ref().map(|(name, _)| name.clone()),
        config: setup.model_defaults.clone(),
        keys: Vec::new(),
        certificate: None,
        plugin: None,
    }
}

fn account(
    made: Initialised,
    addresses: Vec<String>,
    footprint: &Footprint,
    here: bool,
) -> Account {
    Account {
        uuid: made.uuid,
        endpoint: Endpoint { addresses, ca_certificate: made.ca_certificate },
        user: UserName::admin(),
        token: made.admin_token,
        cloud: footprint.cloud.clone(),
        region: footprint.region.clone(),
        current_model: None,
        here,
        nodes: Vec::new(),
    }
}

pub async fn await_answer(controller: &Controller) -> Result<(), Refusal> {
    let began = tokio::time::Instant::now();
    while let Err(error) = controller.client.call(&ShowController {}).await {
        if began.elapsed() > Duration::from_secs(120) {
            return Err(Refusal::from(error).hint("this computer must reach the controller's port"));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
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
