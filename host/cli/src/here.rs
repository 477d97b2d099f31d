//! A controller's directory on this machine: the controller itself if it runs here, and what this
//! client needs to log in to its machines and to clean up after it.

mod lending;
mod nodes;
mod server;

use std::{
    convert::Infallible,
    fs::{self, DirBuilder, File, OpenOptions},
    io::{ErrorKind, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    os::unix::{
        fs::{DirBuilderExt, OpenOptionsExt},
        net::UnixStream,
        process::CommandExt,
    },
    path::PathBuf,
    time::{Duration, Instant},
};

use coven_api::calls::ShowController;
use coven_model::{ControllerName, Refusal, Secret};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use self::server::Server;
use crate::{
    error::{Result, cannot},
    files::{self, Controllers, Lock},
    session::Controller,
};

/// Is in a controller's directory until its bootstrap has finished.
const UNFINISHED: &str = "unfinished";

const SSH_KEY: &str = "id_ed25519";

const POLL: Duration = Duration::from_millis(10);

/// How long a process has to start, or to stop before it is killed.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Here {
    dir: PathBuf,
}

impl Here {
    pub fn named(name: &ControllerName) -> Result<Self, Refusal> {
        Ok(Self { dir: files::data_dir()?.join("controllers").join(name.as_str()) })
    }

    pub fn of(controller: &Controller) -> Result<Self, Refusal> {
        let here = Self::named(&controller.name)?;
        if !controller.account.here && !here.nodes().iter().any(Self::has_state) {
            let message = format!("controller \"{}\" is not on this machine", controller.name);
            return Err(Refusal::conflict(message).hint("start or stop it on its own machine"));
        }
        Ok(here)
    }

    /// Where this computer reaches the controller, whatever network it has moved to.
    pub fn address(&self) -> Result<String, Refusal> {
        let mut address = coven_controller::listen_address(&self.state())?;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        Ok(address.to_string())
    }

    /// Takes up any change that the operator made to the address of a stopped controller.
    pub fn follow(&self, mut controller: Controller) -> Result<Controller> {
        if self.pid().is_some() || !controller.account.nodes.is_empty() {
            return Ok(controller);
        }
        controller.account.endpoint.addresses = vec![self.address()?];
        Controllers::update(|known| {
            if let Some(account) = known.controllers.get_mut(&controller.name) {
                account.endpoint = controller.account.endpoint.clone();
            }
            Ok(())
        })?;
        Controller::new(controller.name, controller.account)
    }

    pub fn state(&self) -> PathBuf {
        self.dir.join("state")
    }

    pub fn dev_cloud(&self) -> PathBuf {
        self.dir.join("dev")
    }

    pub fn log(&self) -> PathBuf {
        self.dir.join("controller.log")
    }

    pub fn footprint(&self) -> PathBuf {
        self.dir.join("footprint.json")
    }

    /// Keeps the plugin that was bootstrapped with, so that this client can clean up with it.
    pub fn keep_plugin(&self, component: &[u8]) -> Result<PathBuf, Refusal> {
        let path = self.dir.join("plugin.wasm");
        let written = fs::write(&path, component).and_then(|()| File::open(&path)?.sync_all());
        written.map_err(cannot("write", path.display()))?;
        Ok(path)
    }

    /// Holds the host key of the controller's machine, if it has one.
    pub fn known_hosts(&self) -> PathBuf {
        self.dir.join("known_hosts")
    }

    /// The key that the controller's machines admit, if its bootstrap made one.
    pub fn ssh_key(&self) -> Option<PathBuf> {
        Some(self.dir.join(SSH_KEY)).filter(|key| key.exists())
    }

    /// Takes the key that a backup carries, unless there is one.
    pub fn keep_ssh_key(&self, key: &Secret) -> Result<(), Refusal> {
        let path = self.dir.join(SSH_KEY);
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            file => file
                .and_then(|mut file| file.write_all(key.expose().as_bytes()))
                .map_err(cannot("write", path.display())),
        }
    }

    /// Gives its public half.
    pub async fn make_ssh_key(&self) -> Result<String, Refusal> {
        crate::ssh::make_key(&self.dir.join(SSH_KEY), "coven-client").await
    }

    pub fn pid(&self) -> Option<u32> {
        coven_controller::running_pid(&self.state())
    }

    /// Says how to log in to the host that the controller was restored onto, if it was.
    pub fn host(&self) -> PathBuf {
        self.dir.join("host.json")
    }

    /// Makes the directory for a restore, which keeps whatever is there.
    pub fn make(&self) -> Result<(), Refusal> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.dir);
        made.map_err(cannot("make", self.dir.display()))
    }

    pub fn remove_if_empty(&self) {
        let _ = self.dir.ancestors().take(2).try_for_each(fs::remove_dir);
    }

    /// Makes the directory for a bootstrap, which holds it for as long as it keeps the file.
    pub async fn claim(&self) -> Result<File, Refusal> {
        let marker = self.dir.join(UNFINISHED);
        if let Ok(abandoned) = File::open(&marker) {
            abandoned.try_lock().map_err(|_| {
                Refusal::conflict("another bootstrap of a controller of that name is under way")
            })?;
            if let Some(footprint) = crate::bootstrap::Footprint::load(&self.footprint())? {
                footprint.erase().await?;
            }
            self.remove().await?;
        }
        let _lock = Lock::take()?;
        if self.dir.exists() {
            let message = format!("{} holds a controller already", self.dir.display());
            return Err(Refusal::conflict(message).hint("choose another name"));
        }
        let make = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
            let marker = File::create_new(&marker)?;
            marker.lock().map(|()| marker)
        };
        make().map_err(cannot("make", self.dir.display()))
    }

    /// From now on, no later bootstrap takes the directory for an abandoned one.
    pub fn finish(&self) -> Result<(), Refusal> {
        let marker = self.dir.join(UNFINISHED);
        fs::remove_file(&marker).map_err(cannot("remove", marker.display()))
    }

    /// Starts the dev cloud unless it is running, and gives its endpoint.
    pub async fn start_dev_cloud(&self) -> Result<String, Refusal> {
        let socket = coven_devcloud::socket(&self.dev_cloud());
        let ready = async || UnixStream::connect(&socket).is_ok();
        if !ready().await {
            let log = self.dir.join("dev.log");
            Server::spawn("the dev cloud", "devcloud", &self.dev_cloud(), log)?
                .until(ready)
                .await?;
        }
        Ok(format!("unix://{}", socket.display()))
    }

    /// Starts whatever is not running, and says whether that included the controller.
    pub async fn start(&self, controller: &Controller) -> Result<bool> {
        self.start_dev_clouds().await?;
        Ok(self.start_process(controller).await? | self.start_nodes(controller).await?)
    }

    pub fn require_first_node(&self) -> Result<(), Refusal> {
        match self.has_state() && !coven_controller::is_retired(&self.state()) {
            true => Ok(()),
            false => Err(Refusal::conflict("the controller's first node is not on this computer")
                .hint("start its other nodes without --foreground")),
        }
    }

    /// Like [`Self::start`], but this process takes the place of the controller's.
    pub async fn become_controller(&self, controller: &Controller) -> Result<Infallible> {
        self.stop_process().await?;
        self.start_dev_clouds().await?;
        self.start_nodes(controller).await?;
        let failure = match server::command("serve", &self.state()) {
            Ok(mut serve) => serve.exec(),
            Err(error) => error,
        };
        Err(cannot("start", "the controller")(failure).into())
    }

    async fn start_dev_clouds(&self) -> Result {
        for home in self.lenders().iter().chain([self]).filter(|it| it.dev_cloud().exists()) {
            home.start_dev_cloud().await?;
        }
        Ok(())
    }

    async fn start_nodes(&self, controller: &Controller) -> Result<bool> {
        let mut started = false;
        for node in self.nodes() {
            started |= node.start_process(controller).await?;
        }
        Ok(started)
    }

    /// Starts only this directory's own process, if it has one that is not running.
    pub async fn start_process(&self, controller: &Controller) -> Result<bool> {
        let is_elsewhere = !self.has_state() && !controller.account.nodes.is_empty();
        if self.pid().is_some() || is_elsewhere || coven_controller::is_retired(&self.state()) {
            return Ok(false);
        }
        // No other node may answer for it.
        let controller = controller.at(vec![self.address()?])?;
        // A refusal is an answer too: this client may be logged out.
        let ready = async || {
            let answer = controller.client.call(&ShowController {}).await;
            matches!(answer, Ok(_) | Err(coven_api::client::Error::Refused(_)))
        };
        Server::spawn("the controller", "serve", &self.state(), self.log())?.until(ready).await?;
        Ok(true)
    }

    /// Says whether the controller was running. Its machines run on.
    pub async fn stop(&self) -> Result<bool, Refusal> {
        let mut stopped = false;
        for node in self.nodes() {
            stopped |= node.stop_process().await?;
        }
        Ok(self.stop_process().await? || stopped)
    }

    pub async fn stop_process(&self) -> Result<bool, Refusal> {
        let Some(number) = self.pid() else { return Ok(false) };
        let pid = i32::try_from(number).ok().and_then(Pid::from_raw);
        for signal in [Signal::TERM, Signal::KILL] {
            if let Some(pid) = pid {
                // It may have gone already, which the loop below finds out.
                let _ = kill_process(pid, signal).and_then(|()| kill_process(pid, Signal::CONT));
            }
            let deadline = Instant::now() + PATIENCE / 4;
            while Instant::now() < deadline {
                if self.pid() != Some(number) && has_ended(number) {
                    return Ok(true);
                }
                sleep(POLL).await;
            }
        }
        Err(Refusal::unavailable(format!("cannot stop the controller, process {number}")))
    }

    /// Leaves no process and no file, but for a dev cloud that another controller still uses.
    pub async fn remove(&self) -> Result<(), Refusal> {
        self.stop().await?;
        let lenders = self.lenders();
        self.remove_all_but_dev_cloud()?;
        let unused = |home: &&Self| !home.state().exists() && !home.lends_dev_cloud();
        for home in lenders.iter().chain([self]).filter(unused) {
            home.remove_directory()?;
        }
        Ok(())
    }

    fn remove_directory(&self) -> Result<(), Refusal> {
        tokio::task::block_in_place(|| coven_devcloud::shut_down(&self.dev_cloud()))
            .map_err(|why| Refusal::unavailable(format!("cannot stop the dev cloud: {why:#}")))?;
        match fs::remove_dir_all(&self.dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => result.map_err(cannot("remove", self.dir.display()))?,
        }
        let _lock = Lock::take()?;
        // This fails while there are other controllers, as it should.
        let _ = self.dir.parent().map(fs::remove_dir);
        Ok(())
    }
}

fn has_ended(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_none_or(|(_, rest)| rest.starts_with(['Z', 'X']))
}
