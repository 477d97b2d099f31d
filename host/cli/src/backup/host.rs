//! A controller that is restored onto a host that exists, over SSH.

use std::{
    fs,
    io::{BufRead, Read},
    path::{self, Path, PathBuf},
};

use clap::Args;
use coven_controller::backup::{Opener, Restored, Site};
use coven_model::{Refusal, Secret, state::SshHost};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, BufReader};

use crate::{
    binaries,
    bootstrap::{self, service},
    error::{Result, cannot},
    here::Here,
    ssh::Login,
    ui::{self, Progress},
};

/// How this client logs in to the host. It is kept, to remove the controller with.
#[derive(Serialize, Deserialize)]
pub struct Host {
    pub host: SshHost,
    keys: Vec<PathBuf>,
}

/// The line that goes before the backup on the installer's standard input.
#[derive(Serialize, Deserialize)]
struct Order {
    passphrase: Secret,
    site: Site,
}

impl Host {
    pub fn new(host: SshHost, keys: &[PathBuf]) -> Self {
        Self { host, keys: keys.iter().filter_map(|key| path::absolute(key).ok()).collect() }
    }

    pub fn load(here: &Here) -> Result<Option<Self>, Refusal> {
        let path = here.host();
        if !path.exists() {
            return Ok(None);
        }
        let json = fs::read(&path).map_err(cannot("read", path.display()))?;
        serde_json::from_slice(&json)
            .map_err(|e| Refusal::invalid(e.to_string()).at(path.display()))
    }

    pub fn save(&self, here: &Here) -> Result<(), Refusal> {
        let path = here.host();
        fs::write(&path, serde_json::json!(self).to_string())
            .map_err(cannot("write", path.display()))
    }

    fn login(&self) -> Login {
        self.keys.iter().fold(Login::new(self.host.clone()), |login, key| login.with_key(Some(key)))
    }

    pub async fn restore(
        &self,
        backup: &Path,
        passphrase: Secret,
        site: Site,
        progress: &mut Progress,
    ) -> Result<Restored, Refusal> {
        let (login, home) = (self.login(), service::HOME);
        let arch = login.survey().await?.arch;
        let look = format!(r#"[ ! -e "${{COVEN_ROOT:-}}/{home}/state" ] || echo taken"#);
        if login.run(&look, tokio::io::empty()).await?.lines().last() == Some("taken") {
            return Err(Refusal::conflict(format!("{} holds a controller already", self.host))
                .hint(format!("stop that one, and move /{home}/state out of the way")));
        }
        progress.step(format!("Installing the controller on {}", self.host));
        let program = ("coven".into(), binaries::find("coven", arch)?);
        bootstrap::upload(&login, [program].into_iter()).await?;

        progress.step("Sending the backup");
        let file = tokio::fs::File::open(backup).await.map_err(cannot("read", backup.display()))?;
        let order = format!("{}\n", serde_json::json!(Order { passphrase, site }));
        let input =
            AsyncReadExt::chain(order.as_bytes(), BufReader::with_capacity(256 << 10, file));
        let script = format!(r#"exec "${{COVEN_ROOT:-}}/{home}/bin/coven" install-backup"#);
        let said = login.run(&script, input).await?;
        serde_json::from_str(said.lines().last().unwrap_or_default())
            .map_err(|_| Refusal::invalid("the controller's installer gave a garbled answer"))
    }

    pub async fn uninstall(&self) -> Result<(), Refusal> {
        self.login().run(include_str!("uninstall.sh"), tokio::io::empty()).await.map(drop)
    }
}

/// Make this machine the controller whose backup is on standard input, and print how to reach it
#[derive(Args)]
#[command(hide = true)]
pub struct InstallBackup {}

impl InstallBackup {
    pub async fn run(self) -> Result {
        let (mut input, mut line) = (std::io::stdin().lock(), String::new());
        let read = input.by_ref().take(1 << 16).read_line(&mut line);
        read.map_err(cannot("read", "standard input"))?;
        let Order { passphrase, mut site } = serde_json::from_str(&line)
            .map_err(|_| Refusal::invalid("standard input does not describe a restore"))?;
        service::keep_to_own_address(&mut site.listen);
        let mut backup = Opener::new(input, &passphrase)?;
        let restored =
            coven_controller::backup::restore(&service::state(), &mut backup, site).await?;
        service::start().await?;
        ui::print(serde_json::json!(restored))
    }
}
