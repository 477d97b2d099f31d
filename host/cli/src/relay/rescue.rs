//! Tells the machines that cannot reach the controller about a new relay.

use std::{ffi::OsString, path::PathBuf};

use coven_api::calls::{ListStranded, RelaySummary, Stranded};
use coven_model::{Refusal, boot::RELAYS_PATH, state::SshHost};
use futures_util::{StreamExt, stream};

use crate::{error::Result, session::Controller, ssh::Login, ui};

pub const AT_ONCE: usize = 16;

/// No agent has vouched for these machines' host keys. An impostor would learn only some
/// addresses, as long as it is given no password and nothing is forwarded to it.
const UNTRUSTED: [&str; 7] = [
    "-oBatchMode=yes",
    "-oStrictHostKeyChecking=no",
    "-oUserKnownHostsFile=/dev/null",
    "-oForwardAgent=no",
    "-oForwardX11=no",
    "-oClearAllForwardings=yes",
    "-oLogLevel=ERROR",
];

/// A machine that cannot be told is a warning, which says what to do about it.
pub async fn all(controller: &Controller, relay: &RelaySummary, keys: &[PathBuf]) -> Result {
    let stranded = controller.call(&ListStranded { cloud: relay.cloud.clone() }).await?;
    let visits = stranded.iter().map(|it| async move { (it, tell(it, relay, keys).await) });
    let mut visits = stream::iter(visits).buffered(AT_ONCE);
    while let Some((Stranded { model, machine, joined, .. }, outcome)) = visits.next().await {
        let which = format!("machine {machine} of model \"{model}\"");
        let remedy = match joined {
            true => format!("write {} in /{RELAYS_PATH} there", relay.addresses.join(" ")),
            false => format!("replace it with `coven retry-provisioning -m {model} {machine}`"),
        };
        match outcome {
            Ok(()) => ui::note(format!("Told {which} of the relay")),
            Err(why) => ui::warn(format!(
                "cannot tell {which} of the relay: {why}\n  If it does not connect, {remedy}"
            )),
        }
    }
    Ok(())
}

async fn tell(machine: &Stranded, relay: &RelaySummary, keys: &[PathBuf]) -> Result<(), Refusal> {
    let host = machine.host.clone().ok_or_else(|| Refusal::conflict("it has no address yet"))?;
    leave_addresses(&login(host, keys), &relay.addresses).await
}

pub fn login(host: SshHost, keys: &[PathBuf]) -> Login {
    let mut login = keys.iter().fold(Login::new(host), |login, key| login.with_key(Some(key)));
    login.options.extend(UNTRUSTED.map(OsString::from));
    login
}

/// First boot and the agent both read the file each time that they try.
pub async fn leave_addresses(login: &Login, addresses: &[String]) -> Result<(), Refusal> {
    let lines = format!("{}\n", addresses.join("\n"));
    let script = format!(
        r#"umask 022; file="${{COVEN_ROOT:-}}/{RELAYS_PATH}"; mkdir -p "${{file%/*}}"
        cat >"$file.new"; mv -f "$file.new" "$file""#
    );
    login.run(&script, lines.as_bytes()).await.map(drop)
}
