//! Builds each crate in `plugins/` as a component, for `lib.rs` to embed.
//!
//! It also leaves each as `NAME.wasm` in `target/plugins`, or in `$COVEN_PLUGIN_TARGET`. A debug
//! build leaves the tests' flawed plugin there too, since that shares all of their dependencies.

mod project;
#[path = "../src/toolchain.rs"]
mod toolchain;

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use toolchain::{TARGET, variable};

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={}", format!("{error:#}").replace('\n', "\ncargo::error="));
    }
}

fn build() -> Result<()> {
    let package = variable("CARGO_MANIFEST_DIR").context("run this through Cargo")?;
    let out = variable("OUT_DIR").context("run this through Cargo")?;
    let root = package.ancestors().nth(2).context("cannot find the workspace")?;
    for input in ["plugins", "sdk", "wit", "host/builtins/template", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    for name in ["COVEN_PLUGIN_TARGET", "COVEN_WASM_RUSTC"] {
        println!("cargo::rerun-if-env-changed={name}");
    }

    // The Cargo that runs this script holds the lock on its own target directory. One other
    // directory serves all of its profiles, so that plugins compile once.
    let target_dir =
        root.join(variable("COVEN_PLUGIN_TARGET").unwrap_or_else(|| "target/plugins".into()));
    let names = plugin_names(root)?;
    let mut extra = Vec::new();
    if variable("PROFILE").is_some_and(|profile| profile == Path::new("debug")) {
        println!("cargo::rerun-if-changed={}", root.join("tests/flawed").display());
        extra.push("flawed".to_owned());
    }
    compile(root, &target_dir, &[&names[..], &extra[..]].concat())?;
    let component_of = |name: &str| {
        let module = format!("plugin/coven_plugin_{}.wasm", name.replace('-', "_"));
        toolchain::componentize(&target_dir.join(TARGET).join(module))
    };
    for name in &extra {
        replace(&target_dir.join(format!("{name}.wasm")), &component_of(name)?)?;
    }

    let mut table = String::from("&[");
    for name in &names {
        let component = component_of(name)?;
        for directory in [&out, &target_dir] {
            replace(&directory.join(format!("{name}.wasm")), &component)?;
        }
        write!(table, r#"("{name}", include_bytes!(concat!(env!("OUT_DIR"), "/{name}.wasm"))),"#)?;
    }
    replace(&out.join("all.rs"), (table + "]").as_bytes())?;
    project::pack(root, &out).context("cannot pack the project for `coven plugin new`")
}

fn plugin_names(root: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in root.join("plugins").read_dir().context("cannot list plugins/")? {
        let entry = entry?;
        if entry.path().join("plugin.toml").exists() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

fn compile(root: &Path, target_dir: &Path, names: &[String]) -> Result<()> {
    let rustc = toolchain::find_rustc().with_context(|| {
        let script = root.join("scripts/wasm-rustc");
        format!("coven needs Rust's {TARGET}: run `rustup target add {TARGET}`, or {script:?}")
    })?;
    let mut cargo = toolchain::cargo_build(&rustc, root, target_dir);
    cargo.args(["--quiet", "--locked", "--profile", "plugin"]);
    cargo.args(names.iter().map(|name| format!("--package=coven-plugin-{name}")));
    run(&mut cargo).context("cannot build the plugins")
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed:\n{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

/// Writes in one step, since a test may be reading the file.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_extension(std::process::id().to_string());
    fs::write(&draft, bytes)
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| format!("cannot write {path:?}"))
}
