//! What a machine needs when it is only a directory on another.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use coven_model::MachineId;

use crate::layout::Layout;

/// The directory for a hook's `PYTHONPATH`. A real machine has none.
pub fn python_path(layout: &Layout, machine: MachineId) -> Option<PathBuf> {
    layout.guest_root().map(|_| layout.machine_tools(machine).join("python"))
}

pub fn prepare(layout: &Layout, machine: MachineId) -> Result<()> {
    let Some(directory) = python_path(layout, machine) else { return Ok(()) };
    let module = include_str!("guest/sitecustomize.py");
    fs::create_dir_all(&directory)
        .and_then(|()| fs::write(directory.join("sitecustomize.py"), module))
        .with_context(|| format!("cannot write in {}", directory.display()))
}
