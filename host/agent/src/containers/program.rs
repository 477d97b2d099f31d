//! The machine's own programs.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::{process::Command, time::timeout};

use crate::layout::Layout;

pub const SNAP: &str = "usr/bin/snap";
pub const IP: &str = "usr/sbin/ip";
pub const NETPLAN: &str = "usr/sbin/netplan";

/// Runs the program at a path under the machine's root, and gives its output.
pub async fn run(
    layout: &Layout,
    path: &str,
    args: &[&str],
    patience: Duration,
) -> Result<Vec<u8>> {
    let program = layout.at(path);
    if !program.exists() {
        bail!("the machine has no /{path}");
    }
    let line = format!("`{} {}`", path.rsplit('/').next().unwrap_or(path), args.join(" "));
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).kill_on_drop(true);
    let ended = timeout(patience, command.output()).await.ok();
    let ended = ended.with_context(|| format!("{line} took over {patience:?}"))?;
    let output = ended.with_context(|| format!("cannot run {line}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
        bail!("{line} failed: {}", if said.is_empty() { output.status.to_string() } else { said });
    }
    Ok(output.stdout)
}
