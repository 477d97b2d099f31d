//! Puts the machine's main interface in a bridge, or else leaves its network as it was.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use coven_model::state::{Facts, Interface};

use super::{netplan, program};
use crate::{disk, layout::Layout};

const DIRECTORY: &str = "etc/netplan";
const OWN_FILE: &str = "99-coven.yaml";

/// What a replaced file's name ends in. netplan does not read it.
const SET_ASIDE: &str = "yaml.before-coven";

/// Exists while a change is not known to be good. It holds the files as they were, by name.
const JOURNAL: &str = "netplan-before.json";

type Files = BTreeMap<String, String>;

async fn netplan(layout: &Layout, command: &str) -> Result<Vec<u8>> {
    program::run(layout, program::NETPLAN, &[command], Duration::from_secs(120)).await
}

/// Gives the bridge's name. `reaches_controller` is asked once the change is in force.
pub async fn make(
    layout: &Layout,
    facts: &Facts,
    reaches_controller: impl Future<Output = bool>,
) -> Result<String> {
    roll_back(layout).await?;
    let holds = |nic: &&Interface| nic.addresses.iter().any(|net| net.addr() == facts.address);
    let nic = facts.interfaces.iter().find(holds);
    let nic = nic.with_context(|| format!("no interface has the address {}", facts.address))?;
    if layout.at("sys/class/net").join(&nic.name).join("bridge").exists() {
        return Ok(nic.name.clone());
    }
    let planned = async {
        let config = coven_formats::yaml::from_bytes("netplan", &netplan(layout, "get").await?)?;
        netplan::bridge(config, nic, facts.address)
    };
    let (name, config) = planned.await.context("cannot bridge the network")?;
    let Some(config) = config else { return Ok(name) };

    let before = read(&layout.at(DIRECTORY)).context("cannot read /etc/netplan")?;
    disk::save(&layout.own(JOURNAL), &before).await?;
    let changed = async {
        replace(&layout.at(DIRECTORY), &before, &format!("{config:#}\n"))?;
        netplan(layout, "apply").await?;
        reaches_controller.await.then_some(()).context("the controller could not be reached")
    };
    match changed.await {
        Ok(()) => disk::remove(&layout.own(JOURNAL)).map(|()| name),
        Err(error) => Err(match roll_back(layout).await {
            Ok(()) => anyhow!("bridge {name} was undone, because {error:#}"),
            Err(worse) => {
                anyhow!("bridge {name} failed ({error:#}), and so did undoing it: {worse:#}")
            }
        }),
    }
}

/// Undoes a change that is not known to be good, if there is one.
pub async fn roll_back(layout: &Layout) -> Result<()> {
    let journal = layout.own(JOURNAL);
    let Some(before) = disk::load::<Files>(&journal)? else { return Ok(()) };
    let directory = layout.at(DIRECTORY);
    let own = directory.join(OWN_FILE);
    let made = disk::if_found(fs::read(&own))?.and_then(|it| serde_json::from_slice(&it).ok());
    disk::remove(&own)?;
    for (name, text) in &before {
        write(&directory.join(name), text)?;
        disk::remove(&set_aside(&directory, name))?;
    }
    // netplan leaves alone a bridge that it no longer knows, and the address with it.
    for bridge in made.iter().flat_map(netplan::own_bridges) {
        if !before.values().any(|text| text.contains(bridge)) {
            let args = ["link", "delete", bridge];
            let _ = program::run(layout, program::IP, &args, Duration::from_secs(30)).await;
        }
    }
    netplan(layout, "apply").await?;
    disk::remove(&journal)
}

fn read(directory: &Path) -> Result<Files> {
    let mut files = Files::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_str().filter(|name| name.ends_with(".yaml")) {
            files.insert(name.into(), fs::read_to_string(entry.path())?);
        }
    }
    Ok(files)
}

fn set_aside(directory: &Path, name: &str) -> PathBuf {
    directory.join(name).with_extension(SET_ASIDE)
}

/// netplan adds the lists of its files together, so no later file can take an address away.
fn replace(directory: &Path, before: &Files, config: &str) -> Result<()> {
    for (name, text) in before {
        write(&set_aside(directory, name), text)?;
    }
    write(&directory.join(OWN_FILE), config)?;
    let mut others = before.keys().filter(|name| *name != OWN_FILE);
    others.try_for_each(|name| disk::remove(&directory.join(name)))
}

fn write(path: &Path, text: &str) -> Result<()> {
    disk::replace(path, text.as_bytes()).with_context(|| format!("cannot write {}", path.display()))
}
