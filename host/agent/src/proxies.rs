//! Gives apt, snapd and services the model's proxies.

use std::{collections::BTreeSet, fs, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use coven_model::{
    proxy::{Proxies, ProxySet},
    text::shell_word,
};
use tokio::{process::Command, time::timeout};

use crate::{disk, layout::Layout};

/// These have Juju's names, since charms read them.
const APT: &str = "etc/apt/apt.conf.d/95-juju-proxy-settings";
const SHELL: &str = "etc/juju-proxy.conf";
const SYSTEMD: &str = "etc/juju-proxy-systemd.conf";

/// What snapd was last told. Without this file, its settings are the machine's owner's.
const SNAP: &str = "snap-proxies.json";

const SNAP_PATIENCE: Duration = Duration::from_secs(120);

pub async fn keep(layout: &Layout, proxies: &Proxies) -> Result<()> {
    let general = Some(&proxies.general).filter(|set| set.has_proxy());
    let apt = Some(proxies.for_apt()).filter(ProxySet::has_proxy);
    write(layout, APT, apt.as_ref().map(for_apt))?;
    write(layout, SHELL, general.map(for_shell))?;
    write(layout, SYSTEMD, general.map(for_systemd))?;
    tell_snapd(layout, &proxies.snap).await.context("cannot give snapd its proxies")
}

fn write(layout: &Layout, name: &str, text: Option<String>) -> Result<()> {
    let path = layout.at(name);
    let Some(text) = text else { return disk::remove(&path) };
    // A hook may be reading it.
    if fs::read_to_string(&path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(&path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn for_apt(set: &ProxySet) -> String {
    // apt matches whole host names only.
    let hosts: BTreeSet<_> = set.bypassed().filter(|host| !host.contains([':', '/'])).collect();
    let mut text = String::new();
    for (scheme, proxy) in set.schemes().into_iter().filter(|(_, proxy)| !proxy.is_empty()) {
        text += &format!("Acquire::{scheme}::Proxy \"{proxy}\";\n");
        for host in &hosts {
            text += &format!("Acquire::{scheme}::Proxy::\"{host}\" \"DIRECT\";\n");
        }
    }
    text
}

fn for_shell(set: &ProxySet) -> String {
    let lines = set.variables().map(|(name, value)| format!("export {name}={}", shell_word(value)));
    lines.collect::<Vec<_>>().join("\n") + "\n"
}

fn for_systemd(set: &ProxySet) -> String {
    let words = set.variables().map(|(name, value)| format!("\"{name}={value}\""));
    let words = words.collect::<Vec<_>>().join(" ").replace('%', "%%");
    format!("[Manager]\nDefaultEnvironment={words}\n")
}

async fn tell_snapd(layout: &Layout, set: &ProxySet) -> Result<()> {
    let (snap, told) = (layout.at("usr/bin/snap"), layout.own(SNAP));
    if !snap.exists() || disk::load::<ProxySet>(&told)?.unwrap_or_default() == *set {
        return Ok(());
    }
    let (http, https) = (format!("proxy.http={}", set.http), format!("proxy.https={}", set.https));
    // A snapd that is still seeding takes no settings.
    for words in [&["wait", "system", "seed.loaded"][..], &["set", "system", &http, &https]] {
        let mut command = Command::new(&snap);
        let run = command.args(words).stdin(Stdio::null()).kill_on_drop(true).status();
        let status = timeout(SNAP_PATIENCE, run).await.context("snap did not finish")??;
        ensure!(status.success(), "`snap {}` ended with {status}", words[0]);
    }
    if set.has_proxy() { disk::save(&told, set).await } else { disk::remove(&told) }
}
