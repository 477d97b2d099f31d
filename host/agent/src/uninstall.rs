//! Undoes what the first-boot script did. The logs stay.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use coven_model::MachineId;

use crate::{disk, layout::Layout};

const SERVICE: &str = "coven-agent.service";

pub fn run(layout: &Layout, machine: MachineId) -> Result<()> {
    let service = layout.at("etc/systemd/system").join(SERVICE);
    let had_service = service.exists();
    disk::remove(&layout.at("etc/systemd/system/multi-user.target.wants").join(SERVICE))?;
    disk::remove(&service)?;
    if had_service && layout.guest_root().is_none() {
        // Without this systemd only warns of a missing file, until the next boot.
        let _ = Command::new("systemctl").arg("daemon-reload").status();
    }
    let rc = layout.at("etc/rc.local");
    if let Ok(text) = fs::read_to_string(&rc) {
        let lines = text.split_inclusive('\n');
        let kept: String = lines.filter(|l| !l.contains("/var/lib/coven/keep-agent")).collect();
        if kept != text {
            fs::write(&rc, kept).with_context(|| format!("cannot write {}", rc.display()))?;
        }
    }
    disk::remove(&layout.machine_tools(machine))?;
    crate::task::local::uninstall(layout)?;
    disk::remove(&layout.runtime())?;
    for name in FILES {
        disk::remove(&layout.own(name))?;
    }
    // These go only if they are empty: a controller may keep its data there too.
    for directory in ["juju/agents", "juju/tools", "juju", "coven"] {
        let _ = fs::remove_dir(layout.at("var/lib").join(directory));
    }
    Ok(())
}

const FILES: [&str; 12] = [
    "controller.json",
    "relays",
    "first-boot",
    "keep-agent",
    "keep-agent.lock",
    "ca.pem",
    "learnt.json",
    "coven-agent",
    "enrolment.json",
    "identity.json",
    "retiring.json",
    "agent.lock",
];
