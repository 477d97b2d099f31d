//! The `coven` command.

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
mod manual;
mod moved;
mod not_yet;
mod offers;
mod plugin_file;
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

    #[test]
    fn every_command_has_help_and_an_example() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            let name = command.get_name();
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(command.get_about().is_some(), "{name} has no help");
            assert!(examples.contains(&format!("coven {name}")), "{name} has no example");
            for argument in command.get_arguments().filter(|argument| !argument.is_hide_set()) {
                assert!(argument.get_help().is_some(), "{name}: {} has no help", argument.get_id());
            }
        }
    }
}
