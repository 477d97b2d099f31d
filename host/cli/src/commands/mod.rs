//! The commands. Each is a struct of its arguments, with its help, an example and a `run`.

mod actions;
mod add_agent;
mod add_cloud;
mod add_credential;
mod add_machine;
mod add_model;
mod add_relay;
mod advertise;
mod airgap;
mod applications;
mod autoload_credentials;
mod bases;
mod bootstrap;
mod bundles;
mod charmhub;
mod check_cloud;
mod check_relation;
mod clouds;
mod config;
mod constraints;
mod controller_config;
mod controllers;
mod create_backup;
mod credentials;
mod debug_log;
mod defaults;
mod deploy;
mod destroy_controller;
mod destroy_model;
mod dry_run;
mod exec;
mod ha;
mod kill_controller;
mod migrate;
mod model_defaults;
mod models;
mod offers;
mod operations;
pub mod plugin;
mod refresh;
mod relations;
mod relays;
mod remove_machine;
mod resources;
mod restore_backup;
mod retry_provisioning;
mod run;
mod secrets;
mod servers;
mod show_application;
mod show_machines;
mod show_status_log;
mod show_unit;
mod spaces;
mod ssh;
mod ssh_keys;
mod status;
mod storage;
mod switch;
mod trust;
mod units;
mod upgrades;
mod users;
mod version;
mod wait;
mod wait_for;
mod why;

use std::pin::Pin;

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

pub use self::destroy_model::wait_until_gone;
use crate::{
    backup::host,
    bootstrap::service,
    error::{Result, cannot},
    reference,
};

macro_rules! commands {
    ($($title:literal { $($module:ident::$name:ident,)* })*) => {
        /// Each title, with how many of the commands, in their order, come under it.
        pub const GROUPS: &[(&str, usize)] = &[$(($title, [$(stringify!($name)),*].len())),*];

        #[derive(clap::Subcommand)]
        pub enum Command {
            $($($name(Box<$module::$name>),)*)*
            Devcloud(servers::Devcloud),
        }

        impl Command {
            pub fn run(self) -> Result {
                let serves = matches!(self, Self::Serve(_));
                match self {
                    $($(Self::$name(command) => block_on(serves, Box::pin(command.run())),)*)*
                    Self::Devcloud(command) => command.run(),
                }
            }
        }
    };
}

// In the order of `coven help`.
commands! {
    "Controllers" {
        bootstrap::Bootstrap,
        controllers::Controllers,
        controllers::ShowController,
        controller_config::ControllerConfig,
        switch::Switch,
        controllers::StartController,
        controllers::StopController,
        destroy_controller::DestroyController,
        kill_controller::KillController,
        add_agent::AddAgent,
        create_backup::CreateBackup,
        restore_backup::RestoreBackup,
        restore_backup::ActivateController,
        upgrades::UpgradeController,
        ha::EnableHa,
        ha::JoinController,
        ha::RemoveControllerNode,
    }
    "Users" {
        users::AddUser,
        users::Register,
        users::Unregister,
        users::Login,
        users::Logout,
        users::Whoami,
        users::Users,
        users::ShowUser,
        users::ChangeUserPassword,
        users::DisableUser,
        users::EnableUser,
        users::RemoveUser,
        users::Grant,
        users::Revoke,
        users::GrantCloud,
        users::RevokeCloud,
        users::AuditLog,
    }
    "Models" {
        add_model::AddModel,
        models::Models,
        models::ShowModel,
        config::ModelConfig,
        model_defaults::ModelDefaults,
        constraints::ModelConstraints,
        constraints::SetModelConstraints,
        upgrades::UpgradeModel,
        destroy_model::DestroyModel,
        migrate::Migrate,
    }
    "Applications" {
        deploy::Deploy,
        config::Config,
        trust::Trust,
        refresh::Refresh,
        resources::Resources,
        resources::AttachResource,
        relations::Integrate,
        relations::RemoveRelation,
        check_relation::CheckRelation,
        show_application::ShowApplication,
        show_unit::ShowUnit,
        units::AddUnit,
        units::RemoveUnit,
        units::Resolved,
        constraints::Constraints,
        constraints::SetConstraints,
        bases::SetApplicationBase,
        applications::Expose,
        applications::Unexpose,
        applications::RemoveApplication,
        bundles::ExportBundle,
        bundles::DiffBundle,
    }
    "Offers" {
        offers::Offer,
        offers::Offers,
        offers::FindOffers,
        offers::ShowOffer,
        offers::Consume,
        offers::SuspendRelation,
        offers::ResumeRelation,
        offers::RemoveOffer,
        offers::RemoveSaas,
    }
    "Charmhub" {
        charmhub::Find,
        charmhub::Info,
        charmhub::Download,
        charmhub::CharmResources,
    }
    "Secrets" {
        secrets::AddSecret,
        secrets::Secrets,
        secrets::ShowSecret,
        secrets::UpdateSecret,
        secrets::GrantSecret,
        secrets::RevokeSecret,
        secrets::RemoveSecret,
    }
    "Storage and spaces" {
        storage::Storage,
        storage::ShowStorage,
        storage::AddStorage,
        storage::DetachStorage,
        storage::RemoveStorage,
        storage::StoragePools,
        spaces::Spaces,
    }
    "Actions" {
        actions::Actions,
        actions::ShowAction,
        run::Run,
        exec::Exec,
        operations::Operations,
        operations::ShowOperation,
        operations::ShowTask,
        operations::CancelTask,
    }
    "Machines" {
        add_machine::AddMachine,
        show_machines::Machines,
        show_machines::ShowMachine,
        retry_provisioning::RetryProvisioning,
        bases::UpgradeMachine,
        remove_machine::RemoveMachine,
        ssh::Ssh,
        ssh::Scp,
        ssh_keys::AddSshKey,
        ssh_keys::SshKeys,
        ssh_keys::RemoveSshKey,
    }
    "Watching" {
        status::Status,
        wait::Wait,
        wait_for::WaitFor,
        why::Why,
        show_status_log::ShowStatusLog,
        debug_log::DebugLog,
    }
    "Clouds, credentials and plugins" {
        clouds::Clouds,
        clouds::ShowCloud,
        clouds::Regions,
        add_cloud::AddCloud,
        check_cloud::CheckCloud,
        advertise::Advertise,
        add_cloud::UpdateCloud,
        add_cloud::RemoveCloud,
        credentials::Credentials,
        credentials::ShowCredential,
        add_credential::AddCredential,
        autoload_credentials::AutoloadCredentials,
        add_credential::UpdateCredential,
        add_credential::SetCredential,
        add_credential::RemoveCredential,
        defaults::DefaultCredential,
        defaults::DefaultRegion,
        add_relay::AddRelay,
        relays::Relays,
        relays::RemoveRelay,
        plugin::Plugin,
        plugin::Plugins,
        airgap::Airgap,
    }
    "The client itself" {
        version::Version,
        reference::Completion,
        reference::WriteReference,
        servers::Serve,
        servers::ReadRecords,
        servers::TryServing,
        service::InstallController,
        service::InstallNode,
        host::InstallBackup,
    }
}

/// Only a command that `serves` many clients needs every core.
fn block_on(serves: bool, command: Pin<Box<dyn Future<Output = Result>>>) -> Result {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if !serves {
        runtime.worker_threads(1);
    }
    let runtime = runtime.enable_all().build().map_err(cannot("start", "threads"))?;
    let result = runtime.block_on(async {
        // Caught, a limit on the size of files is a failed write rather than the end of the process.
        let _caught = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()));
        command.await
    });
    // A name lookup that hangs must not hold up the error that says so.
    runtime.shutdown_background();
    result
}
