//! The agent of one machine. Under other names, the same binary is each of the hook tools.

mod charm;
mod containers;
mod disk;
mod errands;
mod facts;
mod guest;
mod hook;
mod inventory;
mod layout;
mod link;
mod logs;
mod machine;
mod proxies;
mod reboot;
mod relay;
mod settings;
mod ssh_keys;
mod storage;
mod task;
mod tools;
mod uninstall;
mod unit;
mod upgrade;

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use coven_model::{Arch, JUJU_VERSION};
pub use tools::{check_arguments as check_tool_arguments, names as tool_names};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const USAGE: &str = "\
Usage: coven-agent run | check | relay [--check] | --version

Runs the units of the machine whose root is $COVEN_ROOT, or else /.
A machine's first-boot script installs and starts it.
`check` only proves that it can read that machine's records.

With `relay`, it is the relay that `coven add-relay` installed.";

pub fn main() -> ExitCode {
    let mut args = std::env::args_os();
    let program = args.next().unwrap_or_default();
    let name = Path::new(&program).file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let args: Vec<OsString> = args.collect();
    if let Some(status) = tools::run(name, &args) {
        return status;
    }
    let words: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
    let printed = |text: &str| match writeln!(io::stdout(), "{text}") {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    };
    match (name, words.as_slice()) {
        _ if task::local::NAMES.contains(&name) => tools::juju_exec::run(&args),
        ("jujud", ["version" | "--version"]) => {
            printed(&format!("{JUJU_VERSION}-ubuntu-{}", Arch::NATIVE.as_str()))
        }
        ("jujud", _) => fail(2, "coven's jujud has only the command `version`"),
        (_, ["run"]) => machine::run().unwrap_or_else(|error| fail(1, format!("{error:#}"))),
        (_, ["check"]) => match machine::check() {
            Ok(()) => printed(&format!("coven-agent {VERSION}")),
            Err(error) => fail(1, format!("{error:#}")),
        },
        (_, ["relay"] | ["relay", "--check"]) => {
            relay::run(words.len() > 1).unwrap_or_else(|error| fail(1, format!("{error:#}")))
        }
        (_, [hook::LAUNCH, parent, _, ..]) => hook::launch(parent, Path::new(&args[2]), &args[3..]),
        (_, ["--version" | "version"]) => printed(&format!("coven-agent {VERSION}")),
        (_, ["--help" | "-h" | "help"]) => printed(USAGE),
        _ => fail(2, format!("unknown command\n\n{USAGE}")),
    }
}

/// Reports an error in the form that charms' libraries expect of a hook tool.
fn fail(status: u8, message: impl std::fmt::Display) -> ExitCode {
    let _ = writeln!(io::stderr(), "ERROR {message}");
    ExitCode::from(status)
}
