//! `coven plugin ...`

mod build;
pub mod consent;
mod keys;
mod list;
mod manage;
mod new;
mod test;
mod vet;

use clap::{Args, Subcommand};
pub use list::Plugins;

use crate::error::Result;

/// Write, vet and manage cloud providers
#[derive(Args)]
#[command(after_help = "Examples:
  coven plugin new acme
  coven plugin inspect acme.wasm
  coven plugin trust vendor.pub
  coven plugin add acme.wasm")]
pub struct Plugin {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    New(new::New),
    Build(build::Build),
    Test(Box<test::Test>),
    Inspect(vet::Inspect),
    Sign(vet::Sign),
    Verify(vet::Verify),
    Trust(keys::Trust),
    Distrust(keys::Distrust),
    Add(manage::Add),
    List(Plugins),
    Show(list::Show),
    Rollback(manage::Rollback),
    Remove(manage::Remove),
}

impl Plugin {
    pub async fn run(self) -> Result {
        match self.command {
            Command::New(command) => command.run(),
            Command::Build(command) => command.run(),
            Command::Test(command) => Box::pin(command.run()).await,
            Command::Inspect(command) => command.run(),
            Command::Sign(command) => command.run(),
            Command::Verify(command) => command.run().await,
            Command::Trust(command) => command.run().await,
            Command::Distrust(command) => command.run().await,
            Command::Add(command) => command.run().await,
            Command::List(command) => command.run().await,
            Command::Show(command) => command.run().await,
            Command::Rollback(command) => command.run().await,
            Command::Remove(command) => command.run().await,
        }
    }
}
