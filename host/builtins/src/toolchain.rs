//! Turns a plugin's source into a component, for the build script and for `coven plugin build`.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

/// Plugins need nothing from WASI.
pub const TARGET: &str = "wasm32-unknown-unknown";

/// Where `scripts/wasm-rustc` installs a compiler, under the user's cache directory.
const INSTALLED: &str = "coven/wasm-rust-1.96.0/bin/rustc";

/// Finds a compiler that has [`TARGET`]. `scripts/wasm-rustc` looks in the same places.
pub fn find_rustc() -> Option<PathBuf> {
    if let Some(chosen) = variable("COVEN_WASM_RUSTC") {
        return Some(chosen).filter(|rustc| has_target(rustc));
    }
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    [Some(PathBuf::from("rustc")), cache.map(|cache| cache.join(INSTALLED))]
        .into_iter()
        .flatten()
        .find(|rustc| has_target(rustc))
}

/// A path from the environment, unless it is unset or empty.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn has_target(rustc: &Path) -> bool {
    let Ok(output) =
        Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).output()
    else {
        return false;
    };
    let libraries = Path::new(String::from_utf8_lossy(&output.stdout).trim()).read_dir();
    libraries
        .into_iter()
        .flatten()
        .flatten()
        .any(|file| file.file_name().to_string_lossy().starts_with("libstd-"))
}

/// `cargo build` of the project in `source`, free of the caller's flags and wrappers.
///
/// The output holds no path of this machine, so the same source and compiler give the same bytes.
pub fn cargo_build(rustc: &Path, source: &Path, target_dir: &Path) -> Command {
    let beside_rustc =
        Some(rustc.with_file_name("cargo")).filter(|cargo| cargo.is_absolute() && cargo.exists());
    let mut cargo =
        Command::new(beside_rustc.or_else(|| variable("CARGO")).unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os().filter(|(name, _)| steers_a_build(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }

    let cargo_home = variable("CARGO_HOME")
        .or_else(|| Some(env::home_dir()?.join(".cargo")))
        .unwrap_or_default();
    let mut flags = OsString::from("--remap-path-prefix=");
    flags.extend([cargo_home.as_os_str(), "=cargo".as_ref()]);

    cargo.current_dir(source).args(["build", "--lib", "--target", TARGET]);
    // These are set, and not only cleared, because a Cargo config file may set them too.
    cargo.env("RUSTC", rustc).env("RUSTC_WRAPPER", "").env("RUSTC_WORKSPACE_WRAPPER", "");
    cargo.env("CARGO_TARGET_DIR", target_dir).env("CARGO_BUILD_BUILD_DIR", target_dir);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags);
    cargo
}

fn steers_a_build(variable: &str) -> bool {
    const FINDS_TOOLS_OR_CRATES: &[&str] =
        &["CARGO_HOME", "CARGO_HTTP_", "CARGO_NET_", "CARGO_REGISTR", "CARGO_SOURCE_", "RUSTUP_"];
    let starts_with =
        |prefixes: &[&str]| prefixes.iter().any(|prefix| variable.starts_with(prefix));
    starts_with(&["CARGO", "RUST", "CLIPPY"]) && !starts_with(FINDS_TOOLS_OR_CRATES)
}

/// Wraps the module that Cargo built as a component.
pub fn componentize(module: &Path) -> Result<Vec<u8>> {
    const SECTION: &[u8] = b"coven-manifest";
    let bytes =
        std::fs::read(module).with_context(|| format!("cannot read {}", module.display()))?;
    if !bytes.windows(SECTION.len()).any(|window| window == SECTION) {
        bail!("{} is not a plugin: its crate does not call `coven_sdk::export!`", module.display());
    }
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(&bytes);
    encoder
        .and_then(|mut encoder| encoder.encode())
        .with_context(|| format!("cannot wrap {}", module.display()))
}
