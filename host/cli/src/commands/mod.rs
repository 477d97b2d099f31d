//! The commands. Each is a struct of its arguments, with its help, an example and a `run`.

mod add_machine;
mod add_model;
mod applications;
mod config;
mod constraints;
mod debug_log;
mod deploy;
mod destroy_model;
mod models;
mod plugin;
mod relations;
mod remove_machine;
mod retry_provisioning;
mod show_machines;
mod show_status_log;
mod ssh_keys;
mod status;
mod switch;
mod units;
mod version;
mod wait;
mod why;

use crate::error::Result;

macro_rules! commands {
    ($($module:ident::$name:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($name(Box<$module::$name>),)*
        }

        impl Command {
            pub async fn run(self) -> Result {
                match self {
                    $(Self::$name(command) => Box::pin(command.run()).await,)*
                }
            }
        }
    };
}

// In the order of `coven help`.
commands! {
    // Controllers
    switch::Switch,

    // Models
    add_model::AddModel,
    models::Models,
    models::ShowModel,
    config::ModelConfig,
    constraints::ModelConstraints,
    constraints::SetModelConstraints,
    destroy_model::DestroyModel,

    // Applications
    deploy::Deploy,
    config::Config,
    relations::Integrate,
    relations::RemoveRelation,
    units::AddUnit,
    units::RemoveUnit,
    units::Resolved,
    constraints::Constraints,
    constraints::SetConstraints,
    applications::Expose,
    applications::Unexpose,
    applications::RemoveApplication,

    // Machines
    add_machine::AddMachine,
    retry_provisioning::RetryProvisioning,
    remove_machine::RemoveMachine,
    ssh_keys::AddSshKey,
    ssh_keys::SshKeys,
    ssh_keys::RemoveSshKey,

    // Watching
    debug_log::DebugLog,
    show_machines::Machines,
    show_machines::ShowMachine,

    // Watching
    status::Status,
    wait::Wait,
    why::Why,
    show_status_log::ShowStatusLog,

    // Clouds, credentials and plugins
    plugin::Plugin,

    // The rest
    version::Version,
}

impl Command {
    /// Whether it serves many clients, and so should use every core.
    pub fn is_server(&self) -> bool {
        false
    }
}
