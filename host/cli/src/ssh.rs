//! Running commands on another machine, through the user's own `ssh`.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Stdio,
};

use coven_model::{
    Arch, Base, Refusal, Secret, boot::HostKey, commands::SshKey, state::SshHost, text,
};
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    process::Command,
};

use crate::error::cannot;

/// What `ssh` exits with when it is the connection that failed.
const NOT_CONNECTED: i32 = 255;

pub struct Login {
    pub host: SshHost,
    /// For `ssh` and `scp` alike.
    pub options: Vec<OsString>,
}

/// What a machine says of itself.
pub struct Survey {
    pub arch: Arch,
    pub base: Base,
    pub has_agent: bool,
}

impl Login {
    pub fn new(host: SshHost) -> Self {
        let port = host.port.map(|port| format!("-oPort={port}").into());
        Self { host, options: Vec::from_iter(port) }
    }

    pub fn with_key(mut self, private_key: Option<impl Into<PathBuf>>) -> Self {
        self.options
            .extend(private_key.into_iter().flat_map(|key| ["-i".into(), key.into().into()]));
        self
    }

    /// Trusts only the host keys in `file`, which lists them under the name `alias`.
    pub fn with_known_hosts(mut self, file: &Path, alias: &str) -> Self {
        let file = format!("-oUserKnownHostsFile=\"{}\"", file.display()).replace('%', "%%");
        let options = ["-oStrictHostKeyChecking=yes", &file, &format!("-oHostKeyAlias={alias}")];
        self.options.extend(options.map(OsString::from));
        self
    }

    /// Connects by way of another machine. Unlike `-J`, this keeps that login's own options.
    pub fn through(mut self, jump: &Self) -> Self {
        let ssh = jump.command();
        let word = |word: &OsStr| text::shell_word(&word.to_string_lossy()).replace('%', "%%");
        let words: Vec<_> = ssh.as_std().get_args().map(word).collect();
        self.options.push(format!("-oProxyCommand=ssh -W '[%h]:%p' {}", words.join(" ")).into());
        self
    }

    /// `ssh`, up to and including the destination.
    pub fn command(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(&self.options);
        ssh.args(self.host.user.iter().flat_map(|user| ["-l", user])).arg(&self.host.host);
        ssh
    }

    /// Runs a shell script as root, with `input` on its standard input, and gives its output.
    /// The script shows in the machine's process list, so secrets belong in `input`.
    ///
    /// The refusal is of kind `Unavailable` only if the machine could not be logged in to.
    pub async fn run(
        &self,
        script: &str,
        mut input: impl AsyncRead + Unpin,
    ) -> Result<String, Refusal> {
        // A machine of the dev cloud is a directory, which needs no root.
        let elevate = r#"if [ "$(id -u)" = 0 ] || [ -n "${COVEN_ROOT:-}" ]; then exec sh -ec "$1"; fi
            exec sudo -n sh -ec "$1""#;
        let line = format!("sh -c {} sh {}", text::shell_word(elevate), text::shell_word(script));
        let mut ssh = self.command();
        ssh.args(["-T", "-oConnectTimeout=10", "-oServerAliveInterval=15", "--", &line]);
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = ssh.spawn().map_err(missing("ssh"))?;
        let stdin = child.stdin.take();
        // If the far side stops reading, its exit status says why.
        let feed = async move {
            let mut stdin = stdin?;
            tokio::io::copy(&mut input, &mut stdin).await.ok()?;
            stdin.shutdown().await.ok()
        };
        let (_, output) = tokio::join!(feed, child.wait_with_output());
        let output = output.map_err(cannot("run", "ssh"))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        if output.status.success() {
            return Ok(stdout.into());
        }
        let said = format!("{stdout}{}", String::from_utf8_lossy(&output.stderr)).replace('\r', "");
        let (host, said) = (&self.host, text::shorten(said.trim(), 2000));
        Err(match output.status.code() {
            Some(NOT_CONNECTED) => Refusal::unavailable(format!("cannot log in to {host}: {said}"))
                .hint("check that `ssh` can, with the same user and key"),
            _ if said.contains("sudo:") => Refusal::forbidden(format!("on {host}: {said}"))
                .hint("log in as root, or as a user whose sudo asks for no password"),
            _ => Refusal::conflict(format!("on {host}: {said}")),
        })
    }

    pub async fn survey(&self) -> Result<Survey, Refusal> {
        let script = format!(
            r#". /etc/os-release
            [ -e "${{COVEN_ROOT:-}}/{}" ] && agent=yes || agent=no
            echo "$(uname -m) $ID@${{VERSION_ID:-unknown}} $agent""#,
            coven_model::boot::ENROLMENT_PATH
        );
        let said = self.run(&script, tokio::io::empty()).await?;
        // A login script may have printed something first.
        match said.lines().last().unwrap_or_default().split(' ').collect::<Vec<_>>()[..] {
            [arch, base, agent] => {
                Ok(Survey { arch: arch.parse()?, base: base.parse()?, has_agent: agent == "yes" })
            }
            _ => Err(Refusal::invalid(format!("cannot tell what {} runs", self.host))),
        }
    }
}

pub fn missing(program: &str) -> impl Fn(std::io::Error) -> Refusal {
    move |error| {
        Refusal::unsupported(format!("cannot run {program}: {error}"))
            .hint("install OpenSSH's client")
    }
}

/// Makes an Ed25519 key with no passphrase at `path`, and gives its public half.
pub async fn make_key(path: &Path, comment: &str) -> Result<String, Refusal> {
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", comment, "-f"]).arg(path);
    let output = keygen.stdin(Stdio::null()).output().await.map_err(missing("ssh-keygen"))?;
    let public = std::fs::read_to_string(path.with_added_extension("pub"));
    public.ok().filter(|_| output.status.success()).map(|key| key.trim().into()).ok_or_else(|| {
        let said = String::from_utf8_lossy(&output.stderr);
        Refusal::unavailable(format!("cannot make an SSH key: {}", said.trim()))
    })
}

/// Makes the key that a new machine will prove itself with, and a file that trusts only that.
pub async fn make_host_key(known_hosts: &Path, alias: &str) -> Result<HostKey, Refusal> {
    let scratch = tempfile::tempdir().map_err(cannot("make", "a temporary directory"))?;
    let path = scratch.path().join("key");
    let public = make_key(&path, alias).await?;
    let private = std::fs::read_to_string(&path).map_err(cannot("read", "the new host key"))?;
    let written = std::fs::write(known_hosts, format!("{alias} {public}\n"));
    written.map_err(cannot("write", known_hosts.display()))?;
    Ok(HostKey { private: Secret::new(private), public })
}

/// The public halves of the keys that `ssh` offers by default.
pub fn own_ssh_keys() -> Vec<String> {
    let read = |name| {
        let path = std::env::home_dir()?.join(".ssh").join(name);
        Some(std::fs::read_to_string(path).ok()?.parse::<SshKey>().ok()?.to_string())
    };
    ["id_ed25519.pub", "id_ecdsa.pub", "id_rsa.pub"].into_iter().filter_map(read).collect()
}
