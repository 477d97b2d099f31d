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

/// Each call in the sandbox checks the stack and the clock, so inlining pays more than it does
/// natively. Much more of it takes the largest plugin over a megabyte.
const INLINE: &str = "-Cllvm-args=-inline-threshold=800";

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

/// Cargo in the project `source`, free of the caller's flags and wrappers.
pub fn cargo(source: &Path, target_dir: &Path) -> Command {
    let mut cargo = Command::new(variable("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os().filter(|(name, _)| steers_a_build(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    // These are set, and not only cleared, because a Cargo config file may set them too.
    cargo.env("RUSTC_WRAPPER", "").env("RUSTC_WORKSPACE_WRAPPER", "");
    cargo.env("CARGO_TARGET_DIR", target_dir).env("CARGO_BUILD_BUILD_DIR", target_dir);
    cargo.current_dir(source);
    cargo
}

/// `cargo build` for [`TARGET`]. `source` must be canonical.
///
/// The output names neither it nor Cargo's home, so the same source and compiler give the same
/// bytes.
pub fn cargo_build(rustc: &Path, source: &Path, target_dir: &Path) -> Command {
    let home = variable("CARGO_HOME").or_else(|| Some(env::home_dir()?.join(".cargo")));
    let remaps = [
        home.map(|home| (home.join("registry"), "registry")),
        Some((source.join("vendor"), "vendor")),
    ];
    let flags: Vec<OsString> = (remaps.into_iter().flatten())
        .map(|(from, to)| {
            ["--remap-path-prefix=".as_ref(), from.as_os_str(), "=".as_ref(), to.as_ref()]
                .into_iter()
                .collect()
        })
        .chain([INLINE.into()])
        .collect();

    let mut cargo = cargo(source, target_dir);
    cargo.args(["build", "--lib", "--target", TARGET]);
    cargo.env("RUSTC", rustc).env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f".as_ref()));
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
