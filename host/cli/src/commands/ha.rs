use std::{
    env, fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use coven_api::calls::{self, BucketAccess, EtcdAccess, NodeId};
use coven_controller::backup::Site;
use coven_model::{
    Arch, Base, Refusal, Secret,
    cluster::{EtcdIdentity, EtcdLogin, MAX_NODES},
    placement::Placement,
};

use super::bootstrap::listen_address;
use crate::{
    arguments, binaries,
    bootstrap::{Footprint, Wanted},
    cluster::{self, Place},
    error::{Error, Result, cannot},
    here::Here,
    session::{Controller, ControllerFlag},
    ui::{self, Progress, count},
};

/// Move a controller's state to etcd and S3, and add nodes, so that it outlives any one machine
#[derive(Args)]
#[command(
    after_help = "The keys for S3 are read from $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY, and
etcd's password from $COVEN_ETCD_PASSWORD.

Examples:
  coven enable-ha --etcd https://e1:2379,https://e2:2379,https://e3:2379 --etcd-ca ca.pem \\
    --etcd-user coven --blobs s3://coven/prod -n 3
  coven enable-ha -n 5 --constraints mem=2G"
)]
pub struct EnableHa {
    /// How many nodes the controller is to have. New ones go on its cloud [default: add none]
    #[arg(short, value_name = "COUNT", value_parser = clap::value_parser!(u8).range(1..=MAX_NODES as i64))]
    number: Option<u8>,
    #[command(flatten)]
    machines: Machines,
    #[command(flatten)]
    store: Store,
    #[command(flatten)]
    controller: ControllerFlag,
}

#[derive(Args)]
#[command(next_help_heading = "New machines")]
struct Machines {
    /// What they must offer, such as "mem=2G"
    #[arg(long, requires = "number")]
    constraints: Vec<String>,
    /// Their operating system [default: ubuntu@24.04]
    #[arg(long, requires = "number")]
    base: Option<Base>,
    /// Where to start each in turn: zone=NAME, or a host that the cloud knows
    #[arg(long, value_name = "PLACEMENT,...", value_delimiter = ',', requires = "number")]
    to: Vec<Placement>,
}

#[derive(Args)]
#[command(next_help_heading = "Where the state goes")]
struct Store {
    /// The members of etcd
    #[arg(long, value_name = "URL,...", value_delimiter = ',', requires = "blobs")]
    etcd: Vec<String>,
    /// The authority of etcd's certificates [default: those of the system]
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<PathBuf>,
    /// A client certificate for etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd", "etcd_key"])]
    etcd_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// A user of etcd, who may read and write under /coven/
    #[arg(long, value_name = "NAME", requires = "etcd")]
    etcd_user: Option<String>,
    /// Where charms, resources, plugins and agents go
    #[arg(long, value_name = "s3://BUCKET[/PREFIX]", requires = "etcd")]
    blobs: Option<String>,
    /// The URL of S3 [default: Amazon's]
    #[arg(long, value_name = "URL", requires = "blobs")]
    s3_endpoint: Option<String>,
    /// The region of the bucket [default: us-east-1]
    #[arg(long, value_name = "NAME", requires = "blobs")]
    s3_region: Option<String>,
    /// A further authority to trust for S3
    #[arg(long, value_name = "FILE", requires = "blobs")]
    s3_ca: Option<PathBuf>,
}

fn pem(path: &Path) -> Result<String, Refusal> {
    let text = fs::read_to_string(path).map_err(cannot("read", path.display()))?;
    let start = text.find("-----BEGIN ").ok_or_else(|| {
        Refusal::invalid(format!("{} is not in PEM", path.display()))
            .hint("it should have a line that begins -----BEGIN")
    })?;
    Ok(text[start..].lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

fn from_environment(name: &str) -> Result<String> {
    let value = env::var(name).ok().filter(|value| !value.is_empty());
    value
        .ok_or_else(|| Error::usage(format!("${name} is not set"), "export it, and run this again"))
}

impl Store {
    fn read(self) -> Result<Option<calls::EnableHa>> {
        let Some(url) = self.blobs else { return Ok(None) };
        let identity = |(certificate, key): (PathBuf, PathBuf)| -> Result<_> {
            Ok(EtcdIdentity { certificate: pem(&certificate)?, key: Secret::new(pem(&key)?) })
        };
        let login = |user| -> Result<_> {
            Ok(EtcdLogin { user, password: Secret::new(from_environment("COVEN_ETCD_PASSWORD")?) })
        };
        let etcd = EtcdAccess {
            endpoints: self.etcd.iter().map(|url| url.trim().into()).collect(),
            ca_certificate: self.etcd_ca.as_deref().map(pem).transpose()?,
            identity: self.etcd_cert.zip(self.etcd_key).map(identity).transpose()?,
            login: self.etcd_user.map(login).transpose()?,
        };
        etcd.check()?;
        let blobs = BucketAccess {
            url,
            endpoint: self.s3_endpoint,
            region: self.s3_region,
            ca_certificate: self.s3_ca.as_deref().map(pem).transpose()?,
            access_key: from_environment("AWS_ACCESS_KEY_ID")?,
            secret_key: Secret::new(from_environment("AWS_SECRET_ACCESS_KEY")?),
        };
        blobs.place()?;
        Ok(Some(calls::EnableHa { etcd, blobs }))
    }
}

impl Machines {
    /// Where each of so many nodes goes. The dev cloud's are processes on this computer.
    fn places<'a>(
        &self,
        count: usize,
        here: &Here,
        footprint: Option<&'a Footprint>,
    ) -> Result<Vec<Place<'a>>> {
        let constraints = arguments::constraints(&self.constraints)?;
        if self.to.len() > count {
            return Err(Error::usage(
                format!("{} placements for {count} new nodes", self.to.len()),
                "raise -n",
            ));
        }
        if self
            .to
            .iter()
            .any(|it| matches!(it, Placement::Machine(_) | Placement::Container { .. }))
        {
            return Err(Error::usage(
                "a node cannot go on a model's machine",
                "give zone=NAME or a host",
            ));
        }
        if count == 0 {
            return Ok(Vec::new());
        }
        if here.dev_cloud().exists() && here.has_state() {
            if !constraints.is_empty() || self.base.is_some() || !self.to.is_empty() {
                let message =
                    "--constraints, --base and --to do not apply to nodes on this computer";
                return Err(Error::usage(message, "run the command without them"));
            }
            let listen = SocketAddr::new(coven_controller::listen_address(&here.state())?.ip(), 0);
            let site = Site { listen, advertise: Vec::new() };
            return Ok((0..count).map(|_| Place::ThisComputer(site.clone())).collect());
        }
        let footprint = footprint.ok_or_else(|| {
            Refusal::conflict(
                "this client did not bootstrap the controller, so it cannot start machines for it",
            )
            .hint("use the client that did, or run `coven join-controller` on each new machine")
        })?;
        let arch = constraints.hardware().arch.unwrap_or(Arch::NATIVE);
        binaries::find("coven", arch)?;
        let wanted = |place| Wanted {
            base: self.base.clone().unwrap_or_default(),
            constraints: constraints.clone().with_arch(arch),
            placement: self.to.get(place).cloned(),
            timeout: Duration::from_mins(20),
        };
        Ok((0..count).map(|place| Place::NewMachine(footprint, wanted(place))).collect())
    }
}

impl EnableHa {
    pub async fn run(self) -> Result {
        let (call, controller) = (self.store.read()?, self.controller.open()?);
        let (name, nodes) = (&controller.name, cluster::nodes(&controller).await?);
        if call.is_none() && nodes.is_empty() {
            let message = format!("controller \"{name}\" keeps its state on its own disk");
            return Err(Error::usage(message, "say where it is to go, with --etcd and --blobs"));
        }
        let present = nodes.len().max(1);
        let missing =
            self.number.map_or(Some(0), |wanted| usize::from(wanted).checked_sub(present));
        let missing = missing.ok_or_else(|| {
            let message = format!("controller \"{name}\" has {} already", count(present, "node"));
            Error::usage(message, "`coven remove-controller-node` removes one")
        })?;
        let here = Here::named(name)?;
        let footprint = Footprint::load(&here.footprint())?;
        let places = self.machines.places(missing, &here, footprint.as_ref())?;
        match call {
            Some(call) if nodes.is_empty() => move_state(&controller, &call).await?,
            Some(call) => controller.call(&call).await?,
            None => {}
        }
        for place in places {
            cluster::add(&controller, place).await?;
        }
        ui::note(format!("Controller \"{name}\" has {}", count(present + missing, "node")));
        for node in nodes.iter().filter(|node| !node.up) {
            let id = node.id;
            ui::warn(format!(
                "node {id} is down: start it, or run `coven remove-controller-node {id}` and then this again"
            ));
        }
        if present + missing == 1 {
            ui::note("Add more with `coven enable-ha -n 3`, or with `coven join-controller`");
        }
        Ok(())
    }
}

async fn move_state(controller: &Controller, call: &calls::EnableHa) -> Result {
    if call.etcd.endpoints.iter().any(|url| url.starts_with("http:")) {
        ui::warn("without https, whoever is on the way to etcd can delete the controller's state");
    }
    if call.etcd.endpoints.len() == 1 {
        ui::warn("with one URL of etcd, the controller is only as available as that URL");
    }
    let mut progress = Progress::new();
    progress.step("Copying the controller's state");
    controller.call(call).await?;
    progress.step("Restarting the controller");
    cluster::await_node(controller, NodeId::default()).await
}

/// Make this computer one more node of a controller that is in etcd
#[derive(Args)]
#[command(
    after_help = "You must be logged in here as a superuser. After a reboot, run `coven start-controller`.

Example:
  coven join-controller --listen 10.0.8.6"
)]
pub struct JoinController {
    /// Where to listen, as IP or IP:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    listen: SocketAddr,
    /// Where machines and the other nodes find it, as HOST or HOST:PORT [default: where it listens]
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',')]
    advertise: Vec<String>,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl JoinController {
    pub async fn run(self) -> Result {
        let site = Site { listen: self.listen, advertise: self.advertise };
        cluster::add(&self.controller.open()?, Place::ThisComputer(site)).await
    }
}

/// Take a node out of a controller. The others take over its models
#[derive(Args)]
#[command(after_help = "Example:\n  coven remove-controller-node 2")]
pub struct RemoveControllerNode {
    /// Its number, as `coven show-controller` gives it
    node: u32,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl RemoveControllerNode {
    pub async fn run(self) -> Result {
        let controller: Controller = self.controller.open()?;
        let was_ours = cluster::remove(&controller, NodeId(self.node)).await?;
        ui::note(format!("Removed node {}", self.node));
        if !was_ours {
            ui::note("It stops by itself. This client did not make its machine, and leaves that");
        }
        Ok(())
    }
}
