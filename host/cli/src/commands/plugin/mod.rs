//! `coven plugin ...`

mod build;
mod new;

use clap::{Args, Subcommand};

use crate::error::Result;

/// Write, vet and manage cloud providers
#[derive(Args)]
#[command(after_help = "Examples:\n  coven plugin new acme\n  coven plugin build acme")]
pub struct Plugin {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    New(new::New),
    Build(build::Build),
}

impl Plugin {
    pub async fn run(self) -> Result {
        match self.command {
            Command::New(command) => command.run(),
            Command::Build(command) => command.run(),
        }
    }
}
