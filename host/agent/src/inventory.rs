//! Tells a controller that was restored from a backup what the backup lacks.

use std::{collections::BTreeMap, convert::Infallible, fs, sync::Arc};

use anyhow::Result;
use coven_model::{UnitName, agent::Request, log::Level, restore::Inventory, uniter::Seen};

use crate::{layout::Layout, machine::Machine, unit};

/// Every unit that has a record on this machine, whether or not the controller knows it.
pub fn units(layout: &Layout) -> Result<BTreeMap<UnitName, Seen>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(layout.own(""))? {
        let file = entry?.file_name();
        let tag = file.to_str().and_then(|name| name.strip_prefix("unit-")?.strip_suffix(".json"));
        let name = tag.and_then(|tag| tag.rsplit_once('-'));
        if let Some(name) = name.and_then(|(app, number)| format!("{app}/{number}").parse().ok()) {
            all.extend(unit::seen_by(layout, &name)?.map(|seen| (name, seen)));
        }
    }
    Ok(all)
}

/// Reports once for each epoch after the first, and again whenever the agent starts.
pub async fn tend(machine: Arc<Machine>) -> Infallible {
    let (mut reported, mut number) = (0, 0);
    loop {
        let shown = machine.link.view(number).await;
        number = shown.number;
        if std::mem::replace(&mut reported, shown.view.epoch) == shown.view.epoch {
            continue;
        }
        let report = async {
            let mut inventory = Inventory::default();
            for (name, seen) in units(&machine.layout)? {
                match shown.view.units.get(&name) {
                    Some(view) if view.edition.number < seen.edition() => {
                        inventory.ahead.insert(name, seen.edition());
                    }
                    None if !shown.view.evicted.contains(&name) => {
                        inventory.unknown.insert(name);
                    }
                    _ => {}
                }
            }
            anyhow::Ok(machine.link.request(Request::Inventory(inventory)).await?)
        };
        if let Err(error) = report.await {
            machine.logs.say(Level::Error, format!("cannot list the machine's units: {error:#}"));
        }
    }
}
