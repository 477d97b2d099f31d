use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use clap::{ArgGroup, Args};
use coven_api::{
    DEFAULT_PORT,
    calls::{self, ListUnknownModels, ShowController, ShowRestore},
    client::{self, Client, Endpoint},
};
use coven_controller::backup::{About, Restored, Site};
use coven_model::{ControllerName, Refusal, Secret, address, state::SshHost, text};

use super::bootstrap::{await_answer, listen_address};
use crate::{
    arguments,
    backup::{self, Passphrase, host::Host, point},
    bootstrap::Footprint,
    error::{Error, Result},
    files::{Account, Controllers},
    here::Here,
    session::Controller,
    ui::{self, Progress, count, prompt::Confirm},
};

/// How long an old controller has to show that it is not gone.
const SIGN_OF_LIFE: Duration = Duration::from_secs(4);

/// Make a controller from a backup. It acts on nothing until `activate-controller`
#[derive(Args)]
#[command(
    group = ArgGroup::new("place").required(true).args(["here", "to", "dry_run"]),
    after_help = "Examples:
  coven restore-backup prod.backup --dry-run
  coven restore-backup prod.backup --here --listen 10.0.8.6
  coven restore-backup prod.backup --to ssh:ubuntu@10.0.8.7"
)]
pub struct RestoreBackup {
    /// What `create-backup` wrote
    file: PathBuf,
    /// Run the controller on this computer
    #[arg(long)]
    here: bool,
    /// Install it on a host that exists
    #[arg(long, value_name = "ssh:[USER@]HOST", value_parser = ssh_host)]
    to: Option<SshHost>,
    /// Only check the backup, and say what it holds
    #[arg(long, conflicts_with_all = ["name", "listen", "advertise"])]
    dry_run: bool,
    /// What this client calls the controller [default: the name that it had]
    #[arg(long)]
    name: Option<ControllerName>,
    /// Where to listen, as IP or IP:PORT [default: port 17070 of the host, or with --here where it
    /// did before]
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    listen: Option<SocketAddr>,
    /// Where machines find the controller, as HOST or HOST:PORT [default: where it listens]
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',')]
    advertise: Vec<String>,
    /// The key to log in to the host with
    #[arg(long, value_name = "FILE", conflicts_with_all = ["here", "dry_run"])]
    private_key: Option<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
}

fn ssh_host(text: &str) -> Result<SshHost, Refusal> {
    text.strip_prefix("ssh:").unwrap_or(text).parse()
}

impl RestoreBackup {
    pub async fn run(self) -> Result {
        self.advertise.iter().try_for_each(|text| address::parse(text, DEFAULT_PORT).map(drop))?;
        let passphrase = self.passphrase.recall()?;
        let mut progress = Progress::new();
        progress.step("Checking the backup");
        let unusable =
            |why: Refusal| why.at(format_args!("cannot restore {}", self.file.display()));
        let contents = backup::read(&self.file, &passphrase).await.map_err(unusable)?;
        let (registry, models) = contents.verify().map_err(unusable)?;
        let about = contents.about;
        let summary = format!(
            "controller \"{}\" as of {:.0}, with {} and {}",
            about.name,
            about.taken,
            count(models.len(), "model"),
            count(models.iter().map(|model| model.machines.len()).sum(), "machine"),
        );
        if self.dry_run {
            drop(progress);
            return ui::print(format!("The backup is whole: {summary}"));
        }

        let name = self.name.clone().unwrap_or_else(|| about.name.clone());
        let here = Here::named(&name)?;
        let earlier = require_replaceable(&name, &here, &about).await?;
        let made = self.make(&here, &about, passphrase, &mut progress).await;
        let (restored, addresses) = made.inspect_err(|_| here.remove_if_empty())?;
        let Restored { made, no_longer_advertised, set_aside } = restored;
        here.set_nodes_aside()?;
        if let Some(key) = &contents.client.ssh_key {
            here.keep_ssh_key(key)?;
        }
        let account = Account {
            uuid: made.uuid,
            endpoint: Endpoint { addresses, ca_certificate: made.ca_certificate },
            user: about.user,
            token: made.admin_token,
            cloud: registry.info.default_cloud.clone(),
            region: registry.info.default_region.clone(),
            current_model: earlier.and_then(|account| account.current_model),
            here: self.here,
            nodes: Vec::new(),
        };
        // The login is kept before the start, since nothing else holds it.
        Controllers::update(|known| {
            known.controllers.insert(name.clone(), account.clone());
            known.switch(&name, None)
        })?;
        let controller = Controller::new(name.clone(), account)?;
        match self.here {
            true => drop(here.start(&controller).await?),
            false => await_answer(&controller).await?,
        }
        drop(progress);

        ui::note(format!("Restored {summary}, at {}", text::list(&made.addresses)));
        if let Some(path) = set_aside {
            ui::note(format!("Its earlier data is now in {}", path.display()));
        }
        for cloud in no_longer_advertised {
            ui::warn(format!(
                "cloud \"{cloud}\" had addresses of its own for the controller: set them again \
                 with `coven advertise --cloud {cloud}`"
            ));
        }
        ui::note(format!(
            "Once the old controller is gone, run `coven activate-controller {name}`"
        ));
        Ok(())
    }

    /// With where this client finds the controller.
    async fn make(
        &self,
        here: &Here,
        about: &About,
        passphrase: Secret,
        progress: &mut Progress,
    ) -> Result<(Restored, Vec<String>), Refusal> {
        let site = |default| Site {
            listen: self.listen.unwrap_or(default),
            advertise: self.advertise.clone(),
        };
        here.make()?;
        let Some(to) = &self.to else {
            progress.step("Restoring it");
            let (mut from, state) = (backup::open(&self.file, &passphrase)?, here.state());
            let restored =
                coven_controller::backup::restore(&state, &mut from, site(about.listen)).await?;
            // Any host that an earlier restore put it on is gone too.
            let _ = std::fs::remove_file(here.host());
            return Ok((restored, vec![here.address()?]));
        };
        let host = Host::new(to.clone(), self.private_key.as_slice());
        let site = site((Ipv4Addr::UNSPECIFIED, DEFAULT_PORT).into());
        let restored = host.restore(&self.file, passphrase, site, progress).await?;
        host.save(here)?;
        let logged_in_at =
            SshHost { user: None, port: Some(restored.made.listen.port()), ..host.host };
        let mut addresses = vec![logged_in_at.to_string()];
        addresses.extend(restored.made.addresses.iter().cloned());
        addresses.dedup();
        Ok((restored, addresses))
    }
}

/// A name may be taken over only from the same controller, and only if that does not answer.
async fn require_replaceable(
    name: &ControllerName,
    here: &Here,
    about: &About,
) -> Result<Option<Account>> {
    let earlier = Controllers::load()?.controllers.remove(name);
    let footprint = Footprint::load(&here.footprint())?.map(|found| found.controller);
    if earlier.iter().map(|it| it.uuid).chain(footprint).any(|uuid| uuid != about.uuid) {
        let message = format!("\"{name}\" is the name of another controller");
        return Err(Refusal::conflict(message).hint("give this one another with --name").into());
    }
    let answers = match &earlier {
        Some(account) => greet(&account.endpoint, &account.token).await.is_some(),
        None => false,
    };
    if answers || here.nodes().iter().chain([here]).any(|it| it.pid().is_some()) {
        return Err(Refusal::conflict(format!("controller \"{name}\" is running"))
            .hint("stop it first, or restore a copy beside it with --name and --listen")
            .into());
    }
    Ok(earlier)
}

/// Whether a controller with this CA takes the token, if one answers at all.
async fn greet(endpoint: &Endpoint, token: &Secret) -> Option<bool> {
    let client = Client::new(endpoint, token).ok()?.with_patience(SIGN_OF_LIFE);
    match client.call(&ShowController {}).await {
        Ok(_) => Some(true),
        Err(client::Error::Refused(_)) => Some(false),
        Err(_) => None,
    }
}

/// Tell a restored controller that the old one is gone, and point its machines at it
///
/// It may be run again, for the machines that could not be reached.
#[derive(Args)]
#[command(after_help = "Examples:
  coven activate-controller
  coven activate-controller prod --private-key ~/.ssh/lab")]
pub struct ActivateController {
    /// The controller [default: the current one]
    name: Option<ControllerName>,
    /// One more key to log in to machines with. May be repeated
    #[arg(long, value_name = "FILE")]
    private_key: Vec<PathBuf>,
    /// How long agents have to connect, before the rest are named
    #[arg(long, default_value = "30s", value_parser = arguments::duration)]
    timeout: Duration,
    #[command(flatten)]
    confirm: Confirm,
}

impl ActivateController {
    pub async fn run(mut self) -> Result {
        let controller = Controller::open(self.name.as_ref())?;
        let name = &controller.name;
        let restore = controller.call(&ShowRestore {}).await?.ok_or_else(|| {
            Refusal::conflict(format!("controller \"{name}\" was not restored from a backup"))
                .hint("it is active already")
        })?;
        if restore.held {
            require_gone(&controller.account, restore.former).await?;
            let warning =
                "If the old controller ever runs again, both will act on the same clouds.";
            self.confirm.by_name(warning, "controller", name.as_str())?;
            controller.call(&calls::ActivateController {}).await?;
        }
        ui::note(format!("Controller \"{name}\" is active"));
        self.private_key.extend(Here::named(name)?.ssh_key());
        let absent = point::all(&controller, &self.private_key, self.timeout).await?;
        report_unknown(&controller).await?;
        if absent > 0 {
            let message = format!("the controller is active, but lacks {}", count(absent, "agent"));
            let hint = "run this again when they can be reached; their workloads run on";
            return Err(Error::Refused(Refusal::unavailable(message).hint(hint)));
        }
        ui::note("Every agent has connected. `coven status` shows what the backup lacked");
        Ok(())
    }
}

/// The restore made this client's token, so whatever has the same CA and refuses it is another.
async fn require_gone(account: &Account, former: Vec<String>) -> Result<(), Refusal> {
    for address in former {
        let endpoint = Endpoint { addresses: vec![address.clone()], ..account.endpoint.clone() };
        if greet(&endpoint, &account.token).await == Some(false) {
            return Err(Refusal::conflict(format!(
                "the old controller still answers at {address}"
            ))
            .hint("stop it for good, but do not destroy it: that would destroy its machines"));
        }
    }
    Ok(())
}

async fn report_unknown(controller: &Controller) -> Result {
    let unknown = controller.call(&ListUnknownModels {}).await?;
    for calls::UnknownModel { cloud, model, instances } in unknown.found {
        ui::warn(format!(
            "cloud \"{cloud}\" has {} of model {model}, which the backup lacks: left running",
            text::list(instances)
        ));
    }
    for (cloud, why) in unknown.unlisted {
        ui::warn(format!("cannot look for unknown instances on cloud \"{cloud}\": {why}"));
    }
    Ok(())
}
