use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use coven_api::{
    calls::{self, ListRelays, LocateRelay, RelayHost, RelayMachine, RelaySummary, ShowController},
    pki,
    relay::{Config, DEFAULT_PORT},
};
use coven_model::{
    Arch, CloudName, CredentialName, Refusal, RefusalKind, address, ssh::CLOUD_USER,
    state::SshHost, status::ShowStatus,
};
use tokio::time::{Instant, sleep};

use crate::{
    arguments::{self, CloudRegion},
    error::{Error, Result, cannot},
    here::Here,
    interrupt::interruption,
    relay::{self, install, rescue},
    session::{Controller, ControllerFlag},
    ssh::{self, Login},
    ui::{self, Progress},
};

/// The name of a new machine in the `known_hosts` file that is made for it.
const HOST_ALIAS: &str = "relay";

/// How long the controller has to connect to a relay that is running.
const CONNECT_WITHIN: Duration = Duration::from_secs(60);

/// Let a cloud's machines in through a relay, which the controller dials
///
/// It is for a controller that they cannot dial, or that is far away. This computer must reach the
/// relay's host by SSH, and the controller and the machines must reach its port.
#[derive(Args)]
#[command(after_help = "Examples:
  coven add-relay lab
  coven add-relay aws/eu-west-1 --constraints mem=1G
  coven add-relay lab --to ssh:ubuntu@10.0.0.7")]
pub struct AddRelay {
    /// The cloud [default: the one that was bootstrapped]
    #[arg(value_name = "CLOUD[/REGION]")]
    cloud: Option<CloudRegion>,
    /// Use a host that exists, and start no machine
    #[arg(long, value_name = "ssh:[USER@]HOST[:PORT]", value_parser = existing_host)]
    to: Option<SshHost>,
    /// The key to log in to that host with
    #[arg(long, value_name = "FILE", requires = "to")]
    private_key: Option<PathBuf>,
    /// Where machines or the controller find that host, if not by the name in --to. May be repeated
    #[arg(long, value_name = "HOST[:PORT]", requires = "to")]
    address: Vec<String>,
    /// The port that the relay listens on
    #[arg(long, default_value_t = DEFAULT_PORT, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// What the new machine must offer, such as "zones=rack-2"
    #[arg(long, conflicts_with = "to")]
    constraints: Vec<String>,
    /// Which of your credentials starts it, if you have several
    #[arg(long, value_name = "NAME", conflicts_with = "to")]
    credential: Option<CredentialName>,
    /// An option of its model, as KEY=VALUE or a YAML file. May be repeated
    #[arg(long, value_name = "KEY=VALUE|FILE", conflicts_with = "to")]
    config: Vec<String>,
    /// Give up, and undo everything, after this long
    #[arg(long, default_value = "30m", value_parser = arguments::duration)]
    timeout: Duration,
    #[command(flatten)]
    controller: ControllerFlag,
}

fn existing_host(text: &str) -> Result<SshHost, Refusal> {
    let host = text.strip_prefix("ssh:");
    host.ok_or_else(|| Refusal::invalid("it must be like ssh:ubuntu@10.0.0.7"))?.parse()
}

/// A host that lets us in.
struct Host {
    login: Login,
    arch: Arch,
    addresses: Vec<String>,
}

impl AddRelay {
    pub async fn run(self) -> Result {
        if self.to.is_some() && self.cloud.as_ref().is_some_and(|it| it.region.is_some()) {
            return Err(Error::usage("a region is only for a new machine", "name just the cloud"));
        }
        let controller = self.controller.open()?;
        let CloudRegion { cloud, region } = self.place(&controller).await?;
        let scratch = tempfile::tempdir().map_err(cannot("make", "a temporary directory"))?;
        let known_hosts = scratch.path().join("known_hosts");
        let login_key = scratch.path().join("login");
        let (on, existing) = match &self.to {
            Some(host) => (RelayHost::Existing(host.clone()), Some(self.vet(host).await?)),
            None => {
                let machine = RelayMachine {
                    region,
                    credential: self.credential.clone(),
                    config: arguments::settings(&self.config, None)?,
                    constraints: arguments::constraints(&self.constraints)?,
                    host_key: ssh::make_host_key(&known_hosts, HOST_ALIAS).await?,
                    ssh_key: ssh::make_key(&login_key, "coven-add-relay").await?,
                };
                (RelayHost::New(Box::new(machine)), None)
            }
        };
        let mut login_keys = Vec::from_iter(Here::named(&controller.name)?.ssh_key());
        login_keys.extend(self.private_key.clone());
        login_keys.extend(existing.is_none().then(|| login_key.clone()));
        let (keys, own_keys) = pki::relay()?;
        let interrupted = interruption("adding the relay")?;
        controller
            .call(&calls::AddRelay { cloud: cloud.clone(), port: self.port, keys, on })
            .await?;

        let config = Config { port: self.port, keys: own_keys };
        let mut job = Job { controller: &controller, cloud: &cloud, waiting_for: String::new() };
        let finish = async {
            match &existing {
                Some(host) => job.start(host, &config).await,
                None => {
                    let host = job.reach_machine(&login_key, &known_hosts).await?;
                    job.start(&host, &config).await
                }
            }
        };
        let ended = tokio::select! {
            ended = tokio::time::timeout(self.timeout, finish) => ended.ok(),
            _ = interrupted => Some(Err(Refusal::unavailable("interrupted").into())),
        };
        let late = Refusal::unavailable(format!("timed out waiting for {}", job.waiting_for));
        let relay = match ended.unwrap_or_else(|| Err(late.into())) {
            Ok(relay) => relay,
            Err(error) => {
                if undo(&controller, &cloud, existing.as_ref()).await.is_err() {
                    ui::warn(format!(
                        "some of the relay is left: run `coven remove-relay {cloud}`"
                    ));
                }
                return Err(error);
            }
        };
        ui::note(format!("Cloud \"{cloud}\" has a relay at {}", relay.addresses.join(", ")));
        rescue::all(&controller, &relay, &login_keys).await
    }

    async fn place(&self, controller: &Controller) -> Result<CloudRegion> {
        let place = match self.cloud.clone() {
            Some(place) => place,
            None => {
                let cloud = controller.call(&ShowController {}).await?.default_cloud;
                CloudRegion { cloud, region: None }
            }
        };
        let cloud = &place.cloud;
        if controller.call(&ListRelays {}).await?.iter().any(|relay| relay.cloud == *cloud) {
            return Err(Refusal::conflict(format!("cloud \"{cloud}\" has a relay already"))
                .hint(format!(
                    "`coven relays` shows it, and `coven remove-relay {cloud}` removes it"
                ))
                .into());
        }
        Ok(place)
    }

    /// Makes sure of a host that exists, before anything is changed.
    async fn vet(&self, host: &SshHost) -> Result<Host> {
        let given = if self.address.is_empty() { &vec![host.host.clone()] } else { &self.address };
        let addresses = given.iter().map(|text| address::parse(text, self.port));
        let addresses = addresses.collect::<Result<Vec<_>, Refusal>>().map_err(Error::Usage)?;
        let login = Login::new(host.clone()).with_key(self.private_key.as_deref());
        let arch = login.survey().await?.arch;
        install::require_vacant(&login).await?;
        Ok(Host { login, arch, addresses })
    }
}

async fn undo(controller: &Controller, cloud: &CloudName, existing: Option<&Host>) -> Result {
    let Some(host) = existing else {
        return relay::remove(controller, cloud.clone(), true, Some(Duration::from_secs(600)))
            .await;
    };
    // With no address, the controller does not wait on a relay that it may never have reached.
    controller.call(&LocateRelay { cloud: cloud.clone(), addresses: Vec::new() }).await?;
    install::uninstall(&host.login).await?;
    controller.call(&calls::RemoveRelay { cloud: cloud.clone(), force: true }).await.map(drop)
}

/// The steps that follow once the controller has recorded the relay.
struct Job<'a> {
    controller: &'a Controller,
    cloud: &'a CloudName,
    /// For the error, should time run out.
    waiting_for: String,
}

impl Job<'_> {
    fn wait_for(&mut self, progress: &mut Progress, what: &str, why: Option<&str>) {
        progress.step(format!("Waiting for {what}"));
        self.waiting_for = why.map_or_else(|| what.to_owned(), |why| format!("{what}: {why}"));
    }

    async fn reach_machine(&mut self, key: &Path, known_hosts: &Path) -> Result<Host> {
        let mut progress = Progress::new();
        loop {
            let model = relay::find(self.controller, self.cloud).await?.model;
            let model = model.ok_or_else(|| Refusal::not_found("the relay's model"))?;
            let mut found = model.machine_addresses;
            if found.is_empty() {
                let ask = ShowStatus::default();
                let status = self.controller.client.model_call(model.uuid, &ask).await;
                let problems = status.map_err(|error| self.controller.explain(error))?.problems;
                let why =
                    problems.first().map(|it| format!("{} {}", it.cause, it.evidence.join(" ")));
                if problems.first().is_some_and(|problem| problem.fatal) {
                    let refusal = Refusal::unavailable(why.unwrap_or_default());
                    return Err(refusal.at("cannot start the relay's machine").into());
                }
                let what = format!("the relay's machine, in model \"{}\"", model.name);
                self.wait_for(&mut progress, &what, why.as_deref());
            }
            // The cloud's machines do best with a private address, and this computer with a public one.
            found.sort_by_key(|address| address.public);
            let addresses: Vec<_> = found.iter().map(|address| address.ip.to_string()).collect();
            for ip in addresses.iter().rev() {
                let host = SshHost { user: Some(CLOUD_USER.into()), host: ip.clone(), port: None };
                let mut login =
                    Login::new(host).with_key(Some(key)).with_known_hosts(known_hosts, HOST_ALIAS);
                login.options.push("-oBatchMode=yes".into());
                let why = match login.survey().await {
                    Ok(it) => {
                        return Ok(Host { login, arch: it.arch, addresses: addresses.clone() });
                    }
                    Err(why) if why.kind == RefusalKind::Unsupported => return Err(why.into()),
                    // While cloud-init is at work, the keys or sudo may not be in place yet.
                    Err(why) => why.message,
                };
                self.wait_for(&mut progress, "SSH on the relay's machine", Some(&why));
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn start(&mut self, host: &Host, config: &Config) -> Result<RelaySummary> {
        let mut progress = Progress::new();
        progress.step(format!("Installing the relay on {}", host.login.host));
        self.waiting_for = "the relay to be installed".into();
        let installed = install::install(&host.login, host.arch, config).await;
        installed.map_err(|why| why.at("cannot install the relay"))?;
        let locate = LocateRelay { cloud: self.cloud.clone(), addresses: host.addresses.clone() };
        self.controller.call(&locate).await?;
        let deadline = Instant::now() + CONNECT_WITHIN;
        loop {
            let is_last_look = Instant::now() > deadline;
            let relay = relay::find(self.controller, self.cloud).await?;
            let Some(why) = &relay.trouble else { return Ok(relay) };
            if is_last_look {
                return Err(Refusal::unavailable(format!(
                    "the controller cannot reach the relay: {why}"
                ))
                .hint(format!("allow TCP {} from the controller to its host", config.port))
                .into());
            }
            self.wait_for(&mut progress, "the controller to connect to it", Some(why));
            sleep(Duration::from_millis(200)).await;
        }
    }
}
