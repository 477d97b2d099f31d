//! The `coven` command.

// `println!` panics on a closed pipe, and `ui` does not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod arguments;
mod backup;
mod binaries;
mod bootstrap;
mod bundle;
mod charms;
mod clouds;
mod cluster;
mod commands;
mod error;
mod files;
mod here;
mod interrupt;
mod manual;
mod moved;
mod not_yet;
mod offers;
mod plugin_file;
mod reference;
mod relay;
mod resources;
mod session;
mod ssh;
mod status;
mod store;
mod tasks;
mod ui;

use std::process::ExitCode;

use clap::Parser;

use crate::{commands::Command, error::Result};

/// Deploys and runs Juju charms on many clouds at once
#[derive(Parser)]
#[command(
    name = "coven",
    // Fixed, so that a link named `juju` behaves the same.
    bin_name = "coven",
    version,
    max_term_width = 100,
    after_help = "Example:\n  coven bootstrap dev\n  coven add-model demo\n  coven deploy ./my-charm\n  coven status"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print only results and errors
    #[arg(short, long, global = true, display_order = 100)]
    quiet: bool,
}

fn main() -> ExitCode {
    ui::obey_no_color();
    let result = Cli::try_parse().map_err(not_yet::explain).and_then(run);
    result.map_or_else(error::report, |()| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> Result {
    ui::set_quiet(cli.quiet);
    cli.command.run()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    /// `path` has the words that lead to `parent`, such as `coven plugin`.
    fn check_subcommands(parent: &clap::Command, path: &str) {
        for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
            let path = format!("{path} {}", command.get_name());
            // An argument may come between the words, as in `coven upgrade-machine 3 complete`.
            let runs_it = |line: &str| {
                let mut words = line.split_whitespace();
                path.split(' ').all(|name| words.any(|word| word == name))
            };
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(command.get_about().is_some(), "{path} has no help");
            assert!(examples.lines().any(runs_it), "{path} has no example");
            for argument in command.get_arguments().filter(|argument| !argument.is_hide_set()) {
                assert!(argument.get_help().is_some(), "{path}: {} has no help", argument.get_id());
            }
            check_subcommands(command, &path);
        }
    }

    #[test]
    fn every_command_has_help_and_an_example() {
        Cli::command().debug_assert();
        check_subcommands(&Cli::command(), "coven");
    }
}
