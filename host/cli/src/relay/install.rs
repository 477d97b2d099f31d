//! Puts a relay on a host, over SSH.

use coven_api::relay::{Config, HOME};
use coven_model::{Arch, Refusal, text};

use crate::{binaries, error::cannot, ssh::Login};

const UNINSTALL: &str = include_str!("uninstall.sh");

pub async fn require_vacant(login: &Login) -> Result<(), Refusal> {
    let look = format!(r#"[ ! -e "${{COVEN_ROOT:-}}/{HOME}/relay.json" ] || echo taken"#);
    match login.run(&look, tokio::io::empty()).await?.lines().last() {
        Some("taken") => Err(Refusal::conflict(format!("{} runs a relay already", login.host))
            .hint(format!("if its controller is gone, run `sudo sh /{HOME}/uninstall` there"))),
        _ => Ok(()),
    }
}

pub async fn install(login: &Login, arch: Arch, config: &Config) -> Result<(), Refusal> {
    let path = binaries::find("coven-agent", arch)?;
    let (digest, _) = binaries::measure(&path).map_err(cannot("read", path.display()))?;
    let agent = tokio::fs::File::open(&path).await.map_err(cannot("read", path.display()))?;
    let enter = format!(r#"cd "${{COVEN_ROOT:-}}/{HOME}""#);
    let upload = format!(
        r#"umask 022; mkdir -p "${{COVEN_ROOT:-}}/{HOME}"; {enter}; chmod 700 .
        printf %s {} >uninstall; cat >coven-agent; chmod 755 coven-agent
        echo '{digest}  coven-agent' | sha256sum --check --quiet"#,
        text::shell_word(UNINSTALL)
    );
    login.run(&upload, tokio::io::BufReader::with_capacity(256 << 10, agent)).await?;
    let json = serde_json::json!(config).to_string();
    let start = format!("{enter}; (umask 077; cat >relay.json)\n{}", include_str!("start.sh"));
    login.run(&start, json.as_bytes()).await.map(drop)
}

pub async fn uninstall(login: &Login) -> Result<(), Refusal> {
    login.run(UNINSTALL, tokio::io::empty()).await.map(drop)
}
