//! `ssh` and `scp`: the user's own programs, told where a machine is and which keys it has.

use std::{ffi::OsString, fs::File, io::Write, os::unix::process::ExitStatusExt, path::PathBuf};

use clap::Args;
use coven_api::calls::ShowLogin;
use coven_model::{MachineId, Refusal, state::SshHost};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    bootstrap::HOST_ALIAS,
    error::{Error, Result, cannot},
    here::Here,
    session::{Controller, ModelFlag},
    ssh::{self, Login},
};

#[derive(Args)]
struct Common {
    /// Do not check the machine's identity, which only its agent can vouch for
    #[arg(long)]
    no_host_key_checks: bool,
    #[command(flatten)]
    model: ModelFlag,
}

/// Log in to a machine, or run a command on it
#[derive(Args)]
#[command(after_help = "Examples:
  coven ssh 0
  coven ssh db/leader uptime
  coven ssh root@3 -L 8080:localhost:80
  coven ssh controller")]
pub struct Ssh {
    #[command(flatten)]
    common: Common,
    /// A machine, a unit or `controller`. All that follows it goes to ssh
    #[arg(
        value_name = "[USER@]TARGET [ARGUMENT]",
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    words: Vec<String>,
}

impl Ssh {
    pub async fn run(self) -> Result {
        let Some((target, rest)) = self.words.split_first().filter(|(t, _)| !t.starts_with('-'))
        else {
            return Err(Error::usage(
                "the target must come first",
                "put ssh's own options after it",
            ));
        };
        let scratch = scratch()?;
        let mut ssh = self.common.login(target, &scratch).await?.command();
        hand_over("ssh", ssh.args(rest)).await
    }
}

/// Copy files to or from one machine
#[derive(Args)]
#[command(after_help = "Examples:
  coven scp db/0:/var/log/syslog .
  coven scp -- -r ./files 2:/tmp")]
pub struct Scp {
    #[command(flatten)]
    common: Common,
    /// Paths, a remote one as [USER@]TARGET:PATH. Put scp's own options first, after `--`
    #[arg(value_name = "ARGUMENT", required = true, num_args = 2..)]
    words: Vec<String>,
}

/// The target and the path of a word that names a remote file.
fn remote(word: &str) -> Option<(&str, &str)> {
    let (target, path) = word.split_once(':')?;
    let name = target.rsplit('@').next()?;
    (name == HOST_ALIAS || name.parse::<coven_api::calls::Target>().is_ok())
        .then_some((target, path))
}

impl Scp {
    pub async fn run(self) -> Result {
        let mut targets: Vec<_> = self.words.iter().filter_map(|w| Some(remote(w)?.0)).collect();
        targets.dedup();
        let [target] = targets[..] else {
            let message = "the remote paths must be on exactly one machine";
            return Err(Error::usage(message, "write a remote path like 0:/tmp/file or db/0:file"));
        };
        let scratch = scratch()?;
        let Login { host, options } = self.common.login(target, &scratch).await?;
        let place = SshHost { port: None, ..host };
        let word = |word: &String| match remote(word) {
            Some((_, path)) => format!("{place}:{path}"),
            None => word.clone(),
        };
        hand_over("scp", Command::new("scp").args(options).args(self.words.iter().map(word))).await
    }
}

fn scratch() -> Result<TempDir, Refusal> {
    tempfile::tempdir().map_err(cannot("make", "a temporary directory"))
}

async fn hand_over(program: &str, command: &mut Command) -> Result {
    let status = command.status().await.map_err(ssh::missing(program))?;
    match status.code().or(status.signal().map(|signal| 128 + signal)) {
        Some(0) => Ok(()),
        code => Err(Error::Exit(code.and_then(|code| code.try_into().ok()).unwrap_or(1))),
    }
}

struct Place {
    here: Here,
    host: SshHost,
    known_hosts: Option<PathBuf>,
    through: Option<MachineId>,
}

impl Common {
    async fn login(&self, target: &str, scratch: &TempDir) -> Result<Login> {
        let (user, target) = target.split_once('@').map_or((None, target), |(u, t)| (Some(u), t));
        let (mut login, through) = self.direct_login(user, target, scratch).await?;
        if let Some(host) = through {
            let (jump, _) = self.direct_login(None, &host.to_string(), scratch).await?;
            login = login.through(&jump);
        }
        Ok(login)
    }

    /// With the machine to pass through, if there must be one.
    async fn direct_login(
        &self,
        user: Option<&str>,
        target: &str,
        scratch: &TempDir,
    ) -> Result<(Login, Option<MachineId>)> {
        let Place { here, mut host, known_hosts, through } = match target {
            HOST_ALIAS => self.of_controller()?,
            _ => self.of_machine(target, scratch).await?,
        };
        host.user = user.map(String::from).or(host.user);
        let mut login = Login::new(host).with_key(here.ssh_key());
        if self.no_host_key_checks {
            let lax = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"];
            login.options.extend(lax.map(OsString::from));
            return Ok((login, through));
        }
        let known_hosts = known_hosts.ok_or_else(|| {
            Refusal::conflict(format!("no agent has reported the SSH host keys of {target}"))
                .hint("to log in without checking them, add --no-host-key-checks")
        })?;
        Ok((login.with_known_hosts(&known_hosts, HOST_ALIAS), through))
    }

    fn of_controller(&self) -> Result<Place> {
        let named = self.model.model.as_ref().and_then(|model| model.controller.as_ref());
        let controller = Controller::open(named)?;
        let here = Here::named(&controller.name)?;
        let address = controller.account.endpoint.addresses.first();
        let host = address.filter(|_| here.known_hosts().exists()).and_then(|a| a.parse().ok());
        let host: SshHost = host.ok_or_else(|| {
            Refusal::conflict(format!(
                "controller \"{}\" has no machine of its own",
                controller.name
            ))
        })?;
        let host = SshHost { user: Some(coven_model::ssh::CLOUD_USER.into()), port: None, ..host };
        let known_hosts = here.known_hosts();
        Ok(Place { here, host, known_hosts: Some(known_hosts), through: None })
    }

    async fn of_machine(&self, target: &str, scratch: &TempDir) -> Result<Place> {
        let call = ShowLogin { target: target.parse().map_err(Error::Usage)? };
        let model = self.model.open().await?;
        let login = model.call(&call).await?;
        let path = scratch.path().join(format!("known_hosts-{}", target.replace('/', "-")));
        let write = || {
            let mut file = File::create(&path)?;
            login.host_keys.iter().try_for_each(|key| writeln!(file, "{HOST_ALIAS} {key}"))
        };
        write().map_err(cannot("write", path.display()))?;
        let known_hosts = (!login.host_keys.is_empty()).then_some(path);
        let here = Here::named(&model.controller.name)?;
        Ok(Place { here, host: login.host, known_hosts, through: login.through })
    }
}
