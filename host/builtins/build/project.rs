//! Packs the project that `coven plugin new` unpacks: the dev plugin, the SDK, and the source of
//! every crate that they need, at the versions in this workspace's lock file.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{run, toolchain};

/// Each file in `template/`, and its name in the project.
const TEMPLATE: [(&str, &str); 4] = [
    ("Cargo.toml.in", "Cargo.toml"),
    ("plugin.toml", "plugin.toml"),
    ("config.toml", ".cargo/config.toml"),
    ("gitignore", ".gitignore"),
];

/// Leaves `project.tar.gz` and `vendor.tar.gz` in `out`.
pub fn pack(root: &Path, out: &Path) -> Result<()> {
    let project = out.join("project");
    if project.exists() {
        fs::remove_dir_all(&project)?;
    }
    fs::create_dir_all(project.join(".cargo"))?;
    run(Command::new("cp").arg("-R").arg(root.join("plugins/dev/src")).arg(&project))?;
    fs::copy(root.join("Cargo.lock"), project.join("Cargo.lock"))?;
    for (from, to) in TEMPLATE {
        fs::copy(root.join("host/builtins/template").join(from), project.join(to))?;
    }
    add_sdk(root, out, &project.join("sdk"))?;

    // Run from the root, Cargo does not see the project's config, which forbids it any other
    // source.
    let cargo = |arguments: &[&str]| {
        let mut cargo = toolchain::cargo(root, out);
        cargo.args(arguments).arg("--manifest-path").arg(project.join("Cargo.toml"));
        cargo
    };
    run(&mut cargo(&["update", "--workspace", "--offline"]))
        .or_else(|_| run(&mut cargo(&["update", "--workspace"])))?;

    // The crates are most of the work, and seldom change.
    let (lock, packed_for) = (fs::read(project.join("Cargo.lock"))?, out.join("vendor.lock"));
    if fs::read(&packed_for).ok().as_ref() != Some(&lock) {
        let vendor = out.join("vendor");
        run(cargo(&["vendor", "--locked", "--respect-source-config"]).arg(&vendor))?;
        tar(out, "vendor", &out.join("vendor.tar.gz"))?;
        fs::remove_dir_all(vendor)?;
        fs::write(packed_for, lock)?;
    }
    tar(&project, ".", &out.join("project.tar.gz"))
}

/// Adds the SDK as it would be published: with the WIT, and with no reference to this workspace.
fn add_sdk(root: &Path, out: &Path, sdk: &Path) -> Result<()> {
    let flags = ["--allow-dirty", "--exclude-lockfile", "--no-verify", "--offline"];
    run(toolchain::cargo(root, out).args(["package", "--package", "coven-sdk"]).args(flags))?;
    fs::create_dir(sdk).context("cannot make a directory for the SDK")?;
    run(Command::new("tar")
        .args([
            "--extract",
            "--touch",
            "--strip-components=1",
            "--exclude=*.orig",
            "--exclude=.cargo_vcs*",
        ])
        .arg("--file")
        .arg(out.join(concat!("package/coven-sdk-", env!("CARGO_PKG_VERSION"), ".crate")))
        .current_dir(sdk))
}

/// The archive depends only on the files' names and contents.
fn tar(dir: &Path, what: &str, archive: &Path) -> Result<()> {
    run(Command::new("tar")
        .args([
            "--create",
            "--gzip",
            "--sort=name",
            "--mtime=2026-01-01 00:00Z",
            "--mode=u+rw,go=rX",
        ])
        .args(["--owner=0", "--group=0", "--numeric-owner", "--file"])
        .args([archive, what.as_ref()])
        .current_dir(dir))
}
